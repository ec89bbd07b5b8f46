// Walks a grid of blocks in pieces that fit the first-level cache. Values that are not float32 and
// codes that are packed pass through a buffer there, so that a few kernels serve every dtype.

#include <algorithm>
#include <memory>

#include "core/src/backend/backend.h"
#include "core/src/base/float_environment.h"
#include "core/src/base/rounding.h"
#include "core/src/memory/scratch.h"
#include "core/src/quant/plan.h"
#include "cpu/copy/kernels.h"
#include "cpu/quant/kernels.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/tuning.h"

namespace plait::cpu {
namespace {

using detail::BlockAxis;
using detail::BlockGrid;
using detail::QuantizePlan;
using detail::ValueRange;

// Values in a piece: its four buffers take 13 kB. It may be longer by the codes of one byte.
constexpr std::int64_t kPiece = 1024;
constexpr std::int64_t kPieceRoom = kPiece + 4;

// Values that a thread takes at a time, and that repay a thread, at 4 bytes of traffic each.
constexpr std::int64_t kGrain = kTrafficPerGrain / 4;
constexpr std::int64_t kShare = kTrafficPerThread / 4;

// A thread gets a table of ranges of its own if it has this many values for each entry, so that
// merging the tables costs little beside filling them.
constexpr std::int64_t kValuesPerPrivateRange = 16;

/// Larger jobs are taken in longer grains, since each starts the hardware's prefetch anew.
std::int64_t grain_for(std::int64_t numel, const Parallel& threads) {
  constexpr std::int64_t kGrainsPerThread = 16;
  return std::max<std::int64_t>(numel / (kGrain * kGrainsPerThread * threads.size()), 1) * kGrain;
}

/// Starts to load what a later piece will convert, so that memory works while the kernel does.
void prefetch(const std::byte* begin, std::int64_t bytes) {
  for (std::int64_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(begin + at);
}

/// A place in a grid, which moves without dividing from one row to the next.
class GridCursor {
 public:
  GridCursor(const BlockGrid& grid, std::int64_t position) : grid_(grid) {
    for (int i = grid.rank - 1; i >= 0; position /= grid.axes[i--].size) {
      const BlockAxis& axis = grid.axes[i];
      index_[i] = position % axis.size;
      within_[i] = index_[i] % axis.block;
      if (i < grid.rank - 1) row_block_ += index_[i] / axis.block * axis.block_stride;
    }
  }

  /// Passes the next `count` values row by row, calling `visit(values_before, block, run)` with the
  /// number of the run's first block.
  template <class Visit>
  void take(std::int64_t count, const Visit& visit) {
    const BlockAxis inner = grid_.inner();
    std::int64_t& column = index_[grid_.rank - 1];
    for (std::int64_t done = 0; done < count;) {
      const std::int64_t length = std::min(count - done, inner.size - column);
      const std::int64_t passed = column == 0 ? 0 : column / inner.block;
      visit(done, row_block_ + passed,
            BlockRun{length, inner.block, inner.block - (column - passed * inner.block)});
      done += length;
      column += length;
      if (column == inner.size) {
        column = 0;
        next_row();
      }
    }
  }

 private:
  void next_row() {
    for (int i = grid_.rank - 2; i >= 0; --i) {
      const BlockAxis& axis = grid_.axes[i];
      if (++index_[i] < axis.size) {
        if (++within_[i] == axis.block) {
          within_[i] = 0;
          row_block_ += axis.block_stride;
        }
        return;
      }
      row_block_ -= (axis.size - 1) / axis.block * axis.block_stride;
      index_[i] = within_[i] = 0;
    }
  }

  const BlockGrid& grid_;
  std::int64_t index_[kMaxRank] = {};
  std::int64_t within_[kMaxRank] = {};  // the index inside the block
  std::int64_t row_block_ = 0;
};

/// Writes the entry of each value of `run`, given those of its blocks, and up to `kShortRun` more
/// after them: a fixed count is a few vector stores, where an exact one is a loop.
template <class T>
void spread(T* dst, const T* entries, const BlockRun run) {
  if (run.block == 1) {
    std::copy_n(entries, run.count, dst);
    return;
  }
  for (std::int64_t at = 0, length = run.first; at < run.count; at += length, length = run.block) {
    std::fill_n(dst + at, kShortRun, T{*entries++});
  }
}

/// Quantizes or dequantizes.
class Coder {
 public:
  explicit Coder(const QuantizePlan& plan)
      : plan_(plan),
        to_codes_(plan.direction == detail::Coding::ToCodes),
        per_element_(detail::codes_per_element(plan.code_dtype)),
        value_width_(element_size(plan.value_dtype)),
        code_width_(element_size(plan.code_dtype)),
        limits_(detail::code_limits(plan.code_dtype)),
        kernel_(to_codes_ ? quantize_kernel(plan.code_dtype, plan.step)
                          : dequantize_kernel(plan.code_dtype)) {
    if (plan.value_dtype != kFloat32) {
      cast_ = to_codes_ ? cast_kernel(plan.value_dtype, kFloat32)
                        : cast_kernel(kFloat32, plan.value_dtype);
    }
    if (per_element_ > 1) packing_ = packing_kernels(per_element_);
  }

  void run(const Context& context) const {
    const std::int64_t numel = plan_.grid.numel;
    const Parallel threads(context, numel / kShare);
    threads.for_each(numel, grain_for(numel, threads),
                     [&](int, std::int64_t begin, std::int64_t end) {
                       const detail::DefaultFloatEnvironment environment;
                       code_range(byte_start(begin), byte_start(end));
                     });
  }

 private:
  /// The first value in the same byte of codes as the one at `position`.
  std::int64_t byte_start(std::int64_t position) const {
    if (per_element_ == 1) return position;
    return position - position % plan_.grid.inner().size % per_element_;
  }

  bool has_short_runs() const {
    const BlockAxis& inner = plan_.grid.inner();
    return (inner.block == 1 ? inner.size : inner.block) < kShortRun;
  }

  void code_range(std::int64_t begin, std::int64_t end) const {
    alignas(kCacheLine) std::byte float_buffer[kPieceRoom * sizeof(float)];
    alignas(kCacheLine) std::byte code_buffer[kPieceRoom];
    const bool packed = per_element_ > 1;
    const bool buffered = cast_ != nullptr || packed || has_short_runs();
    GridCursor cursor(plan_.grid, begin);
    for (std::int64_t at = begin, count = 0; at < end; at += count) {
      count = (buffered && end - at > kPieceRoom ? byte_start(at + kPiece) : end) - at;
      std::byte* values = plan_.values + at * value_width_;
      std::byte* floats = cast_ != nullptr ? float_buffer : values;
      std::byte* codes = packed ? code_buffer : plan_.codes + at * code_width_;
      if (to_codes_ && cast_ != nullptr) {
        cast_(floats, values, count);
        prefetch(values + count * value_width_, std::min(kPiece, end - at - count) * value_width_);
      }
      if (!to_codes_ && packed) repack(codes, at, count);
      code_piece(cursor, floats, codes, count);
      if (to_codes_ && packed) repack(codes, at, count);
      if (!to_codes_ && cast_ != nullptr) cast_(values, floats, count);
    }
  }

  void code_piece(GridCursor& cursor, std::byte* floats, std::byte* codes,
                  std::int64_t count) const {
    const auto code = [&](std::int64_t at, const BlockRun& run, const BlockParameters& parameters) {
      std::byte* run_floats = floats + at * std::int64_t{sizeof(float)};
      std::byte* run_codes = codes + at * code_width_;
      kernel_(to_codes_ ? run_codes : run_floats, to_codes_ ? run_floats : run_codes, run,
              parameters);
    };
    if (plan_.scales == nullptr) {
      return code(0, {count, count, count}, {&plan_.scale, &plan_.zero_point, limits_});
    }
    const bool has_zero_points = plan_.zero_points != nullptr;
    if (!has_short_runs()) {
      return cursor.take(count, [&](std::int64_t at, std::int64_t block, const BlockRun& run) {
        code(
            at, run,
            {plan_.scales + block, has_zero_points ? plan_.zero_points + block : nullptr, limits_});
      });
    }
    alignas(kCacheLine) float scales[kPieceRoom + kShortRun];
    alignas(kCacheLine) std::int32_t zero_points[kPieceRoom + kShortRun];
    cursor.take(count, [&](std::int64_t at, std::int64_t block, const BlockRun& run) {
      spread(scales + at, plan_.scales + block, run);
      if (has_zero_points) spread(zero_points + at, plan_.zero_points + block, run);
    });
    code(0, {count, 1, 1}, {scales, has_zero_points ? zero_points : nullptr, limits_});
  }

  /// Moves the codes of `count` values from `position` on between `loose` and their packed rows.
  void repack(std::byte* loose, std::int64_t position, std::int64_t count) const {
    const std::int64_t row = plan_.grid.inner().size;
    const std::int64_t row_bytes = ceil_div(row, per_element_);
    std::int64_t column = position % row;
    std::byte* packed = plan_.codes + position / row * row_bytes + column / per_element_;
    for (std::int64_t done = 0, length = 0; done < count; done += length, column = 0) {
      length = row % per_element_ == 0 ? count : std::min(count - done, row - column);
      if (to_codes_) {
        packing_.pack(packed, loose + done, length);
      } else {
        packing_.unpack(loose + done, packed, length);
      }
      packed += ceil_div(length, per_element_);
    }
  }

  const QuantizePlan& plan_;
  bool to_codes_;
  int per_element_;
  std::int64_t value_width_;
  std::int64_t code_width_;
  detail::CodeLimits limits_;
  CodingKernel kernel_;
  CastKernel cast_ = nullptr;
  PackingKernels packing_ = {};
};

void widen_ranges(const detail::RangePlan& plan, ValueRange* ranges, std::int64_t begin,
                  std::int64_t end) {
  const detail::DefaultFloatEnvironment environment;
  const RangeKernel kernel = range_kernel();
  const CastKernel cast = cast_kernel(plan.value_dtype, kFloat32);
  alignas(kCacheLine) std::byte buffer[kPiece * sizeof(float)];
  GridCursor cursor(plan.grid, begin);
  for (std::int64_t at = begin, count = 0; at < end; at += count) {
    count = cast != nullptr ? std::min(kPiece, end - at) : end - at;
    const std::byte* floats = plan.values + at * element_size(plan.value_dtype);
    if (cast != nullptr) {
      cast(buffer, floats, count);
      floats = buffer;
    }
    cursor.take(count, [&](std::int64_t before, std::int64_t block, const BlockRun& run) {
      kernel(ranges + block, floats + before * std::int64_t{sizeof(float)}, run);
    });
  }
}

/// Threads take whole blocks of the outermost axis, so no two touch the same range.
void find_ranges_by_slab(const detail::RangePlan& plan, const Parallel& threads) {
  const BlockAxis& outer = plan.grid.axes[0];
  const std::int64_t slab = plan.grid.numel / outer.size * outer.block;
  threads.for_each(plan.grid.numel, slab * std::max<std::int64_t>(kGrain / slab, 1),
                   [&](int, std::int64_t begin, std::int64_t end) {
                     widen_ranges(plan, plan.ranges, begin, end);
                   });
}

void find_ranges_privately(const detail::RangePlan& plan, const Parallel& threads,
                           const Context& context) {
  const std::int64_t blocks = plan.grid.blocks;
  const std::int64_t pitch = blocks + kCacheLine / std::int64_t{sizeof(ValueRange)};
  const detail::Scratch scratch(context, threads.size() * pitch * std::int64_t{sizeof(ValueRange)});
  auto* tables = reinterpret_cast<ValueRange*>(scratch.data());
  std::uninitialized_fill_n(tables, threads.size() * pitch, ValueRange());
  threads.for_each(plan.grid.numel, grain_for(plan.grid.numel, threads),
                   [&](int thread, std::int64_t begin, std::int64_t end) {
                     widen_ranges(plan, tables + thread * pitch, begin, end);
                   });
  for (int thread = 0; thread < threads.size(); ++thread) {
    for (std::int64_t i = 0; i < blocks; ++i) plan.ranges[i].include(tables[thread * pitch + i]);
  }
}

void find_ranges(const detail::RangePlan& plan, const Context& context) {
  const Parallel threads(context, plan.grid.numel / kShare);
  const std::int64_t values_per_range = plan.grid.numel / plan.grid.blocks / threads.size();
  if (threads.size() > 1 && values_per_range >= kValuesPerPrivateRange) {
    find_ranges_privately(plan, threads, context);
  } else {
    find_ranges_by_slab(plan, threads);
  }
}

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const QuantizePlan& plan, const Launch& launch) {
  cpu::Coder(plan).run(launch.context);
}

template <>
void plait::detail::CpuBackend::run(const RangePlan& plan, const Launch& launch) {
  cpu::find_ranges(plan, launch.context);
}
