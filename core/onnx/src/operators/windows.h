#pragma once

// The geometry that convolutions and pooling share.

#include <plait/nn/resample.h>

#include "call.h"

namespace plait::onnx {

/// The windows along one spatial axis.
struct Window {
  std::int64_t reach() const { return (kernel - 1) * dilation + 1; }

  std::int64_t inputs, kernel, stride, dilation;
  /// Padding
  std::int64_t before, after;
  std::int64_t outputs;
};

/// An attribute with `count` entries, each at least `least`, and that if it is not given.
Dims per_axis(const Call& c, std::string_view name, std::size_t count, std::int64_t least);

enum Padding { kGiven, kValid, kUpper, kLower };

/// The node's auto_pad.
Padding padding_of(const Call& c);

/// From the node's strides, dilations, pads, auto_pad and ceil_mode.
std::vector<Window> windows_of(const Call& c, const Dims& inputs, const Dims& kernel);

Dims each(const std::vector<Window>& windows, std::int64_t Window::*member);

/// `Taps::add` and `Taps::end_output`, which refuse to make more than an axis can need.
void add_tap(nn::Taps& taps, std::int64_t source, double weight);
std::int64_t checked_outputs(double outputs);

}  // namespace plait::onnx
