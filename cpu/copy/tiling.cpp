#include "cpu/copy/tiling.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/src/base/rounding.h"
#include "core/src/memory/poison.h"
#include "cpu/runtime/tuning.h"

namespace plait::cpu {
namespace {

// A smaller job is likely to be in the second-level cache already.
constexpr std::int64_t kPrefetchTraffic = 1 << 20;
// Stores to runs that collide in the cache are so slow that streaming pays this much sooner.
constexpr std::int64_t kEarlierStreaming = 4;
// In a shorter run, the partial lines at the ends outweigh the whole ones that can be streamed.
constexpr std::int64_t kMinStreamedRunBytes = 128;
// The bytes after which a first-level cache's sets repeat, and how many lines each holds.
constexpr std::int64_t kCacheWay = 4096;
constexpr std::int64_t kMaxColumnsPerSet = 8;
// Wide enough that starting a row of blocks costs little, and narrow enough that the lines which it
// writes half stay in that cache.
constexpr std::int64_t kGroupBytes = 256;
// Rows a multiple of this apart share at most four of those sets.
constexpr std::int64_t kAliasingPitch = 1024;
// The bytes after which the sets of the table of recent pages repeat, and how many each holds.
constexpr std::int64_t kPageTableWay = 1 << 20;
constexpr std::int64_t kPagesPerSet = 8;
// Shorter runs of the source are slow to read, and cost more to stage one by one than it saves.
constexpr std::int64_t kShortRunBytes = 512;

// A buffered strip shares the first-level cache with what it reads. A larger one starts to miss it.
constexpr std::int64_t kStripBytes = 10 << 10;
constexpr std::int64_t kMaxStripBytes = 32 << 10;
// A tile and the next, which is being prefetched, fit a second-level cache with room to spare.
constexpr std::int64_t kTileBytes = 64 << 10;
// A staged tile is read in long runs. It may fill that cache, if that leaves enough tiles to share
// among threads.
constexpr std::int64_t kStagedTileBytes = 512 << 10;
constexpr std::int64_t kMinTiles = 16;
// The hardware prefetches a run only to the end of its page, and must look up each page once.
constexpr std::int64_t kPageBytes = 4096;

// What the parts of a strip's work cost, in cycles; fitted on Zen 3.
constexpr std::int64_t kStripCycles = 150;
constexpr std::int64_t kMatrixCycles = 20;
constexpr std::int64_t kColumnCycles = 10;                            // where cells move one by one
constexpr std::array<std::int64_t, 4> kBlockCycles = {50, 18, 7, 5};  // by `width_index`
constexpr std::int64_t kLineCycles = 4;                               // from the second-level cache
constexpr std::int64_t kAliasedLineCycles = 9;
constexpr std::int64_t kCachedRunCycles = 100;
// A run in memory starts in another page, whose address is not at hand.
constexpr std::int64_t kFetchedRunCycles = 50;
constexpr std::int64_t kStreamedRunCycles = 140;
constexpr std::int64_t kStoredRunCycles = 1000;  // its first lines must be read, one after another

std::int64_t cycles_for(const MatrixShape& m) {
  if (!has_blocks(m.cell_bytes) || m.columns == 1) {
    return kMatrixCycles +
           m.columns * (kColumnCycles + m.rows + m.rows * m.cell_bytes / kBlockHeight);
  }
  const std::int64_t width = m.columns * m.cell_bytes;
  const std::int64_t height = m.rows * m.cell_bytes;
  if (m.parts_channels() || m.joins_channels()) return kMatrixCycles + m.rows * width / kBlockWidth;
  // Each list of offsets adds a sixth, and half a block's columns take a third less.
  const int lists =
      !m.even_columns || width < kBlockWidth ? 2 : !m.even_rows || height < kBlockHeight;
  const std::int64_t sixths = (6 + lists) * (width <= kBlockWidth / 2 ? 2 : 3) / 3;
  const std::int64_t across =
      ceil_div(width, kBlockWidth) * kBlockCycles.at(width_index(m.cell_bytes)) * sixths / 6;
  return kMatrixCycles + ceil_div(height, kBlockHeight) * (across + kLineCycles);
}

std::int64_t readable_bytes_of(const Permutation& p) {
  const Footprint all = p.footprint_of(p.whole(), kSrc);
  std::int64_t cells = 1;
  for (int axis = 0; axis < p.rank; ++axis) cells *= p.stride(axis, kSrc) == 0 ? 1 : p.size(axis);
  // Gaps need not be mapped.
  const bool dense = all.places.count() == 1 && all.bytes == cells * p.cell_bytes(kSrc);
  return dense && !detail::kReadsOnlyElements ? all.start + all.bytes : INT64_MIN;
}

}  // namespace

Tiling::Tiling(const detail::CopyPlan& plan, std::int64_t traffic)
    : Permutation(plan), readable_bytes(readable_bytes_of(*this)) {
  const bool collides = columns_collide(kGroupBytes);
  large = traffic >= (collides ? streaming_traffic / kEarlierStreaming : streaming_traffic);
  streams = large && !gapped[kDst] &&
            run_of(whole(), kDst).cells * cell_bytes(kDst) >= kMinStreamedRunBytes;
  choose_reading();
  const bool converts_strips = plan.dtypes[moved] != plan.dtypes[kDst];
  direct = !converts_strips && can_be_direct();
  group_bytes = direct && collides ? kCacheLine : kGroupBytes;
  // Direct strips are read and written in ways that the hardware foresees by itself.
  prefetches = large || (!direct && traffic >= kPrefetchTraffic);
  if (streams && !converts_strips) fit_turnstile(plan);
  if (turn == nullptr) {
    strip = direct ? direct_strip() : buffered_strip();
    best_matrices(strip, matrices);
  }
  ragged = streams && run_alignment(plan) < kCacheLine;
  choose_tile_and_band();
}

void Tiling::choose_reading() {
  const std::int64_t run = run_of(whole(), kSrc).cells * cell_bytes(kSrc);
  // A block's rows are read whole, which beside a gap is safe only from a buffer.
  if (run < kBlockWidth && readable_bytes == INT64_MIN) close_gaps(kSrc);
  const std::int64_t pitch = std::abs(stride(0, kSrc));
  // Whether a strip's rows would evict each other's pages, so that each line costs a look-up.
  const std::int64_t rows = Turnstile::kRunBytes / cell_bytes(kSrc);
  const bool thrashes = large && pitch != 0 && size(0) > kPagesPerSet &&
                        rows * std::gcd(pitch, kPageTableWay) > kPagesPerSet * kPageTableWay;
  staged = gapped[kSrc] || (run >= kShortRunBytes && (thrashes || widths[kDst] < widths[kSrc]));
  moved = staged && widths[kDst] <= widths[kSrc] ? kDst : kSrc;
  aliased = !staged && pitch > kCacheLine && (pitch + kCacheLine / 2) % kAliasingPitch < kCacheLine;
}

/// Whether so much of the rows, as columns of the destination, would evict each other from the
/// first-level cache: they are written a little each in turn.
bool Tiling::columns_collide(std::int64_t bytes) const {
  const int across = order[kSrc][0];
  const std::int64_t columns = std::min(bytes / cell_bytes(kDst), size(across));
  return columns * std::gcd(stride(across, kDst), kCacheWay) / kCacheWay > kMaxColumnsPerSet;
}

bool Tiling::can_be_direct() const {
  if (streams || gapped[kDst] || columns_collide(kCacheLine)) return false;
  const int across = order[kSrc][0];
  MatrixShape tallest{.cell_bytes = moved_bytes(),
                      .rows = 1,
                      .columns = size(across),
                      .packed_columns = across < run_axes[kDst]};
  for (int axis = 0; axis < std::min(across, run_axes[kDst]); ++axis) tallest.rows *= size(axis);
  return !tallest.spills();
}

/// The box to grow a strip from: everything, if that has no gaps and is `small`; or else one cell.
Box Tiling::first_box(std::int64_t small) const {
  Box box = whole();
  if (cells_of(box) * moved_bytes() > small || std::min(run_axes[kDst], run_axes[kSrc]) < rank) {
    std::fill_n(box.begin(), rank, 1);
  }
  return box;
}

/// Doubles the box's run on one side, or finishes an axis that is nearly done. False if it cannot.
bool Tiling::grow(Box& box, int side) const {
  const int axis = order[side][run_of(box, side).axes - 1];
  if (box[axis] == size(axis)) return false;
  box[axis] = 3 * box[axis] >= size(axis) ? size(axis) : 2 * box[axis];
  return true;
}

void Tiling::grow_to(Box& box, int side, std::int64_t cells) const {
  while (run_of(box, side).cells < cells && grow(box, side)) {
  }
}

/// The largest power of two, up to a cache line, at whose multiples all runs start and end.
std::int64_t Tiling::run_alignment(const detail::CopyPlan& plan) const {
  const Run run = run_of(strip, kDst);
  std::int64_t edges = bytes_into_line(plan.data[kDst]) | run.cells * cell_bytes(kDst) |
                       size(run.axes - 1) * stride(run.axes - 1, kDst);
  for (int axis = run.axes; axis < rank; ++axis) edges |= stride(axis, kDst);
  return std::gcd(edges, kCacheLine);
}

void Tiling::fit_turnstile(const detail::CopyPlan& plan) {
  const std::int64_t rows = Turnstile::kRunBytes / moved_bytes();
  const std::int64_t columns = Turnstile::columns(moved_bytes());
  std::fill_n(strip.begin(), rank, 1);
  grow_to(strip, kDst, rows);
  grow_to(strip, kSrc, columns);
  const Run runs[] = {run_of(strip, kDst), run_of(strip, kSrc)};
  if (runs[kDst].cells == rows && runs[kSrc].cells == columns &&
      cells_of(strip) == rows * columns && strip[0] * moved_bytes() % kBlockHeight == 0) {
    matrices = {runs[kDst].axes, runs[kSrc].axes, {moved_bytes(), rows, columns}};
    // The first and last strips of ragged runs cannot go through it, so they must be few.
    const std::int64_t alignment = run_alignment(plan);
    const int along = runs[kDst].axes - 1;
    if (alignment < kCacheLine && size(along) * stride(along, kDst) < kPageBytes) return;
    turn = turnstile_kernel(moved_bytes(), alignment);
  }
}

/// An axis that lies in both sides' runs can count as rows or as columns. Returns the cycles.
std::int64_t Tiling::best_matrices(const Box& box, Matrices& best) const {
  const int* const by_source = order[kSrc];
  const int dst_axes = run_of(box, kDst).axes;
  const int src_axes = run_of(box, kSrc).axes;
  const std::int64_t cells = cells_of(box);
  std::int64_t least = INT64_MAX;
  std::int64_t rows = 1;
  for (int row_axes = 1; row_axes <= dst_axes; ++row_axes) {
    rows *= box[row_axes - 1];
    // A short column spills into the next place in its run, which must be written later.
    const bool spills = has_blocks(moved_bytes()) && rows * moved_bytes() < kBlockHeight;
    MatrixShape shape{
        .cell_bytes = moved_bytes(), .rows = rows, .columns = 1, .packed_columns = true};
    const auto consider = [&](int column_axes) {
      const std::int64_t cycles = cells / (rows * shape.columns) * cycles_for(shape) + rows +
                                  shape.columns;  // long lists miss the cache
      if (cycles <= least) best = {row_axes, column_axes, shape};
      least = std::min(least, cycles);
    };
    consider(0);              // cell by cell
    bool own_runs = streams;  // each column is one, and so they are evenly spaced in a buffer
    for (int axes = 1, next_in_run = row_axes; axes <= src_axes; ++axes) {
      const int axis = by_source[axes - 1];
      const bool in_order = axis == next_in_run && axis < dst_axes;
      if (axis < row_axes || (spills && axis < dst_axes && !in_order)) break;
      next_in_run += in_order;
      own_runs &= axis >= dst_axes;
      shape.columns *= box[axis];
      shape.packed_columns &= in_order;
      shape.packed_rows = row_axes == 1 && axes < src_axes && by_source[axes] == 0;
      shape.even_rows = row_axes == 1;
      shape.even_columns = axes == 1 || shape.packed_columns || own_runs;
      if (!direct || !spills || shape.joins_channels()) consider(axes);
    }
  }
  return least;
}

/// Cycles for 1024 cells, with buffered strips of this shape.
std::int64_t Tiling::cost_of(const Box& box) const {
  const std::int64_t cells = cells_of(box);
  const std::int64_t bytes = cells * moved_bytes();
  Matrices unused;
  std::int64_t cycles = kStripCycles + best_matrices(box, unused);
  // Each line costs about four cycles more for each time that the strip is too large.
  cycles += std::max<std::int64_t>(bytes - kStripBytes, 0) * bytes / (kStripBytes * kCacheLine / 4);

  const std::int64_t src_run = run_of(box, kSrc).cells;
  const std::int64_t src_runs = cells / src_run;
  const std::int64_t lines = src_runs * ceil_div(src_run * moved_bytes(), kCacheLine);
  cycles += lines * (aliased ? kAliasedLineCycles : kLineCycles);
  // A tile has as many runs in the source as each of its strips.
  if (large) cycles += kFetchedRunCycles * src_runs * bytes / kTileBytes;
  cycles += cells / run_of(box, kDst).cells *
            (streams ? kStreamedRunCycles
             : large ? kStoredRunCycles
                     : kCachedRunCycles);
  // A strip that an edge cuts short saves about half of its missing part.
  for (int axis = 0; axis < rank; ++axis) {
    cycles += cycles * (round_up(size(axis), box[axis]) - size(axis)) / (2 * size(axis));
  }
  return cycles * 1024 / cells;
}

/// From a box that is too small, follows the cheaper of the two ways to grow, and keeps the
/// best.
Box Tiling::buffered_strip() const {
  Box box = first_box(kStripBytes);
  grow_to(box, kDst, ceil_div(kCacheLine, cell_bytes(kDst)));
  grow_to(box, kSrc, ceil_div(aliased ? kCacheLine : kBlockWidth, moved_bytes()));
  Box best = box;
  for (std::int64_t least = INT64_MAX;;) {
    const Box from = box;
    std::int64_t cost = INT64_MAX;
    for (const int side : {kDst, kSrc}) {
      Box grown = from;
      if (!grow(grown, side) || cells_of(grown) * moved_bytes() > kMaxStripBytes) continue;
      if (const std::int64_t its_cost = cost_of(grown); its_cost < cost) {
        cost = its_cost;
        box = grown;
      }
    }
    if (cost == INT64_MAX) return best;
    if (cost < least) best = box;
    least = std::min(least, cost);
  }
}

/// The largest part that leaves enough of them to share among threads.
std::int64_t Tiling::shared_bytes() const { return cells_of(whole()) * moved_bytes() / kMinTiles; }

/// With no buffer to keep small, it is about square, and up to a tile in size. A small job has
/// smaller ones, whose lists of offsets are quicker to make.
Box Tiling::direct_strip() const {
  const std::int64_t bytes = std::clamp(shared_bytes(), kTileBytes / 4, kTileBytes);
  Box box = first_box(bytes);
  while (cells_of(box) * moved_bytes() < bytes) {
    const int side = run_of(box, kDst).cells <= run_of(box, kSrc).cells ? kDst : kSrc;
    if (!grow(box, side) && !grow(box, 1 - side)) break;
  }
  return box;
}

/// Several of `part` side by side in the source: about `bytes` in all, or fewer if that makes a
/// page.
Box Tiling::widened(const Box& part, std::int64_t bytes) const {
  const int first_later = run_of(strip, kDst).axes;
  Box box = part;
  int axis = 0;
  for (Box grown = box;; box = grown) {
    const Run run = run_of(box, kSrc);
    axis = order[kSrc][run.axes - 1];
    const std::int64_t run_bytes = run.cells * cell_bytes(kSrc);
    // Going along an axis that ragged runs soon lead on to would cut them short.
    const bool cuts_runs =
        ragged && axis >= first_later && strip[axis] == 1 && stride(axis, kDst) < kPageBytes;
    if (run_bytes >= (cuts_runs ? kShortRunBytes : kPageBytes) || !grow(grown, kSrc) ||
        cells_of(grown) * moved_bytes() / 2 >= bytes) {
      break;
    }
  }
  if (box[axis] > part[axis]) {  // boxes of about one size keep the work even
    const std::int64_t count = (size(axis) + box[axis] / 2) / box[axis];
    box[axis] = std::min(round_up(ceil_div(size(axis), count), part[axis]), size(axis));
  }
  return box;
}

void Tiling::choose_tile_and_band() {
  std::int64_t bytes = kTileBytes;
  if (staged) {
    bytes = std::clamp(shared_bytes(), kTileBytes / 2, kStagedTileBytes);
  } else if (turn != nullptr && moved_bytes() < 4) {
    bytes *= 2;  // their strips are so tall that the source's runs would be short
  }
  tile = staged || prefetches ? widened(strip, bytes) : strip;
  band = widened(tile, INT64_MAX);
}

}  // namespace plait::cpu
