#include "table.h"
#include "windows.h"

namespace plait::onnx {
namespace {

struct Box {
  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  float low[2], high[2];
};

Box box_at(const float* numbers, bool is_centred) {
  Box box = {};
  for (const int i : {0, 1}) {
    const float a = is_centred ? numbers[i] - numbers[i + 2] / 2 : numbers[i];
    const float b = is_centred ? numbers[i] + numbers[i + 2] / 2 : numbers[i + 2];
    std::tie(box.low[i], box.high[i]) = std::minmax(a, b);
  }
  return box;
}

/// Their intersection over their union.
float overlap(const Box& a, const Box& b) {
  float shared = 1;
  for (int i = 0; i < 2 && shared > 0; ++i)
    shared *= std::min(a.high[i], b.high[i]) - std::max(a.low[i], b.low[i]);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

/// Each choice depends on those before it, so the host makes them.
Tensor non_max_suppression(Call& c) {
  const Tensor& scores = c.placed(1);
  expect_rank(scores, 3, 3);
  const std::int64_t count = scores.size(2);
  expect_sizes(c.placed(0), {scores.size(0), count, 4});
  const std::int64_t most = c.has(2) ? c.integer(2) : 0;
  const float most_overlap = c.has(3) ? c.placed(3).item<float>(c.context) : 0;
  const float least_score = c.has(4) ? c.placed(4).item<float>(c.context) : -INFINITY;
  const bool is_centred = c.flag("center_point_box");
  const std::vector<float> boxes = c.placed(0).to_vector<float>(c.context);
  const std::vector<float> values = scores.to_vector<float>(c.context);
  Ints chosen;
  for (std::int64_t row = 0; row * count < std::ssize(values) && count > 0; ++row) {
    const float* const score = values.data() + row * count;
    const std::int64_t image = row / scores.size(1);
    Ints order;
    for (std::int64_t i = 0; i < count; ++i) {
      if (score[i] > least_score) order.push_back(i);
    }
    std::ranges::sort(order, {}, [&](std::int64_t i) { return std::pair(-score[i], i); });
    std::vector<Box> kept;
    for (const std::int64_t i : order) {
      if (std::ssize(kept) >= most) break;
      const Box box = box_at(&boxes[4 * (image * count + i)], is_centred);
      if (std::ranges::any_of(kept,
                              [&](const Box& other) { return overlap(box, other) > most_overlap; }))
        continue;
      c.context.throw_if_cancelled();
      kept.push_back(box);
      chosen.insert(chosen.end(), {image, row % scores.size(1), i});
    }
  }
  return c.list(chosen).reshape({std::ssize(chosen) / 3, 3});
}

/// Each bin is the mean of some bilinear samples.
nn::Taps bin_taps(const Call& c, double start, double end, std::int64_t bins, std::int64_t inputs) {
  const bool is_shifted =
      c.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0 &&
      c.node.opset >= 16;
  const double scale = c.real("spatial_scale", 1);
  const double first = start * scale - (is_shifted ? 0.5 : 0);
  const double width =
      std::max((end - start) * scale, is_shifted ? -HUGE_VAL : 1) / static_cast<double>(bins);
  const std::int64_t ratio = c.integer("sampling_ratio", 0);
  const double samples = ratio > 0 ? static_cast<double>(ratio) : std::max(std::ceil(width), 0.);
  checked_outputs(std::max(samples, 1.) * static_cast<double>(bins));
  nn::Taps taps;
  for (std::int64_t bin = 0; bin < bins; ++bin, taps.end_output()) {
    for (std::int64_t i = 0; static_cast<double>(i) < samples; ++i) {
      const double x =
          first + (static_cast<double>(bin) + (static_cast<double>(i) + 0.5) / samples) * width;
      if (!(x >= -1 && x <= static_cast<double>(inputs))) continue;
      const double inside = std::clamp(x, 0., static_cast<double>(inputs - 1));
      const double past = inside - std::floor(inside);
      add_tap(taps, static_cast<std::int64_t>(inside), (1 - past) / samples);
      add_tap(taps, static_cast<std::int64_t>(inside) + 1, past / samples);
    }
  }
  return taps;
}

Tensor roi_align(Call& c) {
  const Term x = c[0];
  expect_rank(x, 4, 4);
  c.choice("mode", {"avg"});
  const Ints images = c.ints(2);
  expect_sizes(c.placed(1), {images.size(), 4});
  const std::vector<float> boxes = c.placed(1).to_vector<float>(c.context);
  Term y = c.empty(
      {images.size(), x.size(1), c.positive("output_height", 1), c.positive("output_width", 1)},
      x.dtype());
  for (std::int64_t i = 0; i < y.size(0); ++i) {
    c.context.throw_if_cancelled();
    Tensor bins = x[images[i]];
    for (const int dim : {1, 2}) {
      const float* const edges = &boxes[4 * i + 2 - dim];
      const std::int64_t inputs = checked_count("an image's size", bins.size(dim));
      bins = nn::resample(bins, dim, bin_taps(c, edges[0], edges[2], y.size(dim + 1), inputs),
                          c.context);
    }
    y[i].copy_(bins, c.context);
  }
  return y;
}

constexpr Operator kOperators[] = {
    {"NonMaxSuppression", 2, 5, "center_point_box", non_max_suppression},
    {"RoiAlign", 3, 3,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
     roi_align},
};

}  // namespace

Operators detection_operators() { return kOperators; }

}  // namespace plait::onnx
