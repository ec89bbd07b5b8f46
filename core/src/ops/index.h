#pragma once

// What the two ways of indexing share: along one axis (index.cpp), and Python's
// (advanced_index.cpp).

#include "core/src/ops/operation.h"

namespace plait::detail {

/// Whether every index is from 0 to below `length`, or that cannot be waited for.
bool are_in_range(const Operation& call, const Tensor& index, std::int64_t length);

/// Throws for an index of axis `dim` of `x` that is below `least` or past the end, if there is one.
void refuse_outside(const Operation& call, const Tensor& index, std::int64_t least, const Tensor& x,
                    std::int64_t dim);

/// The entries of one axis of `x` that the vector `index` lists, with no checks.
void select_entries(const Operation& call, const Tensor& out, const Tensor& x, std::int64_t dim,
                    const Tensor& index);

/// An input that is scattered, as a tensor of `dtype`: a number has rank 0, and must suit `x`.
class Scattered {
 public:
  Scattered(const Operation& call, const Operand& values, const Tensor& x, ScalarType dtype);
  const Tensor& operator*() const { return tensor_; }

 private:
  std::optional<Temporary> converted_;
  Tensor tensor_;
};

/// Makes `out` a copy of `x`, and calls `scatter(table)` to change it. For sums the table is of a
/// compute type, so that a narrow float is rounded once.
template <class Scatter>
void write_scattered(const Operation& call, const Tensor& out, const Tensor& x, ScalarType dtype,
                     const Scatter& scatter) {
  std::optional<Temporary> wider;
  const Tensor& table = out.dtype() == dtype ? out : *wider.emplace(call, dtype, x.sizes(), &x);
  call.copy(table, x);
  scatter(table);
  if (wider) call.copy(out, table);
}

}  // namespace plait::detail
