// A tile is transposed a strip at a time, and all the while the next tile is prefetched, so that
// memory is read and written at once.

#include <algorithm>
#include <new>
#include <type_traits>

#include "core/src/base/float_environment.h"
#include "core/src/memory/scratch.h"
#include "cpu/copy/engines.h"
#include "cpu/copy/run_writer.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/tuning.h"

namespace plait::cpu {
namespace {

using Output = TileSchedule::Output;

// The hardware reads ahead along each of several runs, which is half as fast again as along one.
constexpr std::int64_t kRunsFetchedTogether = 8;
// In lines: a few of those groups.
constexpr std::int64_t kStagingLead = 256;

void list_offsets(std::int64_t* list, const Walk& walk) {
  std::int64_t count = walk[0].size;
  for (std::int64_t i = 0, stride = walk[0].stride; i < count; ++i) list[i] = i * stride;
  for (int axis = 1; axis < walk.rank(); count *= walk[axis++].size) {
    const auto [size, stride] = walk[axis];
    for (std::int64_t i = 1; i < size; ++i) {
      for (std::int64_t j = 0; j < count; ++j) list[i * count + j] = list[j] + i * stride;
    }
  }
}

/// One thread's part of a copy.
class TileWorker {
 public:
  TileWorker(const TileSchedule& copy, std::byte* scratch)
      : copy_(copy), space_(copy, scratch), writer_(copy, space_), matrices_{copy.matrices.shape} {
    describe_matrices();
    reshape(copy.strip);
    if (copy.output == Output::Runs) list_offsets(space_.run_offsets, copy.runs);
    list_lines();
    if (copy.turn != nullptr) writer_.use_turnstile(matrices_, lines_end_);
  }

  void run(std::int64_t begin, std::int64_t end) {
    const detail::DefaultFloatEnvironment environment;
    StripCursor strip(copy_, begin);
    StripCursor next_tile = strip;
    std::int64_t place = copy_.carries > 0 ? begin * copy_.strips_per_tile % copy_.carries : 0;
    for (std::int64_t tile = begin; tile < end; ++tile) {
      if (copy_.staged && !strip.is_empty()) stage(strip);
      std::int64_t share = 0;
      if (copy_.lines_per_run > 0) {
        next_tile.advance(copy_.tile_loops);
        ahead_ = {address_at(copy_.plan.data[kSrc], next_tile.offset(kSrc)), space_.lines,
                  space_.lines};
        // Staging is slow enough to do its own prefetching, given a start.
        const std::int64_t lines = copy_.staged ? kStagingLead : lines_end_ - space_.lines;
        share = next_tile.is_empty() ? 0 : ceil_div(lines, copy_.strips_per_tile);
      }
      for (std::int64_t i = 0; i < copy_.strips_per_tile; ++i, strip.advance()) {
        ahead_.end += std::min(share, lines_end_ - ahead_.end);
        if (!strip.is_empty()) move_strip(strip, place);
        ahead_.fetch(INT64_MAX);  // whatever is left
        if (++place >= copy_.carries) place = 0;
      }
    }
    copy_.writer.finish();
  }

  /// Whether `run` may leave something for `finish`, in case the next range continues it.
  bool holds_back() const { return copy_.turn != nullptr || copy_.carries > 0; }

  void finish() {
    const detail::DefaultFloatEnvironment environment;
    writer_.finish();
    copy_.writer.finish();
  }

 private:
  void describe_matrices() {
    Walk rows;
    Walk columns;
    columns.add(1, 0);
    for (int axis = 0; axis < copy_.matrices.row_axes; ++axis) {
      rows.add(copy_.strip[axis], copy_.from[axis]);
    }
    for (const int axis : std::span(copy_.order[kSrc], copy_.matrices.column_axes)) {
      columns.add(copy_.strip[axis], copy_.to[axis]);
      column_axes_ |= 1 << axis;
    }
    list_offsets(space_.row_offsets, rows);
    list_offsets(space_.column_offsets, columns);
    Transposition& t = matrices_;
    t.row_offsets = space_.row_offsets;
    t.column_offsets = space_.column_offsets;
    t.dst_offsets = space_.matrix_offsets[kDst];
    t.src_offsets = space_.matrix_offsets[kSrc];
    t.row_pitch = rows[0].stride;
    t.column_pitch = columns[0].stride;
    t.even_rows = rows.rank() == 1;
    t.even_columns = columns.rank() == 1;
    t.group_bytes = copy_.group_bytes;
    t.aliased = copy_.aliased;
    t.may_spill = copy_.output != Output::Direct;

    std::int64_t starts[2];
    for (const int side : {kDst, kSrc}) {
      starts[side] = bytes_into_line(copy_.plan.data[side]);
      for (int axis = 0; axis < copy_.rank; ++axis) {
        if (axis != copy_.order[side][0]) starts[side] |= copy_.stride(axis, side);
      }
    }
    // A complex element, or a cell of several, may be aligned to less than its width.
    t.packed_rows &= copy_.staged || starts[kSrc] % t.cell_bytes == 0;
    t.packed_columns &= t.may_spill || starts[kDst] % t.cell_bytes == 0;
    for (int axis = 0; axis < copy_.rank; ++axis) {
      reach_ += std::max<std::int64_t>((copy_.strip[axis] - 1) * copy_.stride(axis, kSrc), 0);
    }
  }

  /// Strips at the tensor's edges are smaller. The start of each list serves them, but for these.
  void reshape(const Box& box) {
    box_ = box;
    matrices_.rows = matrices_.columns = runs_ = 1;
    run_bytes_ = copy_.cell_bytes(kDst);
    Walk walks[2];
    for (Walk& walk : walks) walk.add(1, 0);
    for (int axis = 0; axis < copy_.rank; ++axis) {
      (axis < copy_.run.axes ? run_bytes_ : runs_) *= box[axis];
      if (axis < copy_.matrices.row_axes) {
        matrices_.rows *= box[axis];
      } else if ((column_axes_ >> axis & 1) != 0) {
        matrices_.columns *= box[axis];
      } else {
        walks[kDst].add(box[axis], copy_.to[axis]);
        walks[kSrc].add(box[axis], copy_.from[axis]);
      }
    }
    matrices_.count = walks[kDst].count();
    for (const int side : {kDst, kSrc}) list_offsets(space_.matrix_offsets[side], walks[side]);
  }

  /// Lists a tile's lines in the order in which they are prefetched.
  void list_lines() {
    const Footprint& footprint = copy_.fetched;
    std::int64_t* line = space_.lines;
    Cursor place(footprint.places, 0);
    for (std::int64_t left = copy_.lines_per_run > 0 ? footprint.places.count() : 0, runs = 0;
         left > 0; left -= runs) {
      runs = left < 2 * kRunsFetchedTogether ? left : kRunsFetchedTogether;
      for (std::int64_t run = 0; run < runs; ++run, place.advance(1)) {
        for (std::int64_t i = 0; i < copy_.lines_per_run; ++i) {
          line[i * runs + run] =
              footprint.start + place.offset() + std::min(i * kCacheLine, footprint.bytes - 1);
        }
      }
      line += runs * copy_.lines_per_run;
    }
    std::fill_n(line, space_.spare_lines, 0);
    lines_end_ = line;
    ahead_ = {copy_.plan.data[kSrc], line, line};
  }

  /// Copies the tile that starts at `strip` to the stage.
  void stage(const StripCursor& strip) {
    const Box box = strip.clip(copy_.tile);
    ahead_.end = lines_end_;  // the rest of this tile
    if (copy_.gapped[kSrc])
      return copy_box(box, kSrc, strip.offset(kSrc), space_.stage, copy_.from);
    const int run_axes = copy_.run_of(copy_.tile, kSrc).axes;
    std::int64_t length = copy_.cell;
    Walk runs[2];
    for (Walk& walk : runs) walk.add(1, 0);
    for (int i = 0; i < copy_.rank; ++i) {
      const int axis = copy_.order[kSrc][i];
      if (i < run_axes) {
        length *= box[axis];
      } else {
        runs[kDst].add(box[axis], copy_.from[axis]);
        runs[kSrc].add(box[axis], copy_.stride(axis, kSrc));
      }
    }
    Cursor to(runs[kDst], 0);
    Cursor from(runs[kSrc], 0);
    for (std::int64_t left = runs[kDst].count(); left > 0; --left, to.advance(1), from.advance(1)) {
      copy_.stager.run(space_.stage + to.offset(),
                       copy_.plan.data[kSrc] + strip.offset(kSrc) + from.offset(), length, ahead_);
    }
  }

  void move_strip(const StripCursor& strip, std::int64_t place) {
    if (!strip.is_whole() || !is_whole_) reshape(strip.clip(copy_.strip));
    is_whole_ = strip.is_whole();
    std::byte* const dst = copy_.plan.data[kDst] + strip.offset(kDst);
    matrices_.src = copy_.staged ? space_.stage + strip.staged_offset()
                                 : copy_.plan.data[kSrc] + strip.offset(kSrc);
    if (is_whole_ && writer_.try_turnstile(dst, matrices_.src, place, ahead_)) return;
    matrices_.may_overread =
        copy_.staged || strip.offset(kSrc) + reach_ + kBlockWidth <= copy_.readable_bytes;
    matrices_.dst = copy_.output == Output::Direct ? dst : space_.transposed;
    if (copy_.output == Output::Runs) writer_.open(dst, run_bytes_, runs_, place);
    transpose_(matrices_, ahead_);
    if (copy_.output == Output::Runs) writer_.write(ahead_);
    if (copy_.output == Output::Scattered) {
      copy_box(box_, kDst, strip.offset(kDst), space_.transposed, copy_.to);
    }
  }

  /// Has the linear engine copy a box between a side and a buffer.
  void copy_box(const Box& box, int side, std::int64_t offset, std::byte* buffer,
                const Strides& strides) const {
    detail::CopyPlan plan;
    plan.data[side] = copy_.plan.data[side] + offset;
    plan.dtypes[side] = copy_.plan.dtypes[side];
    plan.data[1 - side] = buffer;
    plan.dtypes[1 - side] = copy_.plan.dtypes[copy_.moved];
    for (int axis = copy_.rank - 1; axis >= 0; --axis) {
      detail::CopyAxis part = {box[axis], {}};
      part.strides[side] = copy_.stride(axis, side) >> width_index(copy_.widths[side]);
      part.strides[1 - side] = strides[axis] >> width_index(copy_.widths[copy_.moved]);
      plan.insert(part);
    }
    plan.insert({copy_.cell, {1, 1}});
    plan.finish();
    copy_linear(plan);
  }

  const TileSchedule& copy_;
  const Workspace space_;
  RunWriter writer_;
  const TransposeKernel transpose_ = transpose_kernel(copy_.moved_bytes());
  Transposition matrices_;
  Prefetcher ahead_;
  const std::int64_t* lines_end_;
  int column_axes_ = 0;
  std::int64_t reach_ = 0;  // from a strip's first cell in the source to its highest

  // The latest strip.
  Box box_;
  bool is_whole_ = true;
  std::int64_t runs_;
  std::int64_t run_bytes_;
};

static_assert(std::is_trivially_destructible_v<TileWorker>);

constexpr std::int64_t kGrainsPerThread = 12;
constexpr std::int64_t kWorkerBytes = round_up(sizeof(TileWorker), kCacheLine);

std::int64_t traffic_of(const detail::CopyPlan& plan) {
  return plan.numel * (element_size(plan.dtypes[kSrc]) + element_size(plan.dtypes[kDst]));
}

}  // namespace

void copy_on_this_thread(const detail::CopyPlan& plan, std::span<std::byte> scratch) {
  if (needs_tiles(plan)) {
    const TileSchedule copy(plan, traffic_of(plan));
    if (Workspace(copy, nullptr).bytes <= std::ssize(scratch)) {
      TileWorker worker(copy, scratch.data());
      worker.run(0, copy.tiles);
      return worker.finish();
    }
  }
  copy_linear(plan);
}

void copy_tiled(const detail::CopyPlan& plan, const Context& context) {
  const std::int64_t traffic = traffic_of(plan);
  const TileSchedule copy(plan, traffic);
  const Parallel threads(context, std::min(traffic / kTrafficPerThread, copy.tiles));
  // A worker lasts for the whole job, since its lists of offsets are dear to make.
  const std::int64_t share = kWorkerBytes + Workspace(copy, nullptr).bytes;
  const detail::Scratch scratch(context, threads.size() * share);
  TileWorker* workers[Parallel::kMaxSize];
  for (int i = 0; i < threads.size(); ++i) {
    std::byte* const memory = scratch.data() + i * share;
    workers[i] = new (memory) TileWorker(copy, memory + kWorkerBytes);
  }
  // Few and long, since a thread that takes over another's work cannot join its runs.
  const std::int64_t grain = ceil_div(copy.tiles, threads.size() * kGrainsPerThread);
  threads.for_each(copy.tiles, grain, [&](int thread, std::int64_t begin, std::int64_t end) {
    workers[thread]->run(begin, end);
  });
  if (!workers[0]->holds_back()) return;
  threads.for_each(threads.size(), 1, [&](int /*thread*/, std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) workers[i]->finish();
  });
}

}  // namespace plait::cpu
