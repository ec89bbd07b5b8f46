#pragma once

#include <plait/context.h>

#include <cstddef>
#include <cstdint>

#include "core/src/memory/storage.h"

namespace plait::detail {

/// Keeps scratch between calls, outside the limits of tensors. `cpu_allocator()` trims it too, and
/// the CPU backend defines both.
Allocator& scratch_allocator();

/// Working memory on the host for one call, aligned to a cache line. Up to `kInline` bytes lie in
/// the object itself. More comes from the context's allocator, or from `scratch_allocator()` if
/// that is null, is a GPU's or is full. Take it before the first write, as it can throw.
template <std::size_t kInline>
class BasicScratch {
 public:
  BasicScratch(const Context& context, std::int64_t bytes);
  ~BasicScratch();
  BasicScratch(const BasicScratch&) = delete;
  BasicScratch& operator=(const BasicScratch&) = delete;

  std::byte* data() const { return data_; }

 private:
  Allocator* allocator_ = nullptr;
  std::size_t bytes_ = 0;
  void* block_ = nullptr;
  alignas(kStorageAlignment) std::byte small_[kInline];
  std::byte* data_ = small_;
};

/// For a kernel, and for each of the several tensors that lie between kernels.
using Scratch = BasicScratch<16 << 10>;
using SmallScratch = BasicScratch<256>;

}  // namespace plait::detail
