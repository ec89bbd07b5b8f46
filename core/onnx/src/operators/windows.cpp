#include "windows.h"

namespace plait::onnx {
namespace {

constexpr std::int64_t kMostTaps = 1 << 26;

}  // namespace

Dims per_axis(const Call& c, std::string_view name, std::size_t count, std::int64_t least) {
  const Ints given = c.ints(name);
  if (given.empty()) return Dims::filled(count, least);
  if (given.size() != count) refuse(name, " must have ", count, " entries, not ", given.size());
  for (const std::int64_t entry : given) checked_count(name, entry, least);
  return given;
}

Padding padding_of(const Call& c) {
  if (c.text("auto_pad").empty()) return kGiven;
  return static_cast<Padding>(
      c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

std::vector<Window> windows_of(const Call& c, const Dims& inputs, const Dims& kernel) {
  const std::size_t axes = inputs.size();
  if (kernel.size() != axes)
    refuse("the kernel ", kernel, " does not suit the image's sizes ", inputs);
  const Dims strides = per_axis(c, "strides", axes, 1);
  const Dims dilations = per_axis(c, "dilations", axes, 1);
  const Dims pads = per_axis(c, "pads", 2 * axes, 0);
  const Padding padding = padding_of(c);
  std::vector<Window> windows;
  for (std::size_t i = 0; i < axes; ++i) {
    Window w = {checked_count("an image's size", inputs[i], 0),
                checked_count("the kernel", kernel[i]),
                strides[i],
                dilations[i],
                padding == kGiven ? pads[i] : 0,
                padding == kGiven ? pads[i + axes] : 0,
                0};
    if (padding >= kUpper) {
      const std::int64_t last = (w.inputs - 1) / w.stride * w.stride;
      const std::int64_t total = std::max<std::int64_t>(last + w.reach() - w.inputs, 0);
      w.before = padding == kUpper ? total / 2 : total - total / 2;
      w.after = total - w.before;
    }
    const bool overhangs = c.flag("ceil_mode") && padding <= kValid;
    const std::int64_t room =
        w.inputs + w.before + w.after - w.reach() + (overhangs ? w.stride - 1 : 0);
    if (room < 0) refuse("the kernel ", kernel, " does not fit the image's sizes ", inputs);
    w.outputs = room / w.stride + 1;
    if (overhangs && (w.outputs - 1) * w.stride >= w.inputs + w.before) --w.outputs;
    windows.push_back(w);
  }
  return windows;
}

Dims each(const std::vector<Window>& windows, std::int64_t Window::*member) {
  Dims entries;
  for (const Window& window : windows) entries.push_back(window.*member);
  return entries;
}

void add_tap(nn::Taps& taps, std::int64_t source, double weight) {
  if (std::ssize(taps.sources) == kMostTaps)
    unsupported("an axis whose windows hold more than 2^26 inputs in all");
  taps.add(source, weight);
}

std::int64_t checked_outputs(double outputs) {
  if (!(outputs >= 0 && outputs <= kMostTaps))
    refuse("an axis would get ", outputs, " entries; it may have up to 2^26");
  return static_cast<std::int64_t>(outputs);
}

}  // namespace plait::onnx
