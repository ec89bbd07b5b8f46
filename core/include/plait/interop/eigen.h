#pragma once

// Eigen (3.4 through 5) and plait over the same memory. The program supplies Eigen's headers.

#include <plait/detail/matrix_layout.h>
#include <plait/factories.h>
#include <plait/tensor.h>

#include <Eigen/Core>
#include <memory>
#include <type_traits>
#include <utility>

namespace plait {

/// Fits every tensor, but keeps Eigen from vectorising.
using EigenAnyStride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;

/// What `eigen_map` gives; `Plain` is const for reading.
template <class Plain, class Stride = EigenAnyStride>
using EigenMap =
    Eigen::Map<Plain, Eigen::Unaligned,
               Eigen::Stride<Stride::OuterStrideAtCompileTime, Stride::InnerStrideAtCompileTime>>;

namespace detail {

template <class T>
constexpr ScalarType eigen_dtype() {
  if constexpr (std::is_same_v<T, Eigen::half>) {
    return kFloat16;
  } else if constexpr (std::is_same_v<T, Eigen::bfloat16>) {
    return kBFloat16;
  } else {
    return scalar_type_of<T>;
  }
}

template <class Plain, class Stride>
EigenMap<Plain, Stride> make_eigen_map(const char* operation, const Tensor& tensor) {
  static_assert(Eigen::Dynamic == MatrixType::kAny);
  using Map = EigenMap<Plain, Stride>;
  const MatrixLayout layout = fit_matrix(operation, tensor,
                                         {.dtype = eigen_dtype<typename Plain::Scalar>(),
                                          .writes = !std::is_const_v<Plain>,
                                          .is_vector = Plain::IsVectorAtCompileTime != 0,
                                          .is_row_major = Plain::IsRowMajor != 0,
                                          .rows = Plain::RowsAtCompileTime,
                                          .columns = Plain::ColsAtCompileTime,
                                          .max_rows = Plain::MaxRowsAtCompileTime,
                                          .max_columns = Plain::MaxColsAtCompileTime,
                                          .outer_stride = Stride::OuterStrideAtCompileTime,
                                          .inner_stride = Stride::InnerStrideAtCompileTime});
  return Map(static_cast<typename Map::PointerType>(layout.data), layout.rows, layout.columns,
             {layout.outer_stride, layout.inner_stride});
}

}  // namespace detail

/// A CPU tensor as `Plain`, any `Eigen::Matrix` or `Eigen::Array` type: `map(i, j)` is element
/// (i, j), whichever storage order the type has. A vector type takes rank 1, and others rank 2.
///
/// `Stride` is as for `Eigen::Map`: `Eigen::OuterStride<>` promises that each row (or column) is
/// dense, and so lets Eigen vectorise. Throws if the tensor does not fit the two types.
///
/// A map does not keep the data alive, so a temporary gives none.
template <class Plain, class Stride = EigenAnyStride>
EigenMap<const Plain, Stride> eigen_map(const Tensor& tensor) {
  return detail::make_eigen_map<const Plain, Stride>("eigen_map", tensor);
}

/// Also refuses a tensor that is read-only or may overlap itself.
template <class Plain, class Stride = EigenAnyStride>
EigenMap<Plain, Stride> mutable_eigen_map(const Tensor& tensor) {
  return detail::make_eigen_map<Plain, Stride>("mutable_eigen_map", tensor);
}

template <class Plain, class Stride = EigenAnyStride>
void eigen_map(const Tensor&& tensor) = delete;
template <class Plain, class Stride = EigenAnyStride>
void mutable_eigen_map(const Tensor&& tensor) = delete;

/// A tensor over a matrix, array, block, transpose, map or ref: of rank 1 if its type is a vector,
/// and read-only if its elements are const.
///
/// A matrix that is moved in, or is a temporary, lives as long as the tensor. Any other must stay
/// in place and keep its size meanwhile; `owner` is kept that long.
template <class Dense, class Type = std::remove_cvref_t<Dense>>
Tensor from_eigen(Dense&& dense, const std::shared_ptr<const void>& owner = {}) {
  static_assert((int{Type::Flags} & Eigen::DirectAccessBit) != 0,
                "this expression has no memory of its own; call eval() on it");
  if constexpr (!std::is_reference_v<Dense> &&
                std::is_base_of_v<Eigen::PlainObjectBase<Type>, Type>) {
    const auto kept = std::make_shared<Type>(std::forward<Dense>(dense));
    return from_eigen(*kept, kept);
  } else {
    using Pointee = std::remove_pointer_t<decltype(dense.data())>;
    std::conditional_t<std::is_const_v<Pointee>, const void*, void*> data = dense.data();
    constexpr bool kIsVector = Type::IsVectorAtCompileTime != 0;
    return from_blob(data, kIsVector ? Dims{dense.size()} : Dims{dense.rows(), dense.cols()},
                     {.dtype = detail::eigen_dtype<typename Type::Scalar>(),
                      .strides = kIsVector ? Dims{dense.innerStride()}
                                           : Dims{dense.rowStride(), dense.colStride()},
                      .owner = owner});
  }
}

}  // namespace plait
