#include <plait/tensor.h>

#include <algorithm>
#include <bitset>

#include "core/src/base/message.h"
#include "core/src/tensor/extents.h"
#include "core/src/tensor/tensor_access.h"

namespace plait {
namespace {

using detail::fail;
using detail::scaled_stride;
using detail::TensorAccess;

/// Marks the axes of a list, refusing repeats.
class AxisSet {
 public:
  void add(const char* operation, const Dims& dims, std::size_t axis) {
    if (seen_[axis])
      fail(ErrorCode::InvalidArgument, operation, dims, " names dim ", axis, " twice");
    seen_[axis] = true;
  }

 private:
  std::bitset<kMaxRank> seen_;
};

/// At rank 0, PyTorch lets these dims through wherever there is nothing to do.
bool names_no_axis(std::int64_t dim) { return dim == 0 || dim == -1; }

// Up to this rank a Dims is known to be inline, which lets the compiler drop its other paths.
constexpr std::size_t kUsualRank = 6;

/// The usual case of `view`: row-major elements, and as many of them in sizes that are all given.
[[gnu::always_inline]] inline bool is_usual_view(const Tensor& source, const Dims& sizes) {
  const Dims& old_sizes = TensorAccess::sizes(source);
  const Dims& old_strides = TensorAccess::strides(source);
  if (sizes.size() > kUsualRank || old_sizes.size() > kUsualRank ||
      old_strides.size() > kUsualRank) {
    return false;
  }
  std::int64_t numel = 1;
  for (std::size_t d = old_sizes.size(); d-- > 0; numel *= old_sizes[d]) {
    if (old_strides[d] != numel) return false;
  }
  std::int64_t wanted = 1;
  for (const std::int64_t size : sizes) {
    if (size <= 0 || __builtin_mul_overflow(wanted, size, &wanted)) return false;
  }
  return wanted == numel;
}

[[gnu::always_inline]] inline Tensor usual_view(const Tensor& source, const Dims& sizes) {
  const std::size_t rank = sizes.size();
  const std::int64_t* const wanted = sizes.data();
  Tensor result = TensorAccess::with_rank(source, rank);
  TensorAccess::set_row_major(result, wanted, rank);
  return result;
}

/// Any `view`; or, with a `context` to copy in, any `reshape`.
[[gnu::noinline]] Tensor any_view(const char* operation, const Tensor& source, const Dims& sizes,
                                  const Context* context) {
  Tensor result = TensorAccess::with_rank(source, sizes.size());
  Dims& new_sizes = TensorAccess::sizes_to_set(result);
  for (std::size_t d = 0; d < sizes.size(); ++d) new_sizes[d] = sizes[d];
  detail::infer_sizes_in_place(operation, new_sizes, source.numel());
  if (detail::find_view_strides(TensorAccess::sizes(source), TensorAccess::strides(source),
                                new_sizes, TensorAccess::strides_to_set(result))) {
    return result;
  }
  if (context == nullptr) {
    fail(ErrorCode::InvalidArgument, operation, "cannot see ", source, " with strides ",
         TensorAccess::strides(source), " as ", new_sizes, " without copying; use reshape()");
  }
  result = source.clone(MemoryFormat::Contiguous, *context).view(new_sizes);
  return result;
}

/// Copies `count` axes of `source`, from `from`, to `result`, from `to`.
[[gnu::always_inline]] inline void copy_axes(Tensor& result, std::size_t to, const Tensor& source,
                                             std::size_t from, std::size_t count) {
  const std::int64_t* const old_size = TensorAccess::sizes(source).data() + from;
  const std::int64_t* const old_stride = TensorAccess::strides(source).data() + from;
  std::int64_t* const new_size = TensorAccess::sizes_to_set(result).data() + to;
  std::int64_t* const new_stride = TensorAccess::strides_to_set(result).data() + to;
  for (std::size_t d = 0; d < count; ++d) {
    new_size[d] = old_size[d];
    new_stride[d] = old_stride[d];
  }
}

/// A slice's bound, counted from the start and clamped to [lowest, highest].
std::int64_t clamped_bound(std::int64_t bound, std::int64_t size, std::int64_t lowest,
                           std::int64_t highest) {
  return std::clamp(bound < 0 ? bound + size : bound, lowest, highest);
}

}  // namespace

// The offset moves only in views that have elements, so that it always stays inside the storage.

Tensor Tensor::view(const Dims& sizes) const {
  if (is_usual_view(strided("view"), sizes)) return usual_view(*this, sizes);
  return any_view("view", *this, sizes, nullptr);
}

Tensor Tensor::reshape(const Dims& sizes, const Context& context) const {
  if (is_usual_view(strided("reshape"), sizes)) return usual_view(*this, sizes);
  return any_view("reshape", *this, sizes, &context);
}

Tensor Tensor::flatten(std::int64_t start_dim, std::int64_t end_dim, const Context& context) const {
  if (strided("flatten").sizes_.empty()) return view({1}).flatten(start_dim, end_dim);
  const std::size_t first = axis("flatten", start_dim);
  const std::size_t last = axis("flatten", end_dim);
  if (first > last) {
    fail(ErrorCode::InvalidArgument, "flatten", "start_dim ", start_dim, " comes after end_dim ",
         end_dim, " in ", *this);
  }
  Dims sizes;
  for (std::size_t d = 0; d < sizes_.size(); ++d) {
    if (d > first && d <= last) {
      sizes[first] *= sizes_[d];
    } else {
      sizes.push_back(sizes_[d]);
    }
  }
  return reshape(sizes, context);
}

Tensor Tensor::slice(std::int64_t dim, std::optional<std::int64_t> start,
                     std::optional<std::int64_t> stop, std::int64_t step) const {
  const std::size_t d = strided("slice").axis("slice", dim);
  if (step == 0) fail(ErrorCode::InvalidArgument, "slice", "the step must not be 0");
  const std::int64_t size = sizes_[d];
  const bool forward = step > 0;
  const std::int64_t lowest = forward ? 0 : -1;
  const std::int64_t highest = lowest + size;
  const std::int64_t first =
      clamped_bound(start.value_or(forward ? 0 : INT64_MAX), size, lowest, highest);
  const std::int64_t end =
      clamped_bound(stop.value_or(forward ? INT64_MAX : INT64_MIN), size, lowest, highest);
  std::int64_t length = std::max<std::int64_t>(forward ? end - first : first - end, 0);
  if (step != 1 && length > 0) {
    length = static_cast<std::int64_t>((length - 1) / detail::magnitude(step)) + 1;
  }

  Tensor result = *this;
  result.sizes_[d] = length;
  result.strides_[d] = scaled_stride(strides_[d], step);
  if (result.numel() > 0) result.offset_ += first * strides_[d];
  return result;
}

Tensor Tensor::narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const {
  const std::int64_t size = sizes_[strided("narrow").axis("narrow", dim)];
  const std::int64_t first = start < 0 ? start + size : start;
  if (first < 0 || length < 0 || length > size - first) {
    fail(ErrorCode::OutOfRange, "narrow", length, " entries from ", start, " do not fit in dim ",
         dim, " of ", *this);
  }
  return slice(dim, first, first + length);
}

Tensor Tensor::select(std::int64_t dim, std::int64_t index) const {
  const std::size_t d = strided("select").axis("select", dim);
  if (index < -sizes_[d] || index >= sizes_[d]) {
    fail(ErrorCode::OutOfRange, "select", "index ", index, " is outside dim ", dim, " of ", *this);
  }
  Tensor result = TensorAccess::with_rank(*this, sizes_.size() - 1);
  copy_axes(result, 0, *this, 0, d);
  copy_axes(result, d, *this, d + 1, sizes_.size() - d - 1);
  if (numel() > 0) result.offset_ += (index < 0 ? index + sizes_[d] : index) * strides_[d];
  return result;
}

Tensor Tensor::permute(const Dims& dims) const {
  Tensor result = strided("permute");
  if (dims.size() != sizes_.size()) {
    fail(ErrorCode::InvalidArgument, "permute", dims, " must name each dim of ", *this, " once");
  }
  AxisSet seen;
  for (std::size_t i = 0; i < dims.size(); ++i) {
    const std::size_t d = axis("permute", dims[i]);
    seen.add("permute", dims, d);
    result.sizes_[i] = sizes_[d];
    result.strides_[i] = strides_[d];
  }
  return result;
}

Tensor Tensor::transpose(std::int64_t dim0, std::int64_t dim1) const {
  Tensor result = strided("transpose");
  if (sizes_.empty() && names_no_axis(dim0) && names_no_axis(dim1)) return result;
  const std::size_t a = axis("transpose", dim0);
  const std::size_t b = axis("transpose", dim1);
  std::swap(result.sizes_[a], result.sizes_[b]);
  std::swap(result.strides_[a], result.strides_[b]);
  return result;
}

Tensor Tensor::flip(const Dims& dims) const {
  Tensor result = strided("flip");
  const bool empty = numel() == 0;
  if (sizes_.empty() && dims.size() == 1 && names_no_axis(dims[0])) return result;
  AxisSet seen;
  for (const std::int64_t dim : dims) {
    const std::size_t d = axis("flip", dim);
    seen.add("flip", dims, d);
    if (empty || sizes_[d] == 1) continue;
    result.offset_ += (sizes_[d] - 1) * strides_[d];
    result.strides_[d] = -strides_[d];
  }
  return result;
}

Tensor Tensor::squeeze() const {
  Tensor result = TensorAccess::with_rank(strided("squeeze"), 0);
  for (std::size_t d = 0; d < sizes_.size(); ++d) {
    if (sizes_[d] == 1) continue;
    result.sizes_.push_back(sizes_[d]);
    result.strides_.push_back(strides_[d]);
  }
  return result;
}

Tensor Tensor::squeeze(std::int64_t dim) const {
  if (strided("squeeze").sizes_.empty() && names_no_axis(dim)) return *this;
  return sizes_[axis("squeeze", dim)] == 1 ? select(dim, 0) : *this;
}

Tensor Tensor::unsqueeze(std::int64_t dim) const {
  Tensor result = TensorAccess::with_rank(strided("unsqueeze"), sizes_.size() + 1);
  const std::int64_t rank = this->dim();
  if (dim < -rank - 1 || dim > rank) {
    fail(ErrorCode::OutOfRange, "unsqueeze", "the new dim of ", *this, " must be from ", -rank - 1,
         " to ", rank, ", not ", dim);
  }
  if (rank == kMaxRank) {
    fail(ErrorCode::InvalidArgument, "unsqueeze", *this, " is at the limit of ", kMaxRank, " axes");
  }
  const auto d = static_cast<std::size_t>(dim < 0 ? dim + rank + 1 : dim);
  copy_axes(result, 0, *this, 0, d);
  result.sizes_[d] = 1;
  result.strides_[d] = d < sizes_.size() ? scaled_stride(strides_[d], sizes_[d]) : 1;
  copy_axes(result, d + 1, *this, d, sizes_.size() - d);
  return result;
}

Tensor Tensor::expand(const Dims& sizes) const {
  const auto refuse = [&] {
    fail(ErrorCode::InvalidArgument, "expand", "cannot expand ", *this, " to ", sizes,
         "; only axes of size 1 and new leading axes can grow");
  };
  const std::size_t rank = sizes.size();
  if (rank < strided("expand").sizes_.size()) refuse();
  const std::size_t added = rank - sizes_.size();
  const std::int64_t* const wanted = sizes.data();
  const std::int64_t* const old_size = sizes_.data();
  const std::int64_t* const old_stride = strides_.data();
  Tensor result = TensorAccess::with_rank(*this, rank);
  std::int64_t* const new_size = result.sizes_.data();
  std::int64_t* const new_stride = result.strides_.data();
  for (std::size_t d = 0; d < rank; ++d) {
    new_size[d] = wanted[d];
    if (d < added) continue;
    if (wanted[d] == -1 || wanted[d] == old_size[d - added]) {
      new_size[d] = old_size[d - added];
      new_stride[d] = old_stride[d - added];
    } else if (old_size[d - added] != 1) {
      refuse();
    }
  }
  detail::checked_numel("expand", result.sizes_, element_size());
  // New axes of size 1 get the stride that unsqueeze gives, as in PyTorch.
  for (std::size_t d = added; d-- > 0 && !sizes_.empty() && sizes[d] == 1;) {
    result.strides_[d] = scaled_stride(result.strides_[d + 1], result.sizes_[d + 1]);
  }
  return result;
}

Tensor Tensor::as_strided(const Dims& sizes, const Dims& strides,
                          std::optional<std::int64_t> storage_offset) const {
  Tensor result = strided("as_strided");
  const detail::Reach reach = detail::checked_reach("as_strided", sizes, strides, element_size());
  result.sizes_ = sizes;
  result.strides_ = strides;
  result.offset_ = storage_offset.value_or(offset_);
  const std::int64_t capacity = storage_.get()->nbytes / element_size();
  const std::int64_t needed = result.numel() > 0 ? reach.high + 1 : 0;
  if (result.offset_ < -reach.low || result.offset_ > capacity - needed) {
    fail(ErrorCode::OutOfRange, "as_strided", "sizes ", sizes, " with strides ", strides,
         " at offset ", result.offset_, " reach outside the storage of ", capacity, " elements");
  }
  return result;
}

Tensor Tensor::reinterpret(ScalarType dtype) const {
  Tensor result = strided("reinterpret");
  const auto refuse = [&](const char* reason) {
    fail(ErrorCode::InvalidArgument, "reinterpret", "cannot see ", *this, " with strides ",
         strides_, " as ", dtype, ": ", reason);
  };
  const std::int64_t from = element_size();
  const std::int64_t to = plait::element_size(dtype);
  result.dtype_ = dtype;
  if (from != to) {
    if (sizes_.empty()) refuse("it has no axis to resize; unsqueeze() it first");
    if (strides_.back() != 1 && sizes_.back() != 1 && numel() > 0) {
      refuse("its last axis needs stride 1; call contiguous() first");
    }
    const auto rescale = [&](std::int64_t& count, bool matters) {
      if (from > to) {
        count = scaled_stride(count, from / to);
      } else if (matters && count % (to / from) != 0) {
        refuse("its last size, other strides and offset must make whole elements; try a clone()");
      } else {
        count /= to / from;
      }
    };
    const std::size_t last = sizes_.size() - 1;
    if (sizes_[last] > INT64_MAX / from) refuse("its last size would overflow");
    rescale(result.sizes_[last], true);
    rescale(result.offset_, true);
    for (std::size_t d = 0; d < last; ++d)
      rescale(result.strides_[d], sizes_[d] > 1 && numel() > 0);
    result.strides_[last] = 1;
    detail::checked_numel("reinterpret", result.sizes_, to);
  }
  if (reinterpret_cast<std::uintptr_t>(data_ptr()) % element_alignment(dtype) != 0) {
    refuse("its address is not aligned for that; clone() it first");
  }
  return result;
}

Tensor Tensor::as_read_only() const {
  Tensor result = checked("as_read_only");
  result.read_only_ = true;
  return result;
}

}  // namespace plait
