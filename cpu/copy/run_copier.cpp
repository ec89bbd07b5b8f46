#include "cpu/copy/run_copier.h"

#include <algorithm>

#include "core/src/base/rounding.h"
#include "cpu/copy/interleaved_runs.h"

namespace plait::cpu {
namespace {

// Small pieces keep reads and writes in flight together.
constexpr std::int64_t kPieceBytes = 1024;  // on the wider side

}  // namespace

RunCopier::RunCopier(ScalarType from, ScalarType to, bool streams)
    : kernels_(&move_kernels()),
      src_width_(element_size(from)),
      dst_width_(element_size(to)),
      streams_(streams) {
  if (from == to) {
    whole_job_ = streams ? kernels_->stream : kernels_->copy;
  } else {
    conversion_ = Conversion(from, to);
    whole_job_ = streams ? streaming_cast_kernel(from, to) : cast_kernel(from, to);
  }
}

void RunCopier::run(std::byte* dst, const std::byte* src, std::int64_t count,
                    Prefetcher& ahead) const {
  const std::int64_t piece = kPieceBytes >> width_index(std::max(src_width_, dst_width_));
  for (std::int64_t at = 0, part = 0; at < count; at += part) {
    // Pieces meet at cache lines, so that they are streamed whole.
    part = count - at < 2 * piece
               ? count - at
               : piece + elements_to_next_line(dst + at * dst_width_, dst_width_);
    ahead.fetch(ceil_div(part * src_width_, streams_ ? 2 * kCacheLine : kCacheLine));
    run(dst + at * dst_width_, src + at * src_width_, part);
  }
}

void RunCopier::run_in_steps(std::byte* dst, const std::byte* src, std::int64_t count) const {
  if (!streams_) return conversion_(dst, src, count);
  const auto convert_and_stream = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t at = begin * src_width_; at < end * src_width_; at += kCacheLine) {
      prefetch_for_reading(src, at + kReadAheadBytes);
    }
    alignas(kCacheLine) std::byte bounce[kPieceBytes];
    conversion_(bounce, src + begin * src_width_, end - begin);
    kernels_->stream(dst + begin * dst_width_, bounce, (end - begin) * dst_width_);
  };
  const std::int64_t head = std::min(elements_to_next_line(dst, dst_width_), count);
  if (head > 0) convert_and_stream(0, head);
  in_interleaved_runs(head, count, kPieceBytes >> width_index(std::max(src_width_, dst_width_)),
                      convert_and_stream);
}

}  // namespace plait::cpu
