#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/copy/workspace.h"

namespace plait::cpu {

/// Writes one thread's transposed strips to the destination, run by run. It converts them, and
/// carries the partial lines at the ends of ragged runs over to the strips that continue them.
class RunWriter {
 public:
  RunWriter(const TileSchedule& copy, const Workspace& space);

  /// `lines_end` is that of the list that is prefetched.
  void use_turnstile(const Transposition& matrix, const std::int64_t* lines_end);
  /// Transposes and writes a whole strip, if it can go through the turnstile.
  bool try_turnstile(std::byte* dst, const std::byte* src, std::int64_t place, Prefetcher& ahead);

  /// Comes before any other strip of `count` runs is transposed. `place` is its number, modulo
  /// `carries`.
  void open(std::byte* dst, std::int64_t bytes, std::int64_t count, std::int64_t place);
  /// Comes after.
  void write(Prefetcher& ahead);
  /// Writes what is still held back.
  void finish();

 private:
  void turn(std::byte* dst, std::byte* carry);
  void empty_turnstile();
  void convert(Prefetcher& ahead) const;
  void fetch_partial_lines(const std::byte* first, std::int64_t count) const;
  void write_carried(std::int64_t place) const;
  std::int64_t elements_in(std::int64_t dst_bytes) const {
    return dst_bytes >> width_index(copy_.writer.dst_width());
  }
  bool continues(const std::byte* dst, std::int64_t count, std::int64_t place) const {
    return copy_.carries > 0 && space_.carried[place].end == dst &&
           space_.carried[place].runs == count;
  }
  std::byte* carry_at(std::int64_t place) const {
    return space_.carry + place * copy_.runs.count() * copy_.carry_bytes;
  }

  const TileSchedule& copy_;
  const Workspace& space_;
  const MoveKernels& kernels_ = move_kernels();
  Runs runs_;
  std::int64_t place_ = 0;
  Turnstile turnstile_ = {};
  const std::int64_t* lines_end_ = nullptr;
};

}  // namespace plait::cpu
