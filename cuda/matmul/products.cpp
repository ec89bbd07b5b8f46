#include "cuda/matmul/products.h"

#include <plait/error.h>

#include <algorithm>

#include "core/src/base/rounding.h"
#include "core/src/tensor/make_tensor.h"
#include "cuda/matmul/cublas.h"
#include "cuda/matmul/kernels.h"
#include "cuda/runtime/runtime.h"
#include "cuda/runtime/tuning.h"

namespace plait::detail::gpu {
namespace {

// cuBLAS does not promise to sum in blocks, so it gets no longer sums than a model has.
constexpr std::int64_t kMostInputs = 1 << 16;
// Tensor cores want rows of whole vectors.
constexpr std::int64_t kRowMultiple = 8;

bool is_dense(const LinearPlan& plan, ScalarType dtype) {
  return plan.weight.format == nn::WeightFormat::Dense && plan.weight.data.first.dtype == dtype;
}

/// With the tensors as they lie. The bias gets there by way of the output, which must hold it
/// exactly.
bool try_in_place(const LinearPlan& plan, const Stream& bound) {
  const bool biased = plan.bias.data != nullptr;
  const ScalarType out = plan.rows.dtypes[0];
  if (plan.rows.rank != 1 || !is_dense(plan, plan.rows.dtypes[1]) ||
      plan.activation != nn::Activation::None || plan.rows.data[2] != nullptr ||
      plan.rows.data[3] != nullptr || (biased && out != kFloat32 && plan.bias.dtype != out)) {
    return false;
  }
  const auto matrix = [&](int operand) {
    return Matrix{plan.rows.row(operand, 0),
                  plan.rows.inner().strides[operand] * plan.rows.widths[operand]};
  };
  const Gemm gemm = {matrix(0),       matrix(1),    plan.weight.data.transposed(),
                     plan.rows.numel, plan.outputs, plan.inputs,
                     biased};
  if (!suits_cublas(gemm)) return false;
  if (biased) check("linear", launch_bias(plan, handle_of(bound)));
  return try_cublas(gemm, bound);
}

/// The dtype in which cuBLAS gets both factors, and as how many terms.
struct Recipe {
  ScalarType dtype = kFloat32;
  int input_terms = 1;
  int weight_terms = 1;
};

/// Tensor cores take no float32 without rounding it, but they multiply bfloat16 terms of it
/// exactly, and so much faster that up to six such products are worth one in float32.
Recipe recipe_for(const LinearPlan& plan) {
  const ScalarType x = plan.rows.dtypes[1];
  // Before Ampere cuBLAS refuses bfloat16, or multiplies it more slowly than float32.
  if (device_attribute(cudaDevAttrComputeCapabilityMajor) < 8) {
    return {is_dense(plan, x) && x == kFloat16 ? x : kFloat32};
  }
  if (is_dense(plan, x)) return {x};
  const bool is_fast = plan.precision == Precision::Fast;
  const int input_terms = is_fast || x == kBFloat16 ? 1 : x == kFloat16 ? 2 : 3;
  if (is_dense(plan, kBFloat16)) return {kBFloat16, input_terms, 1};
  if (is_dense(plan, kFloat16) || is_fast) return {kBFloat16, input_terms, 2};
  return {};
}

/// Converts `x`, and the weight a tile of rows at a time, multiplies them into float32, and
/// finishes each tile's columns from that.
bool try_in_tiles(const LinearPlan& plan, const Launch& launch, const Stream& bound) {
  const Recipe recipe = recipe_for(plan);
  const std::int64_t rows = recipe.input_terms * plan.rows.numel;
  const std::int64_t depth = round_up(plan.inputs, kRowMultiple);
  const bool converts =
      !is_dense(plan, recipe.dtype) ||
      std::min(plan.weight.data.pitch, plan.weight.data.first.step) != element_size(recipe.dtype);
  const std::int64_t column_bytes =
      recipe.weight_terms *
      (rows * element_size(kFloat32) + (converts ? depth * element_size(recipe.dtype) : 0));
  const std::int64_t tile =
      round_up(std::clamp<std::int64_t>((std::int64_t{tuning().tile_kib} << 10) / column_bytes, 1,
                                        plan.outputs),
               kRowMultiple);
  Tensor inputs, weights, products;
  try {
    const auto make = [&](ScalarType dtype, const Dims& sizes) {
      return make_temporary(launch.operation, dtype, sizes, device_of(bound), launch.context);
    };
    inputs = make(recipe.dtype, {rows, depth});
    if (converts) weights = make(recipe.dtype, {recipe.weight_terms * tile, depth});
    products = make(kFloat32, {rows, recipe.weight_terms * tile});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    return false;
  }

  const cudaStream_t stream = handle_of(bound);
  check(launch.operation,
        launch_input_factor(plan, {first_matrix(inputs), plan.rows.numel, recipe.input_terms},
                            stream));
  for (std::int64_t first = 0; first < plan.outputs; first += tile) {
    const std::int64_t columns = std::min(tile, plan.outputs - first);
    const Matrix weight = converts ? first_matrix(weights) : plan.weight.data.from(first, 0);
    if (converts) {
      check(launch.operation,
            launch_weight_factor(plan, first, {weight, columns, recipe.weight_terms}, stream));
    }
    if (!try_cublas(Gemm{first_matrix(products), first_matrix(inputs), weight.transposed(), rows,
                         recipe.weight_terms * columns, plan.inputs},
                    bound)) {
      // The output may have been the residual, so the finished columns cannot be done again.
      check(launch.operation, launch_tiles(plan, first, stream));
      break;
    }
    check(launch.operation, launch_epilogue(plan,
                                            {first_matrix(products), first, columns,
                                             recipe.input_terms, recipe.weight_terms},
                                            stream));
  }
  return true;
}

}  // namespace

bool try_cublas(const LinearPlan& plan, const Launch& launch, const Stream& bound) {
  if (plan.inputs == 0 || plan.inputs > kMostInputs || !has_cublas()) return false;
  return try_in_place(plan, bound) || try_in_tiles(plan, launch, bound);
}

bool try_cublas(const MatmulPlan& plan, const Stream& bound) {
  const RowLoop<3>& batch = plan.batch;
  if (plan.type != kFloat32 || plan.depth > kMostInputs) return false;
  const LoopAxis<3>& inner = batch.inner();
  // A call takes one axis of the batch, and some microseconds. plait's own kernel takes them all.
  constexpr std::int64_t kFewCalls = 16;
  constexpr std::int64_t kTermsWorthACall = 1 << 22;
  if (batch.numel > kFewCalls * inner.size &&
      inner.size * plan.rows * plan.columns < kTermsWorthACall / plan.depth) {
    return false;
  }
  for (std::int64_t first = 0; first < batch.numel; first += inner.size) {
    Gemm gemm = {plan.matrix(0, first),
                 plan.matrix(1, first),
                 plan.matrix(2, first),
                 plan.rows,
                 plan.columns,
                 plan.depth,
                 false,
                 inner.size};
    for (int i = 0; i < 3; ++i) gemm.strides[i] = inner.strides[i] * batch.widths[i];
    if (!try_cublas(gemm, bound)) return false;
  }
  return true;
}

}  // namespace plait::detail::gpu
