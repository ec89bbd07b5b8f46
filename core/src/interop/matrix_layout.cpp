#include <plait/detail/matrix_layout.h>
#include <plait/overlap.h>

#include "core/src/base/message.h"
#include "core/src/tensor/extents.h"
#include "core/src/tensor/tensor_access.h"

namespace plait::detail {
namespace {

constexpr std::int64_t kAny = MatrixType::kAny;

void check_size(const char* operation, const Tensor& tensor, std::int64_t size, std::int64_t fixed,
                std::int64_t most, const char* noun) {
  if ((fixed != kAny && size != fixed) || (most != kAny && size > most)) {
    fail(ErrorCode::InvalidArgument, operation, "the Eigen type has ",
         fixed == kAny ? "at most " : "", most, noun, ", which ", tensor,
         " does not fit; use a type of dynamic size");
  }
}

/// The stride that Eigen will step by along `axis`. Where it never steps, the tensor's own does not
/// matter, and the dense one suits every type.
std::int64_t fit_stride(const char* operation, const Tensor& tensor, std::int64_t axis,
                        std::int64_t fixed, std::int64_t dense) {
  const std::int64_t needed = fixed == kAny || fixed == 0 ? dense : fixed;
  if (tensor.size(axis) == 1 || tensor.numel() == 0) return needed;
  if (fixed != kAny && tensor.stride(axis) != needed) {
    fail(ErrorCode::InvalidArgument, operation, "the Eigen type needs stride ", needed, " in dim ",
         axis, ", but ", tensor, " has strides ", tensor.strides(),
         "; leave out the stride type, or use the other storage order");
  }
  return tensor.stride(axis);
}

}  // namespace

MatrixLayout fit_matrix(const char* operation, const Tensor& tensor, const MatrixType& type) {
  TensorAccess::check_accessible(operation, tensor, type.dtype, type.is_vector ? 1 : 2,
                                 type.writes);
  if (type.writes && may_have_internal_overlap(tensor)) {
    fail(ErrorCode::Overlap, operation, "elements of ", tensor, " with strides ", tensor.strides(),
         " may share an address; map a clone() of it");
  }
  const bool is_row = type.is_vector && type.rows == 1 && type.columns != 1;
  const std::int64_t rows = is_row ? 1 : tensor.size(0);
  const std::int64_t columns = type.is_vector && !is_row ? 1 : tensor.size(-1);
  check_size(operation, tensor, rows, type.rows, type.max_rows, " rows");
  check_size(operation, tensor, columns, type.columns, type.max_columns, " columns");

  const std::int64_t inner_axis = type.is_row_major ? tensor.dim() - 1 : 0;
  const std::int64_t inner = fit_stride(operation, tensor, inner_axis, type.inner_stride, 1);
  std::int64_t outer = scaled_stride(inner, tensor.size(inner_axis));
  if (!type.is_vector)
    outer = fit_stride(operation, tensor, 1 - inner_axis, type.outer_stride, outer);
  return {TensorAccess::data(tensor), rows, columns,
          type.outer_stride == kAny ? outer : type.outer_stride,
          type.inner_stride == kAny ? inner : type.inner_stride};
}

}  // namespace plait::detail
