// Each side is a stream of elements in the destination's order. A side whose runs are long is used
// where it lies; the other is gathered into, or scattered from, a buffer in the first-level cache.

#include <algorithm>

#include "core/src/base/float_environment.h"
#include "cpu/copy/engines.h"
#include "cpu/copy/run_copier.h"
#include "cpu/runtime/cursor.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/tuning.h"

namespace plait::cpu {
namespace {

using detail::CopyPlan;

constexpr std::int64_t kBufferBytes = 4096;

// A shorter run costs more in calls than it does to pack together with its neighbours.
constexpr std::int64_t kLongRunBytes = 512;
// Streaming needs longer ones: each run's partial first and last lines have to be read.
constexpr std::int64_t kLongStreamedRunBytes = 2048;

// Rows from the one length to the other are streamed straight from the source, several to a call.
constexpr std::int64_t kJoinedRowBytes = 128;
constexpr std::int64_t kSelfSufficientRowBytes = 16 << 10;

bool has_runs_of(const Walk& walk, std::int64_t width, std::int64_t bytes) {
  return walk[0].stride == width && (walk.rank() == 1 || walk[0].size * width >= bytes);
}

bool suits_stream_packed(const Walk& src, std::int64_t width) {
  const std::int64_t bytes = src[0].size * width;
  if (src[0].stride == width) return bytes >= kJoinedRowBytes && bytes < kSelfSufficientRowBytes;
  return has_vector_gather(width, src[0].stride / width) && bytes >= kLongStreamedRunBytes;
}

Walk walk_of(const CopyPlan& plan, int side) {
  Walk walk;
  for (int i = plan.rank - 1; i >= 0; --i) {
    walk.add(plan.axes[i].size, plan.axes[i].strides[side] * element_size(plan.dtypes[side]));
  }
  return walk;
}

class LinearCopy {
 public:
  LinearCopy(const CopyPlan& plan, bool large)
      : plan_(plan),
        dst_walk_(walk_of(plan, kDst)),
        src_walk_(walk_of(plan, kSrc)),
        copier_(plan.dtypes[kSrc], plan.dtypes[kDst],
                large &&
                    has_runs_of(dst_walk_, element_size(plan.dtypes[kDst]), kLongStreamedRunBytes)),
        dst_in_place_(has_runs_of(dst_walk_, copier_.dst_width(), kLongRunBytes)),
        src_in_place_(has_runs_of(src_walk_, copier_.src_width(),
                                  copier_.streams() ? kLongStreamedRunBytes : kLongRunBytes)),
        streams_packed_(copier_.streams() && !copier_.converts() &&
                        suits_stream_packed(src_walk_, copier_.src_width())) {}

  void copy(std::int64_t begin, std::int64_t end) const {
    const detail::DefaultFloatEnvironment environment;
    Cursor dst(dst_walk_, begin);
    Cursor src(src_walk_, begin);
    for (std::int64_t left = end - begin; left > 0;) left -= copy_piece(dst, src, left);
    copier_.finish();
  }

 private:
  /// Copies up to `count` elements, and returns how many.
  std::int64_t copy_piece(Cursor& dst, Cursor& src, std::int64_t count) const {
    std::byte* const to = plan_.data[kDst] + dst.offset();
    const std::byte* const from = plan_.data[kSrc] + src.offset();
    if (dst_in_place_) count = std::min(count, dst.left());
    if (streams_packed_) {
      stream_packed(to, src, count);
      dst.advance(count);
      return count;
    }
    if (src_in_place_) count = std::min(count, src.left());

    const bool plain = !copier_.converts() && !copier_.streams();
    if (dst_in_place_ && src_in_place_) {
      copier_.run(to, from, count);
    } else if (plain && dst_in_place_) {
      gather(to, src, count);
    } else if (plain && src_in_place_) {
      scatter(dst, from, count);
    } else {
      count = copy_buffered(dst, src, count);
    }
    if (dst_in_place_) dst.advance(count);
    if (src_in_place_) src.advance(count);
    return count;
  }

  std::int64_t copy_buffered(Cursor& dst, Cursor& src, std::int64_t count) const {
    alignas(kCacheLine) std::byte gathered[kBufferBytes + 16 * kCacheLine];
    alignas(kCacheLine) std::byte converted[kBufferBytes];
    std::byte* const to = plan_.data[kDst] + dst.offset();
    std::int64_t room =
        kBufferBytes >> width_index(std::max(copier_.src_width(), copier_.dst_width()));
    if (copier_.streams()) room += elements_to_next_line(to, copier_.dst_width());
    count = std::min(count, room);

    const std::byte* from = src_in_place_ ? plan_.data[kSrc] + src.offset() : gathered;
    if (!src_in_place_) gather(gathered, src, count);
    if (dst_in_place_) {
      copier_.run(to, from, count);
    } else {
      if (copier_.converts()) copier_.run(converted, from, count);
      scatter(dst, copier_.converts() ? converted : from, count);
    }
    return count;
  }

  void gather(std::byte* packed, Cursor& src, std::int64_t count) const {
    const std::int64_t width = copier_.src_width();
    const auto move = kernels_.move[width_index(width)];
    src.take(count, [&](std::int64_t offset, std::int64_t pitch, std::int64_t length,
                        std::int64_t rows, std::int64_t done) {
      move({packed + done * width, width, length * width},
           {plan_.data[kSrc] + offset, src_walk_[0].stride, pitch}, length, rows);
    });
  }

  void stream_packed(std::byte* packed, Cursor& src, std::int64_t count) const {
    const std::int64_t width = copier_.src_width();
    const auto stream = kernels_.stream_packed[width_index(width)];
    src.take(count, [&](std::int64_t offset, std::int64_t pitch, std::int64_t length,
                        std::int64_t rows, std::int64_t done) {
      stream(packed + done * width, {plan_.data[kSrc] + offset, src_walk_[0].stride, pitch}, length,
             rows);
    });
  }

  void scatter(Cursor& dst, const std::byte* packed, std::int64_t count) const {
    const std::int64_t width = copier_.dst_width();
    const auto move = kernels_.move[width_index(width)];
    dst.take(count, [&](std::int64_t offset, std::int64_t pitch, std::int64_t length,
                        std::int64_t rows, std::int64_t done) {
      move({plan_.data[kDst] + offset, dst_walk_[0].stride, pitch},
           {packed + done * width, width, length * width}, length, rows);
    });
  }

  const CopyPlan& plan_;
  const MoveKernels& kernels_ = move_kernels();
  Walk dst_walk_;
  Walk src_walk_;
  RunCopier copier_;
  bool dst_in_place_;
  bool src_in_place_;
  bool streams_packed_;
};

}  // namespace

void copy_linear(const CopyPlan& plan) { LinearCopy(plan, false).copy(0, plan.numel); }

void copy_linear(const CopyPlan& plan, const Context& context) {
  const std::int64_t per_element =
      element_size(plan.dtypes[kSrc]) + element_size(plan.dtypes[kDst]);
  const std::int64_t traffic = plan.numel * per_element;
  const LinearCopy copy(plan, traffic >= streaming_traffic);
  // A power of two, so that threads meet at the edge of a cache line.
  const std::int64_t grain = traffic_per_grain(traffic) / std::bit_ceil<std::uint64_t>(per_element);
  Parallel(context, traffic / kTrafficPerThread)
      .for_each(plan.numel, grain, [&](int /*thread*/, std::int64_t begin, std::int64_t end) {
        copy.copy(begin, end);
      });
}

}  // namespace plait::cpu
