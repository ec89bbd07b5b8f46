// Tensor's queries, and the errors behind its inline checks.

#include <plait/geometry.h>
#include <plait/tensor.h>

#include <numeric>
#include <span>

#include "core/src/base/message.h"
#include "core/src/tensor/extents.h"
#include "core/src/tensor/tensor_access.h"

namespace plait {

using detail::fail;

bool Tensor::is_contiguous(MemoryFormat format) const {
  return plait::is_contiguous(strided("is_contiguous").sizes_, strides_, format);
}

// Where sizes of 1 leave the order open, the answer is Contiguous, as PyTorch's is.
MemoryFormat Tensor::suggest_memory_format() const {
  const std::size_t rank = checked("suggest_memory_format").sizes_.size();
  if (is_sparse() || (rank != 4 && rank != 5) || numel() == 0 || strides_[1] <= 0) {
    return MemoryFormat::Contiguous;
  }
  std::int64_t covered = detail::scaled_stride(strides_[1], sizes_[1]);
  for (std::size_t d = rank - 1; d >= 2; --d) {
    if (strides_[d] < covered) return MemoryFormat::Contiguous;
    covered = detail::scaled_stride(strides_[d], sizes_[d]);
  }
  if (covered == strides_[1] || strides_[0] < covered) return MemoryFormat::Contiguous;
  return rank == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
}

Dims Tensor::dim_order() const {
  // As in PyTorch, where just one of these two formats fits, axes of size 1 follow it.
  const bool channels_last = strided("dim_order").is_contiguous(MemoryFormat::ChannelsLast);
  if (is_contiguous() == channels_last) return detail::axes_by_stride(sizes_, strides_);
  if (channels_last) return {0, 2, 3, 1};
  Dims order = sizes_;
  std::iota(order.begin(), order.end(), 0);
  return order;
}

void* Tensor::mutable_data_ptr() const {
  detail::TensorAccess::check_writable("mutable_data_ptr", *this);
  return detail::TensorAccess::data(*this);
}

void Tensor::check_dtype(const char* operation, ScalarType dtype) const {
  if (checked(operation).dtype_ != dtype) {
    fail(ErrorCode::InvalidArgument, operation, "asked for ", dtype, " elements of ", *this,
         "; convert it with to(), or see its bits with reinterpret()");
  }
}

bool Tensor::accessible(Access access) const noexcept {
  return defined() && layout_ == Layout::Strided && dtype_ == access.dtype &&
         static_cast<int>(sizes_.size()) == access.rank &&
         storage_.get()->device.type() == access.device && !(access.writes && read_only_);
}

void Tensor::throw_inaccessible(const char* operation, Access access) const {
  strided(operation).check_dtype(operation, access.dtype);
  if (dim() != access.rank) {
    fail(ErrorCode::InvalidArgument, operation, "asked for rank ", access.rank, " of ", *this);
  }
  if (device().type() != access.device) {
    fail(ErrorCode::InvalidArgument, operation, *this, " is on ", device(),
         is_cuda() ? "; call cpu() first, or use cu::accessor in a kernel"
                   : "; move it with to(Device::cuda()) first");
  }
  detail::TensorAccess::throw_read_only(operation, *this);
}

void Tensor::throw_not_strided(const char* operation) const {
  if (!defined()) {
    fail(ErrorCode::InvalidArgument, operation,
         "the tensor is not defined: it was default-constructed or moved from");
  }
  fail(ErrorCode::Unsupported, operation, *this, " is ", layout_,
       " and has no strides; call to_dense() first");
}

void Tensor::throw_bad_axis(const char* operation, std::int64_t dim) const {
  fail(ErrorCode::OutOfRange, operation, *this, " has no dim ", dim);
}

void detail::TensorAccess::throw_read_only(const char* operation, const Tensor& t) {
  fail(ErrorCode::ReadOnly, operation, t, " is read-only; clone() it for a writable copy");
}

void detail::throw_bad_index(const std::int64_t* index, const std::int64_t* sizes, int rank) {
  const auto count = static_cast<std::size_t>(rank);
  fail(ErrorCode::OutOfRange, "at", "index ", Dims(std::span(index, count)), " is outside sizes ",
       Dims(std::span(sizes, count)));
}

}  // namespace plait
