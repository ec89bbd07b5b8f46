#include <plait/geometry.h>
#include <plait/tensor_spec.h>

#include <algorithm>
#include <utility>

#include "core/src/base/message.h"
#include "core/src/tensor/extents.h"

namespace plait {
namespace detail {
namespace {

__extension__ using Wide = __int128;

bool is_empty(const Dims& sizes) { return std::find(sizes.begin(), sizes.end(), 0) != sizes.end(); }

bool fits_rank(MemoryFormat format, std::size_t rank) {
  return format == MemoryFormat::Contiguous ||
         (format == MemoryFormat::ChannelsLast && rank == 4) ||
         (format == MemoryFormat::ChannelsLast3d && rank == 5);
}

/// The axis that lies `depth` places from the innermost in `format`.
std::size_t axis_at(MemoryFormat format, std::size_t rank, std::size_t depth) {
  if (format == MemoryFormat::Contiguous) return rank - 1 - depth;
  if (depth == 0) return 1;
  return depth == rank - 1 ? 0 : rank - depth;
}

void check_one_stride_per_size(const char* operation, const Dims& sizes, const Dims& strides) {
  if (sizes.size() != strides.size()) {
    fail(ErrorCode::InvalidArgument, operation, "sizes ", sizes, " and strides ", strides,
         " differ in length");
  }
}

}  // namespace

std::int64_t checked_unusual_numel(const char* operation, const Dims& sizes,
                                   std::int64_t element_size) {
  if (sizes.size() > kMaxRank) {
    fail(ErrorCode::InvalidArgument, operation, sizes.size(), " axes are more than the limit of ",
         kMaxRank);
  }
  // Zeros are left out, so that an empty tensor's strides and partial products fit too.
  std::int64_t product = 1;
  bool empty = false;
  bool overflow = false;
  for (const std::int64_t size : sizes) {
    if (size < 0) fail(ErrorCode::InvalidArgument, operation, "a size in ", sizes, " is negative");
    empty |= size == 0;
    overflow |= __builtin_mul_overflow(product, std::max<std::int64_t>(size, 1), &product);
  }
  const std::int64_t numel = empty ? 0 : product;
  if (overflow || __builtin_mul_overflow(numel, element_size, &product)) {
    fail(ErrorCode::InvalidArgument, operation, "sizes ", sizes,
         " are too large: the byte count does not fit in int64");
  }
  return numel;
}

Reach checked_reach(const char* operation, const Dims& sizes, const Dims& strides,
                    std::int64_t element_size) {
  check_one_stride_per_size(operation, sizes, strides);
  Reach reach;
  if (checked_numel(operation, sizes, element_size) == 0) return reach;
  bool overflow = false;
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    std::int64_t step = 0;
    overflow |= __builtin_mul_overflow(sizes[d] - 1, strides[d], &step);
    std::int64_t& end = step < 0 ? reach.low : reach.high;
    overflow |= __builtin_add_overflow(end, step, &end);
  }
  std::int64_t span = 0;
  if (overflow || __builtin_sub_overflow(reach.high, reach.low, &span) ||
      span >= INT64_MAX / element_size) {
    fail(ErrorCode::InvalidArgument, operation, "sizes ", sizes, " with strides ", strides,
         " span more bytes than fit in int64");
  }
  return reach;
}

Dims format_strides(const char* operation, const Dims& sizes, MemoryFormat format) {
  const std::size_t rank = sizes.size();
  if (!fits_rank(format, rank)) {
    if (format == MemoryFormat::Preserve) {
      fail(ErrorCode::InvalidArgument, operation, format, " needs a source tensor to follow");
    }
    fail(ErrorCode::InvalidArgument, operation, format, " needs rank ",
         format == MemoryFormat::ChannelsLast ? 4 : 5, ", not sizes ", sizes);
  }
  Dims strides = Dims::filled(rank, 0);
  std::int64_t stride = 1;
  for (std::size_t depth = 0; depth < rank; ++depth) {
    const std::size_t d = axis_at(format, rank, depth);
    strides[d] = stride;
    stride *= std::max<std::int64_t>(sizes[d], 1);
  }
  return strides;
}

Dims axes_by_stride(const Dims& sizes, const Dims& strides) {
  const auto key = [&](std::int64_t d) { return std::pair(magnitude(strides[d]), sizes[d]); };
  Dims order = sizes;
  for (std::size_t d = 0; d < order.size(); ++d) order[d] = static_cast<std::int64_t>(d);
  // An insertion sort, which is stable and can step over the axes that stay put.
  for (std::size_t i = 1; i < order.size(); ++i) {
    if (strides[order[i]] == 0) continue;
    for (std::size_t at = i, before = i; before-- > 0;) {
      if (strides[order[before]] == 0) continue;
      if (key(order[before]) >= key(order[at])) break;
      std::swap(order[before], order[at]);
      at = before;
    }
  }
  return order;
}

Dims dense_strides_like(const Dims& sizes, const Dims& strides) {
  const Dims order = axes_by_stride(sizes, strides);
  Dims dense = sizes;
  std::int64_t stride = 1;
  bool already_dense = true;
  for (std::size_t i = order.size(); i-- > 0;) {
    const std::int64_t d = order[i];
    dense[d] = stride;
    already_dense &= sizes[d] == 1 ? strides[d] >= 0 : strides[d] == stride;
    stride *= std::max<std::int64_t>(sizes[d], 1);
  }
  return already_dense ? strides : dense;
}

bool find_view_strides(const Dims& sizes, const Dims& strides, const Dims& new_sizes,
                       Dims& result) {
  if (sizes == new_sizes || is_empty(sizes)) {
    result =
        sizes == new_sizes ? strides : format_strides("view", new_sizes, MemoryFormat::Contiguous);
    return true;
  }
  // From the innermost outwards, old axes form evenly spaced runs, and new axes use them up.
  std::size_t old_axis = sizes.size();
  std::int64_t old_elements = 1;
  std::int64_t new_elements = 1;
  std::int64_t stride = sizes.empty() ? 1 : strides.back();
  for (std::size_t d = new_sizes.size(); d-- > 0;) {
    while (old_elements < new_elements * new_sizes[d]) {
      if (sizes[--old_axis] == 1) continue;
      if (old_elements == new_elements) {  // a run may end here
        stride = strides[old_axis];
      } else if (Wide{strides[old_axis]} * new_elements != Wide{stride} * old_elements) {
        return false;
      }
      old_elements *= sizes[old_axis];
    }
    result[d] = stride;
    new_elements *= new_sizes[d];
    stride = scaled_stride(stride, new_sizes[d]);
  }
  return true;
}

void infer_sizes_in_place(const char* operation, Dims& sizes, std::int64_t numel) {
  std::int64_t* unknown = nullptr;
  for (std::int64_t& size : sizes) {
    if (size < -1 || (size == -1 && unknown != nullptr)) {
      fail(ErrorCode::InvalidArgument, operation, "sizes ", sizes,
           " may hold one -1 and no other negative number");
    }
    if (size == -1) unknown = &size;
  }
  if (unknown != nullptr) *unknown = 1;
  const std::int64_t known = checked_numel(operation, sizes);
  if (unknown != nullptr) *unknown = -1;
  if (unknown != nullptr && known == 0 && numel == 0) {
    fail(ErrorCode::InvalidArgument, operation, "the -1 in ", sizes,
         " could be any size beside a 0; give the size");
  }
  if (unknown != nullptr ? known == 0 || numel < 0 || numel % known != 0 : known != numel) {
    fail(ErrorCode::InvalidArgument, operation, "sizes ", sizes, " cannot hold exactly ", numel,
         " elements");
  }
  if (unknown != nullptr) *unknown = numel / known;
}

}  // namespace detail

Dims contiguous_strides(const Dims& sizes, MemoryFormat format) {
  detail::checked_numel("contiguous_strides", sizes);
  return detail::format_strides("contiguous_strides", sizes, format);
}

bool is_contiguous(const Dims& sizes, const Dims& strides, MemoryFormat format) {
  detail::check_one_stride_per_size("is_contiguous", sizes, strides);
  if (format == MemoryFormat::Preserve) format = MemoryFormat::Contiguous;  // as in PyTorch
  const std::size_t rank = sizes.size();
  if (!detail::fits_rank(format, rank)) return false;
  if (detail::checked_numel("is_contiguous", sizes) == 0) return true;
  std::int64_t expected = 1;
  for (std::size_t depth = 0; depth < rank; ++depth) {
    const std::size_t d = detail::axis_at(format, rank, depth);
    if (sizes[d] != 1 && strides[d] != expected) return false;
    expected *= sizes[d];
  }
  return true;
}

Dims infer_sizes(const Dims& sizes, std::int64_t numel) {
  Dims result = sizes;
  detail::infer_sizes_in_place("infer_sizes", result, numel);
  return result;
}

Dims broadcast_sizes(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  for (std::size_t d = 0; d < shorter.size(); ++d) {
    std::int64_t& size = result[result.size() - shorter.size() + d];
    if (size == 1) size = shorter[d];
    if (shorter[d] != 1 && shorter[d] != size) {
      detail::fail(ErrorCode::InvalidArgument, "broadcast_sizes", a, " and ", b,
                   " do not broadcast: counted from the end, sizes must be equal or 1");
    }
  }
  detail::checked_numel("broadcast_sizes", result);
  return result;
}

std::int64_t TensorSpec::numel() const {
  return detail::checked_numel("TensorSpec", sizes, element_size(dtype));
}

std::size_t TensorSpec::nbytes() const {
  return static_cast<std::size_t>(numel() * element_size(dtype));
}

}  // namespace plait
