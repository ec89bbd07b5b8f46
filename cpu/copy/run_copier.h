#pragma once

#include <plait/scalar_type.h>

#include <cstddef>
#include <cstdint>

#include "cpu/copy/conversion.h"
#include "cpu/copy/kernels.h"

namespace plait::cpu {

/// Moves runs of adjacent elements, and may convert and stream them.
class RunCopier {
 public:
  RunCopier(ScalarType from, ScalarType to, bool streams);

  bool converts() const { return !conversion_.empty(); }
  bool streams() const { return streams_; }
  std::int64_t src_width() const { return src_width_; }
  std::int64_t dst_width() const { return dst_width_; }

  /// Moves `count` adjacent elements.
  void run(std::byte* dst, const std::byte* src, std::int64_t count) const {
    if (whole_job_ != nullptr) return whole_job_(dst, src, converts() ? count : count * dst_width_);
    run_in_steps(dst, src, count);
  }

  /// The same in pieces, between which `ahead` fetches as much as they read; or half, if they
  /// stream.
  void run(std::byte* dst, const std::byte* src, std::int64_t count, Prefetcher& ahead) const;

  /// Ends a thread's part of the work.
  void finish() const {
    if (streams_) kernels_->fence();
  }

 private:
  void run_in_steps(std::byte* dst, const std::byte* src, std::int64_t count) const;

  const MoveKernels* kernels_;
  Conversion conversion_;
  std::int64_t src_width_;
  std::int64_t dst_width_;
  bool streams_;
  CastKernel whole_job_;  // null unless one kernel does it all
};

/// How many elements of `width` bytes lie between `address` and the start of the next cache line.
inline std::int64_t elements_to_next_line(const std::byte* address, std::int64_t width) {
  return bytes_to_next_line(address) >> width_index(width);
}

}  // namespace plait::cpu
