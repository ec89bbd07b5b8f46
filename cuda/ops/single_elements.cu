// Element-wise operations in the compute types other than float32.

#include "cuda/device/elements.cuh"
#include "cuda/ops/elementwise.cuh"

namespace plait::detail::gpu {
namespace {

template <class T>
__device__ T read_input(const ElementwiseJob& job, int operand, const Row& row,
                        std::int64_t index) {
  if (operand >= job.operands) return T();
  return row.data == nullptr ? load_element<T>(job.constants[operand].bytes)
                             : read_as<T>(row, index);
}

template <ElementwiseOp kOp, class T>
__device__ void apply(const Row& out, T a, T b, T c, T d) {
  using S = math::Signature<kOp, T>;
  if constexpr (S::kExists) {
    write_from(
        out, 0,
        math::Formula<kOp>::of(math::Target<true>(), convert<typename S::First>(a), b, c, d));
  }
}

template <class T>
__global__ void __launch_bounds__(kElementwiseThreads, 1)
    single_kernel(const __grid_constant__ ElementwiseJob job) {
  std::uint32_t number = blockIdx.x * kElementwiseThreads + threadIdx.x;
  if (number >= job.runs) return;
  const std::int64_t index = job.runs_per_row.split(number);
  const auto at = job.rows(number);
  const Row out = job.row(0, at).from(index);
  const T a = read_input<T>(job, 1, job.row(1, at), index);
  const T b = read_input<T>(job, 2, job.row(2, at), index);
  const T c = read_input<T>(job, 3, job.row(3, at), index);
  const T d = read_input<T>(job, 4, job.row(4, at), index);
  switch (job.op) {
#define PLAIT_ROW(op, ...) \
  case ElementwiseOp::op:  \
    return apply<ElementwiseOp::op>(out, a, b, c, d);
    PLAIT_FOR_EACH_ELEMENTWISE_OP(PLAIT_ROW)
#undef PLAIT_ROW
  }
}

constexpr bool is_single_type(ScalarType type) { return is_compute_type(type) && type != kFloat32; }

}  // namespace

cudaError_t launch_single_elements(const ElementwisePlan& plan, cudaStream_t stream) {
  const auto launch_as = [&]<class T>() { return launch_runs(single_kernel<T>, 1, plan, stream); };
  return dispatch_family<is_single_type, double>("compute", plan.type, launch_as);
}

}  // namespace plait::detail::gpu
