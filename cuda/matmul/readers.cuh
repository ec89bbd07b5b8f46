#pragma once

// A thread's way to decode several adjacent values of a weight at once, for each format. A reader
// is made for a row. It is given the address of some of the row's bytes, in any memory, and the
// number of a unit of `kUnit` values from there.

#include <numeric>
#include <optional>

#include "core/src/matmul/plan.h"
#include "core/src/quant/formats/table.h"
#include "cuda/device/raw_run.cuh"

namespace plait::detail::gpu {

template <class T>
struct DenseReader {
  static constexpr int kUnit = Run::kLength;
  static constexpr bool kHasCodes = false;
  static constexpr int kAlignment = kVectorBytes;

  __host__ __device__ static std::int64_t bytes_of(std::int64_t values) {
    return values * static_cast<int>(sizeof(T));
  }

  __device__ DenseReader(const WeightView& /*weight*/, std::int64_t /*row*/) {}

  __device__ void read(Run* runs, const std::byte* start, unsigned unit, std::int64_t /*k*/) const {
    runs[0] = RawRun<T>::load(start + unit * kUnit * sizeof(T)).decoded();
  }
};

struct ScaledReader {
  static constexpr int kUnit = Run::kLength;
  static constexpr bool kHasCodes = false;
  static constexpr int kAlignment = kUnit;

  __host__ __device__ static std::int64_t bytes_of(std::int64_t values) { return values; }

  __device__ ScaledReader(const WeightView& view, std::int64_t row)
      : weight(view), first_scale(view.scale_index(row, 0)) {}

  /// `k` is the unit's place in the row.
  __device__ void read(Run* runs, const std::byte* start, unsigned unit, std::int64_t k) const {
    const auto codes = load_as<std::uint64_t>(start + std::size_t{unit} * kUnit);
    const std::int64_t at = first_scale + (weight.blocks_across > 1 ? k / weight.block_columns : 0);
    const float zero = weight.zero_points != nullptr ? weight.zero_points[at] : 0;
    const float scale = weight.scales[at];
    runs[0] = decoded(codes);
#pragma unroll
    for (float& value : runs[0].values) value = (value - zero) * scale;
  }

  __device__ Run decoded(std::uint64_t codes) const {
    const ScalarType dtype = weight.data.first.dtype;
    if (dtype == kFloat8_e4m3fn) return decoded_as<Float8_e4m3fn>(codes, 0);
    if (dtype == kFloat8_e5m2) return decoded_as<Float8_e5m2>(codes, 0);
    if (dtype == kFloat8_e4m3fnuz) return decoded_as<Float8_e4m3fnuz>(codes, 0);
    if (dtype == kFloat8_e5m2fnuz) return decoded_as<Float8_e5m2fnuz>(codes, 0);
    const bool is_signed = dtype == kInt8 || dtype == kQInt8;
    return decoded_as<std::uint8_t>(is_signed ? codes ^ 0x8080808080808080 : codes,
                                    is_signed ? 128 : 0);
  }

  template <class T>
  __device__ static Run decoded_as(std::uint64_t codes, float excess) {
    Run run;
#pragma unroll
    for (int i = 0; i < Run::kLength; i += 2) {
      const float2 pair = decode_pair<T>(static_cast<std::uint16_t>(codes >> 8 * i));
      run.values[i] = pair.x - excess;
      run.values[i + 1] = pair.y - excess;
    }
    return run;
  }

  const WeightView& weight;
  std::int64_t first_scale;
};

inline constexpr std::uint32_t kEachByte = 0x01010101;

/// 32 values of a block format: `scale * (code - kZero) + offset`, with those of their half.
template <class F>
struct CodeUnit {
  static constexpr int kZero = F::code(0).zero;
  static constexpr int kAlignment = std::gcd(F::kBytes, kVectorBytes);

  __device__ CodeUnit(const std::byte* start, unsigned unit) {
    constexpr unsigned kUnits = F::kValues / 32;
    const auto* const block = static_cast<const std::byte*>(
        __builtin_assume_aligned(start + unit / kUnits * F::kBytes, kAlignment));
    const unsigned first = unit % kUnits * 32;
#pragma unroll
    for (unsigned i = 0; i < 8; ++i)
      codes[i] = four_codes(block, F::code(static_cast<int>(first)), static_cast<int>(4 * i));
#pragma unroll
    for (unsigned half = 0; half < 2; ++half) {
      const auto group = static_cast<int>(first / F::kGroup + 16 * half / F::kGroup);
      if constexpr (F::kScaleIsExponent) {
        const auto e = static_cast<std::uint32_t>(block[F::kScaleAt]);
        scales[half] = bit_cast<float>(e < 2 ? 0x200000U << e : (e - 1) << 23);
      } else {
        scales[half] = half_at(block + F::kScaleAt) *
                       static_cast<float>(read_field(block, F::group_scale(group)));
      }
      if constexpr (F::kMinAt != kAbsent) {
        offsets[half] = half_at(block + F::kMinAt) * F::kMinSign *
                        static_cast<float>(read_field(block, F::group_min(group)));
      }
    }
  }

  /// Unsigned bytes.
  std::uint32_t codes[8];
  float scales[2];
  float offsets[2] = {};

 private:
  __device__ static float half_at(const std::byte* at) {
    return decode_pair<Half>(load_as<std::uint16_t>(at)).x;
  }

  __device__ static std::uint32_t four_fields(const std::byte* block, Bits bits) {
    constexpr int kPiece = kAlignment < 4 ? kAlignment : 4;
    std::uint32_t word = 0;
#pragma unroll
    for (int at = 0; at < 4; at += kPiece) {
      word |= std::uint32_t{load_as<Word<kPiece>>(block + bits.byte + at)} << 8 * at;
    }
    return word >> bits.shift & ((1U << bits.count) - 1) * kEachByte;
  }

  /// Every unit is laid out as a block's first, so a thread works out only where its own starts.
  __device__ static std::uint32_t four_codes(const std::byte* block, Field start, int first) {
    const auto moved = [](Bits bits, Bits from, Bits to) {
      return Bits{to.byte + (bits.byte - from.byte), to.shift + (bits.shift - from.shift),
                  bits.count};
    };
    Field field = F::code(first);
    field.low = moved(field.low, F::code(0).low, start.low);
    field.high = moved(field.high, F::code(0).high, start.high);
    std::uint32_t word = four_fields(block, field.low);
    if constexpr (F::kBitPlaneAt != kAbsent) {
      const auto bits =
          static_cast<std::uint32_t>(read_bits(block, {field.high.byte, field.high.shift, 4}));
      word |= (bits * 0x204081 & kEachByte) << field.low.count;  // bit i goes to byte i
    } else if constexpr (F::code(0).high.count > 0) {
      word |= four_fields(block, field.high) << field.low.count;
    }
    if constexpr (F::kHasLevels) return four_levels(word);
    return word ^ static_cast<std::uint32_t>(field.flip) * kEachByte;
  }

  template <int kFirst>
  static constexpr std::uint32_t kLevels = static_cast<std::uint32_t>(F::level(kFirst) |
                                                                      F::level(kFirst + 1) << 8 |
                                                                      F::level(kFirst + 2) << 16) |
                                           static_cast<std::uint32_t>(F::level(kFirst + 3)) << 24;

  /// A permutation picks among eight bytes, by the low three bits of each nibble.
  __device__ static std::uint32_t four_levels(std::uint32_t word) {
    const std::uint32_t nibbles = __byte_perm(word | word >> 4, 0, 0x4420);
    return __byte_perm(__byte_perm(kLevels<0>, kLevels<4>, nibbles & 0x7777),
                       __byte_perm(kLevels<8>, kLevels<12>, nibbles & 0x7777),
                       0x3210 | (nibbles & 0x8888) >> 1);
  }
};

template <class F>
struct BlockReader {
  using Format = F;
  static constexpr int kUnit = 32;
  static constexpr bool kHasCodes = true;
  static constexpr int kAlignment = CodeUnit<F>::kAlignment;

  __host__ __device__ static std::int64_t bytes_of(std::int64_t values) {
    return values / F::kValues * F::kBytes;
  }

  __device__ BlockReader(const WeightView& /*weight*/, std::int64_t /*row*/) {}

  __device__ void read(Run* runs, const std::byte* start, unsigned unit, std::int64_t /*k*/) const {
    const CodeUnit<F> own(start, unit);
#pragma unroll
    for (int i = 0; i < kUnit; ++i) {
      // As the last byte of 2^23, a code needs no conversion, which is a slow instruction.
      const float code =
          bit_cast<float>(__byte_perm(own.codes[i / 4], 0x4B000000, 0x7440 + i % 4)) -
          (0x1p23F + CodeUnit<F>::kZero);
      runs[i / Run::kLength].values[i % Run::kLength] =
          F::kMinAt == kAbsent ? own.scales[i / 16] * code
                               : fmaf(own.scales[i / 16], code, own.offsets[i / 16]);
    }
  }
};

/// Returns `visitor.operator()<Reader>()`; or nothing, if no reader suits the way the weight lies.
template <class Visitor>
std::optional<cudaError_t> with_reader(const LinearPlan& plan, const Visitor& visitor) {
  const WeightView& weight = plan.weight;
  const Row& row = weight.data.first;
  const auto visit = [&]<class Reader>() -> std::optional<cudaError_t> {
    if (row.step != element_size(row.dtype) || plan.inputs % Reader::kUnit != 0 ||
        misalignment(row.data, Reader::kAlignment) != 0 ||
        weight.data.pitch % Reader::kAlignment != 0) {
      return {};
    }
    return visitor.template operator()<Reader>();
  };
  switch (weight.format) {
#define PLAIT_CASE(Format, name, number) \
  case WeightFormat::Format:             \
    return visit.template operator()<BlockReader<formats::Format>>();
    PLAIT_BLOCK_FORMATS(PLAIT_CASE)
#undef PLAIT_CASE
    case WeightFormat::Scaled:
      if (weight.blocks_across > 1 && weight.block_columns % ScaledReader::kUnit != 0) return {};
      return visit.template operator()<ScaledReader>();
    case WeightFormat::Dense:
      break;
  }
  if (row.dtype == kFloat16) return visit.template operator()<DenseReader<Half>>();
  if (row.dtype == kBFloat16) return visit.template operator()<DenseReader<BFloat16>>();
  return visit.template operator()<DenseReader<float>>();
}

}  // namespace plait::detail::gpu
