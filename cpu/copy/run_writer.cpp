#include "cpu/copy/run_writer.h"

#include <algorithm>
#include <utility>

namespace plait::cpu {

RunWriter::RunWriter(const TileSchedule& copy, const Workspace& space)
    : copy_(copy),
      space_(space),
      runs_{
          .dst_offsets = space.run_offsets, .src = space.transposed, .src_pitch = copy.run_pitch} {
  std::fill_n(space.carried, copy.carries, Carried{});
}

void RunWriter::use_turnstile(const Transposition& matrix, const std::int64_t* lines_end) {
  const std::int64_t starts = bytes_into_line(copy_.plan.data[kSrc]) | matrix.row_pitch;
  turnstile_ = {.buffer = space_.turnstile,
                .row_offsets = matrix.row_offsets,
                .row_pitch = matrix.row_pitch,
                .straddles = !copy_.staged && starts % kBlockWidth != 0,
                .run_offsets = space_.run_offsets};
  lines_end_ = lines_end;
}

bool RunWriter::try_turnstile(std::byte* dst, const std::byte* src, std::int64_t place,
                              Prefetcher& ahead) {
  if (copy_.turn == nullptr) return false;
  if (copy_.ragged) {
    if (!continues(dst, copy_.runs.count(), place)) return false;
    space_.carried[place].end += Turnstile::kRunBytes;
  }
  turnstile_.src = src;
  turnstile_.fetched = ahead.start;
  turnstile_.lines = copy_.staged ? lines_end_ : std::min(ahead.next, lines_end_);
  if (!copy_.staged) ahead.next = turnstile_.lines + space_.spare_lines;
  // The first pushes out rubbish, to a place that it will overwrite.
  if (turnstile_.dst == nullptr) {
    turnstile_.dst = dst;
    turnstile_.carry = space_.transposed;
  }
  turn(dst, carry_at(place));
  return true;
}

/// Writes the strip before, and takes in one for `dst`.
void RunWriter::turn(std::byte* dst, std::byte* carry) {
  copy_.turn(turnstile_);
  turnstile_.dst = dst;
  turnstile_.carry = carry;
  turnstile_.turned = !turnstile_.turned;
}

/// Any strip will push out the last.
void RunWriter::empty_turnstile() {
  if (turnstile_.dst != nullptr) turn(nullptr, nullptr);
}

void RunWriter::open(std::byte* dst, std::int64_t bytes, std::int64_t count, std::int64_t place) {
  runs_.dst = dst;
  runs_.bytes = bytes;
  runs_.count = count;
  if (!copy_.ragged) return;
  place_ = place;
  if (turnstile_.carry == carry_at(place)) empty_turnstile();
  const Carried carried = copy_.carries > 0 ? space_.carried[place] : Carried{};
  runs_.join = continues(dst, count, place);
  runs_.leave = runs_.join || (copy_.carries > 0 && bytes >= kCacheLine);
  if (runs_.join) {
    const std::int64_t carry = copy_.carry_bytes;
    return kernels_.move[0]({space_.transposed - carry, 1, runs_.src_pitch},
                            {carry_at(place), 1, carry}, carry, count);
  }
  // Partial lines go through the cache, and a store that missed it would hold up all the rest.
  fetch_partial_lines(carried.end, carried.runs);
  fetch_partial_lines(dst, count);
  if (!runs_.leave) fetch_partial_lines(dst + bytes, count);
}

void RunWriter::write(Prefetcher& ahead) {
  if (copy_.carries > 0 && !runs_.join) write_carried(place_);
  if (copy_.writer.converts()) {
    convert(ahead);
  } else {
    (copy_.streams ? kernels_.stream_runs : kernels_.store_runs)(runs_, ahead);
  }
  if (copy_.carries == 0 || !runs_.leave) return;
  space_.carried[place_] = {runs_.dst + runs_.bytes, runs_.count};
  const std::int64_t carry = copy_.carry_bytes;
  const std::byte* const end = runs_.src + elements_in(runs_.bytes) * copy_.writer.src_width();
  kernels_.move[0]({carry_at(place_), 1, carry}, {end - carry, 1, runs_.src_pitch}, carry,
                   runs_.count);
}

void RunWriter::finish() {
  empty_turnstile();
  for (std::int64_t place = 0; place < copy_.carries; ++place) {
    fetch_partial_lines(space_.carried[place].end, space_.carried[place].runs);
    write_carried(place);
  }
}

void RunWriter::convert(Prefetcher& ahead) const {
  const RunCopier& writer = copy_.writer;
  for (std::int64_t run = 0; run < runs_.count; ++run) {
    std::byte* const dst = runs_.dst + runs_.dst_offsets[run];
    const std::int64_t joined = copy_.ragged && runs_.join ? elements_in(bytes_into_line(dst)) : 0;
    const std::int64_t left =
        copy_.ragged && runs_.leave ? elements_in(bytes_into_line(dst + runs_.bytes)) : 0;
    writer.run(dst - joined * writer.dst_width(),
               runs_.src + run * runs_.src_pitch - joined * writer.src_width(),
               joined + elements_in(runs_.bytes) - left, ahead);
  }
}

void RunWriter::fetch_partial_lines(const std::byte* first, std::int64_t count) const {
  for (std::int64_t run = 0; run < count; ++run) {
    prefetch_partial_line(first, space_.run_offsets[run]);
  }
}

void RunWriter::write_carried(std::int64_t place) const {
  const Carried carried = std::exchange(space_.carried[place], {});
  for (std::int64_t run = 0; run < carried.runs; ++run) {
    std::byte* const end = carried.end + space_.run_offsets[run];
    // A complex element may lie across the start of the line.
    const std::int64_t count = ceil_div(bytes_into_line(end), copy_.writer.dst_width());
    const std::byte* const carry_end = carry_at(place) + (run + 1) * copy_.carry_bytes;
    copy_.writer.run(end - count * copy_.writer.dst_width(),
                     carry_end - count * copy_.writer.src_width(), count);
  }
}

}  // namespace plait::cpu
