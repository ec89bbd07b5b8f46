#include "core/src/memory/scratch.h"

#include <plait/error.h>

#include <algorithm>
#include <bit>
#include <new>

#include "core/src/memory/poison.h"

namespace plait::detail {
namespace {

// Sizes are rounded up coarsely, so that one cached block serves calls of all shapes.
constexpr std::size_t kSmallestBlock = 512 << 10;

void* try_allocate(Allocator& allocator, std::size_t bytes) {
  try {
    return allocator.allocate(bytes, kStorageAlignment, {});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
  } catch (const std::bad_alloc&) {
  }
  return nullptr;
}

}  // namespace

template <std::size_t kInline>
BasicScratch<kInline>::BasicScratch(const Context& context, std::int64_t bytes) {
  const auto wanted = static_cast<std::size_t>(bytes);
  if (wanted <= sizeof(small_)) {
    poison(small_ + wanted, sizeof(small_) - wanted);
    return;
  }
  if (context.allocator && context.allocator->device().is_cpu()) {
    allocator_ = context.allocator.get();
    bytes_ = wanted + kStorageAlignment;  // it may align less than it is asked to
    block_ = try_allocate(*allocator_, bytes_);
  }
  if (block_ == nullptr) {
    allocator_ = &scratch_allocator();
    bytes_ = std::bit_ceil(std::max(wanted, kSmallestBlock));
    block_ = try_allocate(*allocator_, bytes_);
    if (block_ == nullptr) {
      cpu_allocator()->trim();
      block_ = allocator_->allocate(bytes_, kStorageAlignment, {});
    }
    poison(static_cast<std::byte*>(block_) + wanted, bytes_ - wanted);
  }
  data_ = static_cast<std::byte*>(block_);
  data_ += (0 - reinterpret_cast<std::uintptr_t>(data_)) % kStorageAlignment;
}

template <std::size_t kInline>
BasicScratch<kInline>::~BasicScratch() {
  unpoison(small_, sizeof(small_));
  if (block_ != nullptr) allocator_->deallocate(block_, bytes_, kStorageAlignment, {});
}

template class BasicScratch<16 << 10>;
template class BasicScratch<256>;

}  // namespace plait::detail
