#pragma once

#include "core/src/matmul/windows.h"

namespace plait::cpu {

using detail::WindowAxis;
using detail::Windows;

/// A convolution's output pixel, which steps through them in order.
class Pixel {
 public:
  Pixel(const Windows& windows, std::int64_t row) : windows_(windows) {
    for (int i = Windows::kAxes - 1; i >= 0; --i) {
      at_[i] = row % windows.axes[i].outputs;
      row /= windows.axes[i].outputs;
    }
    image_ = row;
  }

  std::int64_t place_in_line() const { return at_[2]; }
  /// How many pixels its line has from it on.
  std::int64_t rest_of_line() const { return windows_.axes[2].outputs - at_[2]; }

  /// By at most that many.
  void advance(std::int64_t count) {
    at_[2] += count;
    for (int i = 2; i >= 0 && at_[i] == windows_.axes[i].outputs; --i) {
      at_[i] = 0;
      ++(i > 0 ? at_[i - 1] : image_);
    }
  }

  /// The input that lies at a place of its kernel. It may be outside the image.
  std::int64_t input(int axis, std::int64_t place) const {
    const WindowAxis& a = windows_.axes[axis];
    return at_[axis] * a.stride - a.padding + place * a.dilation;
  }

  /// The line of inputs under a line of its kernel, or null if that is outside the image.
  const std::byte* line(std::int64_t kernel_line) const {
    const auto& [deep, down, across] = windows_.axes;
    const std::int64_t z = input(0, deep.kernel > 1 ? kernel_line / down.kernel : 0);
    const std::int64_t y = input(1, deep.kernel > 1 ? kernel_line % down.kernel : kernel_line);
    if (z < 0 || z >= deep.inputs || y < 0 || y >= down.inputs) return nullptr;
    return windows_.data + image_ * windows_.image_step + z * deep.step + y * down.step;
  }

 private:
  const Windows& windows_;
  std::int64_t at_[Windows::kAxes];
  std::int64_t image_;
};

}  // namespace plait::cpu
