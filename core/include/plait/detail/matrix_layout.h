#pragma once

// The part of <plait/interop/eigen.h> that needs no Eigen, and so is compiled once.

#include <plait/attributes.h>
#include <plait/tensor.h>

#include <cstdint>

namespace plait::detail {

/// What a map's type fixes. A stride of 0 means dense, as in Eigen.
struct MatrixType {
  static constexpr std::int64_t kAny = -1;

  ScalarType dtype;
  bool writes;
  bool is_vector;
  bool is_row_major;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t max_rows;
  std::int64_t max_columns;
  std::int64_t outer_stride;
  std::int64_t inner_stride;
};

/// The arguments of a map's constructor. A stride that the type fixes is given as the type has it.
struct MatrixLayout {
  void* data;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t outer_stride;
  std::int64_t inner_stride;
};

/// Throws, in the name of `operation`, if a map of that type cannot show the tensor.
PLAIT_API MatrixLayout fit_matrix(const char* operation, const Tensor& tensor,
                                  const MatrixType& type);

}  // namespace plait::detail
