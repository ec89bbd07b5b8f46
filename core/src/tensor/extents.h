#pragma once

// The arithmetic of sizes and strides that the rest of core builds on, with its overflow checks.

#include <plait/dims.h>
#include <plait/memory_format.h>
#include <plait/scalar_type.h>

#include <cstdint>

namespace plait::detail {

/// As below, for any sizes.
std::int64_t checked_unusual_numel(const char* operation, const Dims& sizes,
                                   std::int64_t element_size);

/// The number of elements. Throws, in the name of `operation`, for a negative size, too many axes,
/// or a byte count that does not fit in int64.
inline std::int64_t checked_numel(const char* operation, const Dims& sizes,
                                  std::int64_t element_size = 1) {
  std::int64_t numel = 1;
  for (const std::int64_t size : sizes) {
    if (size <= 0 || __builtin_mul_overflow(numel, size, &numel)) {
      return checked_unusual_numel(operation, sizes, element_size);
    }
  }
  std::int64_t nbytes = 0;
  const bool usual =
      sizes.size() <= kMaxRank && !__builtin_mul_overflow(numel, element_size, &nbytes);
  return usual ? numel : checked_unusual_numel(operation, sizes, element_size);
}

/// The offsets, in elements, of the lowest and the highest element from the first.
struct Reach {
  std::int64_t low = 0;
  std::int64_t high = 0;
};

/// Also checks `sizes` as above, that there is a stride for each, and that the bytes from the
/// lowest element to the highest can be counted in int64. An empty tensor reaches nowhere: {0, 0}.
Reach checked_reach(const char* operation, const Dims& sizes, const Dims& strides,
                    std::int64_t element_size = 1);

/// As `contiguous_strides`, for sizes that are already checked.
Dims format_strides(const char* operation, const Dims& sizes, MemoryFormat format);

/// The axes from the largest stride to the smallest. Those of stride 0 keep their place.
Dims axes_by_stride(const Dims& sizes, const Dims& strides);

/// Positive, gapless strides that put the axes in the same order as `strides` do.
Dims dense_strides_like(const Dims& sizes, const Dims& strides);

/// Sets `result`, which is as long as `new_sizes`, to strides that show the same elements in those
/// sizes; false if there are none.
bool find_view_strides(const Dims& sizes, const Dims& strides, const Dims& new_sizes, Dims& result);

/// As `infer_sizes`.
void infer_sizes_in_place(const char* operation, Dims& sizes, std::int64_t numel);

/// Whether `expand` takes sizes `from` to `to`.
inline bool broadcasts_to(const Dims& from, const Dims& to) {
  if (from.size() > to.size()) return false;
  const std::size_t added = to.size() - from.size();
  for (std::size_t d = 0; d < from.size(); ++d) {
    if (from[d] != to[added + d] && from[d] != 1) return false;
  }
  return true;
}

/// `a * b`, or `a` if that overflows. For strides, where it can overflow only on an axis that is
/// never stepped along.
inline std::int64_t scaled_stride(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? a : product;
}

/// `|stride|`, for any int64.
inline std::uint64_t magnitude(std::int64_t stride) {
  const auto raw = static_cast<std::uint64_t>(stride);
  return stride < 0 ? 0 - raw : raw;
}

}  // namespace plait::detail
