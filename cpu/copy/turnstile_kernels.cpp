#include <algorithm>

#include "cpu/copy/turnstile.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/copy/turnstile_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/copy/block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2

static_assert(kVectorBytes == kBlockHeight && 2 * kVectorBytes == kCacheLine);

HWY_INLINE void stream(hn::Vec<U8s> v, std::byte* dst) {
  hn::Stream(v, U8s(), reinterpret_cast<std::uint8_t*>(dst));
}

/// Streams the lines that end within a run, whose vectors lie `kAlong` apart. Each vector is
/// rotated to its place in memory, and completed with the end of the one before.
template <std::int64_t kAlong>
HWY_INLINE void stream_ragged(std::byte* dst, const std::byte* run, std::byte* carry) {
  const hn::ScalableTag<std::int32_t> d;
  const std::int64_t skew = bytes_into_line(dst);
  const auto lanes =
      hn::Sub(hn::Iota(d, 0), hn::Set(d, static_cast<std::int32_t>(skew % kVectorBytes / 4)));
  const auto rotation = hn::IndicesFromVec(d, hn::And(lanes, hn::Set(d, kVectorBytes / 4 - 1)));
  const auto wrapped = hn::Lt(lanes, hn::Zero(d));
  auto rotated = hn::TableLookupLanes(load(d, carry), rotation);
  const auto next = [&](const std::byte* from) HWY_ATTR {
    const auto before = rotated;
    rotated = hn::TableLookupLanes(load(d, from), rotation);
    return hn::BitCast(U8s(), hn::IfThenElse(wrapped, before, rotated));
  };
  dst -= skew % kVectorBytes;
  const auto head = next(carry + kVectorBytes);
  if (skew >= kVectorBytes) stream(head, dst - kVectorBytes);
  constexpr std::int64_t kLast = Turnstile::kSide - 1;
  HWY_UNROLL(16)
  for (std::int64_t i = 0; i < kLast; ++i) stream(next(run + i * kAlong), dst + i * kVectorBytes);
  if (skew < kVectorBytes) stream(next(run + kLast * kAlong), dst + kLast * kVectorBytes);
  copy_fixed<kVectorBytes>(carry, run + (kLast - 1) * kAlong);
  copy_fixed<kVectorBytes>(carry + kVectorBytes, run + kLast * kAlong);
}

/// The loops keep no state in memory, as any store would queue among the streamed ones.
template <std::int64_t kWidth, bool kRagged, bool kTurned>
HWY_NOINLINE HWY_FLATTEN void pass(const Turnstile& t) {
  constexpr std::int64_t kRows = kVectorBytes / kWidth;
  constexpr std::int64_t kColumns = kBlockWidth / kWidth;
  constexpr std::int64_t kTogether =
      kRagged ? Turnstile::kSide : std::max<std::int64_t>(kColumns, 4);
  constexpr std::int64_t kAlong = kTurned ? Turnstile::kPitch : kVectorBytes;
  constexpr std::int64_t kAcross = kTurned ? kVectorBytes : Turnstile::kPitch;
  const std::byte* const fetched = t.fetched;
  const std::int64_t* line = t.lines;
  for (std::int64_t k = 0; k < Turnstile::kSide; ++k) {
    Even<const std::byte> rows{t.src + t.row_offsets[k * kRows], t.row_pitch};
    if (t.straddles) {  // such a load is several times slower if it has to wait for a line
      auto ahead = rows;
      HWY_UNROLL(32)
      for (std::int64_t r = 0; r < kRows; ++r)
        prefetch_for_reading(ahead.at(r), 2 * kCacheLine - 1);
    }
    alignas(kCacheLine) std::byte lines[kRows * kCacheLine];
    if constexpr (kRows > kCacheWays) rows = copied<kRows>(lines, rows);
    HWY_UNROLL(1)
    for (std::int64_t first = 0; first < Turnstile::columns(kWidth); first += Turnstile::kSide) {
      std::byte* slots = t.buffer + first * Turnstile::kPitch + k * kAcross;
      std::byte* dst = t.dst + t.run_offsets[first + k];
      if constexpr (kRagged) stream_ragged<kAlong>(dst, slots, t.carry + (first + k) * kCacheLine);
      HWY_UNROLL(1)
      for (std::int64_t group = 0; group < Turnstile::kSide; group += kTogether) {
        HWY_UNROLL(4)
        for (std::int64_t block = 0; block < kTogether; block += kColumns) {
          transpose_block<kWidth>(rows, [&](auto c, auto v) HWY_ATTR {
            if ((block + c) % 2 == 0) prefetch_for_later(fetched, *line++);
            if (!kRagged && block + c == 0) {
              for (std::int64_t i = 0; i < kTogether; ++i) {
                stream(load(U8s(), slots + i * kAlong), dst + i * kVectorBytes);
              }
            }
            store(v, U8s(), slots + (block + c) * kAlong);
          });
          rows.first += kBlockWidth;
        }
        slots += kTogether * kAlong;
        dst += kTogether * kVectorBytes;
      }
    }
  }
}

template <std::int64_t kWidth, bool kRagged>
void turn(const Turnstile& t) {
  (t.turned ? pass<kWidth, kRagged, true> : pass<kWidth, kRagged, false>)(t);
}

TurnstileKernel choose(std::int64_t cell_bytes, std::int64_t alignment) {
  constexpr TurnstileKernel kWhole[kWidths] = {turn<1, false>, turn<2, false>, turn<4, false>,
                                               turn<8, false>, turn<16, false>};
  // Shifting narrower cells costs about what the turnstile saves.
  constexpr TurnstileKernel kRagged[kWidths] = {nullptr, nullptr, turn<4, true>, turn<8, true>,
                                                turn<16, true>};
  if (kBlockWidth % cell_bytes != 0 || alignment < 4) return nullptr;
  return (alignment == kCacheLine ? kWhole : kRagged)[width_index(cell_bytes)];
}

#else

TurnstileKernel choose(std::int64_t /*cell_bytes*/, std::int64_t /*alignment*/) { return nullptr; }

#endif

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

TurnstileKernel turnstile_kernel(std::int64_t cell_bytes, std::int64_t alignment) {
  return PLAIT_DISPATCH(choose)(cell_bytes, alignment);
}

}  // namespace plait::cpu
#endif
