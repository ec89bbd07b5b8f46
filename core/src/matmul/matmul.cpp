#include <plait/ops/matmul.h>

#include "core/src/matmul/plan.h"
#include "core/src/ops/operation.h"
#include "core/src/ops/promotion.h"

namespace plait {
namespace detail {
namespace {

// Up to this many columns, a product is best taken as one of so few rows by the transposed matrix.
constexpr std::int64_t kFewColumns = 4;

bool is_one_matrix(const Tensor& x) {
  for (std::int64_t d = 0; d + 2 < x.dim(); ++d) {
    if (x.size(d) > 1 && x.stride(d) != 0) return false;
  }
  return true;
}

void multiply_as_linear(const Operation& call, const Tensor& out, const Tensor& x,
                        const Tensor& matrix) {
  call.run(LinearPlan{RowLoop<4>({&out, &x, &no_tensor(), &no_tensor()}),
                      out.size(-1),
                      x.size(-1),
                      {first_matrix(matrix).transposed()}},
           {&out, &x, &matrix});
}

/// Matrices of `a` that share their `b`, and continue each other, are one taller matrix.
void join_rows(MatmulPlan& plan) {
  RowLoop<3>& batch = plan.batch;
  const LoopAxis<3>& inner = batch.inner();
  if (inner.size == 1 || inner.strides[2] != 0) return;
  const auto pitch = [&](int i) { return inner.strides[i] * batch.widths[i]; };
  for (const int i : {0, 1}) {
    if (plan.rows > 1 && pitch(i) != plan.rows * batch.steps[i]) return;
  }
  for (const int i : {0, 1}) batch.steps[i] = pitch(i) / plan.rows;
  plan.rows *= inner.size;
  batch.numel /= inner.size;
  --batch.rank;
  batch.finish();
}

}  // namespace

void Operation::multiply(ScalarType type, const Tensor& out, const Tensor& a,
                         const Tensor& b) const {
  if (out.numel() == 0) return;
  if (a.size(-1) == 0) {
    out.zero_(context_);
    return;
  }
  if (type == kFloat32 && is_kernel_float(out.dtype()) && is_kernel_float(a.dtype()) &&
      is_kernel_float(b.dtype()) && a.size(-1) <= INT32_MAX) {
    if (out.size(-1) <= kFewColumns && out.size(-1) < out.size(-2) && is_one_matrix(a)) {
      return multiply_as_linear(*this, out.transpose(-1, -2), b.transpose(-1, -2),
                                a.transpose(-1, -2));
    }
    if (is_one_matrix(b)) return multiply_as_linear(*this, out, a, b);
  }
  const Tensor columns[] = {out.select(-1, 0), a.select(-1, 0), b.select(-1, 0)};
  MatmulPlan plan = {type,
                     RowLoop<3>({&columns[0], &columns[1], &columns[2]}),
                     {first_row(out).step, first_row(a).step, first_row(b).step},
                     out.size(-2),
                     out.size(-1),
                     a.size(-1)};
  join_rows(plan);
  run(plan, {&out, &a, &b});
}

}  // namespace detail

Tensor matmul(const Tensor& a, const Tensor& b, const OpOptions& options) {
  detail::Operation call("matmul", options.context);
  call.input("a", a);
  call.input("b", b);
  if (a.dim() == 0 || b.dim() == 0) {
    call.refuse("cannot multiply ", a, " by ", b, ", as one has no axis; use mul()");
  }
  const std::int64_t rank = std::max({a.dim(), b.dim(), std::int64_t{2}});
  const Tensor left = detail::with_rank(a, rank);
  const Tensor right = detail::with_rank(b.dim() == 1 ? b.unsqueeze(1) : b, rank);
  if (left.size(-1) != right.size(-2)) {
    call.refuse("cannot multiply ", a, " by ", b, ": the rows of one have ", left.size(-1),
                " elements and the columns of the other ", right.size(-2));
  }
  Dims full = detail::with_size(left.sizes(), -1, right.size(-1));
  Dims sizes;
  for (std::int64_t d = 0; d < rank - 2; ++d) {
    if (full[d] == 1) full[d] = right.size(d);
    if (right.size(d) != 1 && right.size(d) != full[d]) {
      call.refuse("cannot multiply ", a, " by ", b, ": their leading sizes must be equal or 1");
    }
    sizes.push_back(full[d]);
  }
  if (a.dim() > 1) sizes.push_back(left.size(-2));
  if (b.dim() > 1) sizes.push_back(right.size(-1));
  const ScalarType dtype = detail::common_dtype(call.name(), {a, b});
  const ScalarType type = !detail::is_exact(dtype)                    ? detail::compute_type(dtype)
                          : element_size(dtype) > 4 || dtype == kBool ? kInt64
                                                                      : kInt32;
  return call.produce(options.out, {dtype, sizes},
                      [&](const Tensor& out) { call.multiply(type, out.view(full), left, right); });
}

}  // namespace plait
