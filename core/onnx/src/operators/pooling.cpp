// A window is pooled along one axis after another.

#include "formulas.h"
#include "windows.h"

namespace plait::onnx {
namespace {

enum class Pooling { Largest, Sum, Mean, MeanWithPadding };

nn::Taps taps_of(const Window& w, Pooling pooling) {
  nn::Taps taps = {.takes_largest = pooling == Pooling::Largest};
  const auto places_before = [&](std::int64_t start, std::int64_t end) {
    return std::clamp((end - start + w.dilation - 1) / w.dilation, {}, w.kernel);
  };
  for (std::int64_t i = 0; i < checked_outputs(static_cast<double>(w.outputs));
       ++i, taps.end_output()) {
    const std::int64_t start = i * w.stride - w.before;
    const std::int64_t first = places_before(start, 0);
    const std::int64_t last = places_before(start, w.inputs);
    // What overhangs the padding never counts.
    const std::int64_t count = pooling == Pooling::Mean ? last - first
                               : pooling == Pooling::MeanWithPadding
                                   ? places_before(start, w.inputs + w.after)
                                   : 1;
    for (std::int64_t k = first; k < last; ++k)
      add_tap(taps, start + k * w.dilation, 1 / static_cast<double>(count));
  }
  return taps;
}

std::vector<Window> pooling_windows(const Call& c) {
  expect_rank(c.placed(0), 3);
  return windows_of(c, part(c.placed(0).sizes(), 2), c.ints("kernel_shape"));
}

Term pooled(Term x, const std::vector<Window>& windows, Pooling pooling) {
  for (std::int64_t axis = 2; const Window& window : windows) {
    x = x.with(nn::resample(x, axis++, taps_of(window, pooling), x.options().context));
  }
  return x;
}

/// int64 [outputs.., kernel..]: where in the flat image each place of each window lies, or -1.
Term places_of(const Call& c, const std::vector<Window>& windows) {
  const std::int64_t axes = std::ssize(windows);
  if (2 * axes > kMaxRank) unsupported("an image of ", axes, " axes");
  Term places = c.full({}, 0, kInt64);
  for (std::int64_t i = 0; const Window& w : windows) {
    const Term at = (c.range(w.outputs) * w.stride - w.before).along(i, 2 * axes) +
                    (c.range(w.kernel) * w.dilation).along(axes + i, 2 * axes);
    places = ((places >= 0) & (at >= 0) & (at < w.inputs)).choose(places * w.inputs + at, -1);
    ++i;
  }
  return places;
}

Term places_of_largest(const Call& c, const std::vector<Window>& windows, const Term& largest) {
  const Term x = c[0];
  const Dims outer = part(x.sizes(), 0, 2);
  const Dims spatial = part(x.sizes(), 2);
  const Term places = places_of(c, windows).reshape({product(each(windows, &Window::outputs)), -1});
  const Term values = c(index(x.flatten(2, -1, c.context), {{}, {}, places}, c.options));
  const Term wins =
      (values.map(eq, largest.reshape(joined({outer, {places.size(0), 1}}))) | values.map(isnan)) &
      (places >= 0);
  Term at =
      c(gather(places.expand(values.sizes()), 3, argmax(wins, 3, true, c.options), c.options));
  if (c.flag("storage_order")) {
    Dims reversed = counting(0, std::ssize(spatial));
    Dims sizes = spatial;
    std::ranges::reverse(reversed);
    std::ranges::reverse(sizes);
    at = c(index(c.range(product(sizes)).reshape(sizes).permute(reversed).reshape(-1), {at},
                 c.options));
  }
  return (at + (c.range(product(outer)) * product(spatial)).reshape(joined({outer, {1, 1}})))
      .reshape(largest.sizes());
}

Tensor max_pool(Call& c) {
  const std::vector<Window> windows = pooling_windows(c);
  Term y = pooled(c[0], windows, Pooling::Largest);
  if (c.wants(1)) c.set(1, places_of_largest(c, windows, y));
  return y;
}

Term averaged(const Call& c, const Term& x) {
  const Pooling pooling = c.flag("count_include_pad") ? Pooling::MeanWithPadding : Pooling::Mean;
  return pooled(x, pooling_windows(c), pooling);
}

Tensor average_pool(Call& c) { return averaged(c, c[0].widened()).to(c.placed(0).dtype()); }

Tensor norm_pool(Call& c) {
  const auto p = static_cast<double>(c.positive("p", 2));
  return pooled(c[0].widened().map(abs).map(pow, p), pooling_windows(c), Pooling::Sum)
      .map(pow, 1 / p)
      .to(c.placed(0).dtype());
}

Dims spatial_axes(const Call& c) {
  expect_rank(c.placed(0), 3);
  return counting(2, c.placed(0).dim());
}

template <bool kIsGlobal>
Tensor average_of_codes(Call& c) {
  if (c.flag("channels_last")) unsupported("channels_last");
  const Term x = decoded(c, 0);
  return encoded(c, kIsGlobal ? x.mean(spatial_axes(c)) : averaged(c, x), 3, c.placed(0).dtype());
}

Tensor max_unpool(Call& c) {
  const Term x = c[0];
  const std::size_t axes = spatial_axes(c).size();
  const Dims kernel = per_axis(c, "kernel_shape", axes, 1);
  const Dims strides = per_axis(c, "strides", axes, 1);
  const Dims pads = per_axis(c, "pads", 2 * axes, 0);
  Dims sizes = x.sizes();
  for (std::size_t i = 0; i < axes; ++i) {
    sizes[i + 2] = (checked_count("an image's size", sizes[i + 2]) - 1) * strides[i] + kernel[i] -
                   pads[i] - pads[i + axes];
  }
  if (c.has(2)) sizes = c.ints(2);
  return c(scatter(c.full(product(sizes), 0, x.dtype()), 0, c[1].reshape(-1), x.reshape(-1),
                   c.options))
      .reshape(sizes);
}

Tensor columns_to_image(Call& c) {
  const Term x = c[0];
  expect_rank(x, 3, 3);
  const Dims spatial = c.ints(1);
  const Dims kernel = c.ints(2);
  const std::vector<Window> windows = windows_of(c, spatial, kernel);
  expect_sizes(x, with_size(x.sizes(), 2, product(each(windows, &Window::outputs))));
  const Term terms =
      x.reshape({x.size(0), x.size(1) / product(kernel), product(kernel), x.size(2)});
  // One more element at the end takes what falls into the padding.
  const Term sums = c.full({x.size(0), terms.size(1), product(spatial) + 1}, 0, x.dtype());
  index_put(sums, {{}, {}, places_of(c, windows).reshape({x.size(2), -1})}, terms.transpose(2, 3),
            true, {c.context, sums});
  return sums.narrow(2, 0, product(spatial)).reshape(joined({{x.size(0), terms.size(1)}, spatial}));
}

Tensor local_response_norm(Call& c) {
  const Term x = c[0].widened();
  expect_rank(x, 2);
  const std::int64_t size = c.positive("size");
  const Window channels = {x.size(1), size, 1, 1, (size - 1) / 2, size / 2, x.size(1)};
  const Term means =
      c(nn::resample(x * x, 1, taps_of(channels, Pooling::MeanWithPadding), c.context));
  return (x / (means * c.real("alpha", 1e-4F) + c.real("bias", 1)).map(pow, c.real("beta", 0.75F)))
      .to(c.placed(0).dtype());
}

constexpr Operator kOperators[] = {
    {"AveragePool", 1, 1,
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", average_pool},
    {"Col2Im", 3, 3, "dilations pads strides", columns_to_image},
    {"GlobalAveragePool", 1, 1, "", [](Call& c) -> Tensor { return c[0].mean(spatial_axes(c)); }},
    {"GlobalLpPool", 1, 1, "p",
     [](Call& c) {
       return norm(c[0], static_cast<double>(c.positive("p", 2)), spatial_axes(c), true, c.options);
     }},
    {"GlobalMaxPool", 1, 1, "",
     [](Call& c) { return amax(c[0], spatial_axes(c), true, c.options); }},
    {"LRN", 1, 1, "alpha beta bias size", local_response_norm},
    {"LpPool", 1, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides", norm_pool},
    {"MaxPool", 1, 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
     max_pool},
    {"MaxUnpool", 2, 3, "kernel_shape pads strides", max_unpool},
    {"com.microsoft.QLinearAveragePool", 4, 5,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
     average_of_codes<false>},
    {"com.microsoft.QLinearGlobalAveragePool", 5, 5, "channels_last", average_of_codes<true>},
};

}  // namespace

Operators pooling_operators() { return kOperators; }

}  // namespace plait::onnx
