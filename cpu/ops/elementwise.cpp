// The loops are taken a block at a time. An operand that has long runs of floats there is used
// where it lies, and any other passes through a buffer.

#include <algorithm>

#include "core/src/backend/backend.h"
#include "core/src/ops/plan.h"
#include "cpu/ops/blocks.h"
#include "cpu/ops/kernels.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

constexpr int kOperands = detail::ElementwisePlan::kOperands;
using Loop = detail::LoopPlan<kOperands>;

// A block's elements: its buffers stay in the first-level cache.
constexpr std::int64_t kBlock = 4 << 10;
// A transpose gains more from long runs on both sides, while there are enough blocks for the
// threads.
constexpr std::int64_t kLargestTransposedBlock = 256 << 10;
constexpr std::int64_t kEnoughBlocks = 12;
// A shorter run costs more in calls of the kernel than it does to pack with its neighbours.
constexpr std::int64_t kLongRun = 64;

/// One thread's part of the work.
class BlockWorker {
 public:
  BlockWorker(ElementwiseKernel kernel, std::int64_t capacity, float* floats, bool has_tiles)
      : kernel_(kernel),
        capacity_(capacity),
        floats_(floats),
        tiles_(has_tiles ? floats + kOperands * capacity : nullptr) {}

  void run(Region (&regions)[kOperands], std::int64_t count) {
    const Region out = regions[0];
    std::int64_t run = count;
    for (int i = 0; i < kOperands; ++i) {
      Region& region = regions[i];
      if (region.data != nullptr && region.adjacent_floats() >= std::min(kLongRun, count)) {
        run = std::min(run, region.adjacent_floats());
        continue;
      }
      if (i > 0 && region.data != nullptr) load(i, region);
      region.data = reinterpret_cast<std::byte*>(buffer(i));
      region.walk.clear();
      region.walk.add(count, sizeof(float));
    }
    Cursor cursors[] = {{regions[0].walk, 0}, {regions[1].walk, 0}, {regions[2].walk, 0}};
    const auto at = [&](int i) {
      return reinterpret_cast<float*>(regions[i].data + cursors[i].offset());
    };
    for (std::int64_t done = 0; done < count; done += run) {
      kernel_(at(0), at(1), at(2), run);
      for (Cursor& cursor : cursors) cursor.advance(run);
    }
    if (regions[0].data != out.data) write_floats(out, buffer(0), tiles_);
  }

 private:
  float* buffer(int operand) const { return floats_ + operand * capacity_; }

  /// An input that is broadcast over the blocks is loaded only once.
  void load(int operand, const Region& region) {
    Region& held = loaded_[operand];
    if (held.data == region.data && held.walk == region.walk) return;
    read_floats(buffer(operand), region, tiles_);
    held = region;
  }

  ElementwiseKernel kernel_;
  std::int64_t capacity_;
  float* floats_;
  float* tiles_;
  Region loaded_[kOperands];
};

int crosswise_operands(const Loop& loop) {
  int count = 0;
  for (int i = 0; i < kOperands; ++i) count += loop.is_crosswise(i) ? 1 : 0;
  return count;
}

/// Two inputs that both lie across the output are combined as they lie, and transposed once.
Loop with_fewest_transposes(const Loop& loop) {
  for (int input = 1; input < kOperands && crosswise_operands(loop) > 1; ++input) {
    const Loop other = loop.led_by(input);
    if (other.inner().strides[input] != 0 && crosswise_operands(other) == 1) return other;
  }
  return loop;
}

void run_loop(ElementwiseKernel kernel, const Loop& loop, const Context& context) {
  const bool transposes = loop.numel > kBlock / 4 && crosswise_operands(loop) > 0;
  const std::int64_t large =
      std::clamp(loop.numel / kEnoughBlocks, 8 * kBlock, kLargestTransposedBlock);
  const Blocks blocks(loop, transposes ? large : kBlock);
  const std::int64_t capacity = round_up(blocks.capacity(), kCacheLine / sizeof(float));
  const Workers workers(context, Workers::kWorkPerElement * static_cast<double>(loop.numel),
                        blocks.count(), kOperands * capacity + (transposes ? kTileFloats : 0));
  // Long grains suit the prefetcher, and let more blocks share a broadcast input.
  constexpr std::int64_t kGrainsPerThread = 8;
  constexpr std::int64_t kLongGrain = 128 << 10;  // elements
  const std::int64_t share = ceil_div(blocks.count(), workers.size());
  const std::int64_t grain =
      std::clamp(kLongGrain / capacity, ceil_div(share, kGrainsPerThread), share);
  workers.for_each(blocks.count(), grain, [&](float* floats, std::int64_t begin, std::int64_t end) {
    BlockWorker worker(kernel, capacity, floats, transposes);
    Region regions[kOperands];
    for (std::int64_t i = begin; i < end; ++i) worker.run(regions, blocks.locate(i, regions));
  });
}

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const ElementwisePlan& plan, const Launch& launch) {
  cpu::run_loop(cpu::elementwise_kernel(plan.op), cpu::with_fewest_transposes(plan.loop),
                launch.context);
}
