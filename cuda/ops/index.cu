// A thread for each index. A scatter's are sorted, and the first of those that name one entry does
// the work of them all, in their order: it takes no atomics, and its result is always the same.

#include "core/src/ops/math/complex.h"
#include "core/src/ops/plan.h"
#include "cuda/device/elements.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 256;

/// A complex element is aligned only as its parts are.
template <class Part, int kParts>
struct Opaque {
  Part parts[kParts];
};

template <Indexing kOp, class T>
__global__ void __launch_bounds__(kThreads, 4)
    index_kernel(const __grid_constant__ IndexPlan plan, const bool rows_are_inner) {
  for_each_item(plan.rows.numel * plan.length, [&](std::int64_t item) {
    const std::int64_t row = rows_are_inner ? item % plan.rows.numel : item / plan.length;
    std::int64_t i = rows_are_inner ? item / plan.rows.numel : item % plan.length;
    const Row values = plan.rows.row(IndexPlan::kValues, row);
    const Row table = plan.rows.row(IndexPlan::kTable, row);
    const Row indices = plan.rows.row(IndexPlan::kIndex, row);
    const auto integer = [](const Row& integers, std::int64_t at) {
      return load_as<std::int64_t>(integers.from(at).data);
    };
    const auto exists = [&](std::int64_t index) { return index >= 0 && index < plan.table_length; };
    if constexpr (kOp == Indexing::Gather) {
      const std::int64_t index = integer(indices, i);
      store_as(values.from(i).data, exists(index) ? load_as<T>(table.from(index).data) : T());
    } else {
      const Row order = plan.rows.row(IndexPlan::kOrder, row);
      // A single index comes with no order.
      const auto place = [&](std::int64_t at) {
        return plan.rows.data[IndexPlan::kOrder] != nullptr ? integer(order, at) : at;
      };
      const auto index_at = [&](std::int64_t at) { return integer(indices, place(at)); };
      const std::int64_t index = index_at(i);
      if (!exists(index) || (i > 0 && index_at(i - 1) == index)) return;
      T result = load_element<T>(table.from(index).data);
      for (; i < plan.length && index_at(i) == index; ++i) {
        const T value = load_element<T>(values.from(place(i)).data);
        if constexpr (kOp == Indexing::Scatter) {
          result = value;
        } else {
          result = math::plus(result, value);
        }
      }
      store_as(table.from(index).data, result);
    }
  });
}

template <Indexing kOp, class T>
cudaError_t launch_as(const IndexPlan& plan, cudaStream_t stream) {
  const auto& rows = plan.rows;
  const bool rows_are_inner =
      std::abs(rows.inner().strides[0] * rows.widths[0]) < std::abs(rows.steps[0]);
  return launch(index_kernel<kOp, T>, blocks_for(ceil_div(rows.numel * plan.length, kThreads)),
                kThreads, stream, plan, rows_are_inner);
}

template <Indexing kOp>
cudaError_t launch_moves(const IndexPlan& plan, cudaStream_t stream) {
  const ScalarType dtype = plan.rows.dtypes[0];
  if (dtype == kComplex32) return launch_as<kOp, Opaque<std::uint16_t, 2>>(plan, stream);
  if (dtype == kComplex64) return launch_as<kOp, Opaque<std::uint32_t, 2>>(plan, stream);
  return with_width(element_size(dtype), [&]<int Width>() {
    return launch_as<kOp, std::conditional_t<Width == 16, Opaque<std::uint64_t, 2>, Word<Width>>>(
        plan, stream);
  });
}

}  // namespace

cudaError_t launch_plan(const IndexPlan& plan, cudaStream_t stream) {
  switch (plan.op) {
    case Indexing::Gather:
      return launch_moves<Indexing::Gather>(plan, stream);
    case Indexing::Scatter:
      return launch_moves<Indexing::Scatter>(plan, stream);
    case Indexing::ScatterAdd:
      return dispatch_compute(plan.rows.dtypes[0], [&]<class T>() {
        return launch_as<Indexing::ScatterAdd, T>(plan, stream);
      });
  }
  __builtin_unreachable();
}

}  // namespace plait::detail::gpu
