// The loops are taken a block at a time. An operand that has long runs there is used where it lies,
// or converted or repeated a piece at a time. Any other is packed into a buffer.

#include <algorithm>
#include <cstring>

#include "core/src/backend/backend.h"
#include "core/src/copy/plan.h"
#include "cpu/copy/interleaved_runs.h"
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
// Of the compute type. The smaller keep reads and writes of memory in flight together.
constexpr std::int64_t kPieceBytes = 2048;
constexpr std::int64_t kInterleavedPieceBytes = 512;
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
      converts |= types[i] != loop.dtypes[i];
      is_in_place |= i > 0 && loop.data[i] == loop.data[0];
      traffic += elements_of(i) * element_size(loop.dtypes[i]);
    }
    // Unlike a copy, a result is often read at once, so it pays to keep more of it in the cache.
    is_large = traffic / 2 >= streaming_traffic;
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
  bool converts = false;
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
        tiles_(has_tiles ? memory + job.operands * room : nullptr),
        writer_(job.types[0], job.loop.dtypes[0], false),
        streamer_(job.types[0], job.loop.dtypes[0], job.streams) {
    for (int i = 0; i < job.operands; ++i) operands_[i].buffer = memory + i * room;
  }
  ~BlockWorker() { streamer_.finish(); }

  void run(Region (&regions)[kOperands], std::int64_t count) {
    const Region out = regions[0];
    std::int64_t run = count;
    bool in_pieces = false;
    for (int i = 0; i < job_.operands; ++i) {
      prepare(i, regions[i], count);
      run = std::min(run, regions[i].walk[0].size);
      in_pieces |= operands_[i].access != Access::Direct;
    }
    const bool is_packed = regions[0].data != out.data;
    const bool streams = job_.streams && !is_packed &&
                         out.adjacent() * element_size(out.dtype) >= kLongStreamedRunBytes;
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
      in_pieces || streams ? take_pieces(starts, run, streams) : job_.kernel(starts, run);
    }
    if (is_packed) write_region(out, operands_[0].buffer, job_.types[0], tiles_);
  }

 private:
  /// How the kernel gets at a piece of a run.
  enum class Access { Direct, Converted, Repeated };

  struct Operand {
    Access access;
    std::int64_t step;
    std::byte* buffer;
    /// What that holds, so that an input which is broadcast is loaded only once.
    Region loaded;
  };

  /// Packs a region that has no long runs, and then points it at the buffer.
  void prepare(int i, Region& region, std::int64_t count) {
    Operand& operand = operands_[i];
    const Walk& walk = region.walk;
    operand.step = walk[0].stride;
    if (operand.step == 0 && i > 0 && walk[0].size >= std::min(4 * kLongRun, count)) {
      operand.access = Access::Repeated;
      return;
    }
    const bool is_row_repeated =
        walk.rank() > 1 && walk[1].stride == 0 && walk[0].size < 4 * kLongRun;
    if (region.adjacent() >= std::min(kLongRun, count) && !is_row_repeated) {
      operand.access = region.dtype == job_.types[i] ? Access::Direct : Access::Converted;
      if (operand.access == Access::Converted) operand.loaded.data = nullptr;
      return;
    }
    if (i > 0 && (operand.loaded.data != region.data || operand.loaded.walk != walk)) {
      read_region(operand.buffer, job_.types[i], operand.loaded = region, tiles_);
    }
    operand.access = Access::Direct;
    operand.step = element_size(job_.types[i]);
    region.data = operand.buffer;
    region.walk.clear();
    region.walk.add(count, operand.step);
  }

  /// Makes the buffer start with at least `count` of an input's `element`.
  void repeat(int i, std::byte* element, std::int64_t count) {
    Region& loaded = operands_[i].loaded;
    if (loaded.data == element && loaded.walk[0].stride == 0 && loaded.walk[0].size >= count)
      return;
    loaded.data = element;
    loaded.walk.clear();
    loaded.walk.add(count, 0);
    const std::int64_t width = element_size(job_.types[i]);
    alignas(16) std::byte pattern[16];
    job_.conversions[i].empty() ? void(std::memcpy(pattern, element, width))
                                : job_.conversions[i](pattern, element, 1);
    detail::repeat_element(pattern, pattern, width);
    move_kernels().fill(operands_[i].buffer, count * width, pattern, false);
  }

  void take_pieces(std::byte* const* starts, std::int64_t count, bool streams) {
    // The conversions read ahead along one run themselves.
    const bool interleaves = job_.is_large && !job_.converts;
    const std::int64_t piece =
        (interleaves ? kInterleavedPieceBytes : kPieceBytes) >> width_index(job_.widest);
    const Operand& output = operands_[0];
    const bool is_written = streams || output.access == Access::Converted;
    for (int i = 1; i < job_.operands; ++i) {
      if (operands_[i].access == Access::Repeated) repeat(i, starts[i], std::min(count, piece));
    }
    const auto take = [&](std::int64_t begin, std::int64_t end) {
      std::byte* const out = starts[0] + begin * output.step;
      std::byte* pieces[kOperands] = {is_written ? output.buffer : out};
      for (int i = 1; i < job_.operands; ++i) {
        const Operand& input = operands_[i];
        std::byte* const there = starts[i] + begin * input.step;
        pieces[i] = input.access == Access::Direct ? there : input.buffer;
        if (input.access == Access::Converted)
          job_.conversions[i](input.buffer, there, end - begin);
      }
      job_.kernel(pieces, end - begin);
      if (is_written) (streams ? streamer_ : writer_).run(out, output.buffer, end - begin);
    };
    // Pieces meet at cache lines, so that they are streamed whole.
    const std::int64_t head =
        streams ? std::min(count, elements_to_next_line(starts[0], output.step)) : 0;
    if (head > 0) take(0, head);
    if (interleaves) return in_interleaved_runs(head, count, piece, take);
    for (std::int64_t at = head; at < count; at += piece) take(at, std::min(count, at + piece));
  }

  const Job& job_;
  std::byte* tiles_;
  RunCopier writer_;
  RunCopier streamer_;
  Operand operands_[kOperands];
};

[[gnu::noinline]] void run_job(const ElementwisePlan& plan, const Context& context) {
  const Job job(plan);
  const Loop& loop = job.loop;
  const std::int64_t block = kBlockBytes / job.widest;
  const bool transposes = loop.numel > block / 4 && crosswise_operands(loop) > 0;
  const std::int64_t large =
      std::clamp(loop.numel / kEnoughBlocks, 8 * block, kLargestTransposedBlockBytes / job.widest);
  const auto is_unit = [](std::int64_t stride) { return stride == 0 || stride == 1; };
  const bool has_runs =
      loop.inner().size >= 4 * kLongRun &&
      std::all_of(loop.inner().strides, loop.inner().strides + job.operands, is_unit);
  const Blocks blocks(loop, transposes                           ? large
                            : has_runs && loop.numel > 8 * block ? (job.is_large ? 32 : 4) * block
                                                                 : block);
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
  if (!cpu::is_one_run(plan)) return cpu::run_job(plan, launch.context);
  const DefaultFloatEnvironment environment;
  cpu::elementwise_kernel(plan.op, plan.type)(plan.loop.data, plan.loop.numel);
}
