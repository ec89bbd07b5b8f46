// A block takes one row, or several that lie side by side so that each load of a warp is of
// neighbours. The threads of a row share its terms out, and join their totals by halves.

#include <bit>

#include "core/src/ops/math/formulas.h"
#include "core/src/ops/plan.h"
#include "cuda/device/elements.cuh"
#include "cuda/device/floats.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 256;

template <class T>
using Widest = std::conditional_t<
    ComplexElement<T>, ComplexDouble,
    std::conditional_t<math::Real<T>, double, std::conditional_t<sizeof(T) == 8, T, std::int64_t>>>;

/// What the threads hold. In the widest type a sum needs no pairwise order, and a candidate no
/// padding.
template <class R, class T>
struct Folding {
  using Term = std::conditional_t<R::kGivesIndex || R::kReduction == Reduction::Sum, Widest<T>, T>;
  using Own = math::Reducer<R::kReduction, Term>;
  using Total = std::conditional_t<R::kGivesIndex, math::Candidate<Term>, typename Own::Total>;

  __device__ static Total identity() {
    if constexpr (R::kGivesIndex) {
      return {Own::identity(), INT64_MAX};
    } else {
      return Own::identity();
    }
  }

  __device__ static Total term(Term x, std::int64_t index, double centre) {
    if constexpr (R::kGivesIndex) {
      return {x, index};
    } else {
      return Own::term(x, centre);
    }
  }

  __device__ static Total combine(Total a, Total b) {
    if constexpr (R::kGivesIndex) {
      return Own::better(a, b);
    } else {
      return Own::combine(a, b);
    }
  }
};

/// A block has `side` rows, a power of two.
template <class R, class T>
__global__ void __launch_bounds__(kThreads, 2)
    reduce_kernel(const __grid_constant__ ReducePlan plan, const unsigned side) {
  using F = Folding<R, T>;
  __shared__ typename F::Total totals[kThreads];
  const unsigned thread = threadIdx.x;
  for (std::int64_t item = blockIdx.x; item * side < plan.rows.numel; item += gridDim.x) {
    const std::int64_t row = item * side + thread % side;
    auto total = F::identity();
    if (row < plan.rows.numel) {
      const Row x = plan.rows.row(1, row);
      const double centre =
          plan.rows.data[2] != nullptr ? load_as<double>(plan.rows.row(2, row).data) : 0;
      for (std::int64_t i = thread / side; i < plan.length; i += blockDim.x / side) {
        total = F::combine(total, F::term(convert<typename F::Term>(read_as<T>(x, i)), i, centre));
      }
    }
    for (unsigned half = blockDim.x / 2; half >= side; half /= 2) {
      if (thread >= half && thread < 2 * half) totals[thread] = total;
      __syncthreads();
      if (thread < half) total = F::combine(total, totals[thread + half]);
    }
    if (thread < side && row < plan.rows.numel) {
      if constexpr (R::kGivesIndex) {
        write_from(plan.rows.row(0, row), 0, total.index);
      } else {
        write_from(plan.rows.row(0, row), 0, total);
      }
    }
    __syncthreads();
  }
}

}  // namespace

cudaError_t launch_plan(const ReducePlan& plan, cudaStream_t stream) {
  constexpr std::int64_t kTermsPerThread = 4;
  const auto up_to = [](std::int64_t count, std::int64_t most) {
    return static_cast<unsigned>(std::bit_ceil<std::uint64_t>(std::min(count, most)));
  };
  const unsigned sharing = up_to(
      ceil_div(plan.length, kTermsPerThread),
      plan.rows_lie_side_by_side() ? kThreads / up_to(plan.rows.numel, kWarpLanes) : kThreads);
  // Neighbouring threads take neighbouring rows, which along a long row would scatter their loads.
  const bool is_alone = !plan.rows_lie_side_by_side() && sharing >= kWarpLanes / 4;
  const unsigned side = is_alone ? 1 : up_to(plan.rows.numel, kThreads / sharing);
  return math::with_reducer(plan.op, plan.type, [&]<class R, class T>() {
    return launch(reduce_kernel<R, T>, blocks_for(ceil_div(plan.rows.numel, side)), side * sharing,
                  stream, plan, side);
  });
}

}  // namespace plait::detail::gpu
