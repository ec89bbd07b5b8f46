#pragma once

// The loops of products that are no tiles of floats, compiled once per instruction set.

#include "cpu/matmul/kernels.h"

namespace plait::cpu {

/// One place of a depthwise kernel: adjacent float32 channels, and their weights in panels.
struct ChannelTerm {
  const std::byte* inputs;
  const std::byte* weights;
};

/// What is done to float32 sums on their way out. Each matrix has adjacent floats, or no data.
struct Finish {
  Matrix out, bias, residual;
  bool rectifies, rectifies_last;
  float ceiling = 0;
};

struct FusedKernels {
  /// Sums `sums.depth` terms. The inputs of each further row lie `step` bytes on.
  void (*multiply_channels)(const Sums& sums, const ChannelTerm* terms, std::int64_t step,
                            std::int64_t panel_pitch);
  void (*finish)(const Sums& sums, const Finish& finish);

  // Winograd's transforms, of float32. Points lie `pitch` bytes apart.

  /// From six inputs. `count` is a multiple of 8.
  void (*spread_points)(std::byte* points, std::int64_t pitch, const std::byte* const* inputs,
                        std::int64_t count);
  /// To four outputs with room for whole panels, any of which may be null.
  void (*join_points)(float* const* outputs, const std::byte* points, std::int64_t pitch,
                      std::int64_t count, bool adds);

  // Integers are multiplied as pairs of int16, and a depth is filled up to whole pairs with 0.

  /// A row of int8 or uint8 codes, less their zero point.
  void (*widen_row)(std::int16_t* out, const Row& codes, std::int64_t depth, std::int16_t zero);
  /// The same for a panel, in which each column then has a pair side by side.
  void (*widen_panel)(std::int16_t* out, const Row& codes, std::int64_t depth,
                      const std::int16_t* zeros);
  /// The sums are float32: the integer ones times a scale for each column of whole panels.
  void (*multiply_pairs)(const Sums& sums, const Matrix& left, const std::int16_t* panels,
                         const float* scales);
};
const FusedKernels& fused_kernels();

}  // namespace plait::cpu
