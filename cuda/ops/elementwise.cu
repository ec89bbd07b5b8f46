// Operations that compute as float32, which move the usual dtypes as vectors.

#include "cuda/device/elements.cuh"
#include "cuda/device/floats.cuh"
#include "cuda/ops/elementwise.cuh"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

/// A run of an input, or of its constant.
__device__ __attribute__((always_inline)) inline Run read_input(const ElementwiseJob& job,
                                                                int operand, const Row& row,
                                                                std::int64_t first) {
  if (row.data != nullptr && moves_as_vectors(row.dtype)) return read_run(row, first, job.length);
  Run run;
#pragma unroll
  for (int i = 0; i < Run::kLength; ++i) {
    if (row.data == nullptr) {
      run.values[i] = load_as<float>(job.constants[operand].bytes);
    } else {
      run.values[i] = first + i < job.length ? read_as<float>(row, first + i) : 0;
    }
  }
  return run;
}

/// A bool or a key comes back as the bits of an int32.
template <ElementwiseOp kOp>
__device__ void apply(Run& a, const Run& b, const Run& c, const Run& d) {
  using S = math::Signature<kOp, float>;
  if constexpr (S::kExists) {
#pragma unroll
    for (int i = 0; i < Run::kLength; ++i) {
      const auto result = math::Formula<kOp>::of(math::Target<true>(), a.values[i], b.values[i],
                                                 c.values[i], d.values[i]);
      if constexpr (std::is_same_v<typename S::Result, float>) {
        a.values[i] = result;
      } else {
        a.values[i] = __uint_as_float(static_cast<unsigned>(result));
      }
    }
  }
}

__global__ void __launch_bounds__(kElementwiseThreads, 2)
    elementwise_kernel(const __grid_constant__ ElementwiseJob job) {
  std::uint32_t number = blockIdx.x * kElementwiseThreads + threadIdx.x;
  if (number >= job.runs) return;
  const std::int64_t first = std::int64_t{job.runs_per_row.split(number)} * Run::kLength;
  const auto at = job.rows(number);
  Run a = read_input(job, 1, job.row(1, at), first);
  const Run b = job.operands > 2 ? read_input(job, 2, job.row(2, at), first) : Run();
  const Run c = job.operands > 3 ? read_input(job, 3, job.row(3, at), first) : Run();
  const Run d = job.operands > 4 ? read_input(job, 4, job.row(4, at), first) : Run();
  switch (job.op) {
#define PLAIT_ROW(op, ...)                \
  case ElementwiseOp::op:                 \
    apply<ElementwiseOp::op>(a, b, c, d); \
    break;
    PLAIT_FOR_EACH_ELEMENTWISE_OP(PLAIT_ROW)
#undef PLAIT_ROW
  }
  const Row out = job.row(0, at);
  if (job.gives_floats && moves_as_vectors(out.dtype)) return write_run(out, first, job.length, a);
#pragma unroll
  for (int i = 0; i < Run::kLength; ++i) {
    if (first + i >= job.length) return;
    if (job.gives_floats) {
      write_from(out, first + i, a.values[i]);
    } else {
      write_from(out, first + i, static_cast<std::int32_t>(__float_as_uint(a.values[i])));
    }
  }
}

}  // namespace

cudaError_t launch_plan(const ElementwisePlan& plan, cudaStream_t stream) {
  if (plan.type != kFloat32) return launch_single_elements(plan, stream);
  return launch_runs(elementwise_kernel, Run::kLength, plan, stream);
}

}  // namespace plait::detail::gpu
