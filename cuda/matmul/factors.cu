// Before and after cuBLAS: the factors in a dtype that it takes, and the epilogue on its products.

#include "cuda/device/launch.cuh"
#include "cuda/device/weights.cuh"
#include "cuda/matmul/epilogue.cuh"
#include "cuda/matmul/kernels.h"
#include "cuda/matmul/readers.cuh"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 256;

/// Each term but the last takes the next eight bits. Cutting them off, unlike rounding, never
/// overflows. A row of a factor has room for whole runs.
__device__ __attribute__((noinline)) void write_terms(const Factor& factor, std::int64_t row,
                                                      std::int64_t k, Run rest) {
  for (int term = 0; term < factor.terms; ++term) {
    Run part = rest;
    if (term + 1 < factor.terms) {
#pragma unroll
      for (int i = 0; i < Run::kLength; ++i) {
        const float value = rest.values[i];
        const bool is_finite = fabsf(value) < INFINITY;
        if (is_finite)
          part.values[i] = bit_cast<float>(bit_cast<std::uint32_t>(value) & 0xFFFF0000);
        rest.values[i] = is_finite ? value - part.values[i] : 0;
      }
    }
    write_run(factor.data.row(term * factor.rows + row).from(k), 0, Run::kLength, part);
  }
}

/// `x`; or, from `first` on, the rows of a weight that has no reader.
__global__ void __launch_bounds__(kThreads, 2)
    any_factor_kernel(const __grid_constant__ LinearPlan plan,
                      const __grid_constant__ Factor factor, const bool is_weight,
                      const std::int64_t first) {
  const std::int64_t runs = ceil_div(plan.inputs, Run::kLength);
  for_each_item(factor.rows * runs, [&](std::int64_t item) {
    const std::int64_t row = item / runs;
    const std::int64_t k = item % runs * Run::kLength;
    write_terms(factor, row, k,
                is_weight ? read_run(WeightRow{plan.weight, first + row}, k, plan.inputs)
                          : read_run(plan.rows.row(1, row), k, plan.inputs));
  });
}

template <class Reader>
__global__ void __launch_bounds__(kThreads, 2)
    weight_factor_kernel(const __grid_constant__ LinearPlan plan,
                         const __grid_constant__ Factor factor, const std::int64_t first) {
  const std::int64_t units = plan.inputs / Reader::kUnit;
  for_each_item(factor.rows * units, [&](std::int64_t item) {
    const std::int64_t row = item / units;
    const std::int64_t k = item % units * Reader::kUnit;
    Run runs[Reader::kUnit / Run::kLength];
    Reader(plan.weight, first + row)
        .read(runs, plan.weight.data.row(first + row).data, static_cast<unsigned>(item % units), k);
#pragma unroll
    for (int at = 0; at < Reader::kUnit; at += Run::kLength) {
      write_terms(factor, row, k + at, runs[at / Run::kLength]);
    }
  });
}

__global__ void __launch_bounds__(kThreads, 2)
    epilogue_kernel(const __grid_constant__ LinearPlan plan, const TermProducts products) {
  for_each_item(plan.rows.numel * products.columns, [&](std::int64_t item) {
    const std::int64_t row = item / products.columns;
    const std::int64_t column = item % products.columns;
    const auto product = [&](int input, int weight) {
      return load_as<float>(
          products.data.from(input * plan.rows.numel + row, weight * products.columns + column)
              .first.data);
    };
    float lesser = 0;
    for (int input = 0; input < products.input_terms; ++input) {
      for (int weight = input == 0 ? 1 : 0; weight < products.weight_terms; ++weight) {
        lesser += product(input, weight);
      }
    }
    // An infinity times a lesser term, which may be 0, must not make it NaN.
    const float leading = product(0, 0);
    finish(plan, row, products.first + column,
           fabsf(leading) < INFINITY ? leading + lesser : leading);
  });
}

unsigned blocks_of(std::int64_t items) { return blocks_for(ceil_div(items, kThreads)); }

cudaError_t launch_any(const LinearPlan& plan, const Factor& factor, bool is_weight,
                       std::int64_t first, cudaStream_t stream) {
  return launch(any_factor_kernel, blocks_of(factor.rows * ceil_div(plan.inputs, Run::kLength)),
                kThreads, stream, plan, factor, is_weight, first);
}

}  // namespace

cudaError_t launch_input_factor(const LinearPlan& plan, const Factor& factor, cudaStream_t stream) {
  return launch_any(plan, factor, false, 0, stream);
}

cudaError_t launch_weight_factor(const LinearPlan& plan, std::int64_t first, const Factor& factor,
                                 cudaStream_t stream) {
  const std::optional<cudaError_t> result = with_reader(plan, [&]<class Reader>() {
    return launch(weight_factor_kernel<Reader>,
                  blocks_of(factor.rows * plan.inputs / Reader::kUnit), kThreads, stream, plan,
                  factor, first);
  });
  return result ? *result : launch_any(plan, factor, true, first, stream);
}

cudaError_t launch_epilogue(const LinearPlan& plan, const TermProducts& products,
                            cudaStream_t stream) {
  return launch(epilogue_kernel, blocks_of(plan.rows.numel * products.columns), kThreads, stream,
                plan, products);
}

}  // namespace plait::detail::gpu
