#pragma once

#include <plait/context.h>

#include <cstddef>
#include <cstdint>

namespace plait::cpu {

/// Keeps scratch between calls, outside the limits of tensors. `cpu_allocator()` trims it too.
Allocator& scratch_allocator();

/// Working memory for one call, aligned to a cache line. A little lies in the object itself. More
/// comes from the context's allocator, or from `scratch_allocator()` if that is null, is a GPU's or
/// is full. Take it before the first write, as it can throw.
class Scratch {
 public:
  Scratch(const Context& context, std::int64_t bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::byte* data() const { return data_; }

 private:
  Allocator* allocator_ = nullptr;
  std::size_t bytes_ = 0;
  void* block_ = nullptr;
  alignas(64) std::byte small_[16 << 10];
  std::byte* data_ = small_;
};

}  // namespace plait::cpu
