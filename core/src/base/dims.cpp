#include <plait/dims.h>

#include <algorithm>

#include "core/src/base/message.h"

namespace plait {

void detail::throw_dimension_too_large(std::uint64_t value) {
  fail(ErrorCode::OutOfRange, "Dims", value,
       " does not fit in int64; did an unsigned subtraction wrap?");
}

void Dims::reallocate(std::size_t capacity) try {
  auto* entries = new std::int64_t[capacity];
  std::copy(begin(), end(), entries);
  store_.heap = {entries, capacity};
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("Dims");
}

void Dims::push_back_on_heap(std::int64_t value) {
  if (size_ == kInline || size_ == store_.heap.capacity) {
    const std::int64_t* outgrown = on_heap() ? store_.heap.entries : nullptr;
    reallocate(std::max<std::size_t>(2 * size_, kMaxRank));
    delete[] outgrown;
  }
  store_.heap.entries[size_++] = value;
}

void Dims::free_heap() noexcept { delete[] store_.heap.entries; }

}  // namespace plait
