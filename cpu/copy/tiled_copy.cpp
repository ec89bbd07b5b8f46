// A tile is transposed a strip of columns at a time, from the source into a buffer in the
// first-level cache, and each column then goes to the destination as one run. All the while the
// next tile is prefetched, so that memory is read and written at once. A conversion is done on the
// side where that leaves fewer bytes to transpose.

#include <algorithm>
#include <new>
#include <type_traits>
#include <utility>

#include "core/src/base/float_environment.h"
#include "cpu/copy/engines.h"
#include "cpu/copy/tile_reader.h"
#include "cpu/copy/tile_schedule.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/scratch.h"
#include "cpu/runtime/tuning.h"

namespace plait::cpu {
namespace {

// A run is converted in pieces of this many elements, with some prefetching between them.
constexpr std::int64_t kConvertedPiece = 256;
// How many columns ahead of scattered stores their lines are requested.
constexpr std::int64_t kColumnsAhead = 2;

/// One thread's part of a copy.
class TileWorker {
 public:
  TileWorker(const TileSchedule& copy, std::byte* scratch)
      : copy_(copy),
        tiling_(copy.tiling),
        strip_(scratch),
        converted_(strip_ + copy.strip_bytes),
        reader_(copy, converted_ + copy.converted_bytes, ahead_) {}

  void run(std::int64_t begin, std::int64_t end) {
    const detail::DefaultFloatEnvironment environment;
    for (std::int64_t index = begin; index < end; ++index) {
      move_tile(reader_.open(index));
      ahead_.fetch(INT64_MAX);  // whatever is left
    }
    copy_.writer.finish();
  }

 private:
  void move_tile(const Tile& tile) {
    Cursor source(tiling_.columns_in_src, tile.column);
    Cursor target(tiling_.columns_in_dst, tile.column);
    std::byte* const top = copy_.plan.data[kDst] + tile.row * tiling_.cell * tiling_.dst_step;
    for (std::int64_t first = 0; first < tile.columns; first += copy_.strip_columns) {
      const std::int64_t columns = std::min(tile.columns - first, copy_.strip_columns);
      if (copy_.writes_in_place && columns <= target.left() &&
          transposes_exactly(tile.rows, columns, copy_.cell_bytes)) {
        reader_.transpose(source, first, columns, top + target.offset(),
                          tiling_.columns_in_dst[0].stride);
        target.advance(columns);
        continue;
      }
      reader_.transpose(source, first, columns, strip_, copy_.strip_pitch);
      ConstRows strip{strip_, tiling_.width, copy_.strip_pitch};
      if (copy_.converted_bytes > 0) strip = converted(columns);
      for (std::int64_t done = 0, count = 0; done < columns; done += count) {
        count = std::min(columns - done, target.left());
        const ConstRows from{strip.data + done * strip.pitch, strip.step, strip.pitch};
        if (copy_.scatters) {
          scatter(top + target.offset(), from, tile.rows * tiling_.cell, count);
        } else {
          write(top + target.offset(), from, tile, count);
        }
        target.advance(count);
      }
    }
  }

  void write(std::byte* dst, const ConstRows& strip, const Tile& tile, std::int64_t columns) {
    Runs runs{.dst = dst,
              .dst_pitch = tiling_.columns_in_dst[0].stride,
              .src = strip.data,
              .src_pitch = strip.pitch,
              .bytes = tile.rows * copy_.dst_cell_bytes,
              .count = columns,
              .spare_bytes = (copy_.rows_to_read(tile) - tile.rows) * copy_.dst_cell_bytes,
              .skip_partial_start = tile.row > 0 && copy_.extra_rows > 0};
    if (copy_.adjacent_columns) runs.bytes *= std::exchange(runs.count, 1);
    if (copy_.writer.converts()) {
      convert(runs);
    } else if (copy_.writer.streams()) {
      copy_.kernels.stream_runs(runs, ahead_);
    } else if (runs.bytes >= kCacheLine) {
      copy_.kernels.store_runs(runs, ahead_);
    } else {
      scatter(dst, strip, tile.rows * tiling_.cell, columns);
    }
  }

  /// As `stream_runs`, where `bytes` counts those of the destination.
  void convert(const Runs& runs) {
    const int shift = width_index(copy_.dst_width);
    for (std::int64_t i = 0; i < runs.count; ++i) {
      std::byte* const dst = runs.dst + i * runs.dst_pitch;
      const std::byte* const src = runs.src + i * runs.src_pitch;
      const std::int64_t spare = std::min(bytes_to_next_line(dst + runs.bytes), runs.spare_bytes);
      const std::int64_t count = (runs.bytes + spare) >> shift;
      const std::int64_t head = elements_to_next_line(dst, copy_.dst_width);
      // Pieces meet at cache lines, so that they are streamed whole.
      std::int64_t at = runs.skip_partial_start ? head : 0;
      for (std::int64_t end = head + kConvertedPiece; at < count;
           at = end, end += kConvertedPiece) {
        end = std::min(end, count);
        ahead_.fetch(ceil_div((end - at) * copy_.src_width, 2 * kCacheLine));
        copy_.writer.run(dst + (at << shift), src + at * copy_.src_width, end - at);
      }
    }
  }

  ConstRows converted(std::int64_t columns) {
    const std::int64_t per_column = copy_.strip_pitch / copy_.src_width;
    copy_.writer.run(converted_, strip_, columns * per_column);
    return {converted_, copy_.dst_width, per_column * copy_.dst_width};
  }

  void scatter(std::byte* dst, const ConstRows& strip, std::int64_t length, std::int64_t columns) {
    const auto move = copy_.kernels.move[width_index(copy_.dst_width)];
    const std::int64_t pitch = tiling_.columns_in_dst[0].stride;
    const std::int64_t span = length * tiling_.dst_step;
    const std::int64_t lines = ceil_div(length * tiling_.width, 2 * kCacheLine);
    if (!copy_.prefetches || span < 2 * kCacheLine) {
      ahead_.fetch(columns * length * tiling_.width / (2 * kCacheLine));
      return move({dst, tiling_.dst_step, pitch}, strip, length, columns);
    }
    for (std::int64_t i = 0; i < columns; ++i) {
      ahead_.fetch(lines);
      for (std::int64_t at = 0; at < span; at += std::max(kCacheLine, tiling_.dst_step)) {
        prefetch_for_writing(dst, (i + kColumnsAhead) * pitch + at);
      }
      move({dst + i * pitch, tiling_.dst_step, 0}, {strip.data + i * strip.pitch, strip.step, 0},
           length, 1);
    }
  }

  const TileSchedule& copy_;
  const Tiling& tiling_;
  std::byte* strip_;
  std::byte* converted_;
  Prefetcher ahead_;
  TileReader reader_;
};

static_assert(std::is_trivially_destructible_v<TileWorker>);

constexpr std::int64_t kWorkerBytes = round_up(sizeof(TileWorker), kCacheLine);

std::int64_t traffic_of(const detail::CopyPlan& plan) {
  return plan.numel * (element_size(plan.dtypes[kSrc]) + element_size(plan.dtypes[kDst]));
}

}  // namespace

void copy_on_this_thread(const detail::CopyPlan& plan, std::span<std::byte> scratch) {
  if (needs_tiles(plan)) {
    const TileSchedule copy(plan, traffic_of(plan));
    if (copy.scratch_bytes() <= std::ssize(scratch)) {
      return TileWorker(copy, scratch.data()).run(0, copy.tiling.tiles());
    }
  }
  copy_linear(plan);
}

void copy_tiled(const detail::CopyPlan& plan, const Context& context) {
  const std::int64_t traffic = traffic_of(plan);
  const TileSchedule copy(plan, traffic);
  const std::int64_t tiles = copy.tiling.tiles();
  const Parallel threads(context, std::min(traffic / kTrafficPerThread, tiles));
  // A worker lasts for the whole job, since its tables of rows are dear to make.
  const std::int64_t share = kWorkerBytes + copy.scratch_bytes();
  const Scratch scratch(context, threads.size() * share);
  TileWorker* workers[Parallel::kMaxSize];
  for (int i = 0; i < threads.size(); ++i) {
    std::byte* const memory = scratch.data() + i * share;
    workers[i] = new (memory) TileWorker(copy, memory + kWorkerBytes);
  }
  const std::int64_t grain =
      std::max<std::int64_t>(traffic_per_grain(traffic) / (traffic / tiles), 1);
  threads.for_each(tiles, grain, [&](int thread, std::int64_t begin, std::int64_t end) {
    workers[thread]->run(begin, end);
  });
}

}  // namespace plait::cpu
