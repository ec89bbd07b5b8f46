// A complex tensor has a last axis of 2 here, and a real one has a last axis of 1.

#include <complex>
#include <numbers>
#include "table.h"

namespace plait::onnx {
namespace {

/// `a - b cos(x) + d cos(2 x)`, over one turn of x.
Tensor cosine_window(Call& c, double a, double b, double d) {
  const std::int64_t size = checked_count("size", c.integer(0), 0);
  const Term x =
      c.range(size, kFloat64) *
      (2 * std::numbers::pi / static_cast<double>(c.flag("periodic", true) ? size : size - 1));
  return (a - b * x.map(cos) + d * (2 * x).map(cos)).to(c.dtype("output_datatype", kFloat32));
}

Tensor hamming_window(Call& c) {
  if (c.node.opset < 29) return cosine_window(c, 25. / 46, 21. / 46, 0);
  return cosine_window(c, c.real("alpha", 0.54F), c.real("beta", 0.46F), 0);
}

/// From [.., length, 1 or 2] to [.., frames, frequencies, 2].
Term transformed(const Call& c, const Term& x, std::int64_t length,
                 functional::StftOptions options) {
  if (x.size(-1) != 1 && x.size(-1) != 2) refuse("the last size of ", x.sizes(), " must be 1 or 2");
  options.center = false;
  const auto of_part = [&](std::int64_t i) {
    return c(functional::stft(x.select(-1, i), length, options, c.context));
  };
  const Term y =
      x.size(-1) == 1 ? of_part(0) : of_part(0) + of_part(1) * std::complex<double>(0, 1);
  return c(y.unsqueeze(-1).reinterpret(to_real_type(y.dtype()))).transpose(-2, -3);
}

Tensor short_time_transform(Call& c) {
  const Term x = c.placed(0).dim() == 2 ? c[0].unsqueeze(2) : c[0];
  expect_rank(x, 3, 3);
  const std::int64_t length = c.has(3) ? c.integer(3) : c.placed(2).numel();
  if (c.has(2)) expect_sizes(c.placed(2), length);
  // Vocoders take the phases, by an exported atan2 that gives NaN for 0 + 0i and -pi for -1 + 0i,
  // where the one that they were trained with gives 0 and pi. So a short frame is transformed in
  // float64, as in float32 its empty frequencies often cancel to exactly 0, and the two frequencies
  // that are real get an imaginary part far below their last digit.
  constexpr std::int64_t kShortFrame = 64;
  const Term y = transformed(
      c, length <= kShortFrame ? x.to(kFloat64) : x, length,
      {.hop_length = c.integer(1), .window = c.optional(2), .onesided = c.flag("onesided", true)});
  if (x.size(2) == 1) {
    const Term reals = c(y.slice(2, 0, std::nullopt, length % 2 == 0 ? length / 2 : length));
    mul(reals.select(3, 0).map(abs), 0x1p-60, {c.context, reals.select(3, 1)});
  }
  return y.to(x.dtype());
}

Tensor fourier_transform(Call& c) {
  const std::int64_t rank = c.placed(0).dim();
  expect_rank(c.placed(0), 2, kMaxRank - 2);
  const std::int64_t axis =
      checked_axis(c.has(2) ? c.integer(2) : c.integer("axis", c.node.opset < 20 ? 1 : -2), rank);
  if (axis == rank - 1) refuse("the last axis holds the parts of a number");
  Term x = c[0].widened().moved(axis, rank - 2);
  const bool is_inverse = c.flag("inverse");
  const bool gives_reals = is_inverse && c.flag("onesided");
  const std::int64_t length = checked_count("dft_length", c.has(1)      ? c.integer(1)
                                                          : gives_reals ? 2 * (x.size(-2) - 1)
                                                                        : x.size(-2));
  const auto sized = [&](const Term& signal, std::int64_t size) {
    return c(functional::pad(signal, {0, 0, 0, size - signal.size(-2)},
                             functional::PadMode::Constant, 0, c.context));
  };
  const auto conjugate = [&](const Term& z) { return z.size(-1) == 2 ? z * c.list({1, -1}) : z; };
  if (gives_reals) {
    // Each frequency but the first and the middle one stands for its mirror image too.
    const Term k = c.range(length / 2 + 1).unsqueeze(1);
    x = sized(x, length / 2 + 1) * ((k > 0) & (2 * k < length)).choose(2, 1);
  }
  Term y = transformed(c, sized(is_inverse ? conjugate(x) : x, length), length,
                       {.hop_length = 1, .onesided = !is_inverse && c.flag("onesided")})
               .select(-3, 0);
  if (is_inverse) y = (gives_reals ? y.narrow(-1, 0, 1) : conjugate(y)) / length;
  return y.moved(rank - 2, axis).to(c.placed(0).dtype());
}

Tensor mel_weights(Call& c) {
  const std::int64_t bands = checked_count("num_mel_bins", c.integer(0));
  const std::int64_t length = checked_count("dft_length", c.integer(1));
  const auto mel = [&](std::size_t i) {
    return 2595 * std::log10(1 + c.placed(i).item<double>(c.context) / 700);
  };
  const Term mels =
      c.range(bands + 2, kFloat64) * ((mel(4) - mel(3)) / static_cast<double>(bands + 2)) + mel(3);
  const Term hertz = 700 * (c(pow(10, mels / 2595, c.options)) - 1);
  const Term edges = (hertz * (length + 1) / checked_count("sample_rate", c.integer(2))).map(floor);
  const Term low = edges.narrow(0, 0, bands);
  const Term peak = edges.narrow(0, 1, bands);
  const Term high = edges.narrow(0, 2, bands);
  const Term bins = c.range(length / 2 + 1, kFloat64).unsqueeze(1);
  const Term slopes =
      (bins < peak).choose((bins - low) / (peak - low), (high - bins) / (high - peak));
  return bins.map(eq, peak).choose(1, slopes.clamp(0)).to(c.dtype("output_datatype", kFloat32));
}

constexpr Operator kOperators[] = {
    {"BlackmanWindow", 1, 1, "output_datatype periodic",
     [](Call& c) { return cosine_window(c, 0.42, 0.5, 0.08); }},
    {"DFT", 1, 3, "axis inverse onesided", fourier_transform},
    {"HammingWindow", 1, 1, "alpha beta output_datatype periodic", hamming_window},
    {"HannWindow", 1, 1, "output_datatype periodic",
     [](Call& c) { return cosine_window(c, 0.5, 0.5, 0); }},
    {"MelWeightMatrix", 5, 5, "output_datatype", mel_weights},
    {"STFT", 2, 4, "onesided", short_time_transform},
};

}  // namespace

Operators signal_operators() { return kOperators; }

}  // namespace plait::onnx
