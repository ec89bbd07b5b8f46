#include "cpu/copy/engines.h"
#include "cpu/copy/kernels.h"
#include "cpu/runtime/cursor.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/tuning.h"

namespace plait::cpu {
namespace {

// Rows up to this long are copied from a ready-made one, many to a call.
constexpr std::int64_t kShortRowBytes = 256;
// In a shorter row, reading the partial lines at its ends costs more than streaming saves.
constexpr std::int64_t kStreamedRowBytes = 256;
constexpr std::int64_t kRowsAhead = 8;

void fill_range(const detail::FillPlan& plan, const Walk& walk, bool large, std::int64_t begin,
                std::int64_t end) {
  const MoveKernels& kernels = move_kernels();
  const std::int64_t width = plan.width();
  const bool dense = walk[0].stride == width;
  const bool streams = large && dense && walk[0].size * width > kStreamedRowBytes;
  const bool short_rows = dense && walk[0].size * width <= kShortRowBytes;
  alignas(kCacheLine) std::byte row[kShortRowBytes];
  if (short_rows) kernels.fill(row, walk[0].size * width, plan.pattern, false);
  const ConstRows source = short_rows ? ConstRows{row, width, 0} : ConstRows{plan.pattern, 0, 0};

  Cursor(walk, begin)
      .take(end - begin, [&](std::int64_t offset, std::int64_t pitch, std::int64_t length,
                             std::int64_t rows, std::int64_t) {
        if (!streams) {
          return kernels.move[width_index(width)]({plan.data[kDst] + offset, walk[0].stride, pitch},
                                                  source, length, rows);
        }
        for (std::int64_t i = 0; i < rows; ++i) {
          // The partial lines at a row's ends go through the cache, and must not hold up the rest.
          prefetch_partial_line(plan.data[kDst] + offset, (i + kRowsAhead) * pitch);
          prefetch_partial_line(plan.data[kDst] + offset,
                                (i + kRowsAhead) * pitch + length * width);
          kernels.fill(plan.data[kDst] + offset + i * pitch, length * width, plan.pattern, true);
        }
      });
  if (streams) kernels.fence();
}

}  // namespace

void fill(const detail::FillPlan& plan, const Context& context) {
  const std::int64_t traffic = plan.numel * plan.width();
  if (plan.rank == 1 && plan.inner().strides[kDst] == 1 && traffic < kTrafficPerThread) {
    return move_kernels().fill(plan.data[kDst], traffic, plan.pattern, false);
  }
  Walk walk;
  for (int i = plan.rank - 1; i >= 0; --i) {
    walk.add(plan.axes[i].size, plan.axes[i].strides[kDst] * plan.width());
  }
  // Two threads must not write one address, even with the same value.
  const Parallel threads(context, plan.may_overlap() ? 1 : traffic / kTrafficPerThread);
  threads.for_each(plan.numel, traffic_per_grain(traffic) / plan.width(),
                   [&](int /*thread*/, std::int64_t begin, std::int64_t end) {
                     fill_range(plan, walk, traffic >= streaming_traffic, begin, end);
                   });
}

}  // namespace plait::cpu
