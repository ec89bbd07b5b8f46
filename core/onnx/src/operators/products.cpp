#include "einsum.h"
#include "matrix.h"

namespace plait::onnx {
namespace {

/// Input 0 or 1, with its axes where the attributes put them.
Term turned(const Call& c, std::size_t i) {
  Term x = c[i];
  if (x.dim() < 2) return x;
  if (c.flag(i == 0 ? "transBatchA" : "transBatchB")) x = x.moved(0, x.dim() - 2);
  return c.flag(i == 0 ? "transA" : "transB") ? x.transpose(-1, -2) : x;
}

std::any prepare_right(Call& c) { return Matrix(c, turned(c, 1)); }

Tensor gemm(Call& c) {
  const Term x = turned(c, 0);
  const double alpha = c.real("alpha", 1);
  const double beta = c.real("beta", 1);
  const Tensor bias = !c.has(2) || beta == 0 ? Tensor() : beta == 1 ? c[2] : c[2].widened() * beta;
  if (alpha == 1 && beta == 1) return finished_product(c, x, c.prepared<Matrix>(), bias);
  const Term y = c.prepared<Matrix>().times(c, x).widened() * alpha;
  return with_epilogue(c, (bias.defined() ? y + bias : y).to(x.dtype()));
}

/// By elimination, with the largest entry of each column for its pivot.
Tensor determinant(Call& c) {
  const Tensor& x = c.placed(0);
  expect_rank(x, 2);
  const std::int64_t size = x.size(-1);
  expect_sizes(x, with_size(x.sizes(), -2, size));
  const Dims batch = part(x.sizes(), 0, x.dim() - 2);
  Term rest = c[0].to(kFloat64).reshape({product(batch), size, size});
  Term total = c.full({product(batch), 1, 1}, 1, kFloat64);
  for (std::int64_t n = size; n > 0 && total.numel() > 0; --n) {
    check_cancelled(c.context);
    const Term best = c(argmax(rest.narrow(2, 0, 1).map(abs), 1, true, c.options));
    const Term places = best.expand({-1, 1, n});
    const Term row = c(gather(rest, 1, places, c.options));
    const Term others =
        c(scatter(rest, 1, places, rest.narrow(1, 0, 1), c.options)).narrow(1, 1, n - 1);
    const Term pivot = row.narrow(2, 0, 1);
    total = total * (best > 0).choose(pivot.map(neg), pivot);
    rest = (others - others.narrow(2, 0, 1) / pivot.map(eq, 0).choose(1, pivot) * row)
               .narrow(2, 1, n - 1);
  }
  return total.reshape(batch).to(x.dtype());
}

constexpr Operator kOperators[] = {
    {"Det", 1, 1, "", determinant},
    {"Einsum", 1, kMany, "equation", einsum, kAlike},
    {"Gemm", 2, 3, "alpha beta transA transB", gemm, kProduct | kAlike, prepare_right, 0b10},
    {"MatMul", 2, 2, "",
     [](Call& c) -> Tensor { return finished_product(c, c[0], c.prepared<Matrix>()); },
     kProduct | kAlike, prepare_right, 0b10},
    {"com.microsoft.FusedMatMul", 2, 2, "alpha transA transB transBatchA transBatchB", gemm, kAlike,
     prepare_right, 0b10},
};

}  // namespace

Operators product_operators() { return kOperators; }

}  // namespace plait::onnx
