// Reductions read their input in the order of its memory: along the rows if those are densest, and
// otherwise down the columns of many results at once.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "core/src/backend/backend.h"
#include "core/src/ops/plan.h"
#include "cpu/ops/blocks.h"
#include "cpu/ops/kernels.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

using detail::ReducePlan;

// Elements that are loaded at a time, and results that are summed together: both stay in the
// first-level cache.
constexpr std::int64_t kPiece = 4096;
constexpr std::int64_t kMostColumns = 4096;
// Fewer adjacent columns do not fill a vector, and are packed with others first.
constexpr std::int64_t kFewestColumns = 8;
// Down a column, this many terms are added in a row. More are halved first.
constexpr std::int64_t kLongestColumn = 128;
// A narrower matrix is read as one whose rows are several of its own.
constexpr std::int64_t kWideRow = 128;
// With fewer blocks than this, long sums are cut into segments for the threads to share. The cuts
// depend on the sizes alone, and so do the results.
constexpr std::int64_t kEnoughTasks = 32;
constexpr std::int64_t kLeastTask = 64 << 10;  // elements

class Sum {
 public:
  explicit Sum(const ReducePlan& plan)
      : length_(plan.length),
        step_(plan.rows.steps[1]),
        along_rows_(!plan.rows_lie_side_by_side()),
        blocks_(plan.rows, results_per_block(plan, along_rows_)),
        fold_(along_rows_ ? 1
                          : std::clamp<std::int64_t>(length_ / 16, 1,
                                                     ceil_div(kWideRow, blocks_.capacity()))),
        width_(round_up(fold_ * blocks_.capacity(), kCacheLine / sizeof(float))),
        leaf_(along_rows_ ? kPiece : fold_ * kLongestColumn),
        segments_(std::max<std::int64_t>(
            std::min(kEnoughTasks / blocks_.count(),
                     length_ / std::max(leaf_, kLeastTask / blocks_.capacity())),
            1)),
        work_(Workers::kWorkPerElement * static_cast<double>(plan.rows.numel) * length_),
        piece_(std::min(std::min(length_, kPiece) * blocks_.capacity(), kPiece)),
        tile_floats_(piece_ > kPiece / 4 ? kTileFloats : 0) {}

  void run(const Context& context) const {
    const std::int64_t tasks = blocks_.count() * segments_;
    const auto depth =
        static_cast<std::int64_t>(std::bit_width<std::uint64_t>(length_ / leaf_)) + 2;
    const Workers workers(context, work_, tasks, tile_floats_ + piece_ + depth * width_,
                          segments_ > 1 ? tasks * width_ : 0);
    const std::int64_t grain = ceil_div(tasks, kEnoughTasks);
    workers.for_each(tasks, grain, [&](float* floats, std::int64_t begin, std::int64_t end) {
      for (std::int64_t task = begin; task < end; ++task) run_task(task, floats, workers.shared());
    });
    if (segments_ == 1) return;
    workers.for_each(
        blocks_.count(), kEnoughTasks, [&](float* floats, std::int64_t begin, std::int64_t end) {
          for (std::int64_t i = begin; i < end; ++i) {
            Region regions[2];
            const std::int64_t results = blocks_.locate(i, regions);
            float* const totals = workers.shared() + i * segments_ * width_;
            kernels_.add_column_sums(totals, {totals + width_, width_, segments_ - 1, results});
            write_floats(regions[0], totals, tiles(floats));
          }
        });
  }

 private:
  static std::int64_t results_per_block(const ReducePlan& plan, bool along_rows) {
    const std::int64_t length = std::clamp<std::int64_t>(plan.length, 1, kLeastTask);
    const std::int64_t in_piece = std::max<std::int64_t>(kPiece / length, 1);
    if (along_rows) return in_piece;
    // A block that is read in place takes several small matrices, to spread its cost over them. One
    // that is loaded takes only one, unless they are tiny.
    const std::int64_t columns = std::min(plan.rows.inner().size, kMostColumns);
    const bool floats = plan.rows.dtypes[1] == kFloat32 && plan.rows.inner().strides[1] == 1;
    if (floats && columns >= kFewestColumns) {
      return columns *
             std::clamp<std::int64_t>(kLeastTask / (columns * length), 1, kMostColumns / columns);
    }
    return columns * length < kPiece / 8 ? in_piece : columns;
  }

  void run_task(std::int64_t task, float* floats, float* shared) const {
    Region regions[2];
    const std::int64_t results = blocks_.locate(task / segments_, regions);
    const std::int64_t segment = ceil_div(length_, segments_);
    const std::int64_t first = task % segments_ * segment;
    float* const totals = floats + tile_floats_ + piece_;
    sum(totals, regions[1], first, std::min(segment, length_ - first), floats);
    if (fold_ > 1)
      kernels_.add_column_sums(totals, {totals + results, results, fold_ - 1, results});
    if (segments_ == 1) return write_floats(regions[0], totals, tiles(floats));
    std::copy_n(totals, results, shared + task * width_);
  }

  /// Sets `totals` to the sums of `count` terms, pairwise. It uses the floats that follow them.
  void sum(float* totals, const Region& x, std::int64_t first, std::int64_t count,
           float* floats) const {
    const std::int64_t results = x.walk.count();
    if (count > leaf_) {
      const std::int64_t half = round_up(count / 2, leaf_);
      sum(totals, x, first, half, floats);
      sum(totals + width_, x, first + half, count - half, floats);
      return kernels_.add_column_sums(totals, {totals + width_, 0, 1, fold_ * results});
    }
    std::fill_n(totals, fold_ * results, 0.F);
    if (count == 0) return;
    std::byte* const start = x.data + first * step_;
    if (along_rows_) return add_rows(totals, x, start, count, floats);
    add_columns(totals, x, start, count, floats);
  }

  void add_rows(float* totals, const Region& x, std::byte* start, std::int64_t count,
                float* floats) const {
    const std::int64_t results = x.walk.count();
    if (is_floats({start, x.dtype, step_}) && x.walk.rank() == 1) {
      return kernels_.add_row_sums(totals,
                                   {as_floats(start), x.walk[0].stride / kWidth, results, count});
    }
    Region terms = {start, x.dtype, {}};
    terms.walk.add(count, step_);
    for (int d = 0; d < x.walk.rank(); ++d) terms.walk.add(x.walk[d].size, x.walk[d].stride);
    read_floats(floats + tile_floats_, terms, tiles(floats));
    kernels_.add_row_sums(totals, {floats + tile_floats_, count, results, count});
  }

  void add_columns(float* totals, const Region& x, std::byte* start, std::int64_t count,
                   float* floats) const {
    const std::int64_t results = x.walk.count();
    const auto add = [&](const float* data, std::int64_t pitch, std::int64_t rows) {
      const std::int64_t rest = rows % fold_;
      kernels_.add_column_sums(totals, {data, fold_ * pitch, rows / fold_, fold_ * results});
      if (rest > 0)
        kernels_.add_column_sums(totals, {data + (rows - rest) * pitch, 0, 1, rest * results});
    };
    const std::int64_t run = x.adjacent_floats();
    if (fold_ == 1 && run >= std::min(results, kFewestColumns)) {
      Cursor cursor(x.walk, 0);
      for (std::int64_t done = 0; done < results; done += run, cursor.advance(run)) {
        kernels_.add_column_sums(totals + done,
                                 {as_floats(start + cursor.offset()), step_ / kWidth, count, run});
      }
      return;
    }
    if (run == results && step_ == results * kWidth) return add(as_floats(start), results, count);
    const std::int64_t most = kPiece / results / fold_ * fold_;
    for (std::int64_t done = 0; done < count; done += most) {
      const std::int64_t rows = std::min(most, count - done);
      Region terms = {start + done * step_, x.dtype, x.walk};
      terms.walk.add(rows, step_);
      read_floats(floats + tile_floats_, terms, tiles(floats));
      add(floats + tile_floats_, results, rows);
    }
  }

  float* tiles(float* floats) const { return tile_floats_ > 0 ? floats : nullptr; }

  static constexpr std::int64_t kWidth = sizeof(float);
  static const float* as_floats(const std::byte* data) {
    return reinterpret_cast<const float*>(data);
  }

  const ReduceKernels& kernels_ = reduce_kernels();
  std::int64_t length_;
  std::int64_t step_;  // bytes from one term to the next
  bool along_rows_;
  Blocks<2> blocks_;
  std::int64_t fold_;   // totals that are kept for each result, each of every so many terms
  std::int64_t width_;  // floats for the totals of a block
  std::int64_t leaf_;   // the most terms that are summed without halving
  std::int64_t segments_;
  double work_;
  std::int64_t piece_;  // floats for terms that are loaded
  std::int64_t tile_floats_;
};

std::int64_t index_of_largest(const Row& x, std::int64_t length, float* floats) {
  float peak = -std::numeric_limits<float>::infinity();
  std::int64_t index = 0;
  for (std::int64_t first = 0; first < length && !std::isnan(peak); first += kPiece) {
    const std::int64_t count = std::min(kPiece, length - first);
    const float* values = floats_of(x.from(first), count, floats);
    const float largest = reduce_kernels().largest(values, count);
    if (largest <= peak) continue;
    peak = largest;
    const auto is_peak = [&](float value) { return value == peak || std::isnan(value); };
    index = first + (std::find_if(values, values + count, is_peak) - values);
  }
  return index;
}

void argmax(const ReducePlan& plan, const Context& context) {
  for_each_row(context, plan.rows.numel, plan.length, std::min(plan.length, kPiece),
               [&](float* floats, std::int64_t begin, std::int64_t end) {
                 for (std::int64_t i = begin; i < end; ++i) {
                   *reinterpret_cast<std::int64_t*>(plan.rows.row(0, i).data) =
                       index_of_largest(plan.rows.row(1, i), plan.length, floats);
                 }
               });
}

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const ReducePlan& plan, const Launch& launch) {
  switch (plan.op) {
    case Reduction::Sum:
      return cpu::Sum(plan).run(launch.context);
    case Reduction::Argmax:
      return cpu::argmax(plan, launch.context);
  }
}
