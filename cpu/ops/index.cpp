// The indexed axis and the densest of the others make a plane, which is taken in the order of the
// values' memory. Only a gather is cut along the indexed axis, so a scatter keeps its order.

#include <algorithm>
#include <array>
#include <cstring>

#include "core/src/backend/backend.h"
#include "core/src/ops/math/complex.h"
#include "core/src/ops/plan.h"
#include "cpu/copy/kernels.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

using detail::Indexing;
using detail::IndexPlan;

constexpr int kValues = IndexPlan::kValues;
constexpr int kTable = IndexPlan::kTable;
constexpr int kIndex = IndexPlan::kIndex;

/// Strides count bytes.
struct Line {
  std::int64_t count;
  std::int64_t strides[3];
};

struct Plane {
  std::byte* data[3];
  Line outer, inner;
  std::int64_t entry_stride;  // of the table
};

template <Indexing kOp, class T>
[[gnu::always_inline]] inline void move_one(std::byte* value, std::byte* entry) {
  if constexpr (kOp == Indexing::Gather) {
    std::memcpy(value, entry, sizeof(T));
  } else if constexpr (kOp == Indexing::Scatter) {
    std::memcpy(entry, value, sizeof(T));
  } else if constexpr (std::is_same_v<T, bool>) {
    *entry |= *value;  // any byte but 0 is true
  } else {
    T& sum = *reinterpret_cast<T*>(entry);
    sum = detail::math::plus(sum, *reinterpret_cast<const T*>(value));
  }
}

template <Indexing kOp, class T>
void move_plane(const Plane& given) {
  const auto [data, outer, inner, entry_stride] = given;
  const auto index_at = [](const std::byte* address) {
    return *reinterpret_cast<const std::int64_t*>(address);
  };
  const bool has_runs = inner.strides[kIndex] == 0 && inner.strides[kValues] == sizeof(T) &&
                        inner.strides[kTable] == sizeof(T);
  const bool is_dense = inner.strides[kIndex] == sizeof(std::int64_t) &&
                        inner.strides[kValues] == sizeof(T) && inner.strides[kTable] == 0 &&
                        entry_stride == sizeof(T);
  for (std::int64_t row = 0; row < outer.count; ++row) {
    std::byte* const values = data[kValues] + row * outer.strides[kValues];
    std::byte* const table = data[kTable] + row * outer.strides[kTable];
    const std::byte* const indices = data[kIndex] + row * outer.strides[kIndex];
    if (is_dense) {
      const auto* const listed = reinterpret_cast<const std::int64_t*>(indices);
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < inner.count; ++i) {
        move_one<kOp, T>(values + i * sizeof(T), table + listed[i] * sizeof(T));
      }
      continue;
    }
    if (!has_runs) {
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < inner.count; ++i) {
        const std::int64_t index = index_at(indices + i * inner.strides[kIndex]);
        move_one<kOp, T>(values + i * inner.strides[kValues],
                         table + i * inner.strides[kTable] + index * entry_stride);
      }
      continue;
    }
    constexpr std::int64_t kAhead = 4;  // no hardware can guess where the next run lies
    if (row + kAhead < outer.count) {
      const std::int64_t ahead = kAhead * outer.strides[kTable] +
                                 index_at(indices + kAhead * outer.strides[kIndex]) * entry_stride;
      for (const std::int64_t line : {0, 1}) prefetch_for_reading(table, ahead + line * kCacheLine);
    }
    std::byte* const entries = table + index_at(indices) * entry_stride;
    if (kOp != Indexing::ScatterAdd && inner.count * sizeof(T) >= kCacheLine / 2) {
      std::memcpy(kOp == Indexing::Gather ? values : entries,
                  kOp == Indexing::Gather ? entries : values, inner.count * sizeof(T));
    } else {
      for (std::int64_t i = 0; i < inner.count; ++i) {
        move_one<kOp, T>(values + i * sizeof(T), entries + i * sizeof(T));
      }
    }
  }
}

using PlaneKernel = void (*)(const Plane&);

template <Indexing kOp>
PlaneKernel kernel_for_width(std::int64_t width) {
  using std::array;
  constexpr PlaneKernel kKernels[] = {
      move_plane<kOp, array<char, 1>>, move_plane<kOp, array<char, 2>>,
      move_plane<kOp, array<char, 4>>, move_plane<kOp, array<char, 8>>,
      move_plane<kOp, array<char, 16>>};
  return kKernels[width_index(width)];
}

PlaneKernel kernel_for(const IndexPlan& plan) {
  const ScalarType dtype = plan.rows.dtypes[kValues];
  switch (plan.op) {
    case Indexing::Gather:
      return kernel_for_width<Indexing::Gather>(element_size(dtype));
    case Indexing::Scatter:
      return kernel_for_width<Indexing::Scatter>(element_size(dtype));
    case Indexing::ScatterAdd:
      return detail::dispatch_compute(
          dtype, []<class T>() { return &move_plane<Indexing::ScatterAdd, T>; });
  }
  __builtin_unreachable();
}

void run_index(const IndexPlan& plan, const Context& context) {
  constexpr std::int64_t kTask = 16 << 10;  // elements
  constexpr std::int64_t kLeastStrip = 256;
  const auto& rows = plan.rows;
  const Line along = {plan.length, {rows.steps[kValues], 0, rows.steps[kIndex]}};
  Line across = {rows.inner().size, {}};
  for (int i = 0; i < 3; ++i) across.strides[i] = rows.inner().strides[i] * rows.widths[i];
  const bool is_across_inner =
      along.count == 1 ||
      (across.count > 1 && std::abs(across.strides[kValues]) <= std::abs(along.strides[kValues]));

  const std::int64_t most_along =
      is_across_inner ? std::max<std::int64_t>(kTask / across.count, 1) : kTask;
  const std::int64_t length =
      plan.op == Indexing::Gather ? std::min(along.count, most_along) : along.count;
  const std::int64_t width =
      std::min(across.count, std::max(kTask / length, is_across_inner ? kLeastStrip : 1));
  const std::int64_t lengths = ceil_div(along.count, length);
  const std::int64_t widths = ceil_div(across.count, width);
  const std::int64_t tasks = rows.numel / across.count * widths * lengths;
  const PlaneKernel kernel = kernel_for(plan);
  for_each_row(
      context, tasks, length * width, 0, [&](float*, std::int64_t begin, std::int64_t end) {
        for (std::int64_t task = begin; task < end; ++task) {
          const std::int64_t first = task % lengths * length;
          const std::int64_t column = task / lengths % widths * width;
          Plane plane = {{}, along, across, rows.steps[kTable]};
          for (int i = 0; i < 3; ++i) {
            plane.data[i] = rows.row(i, task / lengths / widths * across.count + column).data +
                            first * along.strides[i];
          }
          plane.outer.count = std::min(length, along.count - first);
          plane.inner.count = std::min(width, across.count - column);
          if (!is_across_inner) std::swap(plane.outer, plane.inner);
          kernel(plane);
        }
      });
}

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const IndexPlan& plan, const Launch& launch) {
  cpu::run_index(plan, launch.context);
}
