// The loops are taken a block at a time. An operand that has long runs there is used where it lies,
// or converted a piece at a time. Any other is packed into a buffer.

#include <algorithm>

#include "core/src/backend/backend.h"
#include "cpu/copy/run_copier.h"
#include "cpu/ops/blocks.h"
#include "cpu/ops/kernels.h"
#include "cpu/runtime/tuning.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

using detail::ElementwisePlan;

constexpr int kOperands = ElementwisePlan::kOperands;
using Loop = detail::LoopPlan<kOperands>;

// A block's buffers stay in the first-level cache.
constexpr std::int64_t kBlockBytes = 16 << 10;
// A transpose gains more from long runs on both sides, while there are enough blocks for the
// threads.
constexpr std::int64_t kLargestTransposedBlockBytes = 1 << 20;
constexpr std::int64_t kEnoughBlocks = 12;
// A shorter run costs more in calls of the kernel than it does to pack with its neighbours.
constexpr std::int64_t kLongRun = 64;
// Small pieces keep reads and writes in flight together.
constexpr std::int64_t kPieceBytes = 1024;
// A streamed run's partial first and last lines have to be read.
constexpr std::int64_t kLongStreamedRunBytes = 2048;

int crosswise_operands(const Loop& loop) {
  int count = 0;
  for (int i = 0; i < kOperands; ++i) count += loop.is_crosswise(i) ? 1 : 0;
  return count;
}

/// Inputs that all lie across the output are combined as they lie, and transposed once.
Loop with_fewest_transposes(const Loop& loop) {
  for (int input = 1; input < kOperands && crosswise_operands(loop) > 1; ++input) {
    const Loop other = loop.led_by(input);
    if (other.inner().strides[input] != 0 && crosswise_operands(other) == 1) return other;
  }
  return loop;
}

/// What the threads of one operation share.
struct Job {
  explicit Job(const ElementwisePlan& plan)
      : kernel(elementwise_kernel(plan.op, plan.type)),
        operands(plan.operands()),
        loop(with_fewest_transposes(plan.loop)) {
    bool is_in_place = false;
    for (int i = 0; i < operands; ++i) {
      types[i] = plan.type_of(i);
      widest = std::max(widest, element_size(types[i]));
      if (i > 0 && types[i] != loop.dtypes[i])
        conversions[i] = Conversion(loop.dtypes[i], types[i]);
      if (loop.data[i] == nullptr) loop.data[i] = const_cast<std::byte*>(plan.constants[i].bytes);
      is_in_place |= i > 0 && loop.data[i] == loop.data[0];
      traffic += elements_of(i) * element_size(loop.dtypes[i]);
    }
    is_large = traffic >= streaming_traffic;
    streams = is_large && !is_in_place;
  }

  std::int64_t elements_of(int operand) const {
    std::int64_t count = 1;
    for (int d = 0; d < loop.rank; ++d)
      count *= loop.axes[d].strides[operand] != 0 ? loop.axes[d].size : 1;
    return count;
  }

  ElementwiseKernel kernel;
  int operands;
  Loop loop;
  ScalarType types[kOperands];
  Conversion conversions[kOperands];  // of the inputs
  std::int64_t widest = 1;            // of the types
  std::int64_t traffic = 0;
  bool is_large;  // too large for the cache
  bool streams;
};

/// One thread's part of the work.
class BlockWorker {
 public:
  /// Each operand has `room` bytes of `memory`.
  BlockWorker(const Job& job, std::int64_t room, std::byte* memory, bool has_tiles)
      : job_(job),
        room_(room),
        memory_(memory),
        tiles_(has_tiles ? memory + job.operands * room : nullptr),
        writer_(job.types[0], job.loop.dtypes[0], false),
        streamer_(job.types[0], job.loop.dtypes[0], job.streams) {}
  ~BlockWorker() { streamer_.finish(); }

  void run(Region (&regions)[kOperands], std::int64_t count) {
    const Region out = regions[0];
    std::int64_t run = count;
    for (int i = 0; i < job_.operands; ++i) {
      Region& region = regions[i];
      if (region.adjacent() >= std::min(kLongRun, count)) {
        run = std::min(run, region.adjacent());
        continue;
      }
      if (i > 0) load(i, region);
      region.data = buffer(i);
      region.dtype = job_.types[i];
      region.walk.clear();
      region.walk.add(count, element_size(region.dtype));
    }
    const bool is_packed = regions[0].data != out.data;
    const bool streams = job_.streams && !is_packed &&
                         out.adjacent() * element_size(out.dtype) >= kLongStreamedRunBytes;
    take_runs(regions, count, run, streams);
    if (is_packed) write_region(out, buffer(0), job_.types[0], tiles_);
  }

 private:
  std::byte* buffer(int operand) const { return memory_ + operand * room_; }

  /// An input that is broadcast over the blocks is loaded only once.
  void load(int operand, const Region& region) {
    Region& held = loaded_[operand];
    if (held.data == region.data && held.walk == region.walk) return;
    read_region(buffer(operand), job_.types[operand], region, tiles_);
    held = region;
  }

  void take_runs(const Region (&regions)[kOperands], std::int64_t count, std::int64_t run,
                 bool streams) {
    bool in_pieces = streams;
    for (int i = 0; i < job_.operands; ++i) {
      if (regions[i].dtype == job_.types[i]) continue;
      in_pieces = true;
      loaded_[i].data = nullptr;  // its buffer takes the pieces
    }
    Cursor cursors[] = {{regions[0].walk, 0},
                        {regions[1].walk, 0},
                        {regions[2].walk, 0},
                        {regions[3].walk, 0},
                        {regions[4].walk, 0}};
    std::byte* starts[kOperands];
    for (std::int64_t done = 0; done < count; done += run) {
      for (int i = 0; i < job_.operands; ++i) {
        starts[i] = regions[i].data + cursors[i].offset();
        cursors[i].advance(run);
      }
      in_pieces ? take_pieces(regions, starts, run, streams) : job_.kernel(starts, run);
    }
  }

  void take_pieces(const Region (&regions)[kOperands], std::byte* const* starts, std::int64_t count,
                   bool streams) const {
    const std::int64_t piece = std::max(kPieceBytes >> width_index(job_.widest), 2 * kLongRun);
    const bool is_written = streams || regions[0].dtype != job_.types[0];
    const std::int64_t out_width = element_size(regions[0].dtype);
    for (std::int64_t at = 0, length = 0; at < count; at += length) {
      std::byte* const out = starts[0] + at * out_width;
      // Pieces meet at cache lines, so that they are streamed whole.
      length = std::min(count - at, piece + (streams ? elements_to_next_line(out, out_width) : 0));
      std::byte* operands[kOperands] = {is_written ? buffer(0) : out};
      for (int i = 1; i < job_.operands; ++i) {
        const std::int64_t width = element_size(regions[i].dtype);
        operands[i] = starts[i] + at * width;
        if (job_.is_large && regions[i].data != buffer(i)) {
          for (std::int64_t b = 0; b < length * width; b += kCacheLine)
            prefetch_for_reading(operands[i], b + kReadAheadBytes);
        }
        if (regions[i].dtype == job_.types[i]) continue;
        job_.conversions[i](buffer(i), operands[i], length);
        operands[i] = buffer(i);
      }
      job_.kernel(operands, length);
      if (is_written) (streams ? streamer_ : writer_).run(out, buffer(0), length);
    }
  }

  const Job& job_;
  std::int64_t room_;
  std::byte* memory_;
  std::byte* tiles_;
  RunCopier writer_;
  RunCopier streamer_;
  Region loaded_[kOperands];
};

void run_job(const Job& job, const Context& context) {
  const Loop& loop = job.loop;
  const std::int64_t block = kBlockBytes / job.widest;
  const bool transposes = loop.numel > block / 4 && crosswise_operands(loop) > 0;
  const std::int64_t large =
      std::clamp(loop.numel / kEnoughBlocks, 8 * block, kLargestTransposedBlockBytes / job.widest);
  const Blocks blocks(loop, transposes ? large : block);
  const std::int64_t room = round_up(blocks.capacity() * job.widest, kCacheLine);
  const ByteWorkers workers(context, Workers::kWorkPerElement * static_cast<double>(loop.numel),
                            blocks.count(), job.operands * room + (transposes ? kTileBytes : 0));
  // Long grains suit the prefetcher, and let more blocks share a broadcast input.
  constexpr std::int64_t kLongGrain = 128 << 10;  // elements
  const std::int64_t grain =
      std::min(ceil_div(kLongGrain, blocks.capacity()), ceil_div(blocks.count(), workers.size()));
  workers.for_each(blocks.count(), grain,
                   [&](std::byte* memory, std::int64_t begin, std::int64_t end) {
                     BlockWorker worker(job, room, memory, transposes);
                     Region regions[kOperands];
                     for (std::int64_t i = begin; i < end; ++i)
                       worker.run(regions, blocks.locate(i, regions));
                   });
}

/// Whether it is one short run, for which the kernel alone will do.
bool is_one_run(const ElementwisePlan& plan) {
  const Loop& loop = plan.loop;
  if (loop.rank > 1 || loop.numel > kBlockBytes / 2) return false;
  for (int i = 0; i < plan.operands(); ++i) {
    if (loop.data[i] == nullptr || loop.inner().strides[i] != 1 ||
        loop.dtypes[i] != plan.type_of(i))
      return false;
  }
  return true;
}

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const ElementwisePlan& plan, const Launch& launch) {
  if (!cpu::is_one_run(plan)) return cpu::run_job(cpu::Job(plan), launch.context);
  const DefaultFloatEnvironment environment;
  cpu::elementwise_kernel(plan.op, plan.type)(plan.loop.data, plan.loop.numel);
}
