// Each pass of Stockham's FFT is a sparse matrix, which a resampling applies to all the frames at
// once. A complex number is two rows: its real part, then its imaginary one.

#include <cmath>
#include <complex>
#include <numbers>

#include "core/src/nn/spatial.h"
#include "core/src/tensor/make_tensor.h"

namespace plait::functional {
namespace {

using detail::Operation;
using detail::Taps;
using detail::Temporary;

// A pass has four taps for each number and each unit of its radix.
constexpr std::int64_t kMostWork = 1 << 22;

/// Their product is `n`, and the largest comes first, where the input is real and costs half.
Dims radices_of(std::int64_t n) {
  Dims radices;
  for (std::int64_t radix = 2; n > 1; ++radix) {
    for (; radix == 2 && n % 4 == 0; n /= 4) radices.push_back(4);
    if (radix * radix > n) radix = n;
    for (; n > 1 && n % radix == 0; n /= radix) radices.push_back(radix);
  }
  if (radices.empty()) radices.push_back(1);
  std::ranges::sort(radices, std::greater());
  return radices;
}

/// e^(-2 pi i k / n), exact at the quarters.
std::vector<std::complex<double>> roots_of_unity(std::int64_t n) {
  constexpr std::complex<double> kQuarters[] = {{1, 0}, {0, -1}, {-1, 0}, {0, 1}};
  std::vector<std::complex<double>> roots(n);
  for (std::int64_t k = 0; k < n; ++k) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n);
    roots[k] = 4 * k % n == 0 ? kQuarters[4 * k / n] : std::polar(1.0, angle);
  }
  return roots;
}

/// Joins transforms of `length`, `radix` at a time, and keeps the first `kept` numbers of each.
/// Those of length 1 are the samples, which are real and are multiplied by `window`.
Taps pass(std::span<const std::complex<double>> roots, std::span<const double> window,
          std::int64_t length, std::int64_t radix, std::int64_t kept) {
  const std::int64_t n = std::ssize(roots);
  const std::int64_t transforms = n / (length * radix);
  Taps taps;
  for (std::int64_t row = 0; row < 2 * transforms * kept; ++row, taps.end_output()) {
    const std::int64_t k = row / 2 % kept;
    for (std::int64_t part = 0; part < radix; ++part) {
      const std::int64_t source = (row / 2 / kept + part * transforms) * length + k % length;
      const std::complex<double> root = roots[part * k * transforms % n];
      const double of_real = row % 2 == 0 ? root.real() : root.imag();
      if (length == 1) {
        taps.add(source, of_real * window[source]);
      } else {
        taps.add(2 * source, of_real);
        taps.add(2 * source + 1, row % 2 == 0 ? -root.imag() : root.real());
      }
    }
  }
  return taps;
}

std::vector<double> weights_of(std::int64_t n_fft, const StftOptions& options,
                               const Context& context) {
  std::vector<double> weights(n_fft, options.window.defined() ? 0 : 1);
  if (options.window.defined()) {
    const std::int64_t length = options.window.numel();
    from_blob(weights.data() + (n_fft - length) / 2, length)
        .copy_(options.window, detail::host_context(context));
  }
  for (double& weight : weights) {
    weight /= options.normalized ? std::sqrt(static_cast<double>(n_fft)) : 1;
  }
  return weights;
}

/// `out` is [signals, frequencies, frames], and `frames` [signals, n_fft, frames].
void transform(const Operation& call, const Tensor& out, const Tensor& frames,
               std::span<const double> window) {
  const std::int64_t n = frames.size(1);
  const ScalarType type = to_real_type(out.dtype());
  const std::vector<std::complex<double>> roots = roots_of_unity(n);
  const Dims sizes = detail::with_size(frames.sizes(), 1, 2 * n);
  const Temporary buffers[] = {{call, type, sizes}, {call, type, sizes}};
  Tensor rows = frames;
  std::int64_t length = 1;
  for (int turn = 0; const std::int64_t radix : radices_of(n)) {
    const Taps taps =
        pass(roots, window, length, radix, length * radix == n ? out.size(1) : length * radix);
    const Tensor next = buffers[turn ^= 1]->narrow(1, 0, std::ssize(taps.starts) - 1);
    resample(call, type, next, std::exchange(rows, next), 1, taps);
    length *= radix;
  }
  call.copy(detail::as_parts(out),
            rows.view({out.size(0), out.size(1), 2, out.size(2)}).transpose(2, 3));
}

}  // namespace

Tensor stft(const Tensor& x, std::int64_t n_fft, const StftOptions& options,
            const Context& context) {
  Operation call("stft", context);
  call.input("x", x, detail::kFloats);
  call.rank("x", x, 1, kMaxRank - 1, "[.., L]");
  if (n_fft < 1 || n_fft > kMostWork || n_fft * radices_of(n_fft)[0] > kMostWork) {
    call.refuse("n_fft is ", n_fft,
                " but must be at least 1, and times its largest prime factor (or 4) at most 2^22");
  }
  const std::int64_t hop = options.hop_length.value_or(n_fft / 4);
  if (hop < 1) call.refuse("hop_length must be at least 1, not ", hop);
  if (options.window.defined()) {
    call.input("window", options.window, detail::kFloats);
    if (options.window.dim() != 1 || options.window.numel() > n_fft) {
      call.refuse("window is ", options.window, " but must be a vector of at most ", n_fft);
    }
  }
  const Dims padding = Dims::filled(2, options.center ? n_fft / 2 : 0);
  const Dims padded = padded_sizes(call, x, padding, options.pad_mode);
  if (padded.back() < n_fft) call.refuse(x, " is shorter than a frame of ", n_fft);
  const std::int64_t frames = (padded.back() - n_fft) / hop + 1;
  const std::int64_t frequencies = options.onesided ? n_fft / 2 + 1 : n_fft;
  Dims sizes = detail::with_size(x.sizes(), -1, frequencies);
  sizes.push_back(frames);
  return call.produce(detail::no_tensor(),
                      {x.dtype() == kFloat64 ? kComplex128 : kComplex64, sizes},
                      [&](const Tensor& out) {
                        const Temporary signals(call, x.dtype(), padded);
                        write_padded(call, *signals, x, padding, options.pad_mode, 0);
                        const Tensor results = out.view({-1, frequencies, frames});
                        transform(call, results,
                                  signals->as_strided({results.size(0), n_fft, frames},
                                                      {padded.back(), 1, frames > 1 ? hop : 0}),
                                  weights_of(n_fft, options, context));
                      });
}

}  // namespace plait::functional
