// Reductions read their input in the order of its memory: along the rows if those are densest, and
// otherwise down the columns of many results at once.

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/src/backend/backend.h"
#include "cpu/ops/blocks.h"
#include "cpu/ops/kernels.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

using detail::ReducePlan;

// Elements that are loaded at a time, and results that are found together: both stay in the
// first-level cache.
constexpr std::int64_t kPiece = 4096;
constexpr std::int64_t kMostColumns = 4096;
// Fewer adjacent columns do not fill a vector, and are packed with others first.
constexpr std::int64_t kFewestColumns = 8;
// Shorter rows cost less to transpose than to reduce one by one.
constexpr std::int64_t kShortestRow = 8;
// This many terms are taken at once, down a column or along a row. More are halved first.
constexpr std::int64_t kLongestColumn = 128;
constexpr std::int64_t kLongestRow = 16 * kPiece;
// A narrower matrix is read as one whose rows are several of its own.
constexpr std::int64_t kWideRow = 128;
// With fewer blocks than this, long rows are cut into segments for the threads to share. The cuts
// depend on the sizes alone, and so do the results.
constexpr std::int64_t kEnoughTasks = 32;
constexpr std::int64_t kLeastTask = 64 << 10;  // elements

class Reduction {
 public:
  explicit Reduction(const ReducePlan& plan)
      : plan_(plan),
        kernels_(reduce_kernels(plan.op, plan.type)),
        term_bytes_(element_size(plan.type)),
        length_(plan.length),
        step_(plan.rows.steps[1]),
        along_rows_(!plan.rows_lie_side_by_side() &&
                    (length_ >= kShortestRow || plan.rows.numel < kWideRow || has_channels(plan))),
        blocks_(plan.rows, results_per_block(plan, along_rows_)),
        fold_(along_rows_ || gives_index(plan.op)
                  ? 1
                  : std::clamp<std::int64_t>(length_ / 16, 1,
                                             ceil_div(kWideRow, blocks_.capacity()))),
        width_(round_up(fold_ * blocks_.capacity() * kernels_.total_bytes, kCacheLine)),
        leaf_(along_rows_ ? kLongestRow : fold_ * kLongestColumn),
        segments_(std::max<std::int64_t>(
            std::min(kEnoughTasks / blocks_.count(),
                     length_ / std::max(leaf_, kLeastTask / blocks_.capacity())),
            1)),
        piece_(std::min(std::min(length_, kPiece) * blocks_.capacity(), kPiece)),
        terms_at_(piece_ > kPiece / 4 ? kTileBytes : 0),
        centres_at_(terms_at_ + round_up(piece_ * term_bytes_, kCacheLine)),
        totals_at_(centres_at_ + (plan.op == detail::Reduction::SumOfSquares ? width_ : 0)) {}

  void run(const Context& context) const {
    const std::int64_t tasks = blocks_.count() * segments_;
    const auto depth =
        static_cast<std::int64_t>(std::bit_width<std::uint64_t>(length_ / leaf_)) + 2;
    const double work = Workers::kWorkPerElement * static_cast<double>(plan_.rows.numel) * length_;
    const ByteWorkers workers(context, work, tasks, totals_at_ + depth * width_,
                              segments_ > 1 ? tasks * width_ : 0);
    const std::int64_t grain = std::min(ceil_div(tasks, kEnoughTasks), kEnoughTasks);
    workers.for_each(tasks, grain, [&](std::byte* own, std::int64_t begin, std::int64_t end) {
      for (std::int64_t task = begin; task < end; ++task) run_task(task, own, workers.shared());
    });
    if (segments_ == 1) return;
    workers.for_each(blocks_.count(), kEnoughTasks,
                     [&](std::byte* own, std::int64_t begin, std::int64_t end) {
                       for (std::int64_t i = begin; i < end; ++i) {
                         Region regions[3];
                         const std::int64_t results = blocks_.locate(i, regions);
                         finish(regions[0], workers.shared() + i * segments_ * width_, width_,
                                segments_, results, own);
                       }
                     });
  }

 private:
  /// Whether the rows are groups of a few floats, for which the kernels have a loop of their own.
  static bool has_channels(const ReducePlan& plan) {
    return plan.type == kFloat32 && !gives_index(plan.op) && plan.length > 1 && plan.length <= 4 &&
           plan.rows.steps[1] == plan.rows.widths[1] && plan.rows.inner().size >= kWideRow &&
           plan.rows.inner().strides[1] == plan.length;
  }

  static std::int64_t results_per_block(const ReducePlan& plan, bool along_rows) {
    const std::int64_t length = std::min(plan.length, kLeastTask);
    const std::int64_t in_piece = std::max<std::int64_t>(kPiece / length, 1);
    const bool is_typed = plan.rows.dtypes[1] == plan.type;
    if (along_rows && is_typed && plan.rows.steps[1] == element_size(plan.type)) {
      return std::min({4 * kLeastTask / length,
                       std::max(ceil_div(plan.rows.numel, kEnoughTasks), in_piece), kMostColumns});
    }
    if (along_rows || !plan.rows_lie_side_by_side()) return in_piece;
    // A block that is read in place takes several small matrices, to spread its cost over them. One
    // that is loaded takes only one, unless they are tiny.
    const std::int64_t columns = std::min(plan.rows.inner().size, kMostColumns);
    if (is_typed && plan.rows.inner().strides[1] == 1 && columns >= kFewestColumns) {
      return columns *
             std::clamp<std::int64_t>(kLeastTask / (columns * length), 1, kMostColumns / columns);
    }
    return columns * length < kPiece / 8 ? in_piece : columns;
  }

  void run_task(std::int64_t task, std::byte* own, std::byte* shared) const {
    Region regions[3];
    const std::int64_t results = blocks_.locate(task / segments_, regions);
    if (totals_at_ > centres_at_) load_centres(regions[2], results, own);
    const std::int64_t segment = ceil_div(length_, segments_);
    const std::int64_t first = task % segments_ * segment;
    std::byte* const totals = own + totals_at_;
    const std::int64_t bytes = results * kernels_.total_bytes;
    fold(totals, regions[1], first, std::min(segment, length_ - first), own);
    if (segments_ == 1) return finish(regions[0], totals, bytes, fold_, results, own);
    merge(totals, bytes, fold_, results);
    std::memcpy(shared + task * width_, totals, bytes);
  }

  void load_centres(const Region& region, std::int64_t results, std::byte* own) const {
    auto* const centres = reinterpret_cast<double*>(own + centres_at_);
    if (region.data != nullptr) read_region(centres, kFloat64, region, tiles(own));
    if (region.data == nullptr) std::fill_n(centres, results, 0);
    for (std::int64_t i = results; i < fold_ * results; ++i) centres[i] = centres[i - results];
  }

  /// Brings `count` sets of totals, `pitch` bytes apart, together in the first.
  void merge(std::byte* totals, std::int64_t pitch, std::int64_t count,
             std::int64_t results) const {
    for (std::int64_t half = count; (half = (count + 1) / 2) < count; count = half) {
      for (std::int64_t i = half; i < count; ++i) {
        kernels_.merge(totals + (i - half) * pitch, totals + i * pitch, results);
      }
    }
  }

  void finish(const Region& out, std::byte* totals, std::int64_t pitch, std::int64_t count,
              std::int64_t results, std::byte* own) const {
    merge(totals, pitch, count, results);
    for (std::int64_t i = 0; gives_index(plan_.op) && i < results; ++i) {
      constexpr std::int64_t kIndex = sizeof(std::int64_t);
      std::memcpy(totals + i * kIndex, totals + (i + 1) * kernels_.total_bytes - kIndex, kIndex);
    }
    write_region(out, totals, total_type(plan_.op, plan_.type), tiles(own));
  }

  /// Sets `totals` to those of `count` terms, pairwise. It uses the memory that follows them.
  void fold(std::byte* totals, const Region& x, std::int64_t first, std::int64_t count,
            std::byte* own) const {
    const std::int64_t results = x.walk.count();
    if (count > leaf_) {
      const std::int64_t half = round_up(count / 2, leaf_);
      fold(totals, x, first, half, own);
      fold(totals + width_, x, first + half, count - half, own);
      return kernels_.merge(totals, totals + width_, fold_ * results);
    }
    kernels_.start(totals, fold_ * results);
    along_rows_ ? take_rows(totals, x, first, count, own)
                : take_columns(totals, x, first, count, own);
  }

  void take_rows(std::byte* totals, const Region& x, std::int64_t first, std::int64_t count,
                 std::byte* own) const {
    const std::int64_t results = x.walk.count();
    if (x.dtype == plan_.type && step_ == term_bytes_) {
      const auto [run, pitch] = x.walk[0];
      Cursor cursor(x.walk, 0);
      for (std::int64_t done = 0; done < results; done += run, cursor.advance(run)) {
        kernels_.take_rows(totals + done * kernels_.total_bytes,
                           {x.data + first * step_ + cursor.offset(), pitch, run, count,
                            centres(own, done), first});
      }
      return;
    }
    for (std::int64_t at = first; at < first + count; at += kPiece) {
      const std::int64_t length = std::min(kPiece, first + count - at);
      Region terms = {x.data + at * step_, x.dtype, {}};
      terms.walk.add(length, step_);
      for (int d = 0; d < x.walk.rank(); ++d) terms.walk.add(x.walk[d].size, x.walk[d].stride);
      read_region(own + terms_at_, plan_.type, terms, tiles(own));
      kernels_.take_rows(
          totals, {own + terms_at_, length * term_bytes_, results, length, centres(own), at});
    }
  }

  void take_columns(std::byte* totals, const Region& x, std::int64_t first, std::int64_t count,
                    std::byte* own) const {
    const std::int64_t results = x.walk.count();
    const std::int64_t pitch = results * term_bytes_;
    const auto take_dense = [&](const std::byte* data, std::int64_t at, std::int64_t rows) {
      const std::int64_t rest = rows % fold_;
      kernels_.take_columns(totals,
                            {data, fold_ * pitch, rows / fold_, fold_ * results, centres(own), at});
      if (rest > 0)
        kernels_.take_columns(
            totals, {data + (rows - rest) * pitch, 0, 1, rest * results, centres(own), at});
    };
    const std::byte* const start = x.data + first * step_;
    const std::int64_t run = x.dtype == plan_.type ? x.adjacent() : 0;
    if (fold_ == 1 && run >= std::min(results, kFewestColumns)) {
      Cursor cursor(x.walk, 0);
      for (std::int64_t done = 0; done < results; done += run, cursor.advance(run)) {
        kernels_.take_columns(
            totals + done * kernels_.total_bytes,
            {start + cursor.offset(), step_, count, run, centres(own, done), first});
      }
      return;
    }
    if (run == results && step_ == pitch) return take_dense(start, first, count);
    const std::int64_t most = kPiece / results / fold_ * fold_;
    for (std::int64_t at = first; at < first + count; at += most) {
      const std::int64_t rows = std::min(most, first + count - at);
      Region terms = {x.data + at * step_, x.dtype, x.walk};
      terms.walk.add(rows, step_);
      read_region(own + terms_at_, plan_.type, terms, tiles(own));
      take_dense(own + terms_at_, at, rows);
    }
  }

  std::byte* tiles(std::byte* own) const { return terms_at_ > 0 ? own : nullptr; }
  const double* centres(const std::byte* own, std::int64_t first = 0) const {
    return totals_at_ > centres_at_ ? reinterpret_cast<const double*>(own + centres_at_) + first
                                    : nullptr;
  }

  const ReducePlan& plan_;
  const ReduceKernels& kernels_;
  std::int64_t term_bytes_;
  std::int64_t length_;
  std::int64_t step_;  // bytes from one term to the next
  bool along_rows_;
  Blocks<3> blocks_;
  std::int64_t fold_;   // totals that are kept for each result, each of every so many terms
  std::int64_t width_;  // bytes for the totals of a block
  std::int64_t leaf_;   // the most terms that are taken without halving
  std::int64_t segments_;
  std::int64_t piece_;  // terms that are loaded at a time
  // Where each lies in a thread's memory, after the room for tiles.
  std::int64_t terms_at_, centres_at_, totals_at_;
};

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const ReducePlan& plan, const Launch& launch) {
  cpu::Reduction(plan).run(launch.context);
}
