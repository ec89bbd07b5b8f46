#include "workspace.h"

#include <plait/factories.h>

#include <algorithm>

namespace plait::onnx {
namespace {

constexpr std::size_t kAlignment = 64;

std::size_t rounded(std::size_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

}  // namespace

void* Workspace::allocate(std::size_t bytes, std::size_t alignment, const Stream& stream) {
  if (alignment > kAlignment) return memory_->allocate(bytes, alignment, stream);
  const std::lock_guard lock(mutex_);
  // So that giving a block back never allocates.
  if (gaps_.capacity() < blocks_ + 2) gaps_.reserve(2 * (blocks_ + 2));
  const auto gap = std::ranges::find_if(gaps_, [&](Gap g) { return g.end - g.start >= bytes; });
  if (gap == gaps_.end()) return nullptr;
  const std::size_t start = gap->start;
  void* block = nullptr;
  if (start + bytes <= capacity_) {
    block = data_ + start;
  } else {
    auto entry = outside_.extract(outside_.emplace(nullptr, start).first);
    block = entry.key() = memory_->allocate(bytes, alignment, stream);
    outside_.insert(std::move(entry));
  }
  gap->start += rounded(bytes);
  needed_ = std::max(needed_, gap->start);
  if (gap->start == gap->end) gaps_.erase(gap);
  ++blocks_;
  return block;
}

void Workspace::deallocate(void* block, std::size_t bytes, std::size_t alignment,
                           const Stream& stream) noexcept {
  if (alignment > kAlignment) return memory_->deallocate(block, bytes, alignment, stream);
  const std::lock_guard lock(mutex_);
  --blocks_;
  if (const auto entry = outside_.extract(block)) {
    memory_->deallocate(block, bytes, alignment, stream);
    return release(entry.mapped(), rounded(bytes));
  }
  release(static_cast<std::byte*>(block) - data_, rounded(bytes));
}

void Workspace::release(std::size_t start, std::size_t bytes) noexcept {
  auto next = std::ranges::upper_bound(gaps_, start, {}, &Gap::start);
  if (next->start == start + bytes) {
    next->start = start;
  } else {
    next = gaps_.insert(next, {start, start + bytes});
  }
  if (next == gaps_.begin() || next[-1].end != start) return;
  next[-1].end = next->end;
  gaps_.erase(next);
}

void Workspace::grow() {
  if (needed_ <= capacity_) return;
  // Some room to spare, for inputs that grow a little with each run.
  const std::size_t capacity = std::max(needed_, capacity_ + capacity_ / 4);
  buffer_ = {};
  capacity_ = 0;
  // The blocks of this run would otherwise stay cached beside the buffer that replaces them.
  memory_->trim();
  buffer_ = empty(capacity, {.dtype = kUInt8});
  data_ = static_cast<std::byte*>(buffer_.mutable_data_ptr());
  capacity_ = capacity;
}

}  // namespace plait::onnx
