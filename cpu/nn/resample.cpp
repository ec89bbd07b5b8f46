// An output is a combination of whole rows of neighbouring elements. They are read where they lie
// if the other axes have such runs, and else a block of them is transposed into a buffer first.

#include <algorithm>

#include "core/src/backend/backend.h"
#include "cpu/nn/resample_kernels.h"
#include "cpu/ops/blocks.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

using detail::ResamplePlan;

constexpr std::int64_t kLongRun = 16;
// Where an input serves many outputs, a strip of all the inputs stays in the second-level cache.
constexpr std::int64_t kNarrowStrip = 64;
constexpr std::int64_t kWideStrip = 4096;

double work_of(const ResamplePlan& plan) {
  return Workers::kWorkPerElement * static_cast<double>(plan.rows.numel) *
         static_cast<double>(plan.taps + plan.outputs);
}

/// `run` of the rows lie side by side in the input, or it is 1.
void resample_in_place(const ResamplePlan& plan, ResampleKernel kernel, std::int64_t run,
                       const Context& context) {
  constexpr std::int64_t kTask = 16 << 10;  // results
  const auto& rows = plan.rows;
  const std::int64_t strips =
      ceil_div(run, plan.taps > 4 * plan.inputs ? kNarrowStrip : kWideStrip);
  const std::int64_t width = std::min(run, round_up(ceil_div(run, strips), kLongRun));
  const std::int64_t outputs = std::min(plan.outputs, ceil_div(kTask, width));
  const std::int64_t parts = ceil_div(plan.outputs, outputs);
  const std::int64_t bytes = element_size(plan.type);
  const std::int64_t out_step = rows.inner().strides[0] * rows.widths[0];
  const bool is_direct = rows.dtypes[0] == plan.type && (run == 1 || out_step == bytes);
  const std::int64_t tasks = rows.numel / run * strips * parts;
  const ByteWorkers workers(context, work_of(plan), tasks,
                            is_direct ? 0 : kTileBytes + outputs * width * bytes);
  workers.for_each(
      tasks, ceil_div(kTask, outputs * width),
      [&](std::byte* tiles, std::int64_t begin, std::int64_t end) {
        for (std::int64_t task = begin; task < end; ++task) {
          const std::int64_t first = task % parts * outputs;
          const std::int64_t count = std::min(outputs, plan.outputs - first);
          const std::int64_t column = task / parts % strips * width;
          const std::int64_t columns = std::min(width, run - column);
          if (columns <= 0) continue;
          const std::int64_t row = task / parts / strips * run + column;
          const detail::Row out = rows.row(0, row).from(first);
          const detail::Row x = rows.row(1, row);
          if (is_direct) {
            kernel(plan, {out.data, out.step, x.data, x.step, first, count, columns});
            continue;
          }
          std::byte* const results = tiles + kTileBytes;
          kernel(plan, {results, columns * bytes, x.data, x.step, first, count, columns});
          const detail::LoopAxis<2> axes[] = {{count, {out.step, columns * bytes}},
                                              {columns, {out_step, bytes}}};
          copy_box({out.data, out.dtype}, {results, plan.type}, axes, tiles);
        }
      });
}

void resample_buffered(const ResamplePlan& plan, const Context& context) {
  constexpr std::int64_t kBufferBytes = 128 << 10;
  const ResampleKernel kernel = resample_kernel(plan, plan.type);
  const std::int64_t bytes = element_size(plan.type);
  const std::int64_t fitting = kBufferBytes / ((plan.inputs + plan.outputs) * bytes);
  const Blocks blocks(plan.rows, std::clamp(fitting, 2 * kLongRun, kWideStrip));
  const std::int64_t input_bytes = round_up(plan.inputs * blocks.capacity() * bytes, kCacheLine);
  const ByteWorkers workers(context, work_of(plan), blocks.count(),
                            kTileBytes + input_bytes + plan.outputs * blocks.capacity() * bytes);
  workers.for_each(blocks.count(), 1, [&](std::byte* tiles, std::int64_t begin, std::int64_t end) {
    std::byte* const inputs = tiles + kTileBytes;
    std::byte* const results = inputs + input_bytes;
    for (std::int64_t block = begin; block < end; ++block) {
      Region regions[2];
      const std::int64_t columns = blocks.locate(block, regions);
      regions[0].walk.add(plan.outputs, plan.rows.steps[0]);
      regions[1].walk.add(plan.inputs, plan.rows.steps[1]);
      read_region(inputs, plan.type, regions[1], tiles);
      kernel(plan, {results, columns * bytes, inputs, columns * bytes, 0, plan.outputs, columns});
      write_region(regions[0], results, plan.type, tiles);
    }
  });
}

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const ResamplePlan& plan, const Launch& launch) {
  const cpu::ResampleKernel kernel = cpu::resample_kernel(plan, plan.rows.dtypes[1]);
  const std::int64_t run = plan.rows.inner().strides[1] == 1 ? plan.rows.inner().size : 1;
  // Where most inputs are passed over, or there are few rows, it costs less to go one by one.
  const bool is_sparse = 2 * plan.taps <= plan.inputs || plan.rows.numel < 4;
  if (kernel != nullptr && (run >= cpu::kLongRun || is_sparse)) {
    return cpu::resample_in_place(plan, kernel, run, launch.context);
  }
  cpu::resample_buffered(plan, launch.context);
}
