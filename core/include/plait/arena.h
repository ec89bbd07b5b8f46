#pragma once

#include <plait/allocator.h>
#include <plait/attributes.h>

#include <cstddef>
#include <memory>

namespace plait {

/// Serves tensors from one fixed buffer, front to back, and throws `ErrorCode::OutOfMemory` when it
/// is full. Space comes back once everything allocated after it has been freed too. Thread-safe.
/// It does not wait for GPU work, so use an arena over device memory from one stream only.
///
///     auto x = empty(sizes, {.allocator = std::make_shared<Arena>(bytes)});
class PLAIT_API Arena final : public Allocator {
 public:
  /// Over `capacity` bytes of CPU memory of its own.
  explicit Arena(std::size_t capacity);
  /// Over the caller's buffer, which must outlive the arena and its tensors.
  Arena(void* buffer, std::size_t capacity, Device device = Device::cpu());
  ~Arena() override;

  void* allocate(std::size_t bytes, std::size_t alignment, const Stream& stream) override;
  void deallocate(void* block, std::size_t bytes, std::size_t alignment,
                  const Stream& stream) noexcept override;
  Device device() const override;

  std::size_t capacity() const;
  /// Bytes from the start of the buffer to the end of the last live block.
  std::size_t used() const;
  /// The most that `used()` has been: the capacity that the same work needs.
  std::size_t peak() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plait
