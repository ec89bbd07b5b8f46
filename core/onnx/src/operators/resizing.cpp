#include "table.h"
#include "windows.h"

namespace plait::onnx {
namespace {

enum Mode { kNearest, kLinear, kCubic };
enum Transform {
  kHalfPixel,
  kSymmetric,
  kPytorch,
  kAlignCorners,
  kAsymmetric,
  kCrop,
  kHalfPixelForNearest
};

/// Keys' cubic with the slope `a` at 1, as two pieces: up to a distance of 1, and from there to 2.
template <class T>
T near_cubic(const T& x, double a) {
  return ((a + 2) * x - (a + 3)) * x * x + 1;
}
template <class T>
T far_cubic(const T& x, double a) {
  return a * (((x - 5) * x + 8) * x - 4);
}

struct Axis {
  /// Where an output lies among the inputs.
  double centre(std::int64_t output) const {
    const auto i = static_cast<double>(output);
    const auto last = static_cast<double>(inputs - 1);
    const auto steps = static_cast<double>(outputs - 1);
    // A scale is a float32, and so is its quotient. A ratio of sizes is exact, and so are its ties.
    const auto unscaled = [&](double x) {
      return is_exact ? x * (last + 1) / length : static_cast<float>(x / scale);
    };
    switch (transform) {
      case kHalfPixel:
        break;
      case kSymmetric:
        // From the middle, where the specification's two terms would not cancel exactly.
        return last / 2 + unscaled(i - steps / 2);
      case kPytorch:
        if (outputs == 1) return 0;
        break;
      case kAlignCorners:
        return outputs > 1 ? i * last / steps : 0;
      case kAsymmetric:
        return unscaled(i);
      case kCrop:
        return outputs > 1 ? start * last + i * (end - start) * last / steps
                           : (start + end) * last / 2;
      case kHalfPixelForNearest:
        return unscaled(i + 0.5);
    }
    return unscaled(i + 0.5) - 0.5;
  }

  Transform transform;
  std::int64_t inputs, outputs = 0;
  /// `length` is `inputs * scale`, which need not be whole.
  double scale = 1, length = 0;
  bool is_exact = false;
  double start = 0, end = 1;
};

bool is_old(const Call& c) { return c.node.op->is("Upsample") || c.node.opset < 11; }

Ints nearest_sources(const Call& c, const Axis& axis) {
  enum { kTieDown, kTieUp, kDown, kUp };
  const int rounding =
      is_old(c)
          ? (axis.scale < 1 ? kUp : kDown)
          : c.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  Ints sources;
  for (std::int64_t i = 0; i < axis.outputs; ++i) {
    const double x = std::clamp(axis.centre(i), 0., static_cast<double>(axis.inputs - 1));
    sources.push_back(static_cast<std::int64_t>(rounding == kTieDown ? std::ceil(x - 0.5)
                                                : rounding == kTieUp ? std::floor(x + 0.5)
                                                : rounding == kDown  ? std::floor(x)
                                                                     : std::ceil(x)));
  }
  return sources;
}

nn::Taps filter_taps(const Call& c, const Axis& axis, Mode mode) {
  const double narrowing = c.flag("antialias") ? std::min(axis.scale, 1.) : 1;
  const bool excludes = c.flag("exclude_outside");
  const double a = c.real("cubic_coeff_a", -0.75F);
  const double reach = (mode == kLinear ? 1 : 2) / narrowing;
  checked_outputs(reach * static_cast<double>(axis.outputs) / 2);
  nn::Taps taps;
  for (std::int64_t i = 0; i < axis.outputs; ++i, taps.end_output()) {
    const double centre =
        std::clamp(axis.centre(i), -reach, static_cast<double>(axis.inputs) + reach);
    double total = 0;
    for (auto at = static_cast<std::int64_t>(std::floor(centre - reach)) + 1;
         static_cast<double>(at) < centre + reach; ++at) {
      if (excludes && (at < 0 || at >= axis.inputs)) continue;
      const double x = std::abs(static_cast<double>(at) - centre) * narrowing;
      const double weight = mode == kLinear ? 1 - x : x < 1 ? near_cubic(x, a) : far_cubic(x, a);
      add_tap(taps, std::clamp(at, {}, axis.inputs - 1), weight);
      total += weight;
    }
    for (auto k = static_cast<std::size_t>(taps.starts.back()); k < taps.weights.size(); ++k)
      taps.weights[k] /= total;
  }
  return taps;
}

Term resized(const Call& c, const Term& x, std::int64_t dim, const Axis& axis, Mode mode) {
  if (mode != kNearest) return c(nn::resample(x, dim, filter_taps(c, axis, mode), c.context));
  const Ints sources = nearest_sources(c, axis);
  if (!is_floating_type(x.dtype())) return c(index_select(x, dim, c.list(sources), c.options));
  nn::Taps taps = {Ints(sources.size() + 1), sources, std::vector<double>(sources.size(), 1)};
  std::iota(taps.starts.begin(), taps.starts.end(), 0);
  return c(nn::resample(x, dim, taps, c.context));
}

std::vector<Axis> axes_of(const Call& c, const Dims& dims) {
  const auto transform = static_cast<Transform>(
      is_old(c)
          ? kAsymmetric
          : c.choice("coordinate_transformation_mode",
                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                      "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"}));
  const Attribute* const listed = c.node.find("scales");
  const std::vector<double> scales =
      listed != nullptr ? std::vector<double>(listed->floats.begin(), listed->floats.end())
                        : c.reals(is_old(c) ? 1 : 2);
  const Ints sizes = c.ints(3);
  const std::vector<double> box = transform == kCrop ? c.reals(1) : std::vector<double>();
  if (scales.size() + sizes.size() != dims.size() || (!scales.empty() && !sizes.empty())) {
    refuse("needs either scales or sizes for ", dims.size(), " axes");
  }
  if (transform == kCrop &&
      (box.size() != 2 * dims.size() || !std::isfinite(std::reduce(box.begin(), box.end())))) {
    refuse("needs a roi of ", 2 * dims.size(), " finite numbers");
  }
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < dims.size(); ++i) {
    Axis& axis = axes.emplace_back(Axis{transform, c.placed(0).size(dims[i])});
    const auto inputs = static_cast<double>(axis.inputs);
    axis.is_exact = scales.empty();
    axis.length =
        axis.is_exact ? static_cast<double>(sizes[i]) : static_cast<float>(inputs * scales[i]);
    axis.scale = axis.is_exact ? axis.length / inputs : scales[i];
    axis.outputs = checked_outputs(axis.length);
    if (axis.inputs == 0 && axis.outputs > 0) refuse(c.placed(0), " has no pixels");
    if (transform == kCrop)
      std::tie(axis.start, axis.end) = std::pair(box[i], box[i + dims.size()]);
  }
  const int policy = c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0 || sizes.empty()) return axes;
  const double scale = (policy == 1 ? std::ranges::min(axes, {}, &Axis::scale)
                                    : std::ranges::max(axes, {}, &Axis::scale))
                           .scale;
  for (Axis& axis : axes) {
    axis.scale = scale;
    axis.length = scale * static_cast<double>(axis.inputs);
    axis.outputs = checked_outputs(axis.length + 0.5);
  }
  return axes;
}

Tensor resize(Call& c) {
  const ScalarType dtype = c.placed(0).dtype();
  const auto mode = static_cast<Mode>(c.choice("mode", {"nearest", "linear", "cubic"}));
  Term y = mode == kNearest ? c[0] : is_floating_type(dtype) ? c[0].widened() : c[0].to(kFloat64);
  const Dims dims = c.given("axes") ? checked_axes(c.ints("axes"), y.dim()) : counting(0, y.dim());
  const std::vector<Axis> axes = axes_of(c, dims);
  std::optional<Term> inside;
  for (std::size_t i = 0; i < dims.size(); ++i) {
    const Axis& axis = axes[i];
    if (axis.outputs == axis.inputs && axis.scale == 1 && axis.start == 0 && axis.end == 1)
      continue;
    y = axis.outputs == 0 ? y.narrow(dims[i], 0, 0) : resized(c, y, dims[i], axis, mode);
    if (axis.transform != kCrop) continue;
    Ints flags;
    for (std::int64_t k = 0; k < axis.outputs; ++k)
      flags.push_back(axis.centre(k) >= 0 &&
                      axis.centre(k) <= static_cast<double>(axis.inputs - 1));
    const Term here = c.list(flags).to(kBool).along(dims[i], y.dim());
    inside = inside ? *inside & here : here;
  }
  if (inside) y = inside->choose(y, c.real("extrapolation_value", 0));
  if (mode == kNearest || is_floating_type(dtype)) return y.to(dtype);
  if (element_size(dtype) == 1)
    y = is_signed_type(dtype) ? y.clamp(INT8_MIN, INT8_MAX) : y.clamp(0, UINT8_MAX);
  return y.map(round).to(dtype);
}

/// The inputs along one axis that each point of a grid takes, and their weights.
std::vector<std::pair<Term, Term>> grid_taps(const Call& c, const Term& coordinates,
                                             std::int64_t inputs, Mode mode) {
  enum { kZeros, kBorder, kReflection };
  const int padding = c.choice("padding_mode", {"zeros", "border", "reflection"});
  const double margin = c.flag("align_corners") ? 0 : 0.5;
  const auto last = static_cast<double>(inputs - 1);
  const double span = last + 2 * margin;
  const auto reflected = [&](const Term& x) {
    return span == 0 ? x * 0
                     : span - margin - ((x + margin).map(remainder, 2 * span) - span).map(abs);
  };
  Term x = (coordinates + 1) * (span / 2) - margin;
  if (mode == kNearest) x = x.map(round);
  if (padding == kReflection) x = reflected(x);
  // A cubic still reaches inner pixels from just outside.
  if (padding == kBorder) x = mode == kCubic ? x.clamp(-1, last + 1) : x.clamp(0, last);
  const Term below = mode == kNearest ? x.map(round) : x.map(floor);
  std::vector<std::pair<Term, Term>> taps;
  for (int k = mode == kCubic ? -1 : 0; k <= mode; ++k) {
    const Term distance = (x - below - k).map(abs);
    Term weight = mode != kCubic     ? 1 - distance
                  : k == 0 || k == 1 ? near_cubic(distance, -0.75)
                                     : far_cubic(distance, -0.75);
    const Term at = padding == kReflection ? reflected(below + k) : below + k;
    if (padding == kZeros) weight = ((at >= 0) & (at <= last)).choose(weight, 0);
    taps.emplace_back(at.to(kInt64).clamp(0, inputs - 1), weight);
  }
  return taps;
}

Tensor grid_sample(Call& c) {
  const Term x = c[0];
  expect_rank(x, 3, 5);
  const std::int64_t axes = x.dim() - 2;
  const Dims spatial = part(c.placed(1).sizes(), 1, axes + 1);
  expect_sizes(c.placed(1), joined({x.size(0), spatial, axes}));
  const Term grid = c[1].widened().reshape({x.size(0), product(spatial), axes});
  constexpr Mode kModes[] = {kLinear, kLinear, kNearest, kCubic, kCubic};
  const Mode mode = kModes[c.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})];
  std::vector<std::pair<Term, Term>> taps = {
      {c.range(x.size(0)).unsqueeze(1), c.full({}, 1, grid.dtype())}};
  for (std::int64_t i = 0; i < axes; ++i) {
    const std::int64_t inputs = checked_count("an image's size", x.size(i + 2));
    std::vector<std::pair<Term, Term>> more;
    for (const auto& [at, weight] : grid_taps(c, grid.select(2, axes - 1 - i), inputs, mode)) {
      for (const auto& [outer, factor] : taps)
        more.emplace_back(outer * inputs + at, factor * weight);
    }
    taps = std::move(more);
  }
  const Term pixels =
      x.moved(1, axes + 1).reshape({product(with_size(x.sizes(), 1, 1)), x.size(1)});
  Term total = c.full({}, 0, grid.dtype());
  for (const auto& [at, weight] : taps)
    total = total + index(pixels, {at}, c.options) * weight.unsqueeze(2);
  return total.to(x.dtype()).reshape(joined({x.size(0), spatial, x.size(1)})).moved(axes + 1, 1);
}

Tensor affine_grid(Call& c) {
  const Term theta = c[0];
  const Dims spatial = part(c.ints(1), 2);
  const std::int64_t axes = std::ssize(spatial);
  expect_sizes(theta, {theta.size(0), axes, axes + 1});
  const auto column = [&](std::int64_t i) {
    return theta.select(2, i).reshape(joined({theta.size(0), Dims::filled(axes, 1), axes}));
  };
  Term grid = column(axes);
  for (std::int64_t i = 0; i < axes; ++i) {
    const double end = c.flag("align_corners")
                           ? 1
                           : 1 - 1 / static_cast<double>(checked_count("size", spatial[i]));
    grid = grid + c(linspace(-end, end, spatial[i], c.on(theta.dtype()))).along(i + 1, axes + 2) *
                      column(axes - 1 - i);
  }
  return grid;
}

constexpr Operator kOperators[] = {
    {"AffineGrid", 2, 2, "align_corners", affine_grid},
    {"GridSample", 2, 2, "align_corners mode padding_mode", grid_sample},
    {"Resize", 2, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     resize},
    {"Upsample", 1, 2, "mode scales", resize},
};

}  // namespace

Operators resizing_operators() { return kOperators; }

}  // namespace plait::onnx
