#include "core/src/backend/rows.h"

namespace plait::detail {

std::int64_t byte_stride(const Tensor& tensor, std::int64_t dim) {
  if (-dim > tensor.dim() || tensor.numel() == 0 || tensor.size(dim) == 1) return 0;
  return tensor.stride(dim) * tensor.element_size();
}

Row first_row(const Tensor& tensor, std::int64_t dim) {
  if (!tensor.defined()) return {};
  const bool single = -dim <= tensor.dim() && tensor.size(dim) == 1;  // which counts as adjacent
  return {TensorAccess::data(tensor), tensor.scalar_type(),
          single ? tensor.element_size() : byte_stride(tensor, dim)};
}

Matrix first_matrix(const Tensor& tensor) {
  return {first_row(tensor), tensor.defined() ? byte_stride(tensor, -2) : 0};
}

}  // namespace plait::detail
