#include <cmath>

#include "core/src/base/float_environment.h"
#include "core/src/nn/spatial.h"
#include "core/src/ops/index.h"
#include "core/src/ops/promotion.h"

namespace plait::functional {
namespace {

using detail::Operation;
using detail::Taps;

/// One axis. `scale` is the distance between outputs, in inputs.
struct Resizing {
  std::int64_t inputs, outputs;
  double scale;
};

/// In float32, so that it takes the same pixels as PyTorch.
std::vector<std::int64_t> nearest_sources(const Resizing& axis, float from_corner) {
  std::vector<std::int64_t> sources(axis.outputs);
  for (std::int64_t i = 0; i < axis.outputs; ++i) {
    const auto narrow =
        static_cast<float>((static_cast<double>(i) + from_corner) * static_cast<float>(axis.scale));
    const double place =
        axis.inputs > (1 << 23) ? (static_cast<double>(i) + from_corner) * axis.scale : narrow;
    sources[i] = std::min(static_cast<std::int64_t>(place), axis.inputs - 1);
  }
  return sources;
}

/// The weight of an input at this distance: a triangle, or Keys' cubic with the slope `a` at 1.
double filter(InterpolateMode mode, double a, double distance) {
  const double x = std::abs(distance);
  if (mode == InterpolateMode::Bilinear) return std::max(1 - x, 0.0);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

std::int64_t radius_of(InterpolateMode mode) { return mode == InterpolateMode::Bilinear ? 1 : 2; }

/// The edge is repeated.
Taps plain_taps(const Resizing& axis, InterpolateMode mode, bool align_corners) {
  Taps taps;
  for (std::int64_t i = 0; i < axis.outputs; ++i, taps.end_output()) {
    const auto place = static_cast<double>(i);
    const double centre = align_corners ? axis.scale * place : axis.scale * (place + 0.5) - 0.5;
    const auto below = static_cast<std::int64_t>(std::floor(centre));
    for (std::int64_t at = below + 1 - radius_of(mode); at <= below + radius_of(mode); ++at) {
      taps.add(std::clamp<std::int64_t>(at, 0, axis.inputs - 1),
               filter(mode, -0.75, static_cast<double>(at) - centre));
    }
  }
  return taps;
}

/// The filter is cut at the edge, and what is left adds up to 1.
Taps widened_taps(const Resizing& axis, InterpolateMode mode) {
  const double widening = std::max(axis.scale, 1.0);
  const double reach = static_cast<double>(radius_of(mode)) * widening;
  Taps taps;
  for (std::int64_t i = 0; i < axis.outputs; ++i, taps.end_output()) {
    const double centre = axis.scale * (static_cast<double>(i) + 0.5);
    const auto first = std::max<std::int64_t>(std::llround(centre - reach), 0);
    const auto end = std::min<std::int64_t>(std::llround(centre + reach), axis.inputs);
    const auto weight = [&](std::int64_t at) {
      return filter(mode, -0.5, (static_cast<double>(at) + 0.5 - centre) / widening);
    };
    double total = 0;
    for (std::int64_t at = first; at < end; ++at) total += weight(at);
    for (std::int64_t at = first; at < end && total != 0; ++at) taps.add(at, weight(at) / total);
  }
  return taps;
}

double factor_of(const InterpolateOptions& options, std::int64_t dim) {
  return options.scale_factor[options.scale_factor.size() == 1 ? 0 : dim - 2];
}

Dims resized(const Operation& call, const Tensor& x, const InterpolateOptions& options) {
  const std::int64_t axes = x.dim() - 2;
  if (options.size.empty() == options.scale_factor.empty()) {
    call.refuse("needs either a size or a scale_factor for ", x);
  }
  if (options.scale_factor.size() > 1 && std::ssize(options.scale_factor) != axes) {
    call.refuse(x, " takes 1 scale_factor or ", axes, ", not ", options.scale_factor.size());
  }
  Dims sizes = x.sizes();
  for (std::int64_t d = 2; d < x.dim(); ++d) {
    if (x.size(d) == 0) call.refuse(x, " has no pixels");
    if (!options.size.empty()) {
      sizes[d] = per_axis(call, "size", options.size, axes, 1)[d - 2];
      continue;
    }
    const double size = static_cast<double>(x.size(d)) * factor_of(options, d);
    if (!(size >= 1 && size <= INT32_MAX)) {
      call.refuse("a scale_factor of ", factor_of(options, d), " leaves dim ", d, " of ", x,
                  " no size from 1 to below 2^31");
    }
    sizes[d] = static_cast<std::int64_t>(size);
  }
  return sizes;
}

[[gnu::noinline]] Tensor resize(const Tensor& x, const InterpolateOptions& options,
                                const Context& context) {
  Operation call("interpolate", context);
  const InterpolateMode mode = options.mode;
  const bool is_nearest = mode == InterpolateMode::Nearest || mode == InterpolateMode::NearestExact;
  call.input("x", x, is_nearest ? detail::kAnyDtype : detail::kFloats | detail::DtypeSet{kUInt8});
  call.rank("x", x, 3, kMaxRank, "[N, C, ..]");
  if (is_nearest && (options.align_corners || options.antialias)) {
    call.refuse("the nearest modes take neither align_corners nor antialias");
  }
  const Dims sizes = resized(call, x, options);
  Dims changing;
  for (std::int64_t d = 2; d < x.dim(); ++d) {
    // As in PyTorch, a factor can move the samples of an axis that keeps its size.
    const bool moves = options.size.empty() && factor_of(options, d) != 1 && !options.antialias &&
                       mode != InterpolateMode::Bilinear;
    if (moves || sizes[d] != x.size(d)) changing.push_back(d);
  }
  const ScalarType type = is_nearest ? x.dtype() : detail::float_type(x.dtype());
  const auto step = [&](const Tensor& to, const Tensor& from, std::int64_t dim) {
    const auto inputs = static_cast<double>(from.size(dim));
    const auto outputs = static_cast<double>(to.size(dim));
    const double apart = options.size.empty() ? 1 / factor_of(options, dim) : inputs / outputs;
    const double between_corners = outputs > 1 ? (inputs - 1) / (outputs - 1) : 0;
    const Resizing axis = {from.size(dim), to.size(dim),
                           options.align_corners ? between_corners : apart};
    if (!is_nearest) {
      return resample(call, type, to, from, dim,
                      options.antialias ? widened_taps(axis, mode)
                                        : plain_taps(axis, mode, options.align_corners));
    }
    const std::vector<std::int64_t> sources =
        nearest_sources(axis, mode == InterpolateMode::Nearest ? 0 : 0.5F);
    select_entries(call, to, from, dim,
                   *detail::Temporary(call, from_blob(sources.data(), sources.size()), kInt64));
  };
  return call.produce(detail::no_tensor(),
                      {x.dtype(), sizes, x.dim() > 3 ? detail::if_channels_last(x) : nullptr},
                      [&](const Tensor& out) { axis_by_axis(call, type, out, x, changing, step); });
}

}  // namespace

Tensor interpolate(const Tensor& x, const InterpolateOptions& options, const Context& context) {
  const detail::DefaultFloatEnvironment environment;
  return resize(x, options, context);
}

}  // namespace plait::functional
