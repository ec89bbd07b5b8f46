#pragma once

#include <plait/allocator.h>
#include <plait/tensor.h>

#include <mutex>
#include <vector>

namespace plait::onnx {

/// The CPU memory of one run at a time. Each block takes the first place that is free when it is
/// asked for, in buffers that are kept, and a new buffer goes last. So a run with the shapes of the
/// one before puts its blocks in the same places, and allocates nothing.
class Workspace : public Allocator {
 public:
  void* allocate(std::size_t bytes, std::size_t alignment, const Stream& stream) override;
  void deallocate(void* block, std::size_t bytes, std::size_t alignment,
                  const Stream& stream) noexcept override;

 private:
  struct Gap {
    std::byte* start;
    std::size_t bytes;
  };

  struct Buffer {
    /// Null if no gap is long enough.
    void* take(std::size_t bytes);
    void give_back(std::byte* start, std::size_t bytes) noexcept;

    Tensor memory;
    /// In order.
    std::vector<Gap> gaps;
    std::size_t blocks = 0;
  };

  Buffer& add_buffer(std::size_t least);

  std::mutex mutex_;
  std::vector<Buffer> buffers_;
};

}  // namespace plait::onnx
