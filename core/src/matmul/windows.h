#pragma once

#include <cstddef>
#include <cstdint>

namespace plait::detail {

/// Winograd's F(4, 3).
inline constexpr std::int64_t kWinogradOutputs = 4;
inline constexpr std::int64_t kWinogradTaps = 3;
inline constexpr std::int64_t kWinogradPoints = 6;

struct WindowAxis {
  std::int64_t inputs = 1, outputs = 1, kernel = 1, stride = 1, dilation = 1, padding = 0;
  /// Bytes from one input to the next.
  std::int64_t step = 0;
};

/// The left side of a convolution, which is never written out whole. It has a row for each output
/// pixel, and a column for each channel at each place of the kernel. Outside the image it is 0.
struct Windows {
  static constexpr int kAxes = 3;

  /// float32, with adjacent channels.
  const std::byte* data;
  std::int64_t image_step;
  /// Each group is a product of its own, over `channels` of the input's.
  std::int64_t groups, channels;
  /// If so, a row of the weight is [points, lines of the kernel, triples of a line, channels].
  bool is_winograd;
  WindowAxis axes[kAxes] = {};
};

}  // namespace plait::detail
