#pragma once

// Tensors as the rows and matrices that kernels go along. Strides here count bytes.

#include <plait/attributes.h>
#include <plait/tensor.h>

#include <cstddef>
#include <cstdint>

#include "core/src/backend/loop_plan.h"

namespace plait::detail {

/// Adjacent or not, the elements of one row. `data` is null for a tensor that was left out.
struct Row {
  std::byte* data = nullptr;
  ScalarType dtype = kFloat32;
  std::int64_t step = 0;

  PLAIT_HOST_DEVICE Row from(std::int64_t index) const {
    return {data + index * step, dtype, step};
  }

  /// The first element of an int32 or int64 row.
  PLAIT_HOST_DEVICE std::int64_t integer() const {
    if (dtype == kInt32) return *reinterpret_cast<const std::int32_t*>(data);
    return *reinterpret_cast<const std::int64_t*>(data);
  }
};

struct Matrix {
  Row first = {};
  std::int64_t pitch = 0;

  PLAIT_HOST_DEVICE Row row(std::int64_t index) const {
    return {first.data + index * pitch, first.dtype, first.step};
  }
  PLAIT_HOST_DEVICE Matrix from(std::int64_t row_index, std::int64_t column) const {
    return {row(row_index).from(column), pitch};
  }
  PLAIT_HOST_DEVICE Matrix transposed() const {
    return {{first.data, first.dtype, pitch}, first.step};
  }
};

/// For a negative `dim`. 0 for an axis that the tensor lacks or that is never stepped along.
std::int64_t byte_stride(const Tensor& tensor, std::int64_t dim);

/// One axis of a tensor, or the last two, at index 0 of the others. It may be undefined.
Row first_row(const Tensor& tensor, std::int64_t dim = -1);
Matrix first_matrix(const Tensor& tensor);

/// Loops over every axis but one, and so over the rows along that one.
template <int N>
struct RowLoop : LoopPlan<N> {
  std::int64_t steps[N];
  std::int64_t widths[N];

  /// The tensors broadcast to the first, except along `dim`, which is negative.
  explicit RowLoop(const Tensor* const (&tensors)[N], int lead = 0, std::int64_t dim = -1)
      : LoopPlan<N>(TensorAccess::sizes(*tensors[0]), tensors,
                    {lead, static_cast<std::size_t>(tensors[0]->dim() + dim)}) {
    for (int i = 0; i < N; ++i) {
      steps[i] = first_row(*tensors[i], dim).step;
      widths[i] = element_size(this->dtypes[i]);
    }
  }

  /// `index` is below `numel`.
  PLAIT_HOST_DEVICE Row row(int operand, std::int64_t index) const {
    std::int64_t offset = 0;
    for (int d = this->rank - 1; d > 0; --d) {
      offset += index % this->axes[d].size * this->axes[d].strides[operand];
      index /= this->axes[d].size;
    }
    offset += index * this->axes[0].strides[operand];
    return {this->data[operand] + offset * widths[operand], this->dtypes[operand], steps[operand]};
  }
};

}  // namespace plait::detail
