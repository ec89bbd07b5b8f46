#include "cpu/runtime/scratch.h"

#include <plait/error.h>

#include <algorithm>
#include <bit>
#include <new>

#include "core/src/memory/poison.h"
#include "core/src/memory/storage.h"
#include "cpu/simd/prefetch.h"

namespace plait::cpu {
namespace {

// Sizes are rounded up coarsely, so that one cached block serves calls of all shapes.
constexpr std::size_t kSmallestBlock = 512 << 10;

void* try_allocate(Allocator& allocator, std::size_t bytes) {
  try {
    return allocator.allocate(bytes, detail::kStorageAlignment, {});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
  } catch (const std::bad_alloc&) {
  }
  return nullptr;
}

}  // namespace

Scratch::Scratch(const Context& context, std::int64_t bytes) {
  const auto wanted = static_cast<std::size_t>(bytes);
  if (wanted <= sizeof(small_)) {
    detail::poison(small_ + wanted, sizeof(small_) - wanted);
    return;
  }
  if (context.allocator && context.allocator->device().is_cpu()) {
    allocator_ = context.allocator.get();
    bytes_ = wanted + kCacheLine;  // it may align less than it is asked to
    block_ = try_allocate(*allocator_, bytes_);
  }
  if (block_ == nullptr) {
    allocator_ = &scratch_allocator();
    bytes_ = std::bit_ceil(std::max(wanted, kSmallestBlock));
    block_ = try_allocate(*allocator_, bytes_);
    if (block_ == nullptr) {
      cpu_allocator()->trim();
      block_ = allocator_->allocate(bytes_, detail::kStorageAlignment, {});
    }
    detail::poison(static_cast<std::byte*>(block_) + wanted, bytes_ - wanted);
  }
  data_ = static_cast<std::byte*>(block_);
  data_ += bytes_to_next_line(data_);
}

Scratch::~Scratch() {
  detail::unpoison(small_, sizeof(small_));
  if (block_ != nullptr) allocator_->deallocate(block_, bytes_, detail::kStorageAlignment, {});
}

}  // namespace plait::cpu
