#include "workspace.h"

#include <plait/factories.h>

#include <algorithm>

namespace plait::onnx {
namespace {

constexpr std::size_t kAlignment = 64;
constexpr std::size_t kLeastBuffer = 256 << 10;
// Few buffers waste least, and only the pages that are written become resident.
constexpr std::size_t kGrowth = 8;
constexpr std::size_t kMostSpare = 256 << 20;

std::size_t rounded(std::size_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

}  // namespace

void* Workspace::Buffer::take(std::size_t bytes) {
  const auto fits = [&](const Gap& gap) { return gap.bytes >= bytes; };
  // So that giving a block back never allocates.
  if (gaps.capacity() < blocks + 2) gaps.reserve(2 * (blocks + 2));
  const auto gap = std::ranges::find_if(gaps, fits);
  if (gap == gaps.end()) return nullptr;
  std::byte* const block = std::exchange(gap->start, gap->start + bytes);
  if ((gap->bytes -= bytes) == 0) gaps.erase(gap);
  ++blocks;
  return block;
}

void Workspace::Buffer::give_back(std::byte* start, std::size_t bytes) noexcept {
  --blocks;
  auto gap = std::ranges::upper_bound(gaps, start, {}, &Gap::start);
  if (gap != gaps.end() && gap->start == start + bytes) {
    *gap = {start, bytes + gap->bytes};
  } else {
    gap = gaps.insert(gap, {start, bytes});
  }
  if (gap == gaps.begin() || gap[-1].start + gap[-1].bytes != start) return;
  gap[-1].bytes += gap->bytes;
  gaps.erase(gap);
}

Workspace::Buffer& Workspace::add_buffer(std::size_t least) {
  const std::size_t last = buffers_.empty() ? 0 : buffers_.back().memory.nbytes();
  const std::size_t spare = std::clamp(kGrowth * std::min(std::max(least, last / 4), kMostSpare),
                                       kLeastBuffer, kMostSpare);
  Tensor memory;
  try {
    memory = empty(least + std::max(spare, least / 2), {.dtype = kUInt8});
  } catch (const Error&) {
    // Near the allocator's limit, idle buffers go, and this one has nothing to spare.
    std::erase_if(buffers_, [](const Buffer& buffer) { return buffer.blocks == 0; });
    memory = empty(least, {.dtype = kUInt8});
  }
  const Gap all = {static_cast<std::byte*>(memory.mutable_data_ptr()), memory.nbytes()};
  return buffers_.emplace_back(Buffer{memory, {all}});
}

void* Workspace::allocate(std::size_t bytes, std::size_t alignment, const Stream& stream) {
  if (alignment > kAlignment) return cpu_allocator()->allocate(bytes, alignment, stream);
  const std::lock_guard lock(mutex_);
  for (Buffer& buffer : buffers_) {
    if (void* const block = buffer.take(rounded(bytes))) return block;
  }
  return add_buffer(rounded(bytes)).take(rounded(bytes));
}

void Workspace::deallocate(void* block, std::size_t bytes, std::size_t alignment,
                           const Stream& stream) noexcept {
  if (alignment > kAlignment) return cpu_allocator()->deallocate(block, bytes, alignment, stream);
  const std::lock_guard lock(mutex_);
  for (Buffer& buffer : buffers_) {
    const auto offset = reinterpret_cast<std::uintptr_t>(block) -
                        reinterpret_cast<std::uintptr_t>(buffer.memory.data_ptr());
    if (offset < buffer.memory.nbytes())
      return buffer.give_back(static_cast<std::byte*>(block), rounded(bytes));
  }
}

}  // namespace plait::onnx
