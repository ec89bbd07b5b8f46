#include "cpu/matmul/fused_kernels.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/src/base/rounding.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/fused_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

static_assert(kPanelRows % (2 * kLanes) == 0, "a panel has whole pairs of vectors");

const float* floats(const std::byte* at) { return reinterpret_cast<const float*>(at); }

/// `kRows` rows from `row` on, by two vectors from `column` on.
template <int kRows>
HWY_INLINE void multiply_channel_tile(const Sums& sums, const ChannelTerm* terms, std::int64_t step,
                                      std::int64_t row, std::int64_t column, std::int64_t panel) {
  Vector totals[kRows][2];
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) totals[i][0] = totals[i][1] = constant(0);
  for (std::int64_t k = 0; k < sums.depth; ++k) {
    const float* const weights = floats(terms[k].weights + panel) + column % kPanelRows;
#pragma GCC unroll 8
    for (int n = 0; n < 2 * kRows; ++n) {
      const float* const x = floats(terms[k].inputs + (row + n / 2) * step) + column;
      Vector& total = totals[n / 2][n % 2];
      total = mul_add(read(x + n % 2 * kLanes), read(weights + n % 2 * kLanes), total);
    }
  }
#pragma GCC unroll 8
  for (int n = 0; n < 2 * kRows; ++n) {
    auto* const out = reinterpret_cast<float*>(sums.data + (row + n / 2) * sums.pitch);
    write(out + column + n % 2 * kLanes, totals[n / 2][n % 2]);
  }
}

void multiply_channels(const Sums& given, const ChannelTerm* terms, std::int64_t step,
                       std::int64_t panel_pitch) {
  const Sums sums = given;
  std::int64_t column = 0;
  for (; column + 2 * kLanes <= sums.columns; column += 2 * kLanes) {
    const std::int64_t panel = column / kPanelRows * panel_pitch;
    std::int64_t row = 0;
    for (; row + 4 <= sums.rows; row += 4) {
      multiply_channel_tile<4>(sums, terms, step, row, column, panel);
    }
    for (; row < sums.rows; ++row) multiply_channel_tile<1>(sums, terms, step, row, column, panel);
  }
  for (; column < sums.columns; column += kLanes) {
    const std::int64_t count = std::min(kLanes, sums.columns - column);
    for (std::int64_t row = 0; row < sums.rows; ++row) {
      Vector total = constant(0);
      for (std::int64_t k = 0; k < sums.depth; ++k) {
        const float* const x = floats(terms[k].inputs + row * step) + column;
        const float* const weights = floats(terms[k].weights + column / kPanelRows * panel_pitch);
        total = mul_add(count == kLanes ? read(x) : read_last(x, count, 0),
                        read(weights + column % kPanelRows), total);
      }
      write(reinterpret_cast<float*>(sums.data + row * sums.pitch) + column, total);
    }
  }
}

template <bool kHasResidual>
void finish_with(const Sums sums, const Finish how) {
  const Vector none = constant(INFINITY);
  const Vector floors[] = {how.rectifies ? constant(0) : hn::Neg(none),
                           how.rectifies_last ? constant(0) : hn::Neg(none)};
  const Vector ceilings[] = {how.rectifies ? constant(how.ceiling) : none,
                             how.rectifies_last ? constant(how.ceiling) : none};
  // NaN stays: the minimum and maximum of x86 give their second operand for it.
  const auto bounded = [&](Vector v, int i) HWY_ATTR {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4
    return hn::Min(ceilings[i], hn::Max(floors[i], v));
#else
    return hn::IfThenElse(v < floors[i], floors[i],
                          hn::IfThenElse(v > ceilings[i], ceilings[i], v));
#endif
  };
  const bool has_bias = how.bias.first.data != nullptr;
  for (std::int64_t row = 0; row < sums.rows; ++row) {
    const float* const from = floats(sums.data + row * sums.pitch);
    transform(
        reinterpret_cast<float*>(how.out.row(row).data), sums.columns,
        [&](Vector sum, Vector bias, Vector residual) HWY_ATTR {
          sum = bounded(has_bias ? sum + bias : sum, 0);
          return kHasResidual ? bounded(sum + residual, 1) : sum;
        },
        from, has_bias ? floats(how.bias.row(row).data) : from,
        kHasResidual ? floats(how.residual.row(row).data) : from);
  }
}

void finish(const Sums& sums, const Finish& steps) {
  if (steps.residual.first.data != nullptr) return finish_with<true>(sums, steps);
  Finish how = steps;
  how.rectifies |= how.rectifies_last;
  finish_with<false>(sums, how);
}

// The points are 0, 1, -1, 2, -2 and infinity, as in core/src/nn/filters.cpp.

void spread_points(std::byte* points, std::int64_t pitch, const std::byte* const* inputs,
                   std::int64_t count) {
  const float* const x[] = {floats(inputs[0]), floats(inputs[1]), floats(inputs[2]),
                            floats(inputs[3]), floats(inputs[4]), floats(inputs[5])};
  for (std::int64_t k = 0; k < count; k += kLanes) {
    const auto put = [&](int point, Vector v) HWY_ATTR {
      write(reinterpret_cast<float*>(points + point * pitch) + k, v);
    };
    const Vector d[] = {read(x[0] + k), read(x[1] + k), read(x[2] + k),
                        read(x[3] + k), read(x[4] + k), read(x[5] + k)};
    const Vector even = d[4] - d[2];
    const Vector odd = d[3] - d[1];
    const Vector far_even = mul_add(constant(-4), d[2], d[4]);
    const Vector far_odd = mul_add(constant(-4), d[1], d[3]);
    put(0, mul_add(constant(4), d[0] - d[2], even));
    put(1, far_even + far_odd);
    put(2, far_even - far_odd);
    put(3, mul_add(constant(2), odd, even));
    put(4, mul_add(constant(-2), odd, even));
    put(5, mul_add(constant(-4), odd, d[5] - d[3]));
  }
}

void join_points(float* const* outputs, const std::byte* points, std::int64_t pitch,
                 std::int64_t count, bool adds) {
  float* const y[] = {outputs[0], outputs[1], outputs[2], outputs[3]};
  for (std::int64_t k = 0; k < count; k += kLanes) {
    const auto m = [&](int point) HWY_ATTR { return read(floats(points + point * pitch) + k); };
    const auto put = [&](float* out, Vector v) HWY_ATTR {
      if (out != nullptr) write(out + k, adds ? v + read(out + k) : v);
    };
    const Vector even[] = {m(1) + m(2), m(3) + m(4)};
    const Vector odd[] = {m(1) - m(2), m(3) - m(4)};
    const Vector ends[] = {m(0), m(5)};
    put(y[0], ends[0] + even[0] + even[1]);
    put(y[1], mul_add(constant(2), odd[1], odd[0]));
    put(y[2], mul_add(constant(4), even[1], even[0]));
    put(y[3], mul_add(constant(8), odd[1], odd[0]) + ends[1]);
  }
}

using Shorts = hn::ScalableTag<std::int16_t>;
using Ints = hn::ScalableTag<std::int32_t>;

template <class Code>
void widen_row_of(std::int16_t* __restrict out, const Code* __restrict codes, std::int64_t depth,
                  std::int16_t zero) {
  for (std::int64_t k = 0; k < depth; ++k) out[k] = static_cast<std::int16_t>(codes[k] - zero);
  if (depth % 2 != 0) out[depth] = 0;
}

void widen_row(std::int16_t* out, const Row& codes, std::int64_t depth, std::int16_t zero) {
  if (codes.dtype == kInt8) {
    return widen_row_of(out, reinterpret_cast<const std::int8_t*>(codes.data), depth, zero);
  }
  widen_row_of(out, reinterpret_cast<const std::uint8_t*>(codes.data), depth, zero);
}

template <class Code>
void widen_panel_of(std::int16_t* out, const Code* codes, std::int64_t depth,
                    const std::int16_t* zeros) {
#if HWY_TARGET == HWY_SCALAR
  for (std::int64_t k = 0; k < round_up(depth, 2); ++k) {
    for (std::int64_t lane = 0; lane < kPanelRows; ++lane) {
      out[k / 2 * 2 * kPanelRows + 2 * lane + k % 2] =
          static_cast<std::int16_t>(k < depth ? codes[k * kPanelRows + lane] - zeros[lane] : 0);
    }
  }
#else
  const Shorts d;
  const hn::Rebind<Code, Shorts> bytes;
  for (std::int64_t lane = 0; lane < kPanelRows; lane += 2 * kLanes) {
    const auto zero = hn::LoadU(d, zeros + lane);
    const auto step = [&](std::int64_t k) HWY_ATTR {
      return hn::PromoteTo(d, hn::LoadU(bytes, codes + k * kPanelRows + lane)) - zero;
    };
    for (std::int64_t k = 0; k < depth; k += 2) {
      hn::StoreInterleaved2(step(k), k + 1 < depth ? step(k + 1) : hn::Zero(d), d,
                            out + k * kPanelRows + 2 * lane);
    }
  }
#endif
}

void widen_panel(std::int16_t* out, const Row& codes, std::int64_t depth,
                 const std::int16_t* zeros) {
  if (codes.dtype == kInt8) {
    return widen_panel_of(out, reinterpret_cast<const std::int8_t*>(codes.data), depth, zeros);
  }
  widen_panel_of(out, reinterpret_cast<const std::uint8_t*>(codes.data), depth, zeros);
}

/// `kRows` rows by two vectors. Everything starts at the tile.
template <int kRows>
HWY_NOINLINE void multiply_pair_tile(const Sums& sums, const Matrix& left,
                                     const std::int16_t* right, const float* scales) {
  hn::Vec<Ints> totals[2 * kRows];
  hn::Vec<Ints> others[2 * kRows];  // where an instruction set sums half of the products
  const std::byte* a[kRows];
#pragma GCC unroll 12
  for (int n = 0; n < 2 * kRows; ++n) {
    totals[n] = others[n] = hn::Zero(Ints());
    a[n / 2] = left.row(n / 2).data;
  }
  const std::int64_t end = round_up(sums.depth, 2) * 2;
#pragma GCC unroll 2
  for (std::int64_t at = 0; at < end; at += 4, right += 2 * kPanelRows) {
#if HWY_TARGET == HWY_SCALAR
    for (int n = 0; n < 2 * kRows; ++n) {
      const auto* const pair = reinterpret_cast<const std::int16_t*>(a[n / 2] + at);
      totals[n] += hn::Set(Ints(), pair[0] * right[n % 2 * 2] + pair[1] * right[n % 2 * 2 + 1]);
    }
#else
    const hn::Vec<Shorts> b[] = {hn::LoadU(Shorts(), right),
                                 hn::LoadU(Shorts(), right + 2 * kLanes)};
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      std::int32_t pair;
      std::memcpy(&pair, a[i] + at, sizeof(pair));
      const auto factor = hn::BitCast(Shorts(), hn::Set(Ints(), pair));
#pragma GCC unroll 2
      for (int n = 2 * i; n < 2 * i + 2; ++n) {
        totals[n] = hn::ReorderWidenMulAccumulate(Ints(), factor, b[n % 2], totals[n], others[n]);
#if HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128
        // Or g++ does all the multiplications first, and runs out of registers.
        asm volatile("" : "+x"(totals[n].raw) : : "memory");
#endif
      }
    }
#endif
  }
#pragma GCC unroll 12
  for (int n = 0; n < 2 * kRows; ++n) {
    float* const out = reinterpret_cast<float*>(sums.data + n / 2 * sums.pitch) + n % 2 * kLanes;
    const Vector sum = hn::ConvertTo(Lanes(), hn::RearrangeToOddPlusEven(totals[n], others[n])) *
                       read(scales + n % 2 * kLanes);
    write(out, sums.adds ? sum + read(out) : sum);
  }
}

void multiply_pairs(const Sums& sums, const Matrix& left, const std::int16_t* panels,
                    const float* scales) {
  static constexpr decltype(&multiply_pair_tile<1>) kTiles[] = {
      multiply_pair_tile<1>, multiply_pair_tile<2>, multiply_pair_tile<3>,
      multiply_pair_tile<4>, multiply_pair_tile<5>, multiply_pair_tile<6>};
  for (std::int64_t column = 0; column < sums.columns; column += 2 * kLanes) {
    const std::int64_t lane = column % kPanelRows;
    for (std::int64_t row = 0; row < sums.rows; row += kTileRows) {
      Sums tile = sums;
      tile.data += row * sums.pitch + column * std::int64_t{sizeof(float)};
      kTiles[std::min(kTileRows, sums.rows - row) - 1](
          tile, left.from(row, 0), panels + (column - lane) * round_up(sums.depth, 2) + 2 * lane,
          scales + column);
    }
  }
}

const FusedKernels* fused() {
  static constexpr FusedKernels kKernels = {multiply_channels, finish,    spread_points,
                                            join_points,       widen_row, widen_panel,
                                            multiply_pairs};
  return &kKernels;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

const FusedKernels& fused_kernels() { return *PLAIT_DISPATCH(fused)(); }

}  // namespace plait::cpu
#endif
