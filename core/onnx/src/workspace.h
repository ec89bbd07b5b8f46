#pragma once

#include <plait/allocator.h>
#include <plait/tensor.h>

#include <mutex>
#include <unordered_map>

namespace plait::onnx {

/// The CPU memory of one run at a time. Each block takes the lowest place that is free when it is
/// asked for, in one buffer as long as earlier runs needed; one that lies past its end comes from
/// the default allocator. So a run with the same shapes as an earlier one allocates nothing.
class Workspace : public Allocator {
 public:
  void* allocate(std::size_t bytes, std::size_t alignment, const Stream& stream) override;
  void deallocate(void* block, std::size_t bytes, std::size_t alignment,
                  const Stream& stream) noexcept override;

  /// Lengthens the buffer to what was needed. No block may be in use.
  void grow();

 private:
  struct Gap {
    std::size_t start, end;
  };

  void release(std::size_t start, std::size_t bytes) noexcept;

  std::mutex mutex_;
  std::shared_ptr<CachingAllocator> memory_ = cpu_allocator();
  Tensor buffer_;
  std::byte* data_ = nullptr;
  std::size_t capacity_ = 0, needed_ = 0, blocks_ = 0;
  /// In order. The last has no end.
  std::vector<Gap> gaps_ = {{0, SIZE_MAX}};
  /// The places of the blocks that lie past the buffer.
  std::unordered_map<void*, std::size_t> outside_;
};

}  // namespace plait::onnx
