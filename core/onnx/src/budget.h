#pragma once

#include <atomic>

#include "graph.h"

namespace plait::onnx {

/// The memory for one step of loading. It refuses once it has served so many bytes in all, and the
/// step leaves the rest of its work to the run, so a graph cannot make loading swell.
class Budget : public Allocator {
 public:
  /// With `refunds`, it counts only what is in use, and so does not bound the time.
  explicit Budget(const Program& program, bool refunds = false)
      : refunds_(refunds),
        left_(kBytes +
              kPerStoredByte * static_cast<std::size_t>(std::min(program.stored_bytes, 1e15))) {}

  bool try_spend(std::size_t bytes) {
    if (bytes > left_) return false;
    left_ -= bytes;
    return true;
  }

  void* allocate(std::size_t bytes, std::size_t alignment, const Stream& stream) override {
    return try_spend(bytes) ? memory_->allocate(bytes, alignment, stream) : nullptr;
  }
  void deallocate(void* block, std::size_t bytes, std::size_t alignment,
                  const Stream& stream) noexcept override {
    if (refunds_) left_ += bytes;
    memory_->deallocate(block, bytes, alignment, stream);
  }

 private:
  static constexpr std::size_t kBytes = 64 << 20;
  static constexpr std::size_t kPerStoredByte = 32;

  bool refunds_;
  std::atomic<std::size_t> left_;
  std::shared_ptr<Allocator> memory_ = cpu_allocator();
};

}  // namespace plait::onnx
