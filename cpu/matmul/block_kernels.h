#pragma once

// The innermost loops of products by block formats, compiled once per instruction set. They need
// the default floating-point environment.
//
// Any format unpacks to *code panels*. For each of its groups, one has a word of four unsigned
// codes for each row of the panel in turn, and so on through the group; then each row's scale, and
// then its offset, as floats. A value is `code * scale + offset`.

#include <cstdint>

#include "cpu/matmul/kernels.h"

namespace plait::cpu {

inline constexpr std::int64_t kInputValues = 32;

/// Activations, rounded. No code is beyond 127, and nor is the sum of an aligned pair, so that
/// a pair's products with any unsigned bytes add up within 16 bits.
struct InputBlock {
  std::int8_t codes[kInputValues];
  float scale;
  /// Of the rounded values: all of them, and each half.
  float sum;
  float half_sums[2];
};

/// Rows of `InputBlock`s.
struct Inputs {
  const InputBlock* first;
  std::int64_t pitch;
};

struct BlockKernels {
  /// What a code panel takes for each step of the depth.
  std::int64_t step;
  /// From one packed panel. `depth` is a multiple of the format's block.
  void (*unpack)(std::byte* codes, const std::byte* packed, std::int64_t depth);
  /// A code panel as a panel of float32s, exactly.
  void (*widen)(float* panel, const std::byte* codes, std::int64_t depth);

  // These are null where the instruction set gains nothing by them.

  void (*round)(InputBlock* blocks, const float* x, std::int64_t count);
  /// By one code panel. Meanwhile it fetches `next_bytes` from `next` on.
  void (*multiply_codes)(const Sums& sums, const Inputs& left, const std::byte* codes,
                         const std::byte* next, std::int64_t next_bytes);
  /// By packed panels, which are `pitch` bytes apart, decoding them anew for each row.
  void (*multiply_packed)(const Sums& sums, const Inputs& left, const std::byte* packed,
                          std::int64_t pitch);
};
const BlockKernels& block_kernels(nn::WeightFormat format);

}  // namespace plait::cpu
