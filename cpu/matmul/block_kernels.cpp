#include "cpu/matmul/block_kernels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/src/base/rounding.h"
#include "cpu/quant/packing.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/block_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/matmul/packed_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kWordBytes = 4 * kPanelRows;

/// A group of `kValues` in a code panel.
template <int kValues>
struct CodeGroup {
  static constexpr std::int64_t kScalesAt = kValues / 4 * kWordBytes;
  static constexpr std::int64_t kOffsetsAt = kScalesAt + kWordBytes;
  static constexpr std::int64_t kBytes = kOffsetsAt + kWordBytes;
};

template <class F>
void unpack(std::byte* codes, const std::byte* packed, std::int64_t depth) {
  using Group = CodeGroup<F::kGroup>;
  constexpr int kGroups = F::kValues / F::kGroup;
  for (; depth > 0; depth -= F::kValues, packed += Packing<F>::kBytes) {
#pragma GCC unroll 1
    for (std::int64_t lane = 0; lane < kPanelRows; lane += kLanes) {
      const PackedBlock<F> block(packed, lane);
      unrolled<kGroups>([&](auto g) PLAIT_INLINED {
        std::byte* const to = codes + g * Group::kBytes + 4 * lane;
        unrolled<F::kGroup / 4>([&](auto word) PLAIT_INLINED {
          write_words(to + word * kWordBytes, block.template codes<g * F::kGroup + 4 * word>());
        });
        const auto [scale, offset] = block.template group<g>();
        write(reinterpret_cast<float*>(to + Group::kScalesAt), scale);
        write(reinterpret_cast<float*>(to + Group::kOffsetsAt), offset);
      });
    }
    codes += kGroups * Group::kBytes;
  }
}

/// Without a min, the offset stands for the code `kZero`. Taking that away first cannot overflow.
template <int kValues, int kZero>
void widen(float* panel, const std::byte* codes, std::int64_t depth) {
  using Group = CodeGroup<kValues>;
  for (std::int64_t k = 0; k < depth; k += kValues, codes += Group::kBytes) {
    for (std::int64_t lane = 0; lane < kPanelRows; lane += kLanes) {
      const Vector scale = read(reinterpret_cast<const float*>(codes + Group::kScalesAt) + lane);
      const Vector offset = read(reinterpret_cast<const float*>(codes + Group::kOffsetsAt) + lane);
      for (int word = 0; word < kValues / 4; ++word) {
        const Words four = read_words(codes + word * kWordBytes + 4 * lane);
        unrolled<4>([&](auto i) PLAIT_INLINED {
          const Vector code = as_floats(hn::And(hn::ShiftRight<8 * i>(four), words_of(255)));
          write(panel + (k + 4 * word + i) * kPanelRows + lane,
                kZero == 0 ? mul_add(code, scale, offset) : (code - constant(kZero)) * scale);
        });
      }
    }
  }
}

#if HWY_TARGET != HWY_SCALAR

using Pairs = hn::Vec<hn::ScalableTag<std::int16_t>>;

void round(InputBlock* blocks, const float* x, std::int64_t count) {
  constexpr int kVectors = kInputValues / kLanes;
  const I32s d;
  for (InputBlock* block = blocks; block < blocks + count; ++block, x += kInputValues) {
    // As integers, the magnitudes keep NaN on top. The least is one whose reciprocal is finite.
    auto top = hn::BitCast(d, constant(0x1p-119F));
    for (int i = 0; i < kVectors; ++i) {
      const Vector v = read(x + i * kLanes);
      top = hn::Max(top, hn::Max(hn::BitCast(d, hn::Abs(v)),
                                 hn::BitCast(d, hn::Abs(v + hn::Reverse2(Lanes(), v)))));
    }
    // 126 is even, so that two equal values are kept exactly.
    const Vector scale = hn::BitCast(Lanes(), hn::MaxOfLanes(d, top)) * constant(1 / 126.F);
    const Vector inverse = constant(1) / scale;
    // Adding this rounds, and leaves 128 more than the code in the lowest byte.
    const auto code = [&](int i) PLAIT_INLINED {
      const Vector sum = mul_add(read(x + i * kLanes), inverse, constant(0x1.8p23F + 128));
      return hn::And(hn::BitCast(WordLanes(), sum), words_of(255));
    };
    std::uint64_t eights[4];
    for (int i = 0; i < kVectors; i += 4) {
      const Bytes codes =
          pack(U8s(), pack(U16s(), code(i), code(i + 1)), pack(U16s(), code(i + 2), code(i + 3)));
      hn::StoreU(hn::SumsOf8(codes), hn::ScalableTag<std::uint64_t>(), eights + i * kLanes / 8);
      hn::StoreU(hn::Xor(codes, hn::Set(U8s(), 128)), U8s(),
                 reinterpret_cast<std::uint8_t*>(block->codes) + i * kLanes);
    }
    const auto first = static_cast<float>(static_cast<int>(eights[0] + eights[1]) - 16 * 128);
    const auto second = static_cast<float>(static_cast<int>(eights[2] + eights[3]) - 16 * 128);
    const float unit = block->scale = hn::GetLane(scale);
    block->sum = (first + second) * unit;
    block->half_sums[0] = first * unit;
    block->half_sums[1] = second * unit;
  }
}

/// Multiplies unsigned `codes` by signed `inputs`, and adds neighbouring products.
HWY_INLINE Pairs multiply_pairs(Words codes, Words inputs) {
#if HWY_TARGET == HWY_AVX2
  return Pairs{_mm256_maddubs_epi16(codes.raw, inputs.raw)};
#elif HWY_TARGET == HWY_SSE4
  return Pairs{_mm_maddubs_epi16(codes.raw, inputs.raw)};
#else
  const hn::DFromV<Pairs> d;
  const Shorts bytes = hn::BitCast(U16s(), codes);
  const Pairs x = hn::BitCast(d, inputs);
  return hn::BitCast(d, hn::And(bytes, hn::Set(U16s(), 255))) *
             hn::ShiftRight<8>(hn::ShiftLeft<8>(x)) +
         hn::BitCast(d, hn::ShiftRight<8>(bytes)) * hn::ShiftRight<8>(x);
#endif
}

HWY_INLINE hn::Vec<I32s> add_pairs(Pairs v) {
#if HWY_TARGET == HWY_AVX2
  return hn::Vec<I32s>{_mm256_madd_epi16(v.raw, _mm256_set1_epi16(1))};
#elif HWY_TARGET == HWY_SSE4
  return hn::Vec<I32s>{_mm_madd_epi16(v.raw, _mm_set1_epi16(1))};
#else
  const auto both = hn::BitCast(I32s(), v);
  return hn::ShiftRight<16>(both) + hn::ShiftRight<16>(hn::ShiftLeft<16>(both));
#endif
}

/// The dot products of one group of inputs and of a vector's rows. Unless `kIsWide`, the codes are
/// so small that they add up in 16 bits.
template <int kValues, bool kIsWide>
class GroupDots {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): that one would lack the target's attributes
  HWY_INLINE GroupDots() {}

  /// Takes codes `4 * word` on, from word 0 on.
  HWY_INLINE void take(int word, Words codes, Words inputs) {
    const Pairs pairs = multiply_pairs(codes, inputs);
    if constexpr (kIsWide) {
      total_ = word == 0 ? add_pairs(pairs) : total_ + add_pairs(pairs);
    } else {
      total_ = word == 0 ? pairs : total_ + pairs;
    }
#if HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128
    asm("" : "+x"(total_.raw));  // or g++ leaves the additions for last, and runs out of registers
#endif
  }

  /// The group is `part` of the inputs' block.
  HWY_INLINE Vector add_to(Vector sums, Vector scale, Vector offset, const InputBlock& block,
                           int part) const {
    Vector dots;
    if constexpr (kIsWide) {
      dots = hn::ConvertTo(Lanes(), total_);
    } else {
      dots = hn::ConvertTo(Lanes(), add_pairs(total_));
    }
    const float sum = kValues == kInputValues ? block.sum : block.half_sums[part];
    return mul_add(dots * scale, constant(block.scale), mul_add(offset, constant(sum), sums));
  }

 private:
  std::conditional_t<kIsWide, hn::Vec<I32s>, Pairs> total_;
};

HWY_INLINE Words four_inputs(const InputBlock& block, int first) {
  std::uint32_t word = 0;
  std::memcpy(&word, block.codes + first, sizeof(word));
  return words_of(word);
}

/// `kRows` rows by two vectors of a code panel. The sums stay in memory: the dot products need the
/// registers.
template <int kValues, bool kIsWide, int kRows>
HWY_NOINLINE void multiply_code_tile(const Sums& sums, std::byte* out, Inputs left,
                                     const std::byte* codes, const std::byte* next,
                                     std::int64_t next_step) {
  using Group = CodeGroup<kValues>;
  Vector totals[kRows][2];
  for (int i = 0; i < 2 * kRows; ++i) {
    const float* const from = reinterpret_cast<float*>(out + i / 2 * sums.pitch) + i % 2 * kLanes;
    totals[i / 2][i % 2] = sums.adds ? read(from) : constant(0);
  }
  const InputBlock* const end = left.first + sums.depth / kInputValues;
  for (const InputBlock* x = left.first; x < end; ++x, next = address_at(next, next_step)) {
    for (std::int64_t line = 0; line < next_step; line += kCacheLine)
      prefetch_for_later(next, line);
    unrolled<kInputValues / kValues>([&](auto part) PLAIT_INLINED {
      GroupDots<kValues, kIsWide> dots[kRows][2];
      unrolled<kValues / 4>([&](auto word) PLAIT_INLINED {
        const Words first = read_words(codes + word * kWordBytes);
        const Words second = read_words(codes + word * kWordBytes + 4 * kLanes);
        unrolled<kRows>([&](auto i) PLAIT_INLINED {
          const Words inputs = four_inputs(x[i * left.pitch], part * kValues + 4 * word);
          dots[i][0].take(word, first, inputs);
          dots[i][1].take(word, second, inputs);
        });
      });
      const auto floats = [&](std::int64_t at, int half) PLAIT_INLINED {
        return read(reinterpret_cast<const float*>(codes + at) + half * kLanes);
      };
      unrolled<2 * kRows>([&](auto n) PLAIT_INLINED {
        Vector& total = totals[n / 2][n % 2];
        total = dots[n / 2][n % 2].add_to(total, floats(Group::kScalesAt, n % 2),
                                          floats(Group::kOffsetsAt, n % 2), x[n / 2 * left.pitch],
                                          part);
      });
      asm("" : : "r"(totals) : "memory");
      codes += Group::kBytes;
    });
  }
  for (int i = 0; i < 2 * kRows; ++i) {
    write(reinterpret_cast<float*>(out + i / 2 * sums.pitch) + i % 2 * kLanes,
          totals[i / 2][i % 2]);
  }
}

template <int kValues, bool kIsWide>
void multiply_codes(const Sums& sums, const Inputs& left, const std::byte* codes,
                    const std::byte* next, std::int64_t next_bytes) {
  static constexpr decltype(&multiply_code_tile<kValues, kIsWide, 1>) kTiles[] = {
      multiply_code_tile<kValues, kIsWide, 1>, multiply_code_tile<kValues, kIsWide, 2>,
      multiply_code_tile<kValues, kIsWide, 3>, multiply_code_tile<kValues, kIsWide, 4>};
  const std::int64_t blocks = sums.depth / kInputValues;
  std::int64_t tiles = ceil_div(sums.rows, std::size(kTiles));
  const std::int64_t next_step = ceil_div(next_bytes, tiles * blocks);
  for (std::int64_t row = 0; tiles > 0; --tiles, next = address_at(next, next_step * blocks)) {
    const std::int64_t rows = ceil_div(sums.rows - row, tiles);
    for (std::int64_t lane = 0; lane < kPanelRows; lane += 2 * kLanes) {
      kTiles[rows - 1](sums, sums.data + row * sums.pitch + 4 * lane,
                       {left.first + row * left.pitch, left.pitch}, codes + 4 * lane, next,
                       next_step);
    }
    row += rows;
  }
}

template <class F>
constexpr bool kIsWide = PackedBlock<F>::kLargestCode * 127 * (F::kGroup / 4) > INT16_MAX;

constexpr std::int64_t kBands = 4;
/// A large block takes so long that the bands would no longer be read at once.
template <class F>
constexpr std::int64_t kWays = F::kValues > kInputValues ? kBands : 1;

/// Adds to two vectors of sums from `lane` on. Meanwhile it fetches a block's worth of lines,
/// evenly: from `next` on, and in turn from the same place in the other bands.
template <class F>
HWY_INLINE void add_block(float* out, const std::byte* packed, std::int64_t lane,
                          const InputBlock* x, const std::byte* next, std::int64_t band_bytes) {
  constexpr int kGroups = F::kValues / F::kGroup;
  constexpr std::int64_t kLines = kWays<F> * ceil_div(Packing<F>::kBytes / kWays<F>, kCacheLine);
  const PackedBlock<F> blocks[] = {{packed, lane}, {packed, lane + kLanes}};
  Vector sums[] = {read(out + lane), read(out + lane + kLanes)};
  unrolled<kGroups>([&](auto g) PLAIT_INLINED {
    constexpr int kFirst = g * F::kGroup;
    constexpr int kFirstLine = kLines * g / kGroups;
    unrolled<kLines*(g + 1) / kGroups - kFirstLine>([&](int i) PLAIT_INLINED {
      const int line = kFirstLine + i;
      prefetch_for_reading(next, line % kWays<F> * band_bytes + line / kWays<F> * kCacheLine);
    });
    const InputBlock& inputs = x[kFirst / kInputValues];
    GroupDots<F::kGroup, kIsWide<F>> dots[2];
    unrolled<F::kGroup / 2>([&](auto n) PLAIT_INLINED {
      dots[n % 2].take(n / 2, blocks[n % 2].template codes<g * F::kGroup + n / 2 * 4>(),
                       four_inputs(inputs, kFirst % kInputValues + n / 2 * 4));
    });
    unrolled<2>([&](auto half) PLAIT_INLINED {
      const auto [scale, offset] = blocks[half].template group<g>();
      sums[half] = dots[half].add_to(sums[half], scale, offset, inputs, g % 2);
    });
    asm volatile("" : : : "memory");  // keeps the groups, and so the fetches, apart
  });
  write(out + lane, sums[0]);
  write(out + lane + kLanes, sums[1]);
}

// A core draws more from memory along several long runs than along one, so the panels are cut into
// bands, and one of each is read at once.
template <class F>
void multiply_packed(const Sums& sums, const Inputs& left, const std::byte* packed,
                     std::int64_t pitch) {
  constexpr std::int64_t kBytes = Packing<F>::kBytes;
  const std::int64_t panels = ceil_div(sums.columns, kPanelRows);
  const std::int64_t band = ceil_div(panels, kBands);
  const std::int64_t blocks = sums.depth / F::kValues;
  const Sums to = sums;
  const Inputs from = left;
  for (std::int64_t row = 0; row < to.rows && !to.adds; ++row) {
    std::memset(to.data + row * to.pitch, 0, panels * kWordBytes);
  }
  for (std::int64_t first = 0; first < band; ++first) {
    for (std::int64_t i = 0; i < blocks; ++i) {
      for (std::int64_t panel = first, turn = 0; panel < panels; panel += band, ++turn) {
        const std::byte* const block = packed + panel * pitch + i * kBytes;
        const std::byte* const next =
            address_at(block, kBytes + turn % kWays<F> * (kBytes / kWays<F> - band * pitch));
        for (std::int64_t row = 0; row < to.rows; ++row) {
#pragma GCC unroll 1
          for (std::int64_t lane = 0; lane < kPanelRows; lane += 2 * kLanes) {
            add_block<F>(reinterpret_cast<float*>(to.data + row * to.pitch) + panel * kPanelRows,
                         block, lane,
                         from.first + row * from.pitch + i * (F::kValues / kInputValues), next,
                         band * pitch);
          }
        }
      }
    }
  }
}

#endif

template <class F>
constexpr BlockKernels kKernels = {
    CodeGroup<F::kGroup>::kBytes / F::kGroup,
    unpack<F>,
    widen<F::kGroup, F::code(0).zero>,
#if HWY_TARGET != HWY_SCALAR
    round,
    multiply_codes<F::kGroup, kIsWide<F>>,
    multiply_packed<F>,
#else
    nullptr,
    nullptr,
    nullptr,
#endif
};

const BlockKernels* kernels_for(nn::WeightFormat format) {
  return detail::dispatch_blocks(format, []<class F>() { return &kKernels<F>; });
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

const BlockKernels& block_kernels(nn::WeightFormat format) {
  return *PLAIT_DISPATCH(kernels_for)(format);
}

}  // namespace plait::cpu
#endif
