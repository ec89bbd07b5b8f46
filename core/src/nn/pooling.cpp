// A window is pooled along one axis and then the other.

#include "core/src/base/rounding.h"
#include "core/src/nn/spatial.h"
#include "core/src/ops/promotion.h"

namespace plait::functional {
namespace {

using detail::Operation;
using detail::Taps;

/// The windows along one axis.
struct Windows {
  std::int64_t length, kernel, stride, padding, dilation;

  std::int64_t room() const { return length + 2 * padding - (dilation * (kernel - 1) + 1); }

  std::int64_t count(bool ceil_mode) const {
    const std::int64_t slack = room() + (ceil_mode ? stride - 1 : 0);
    if (slack < 0) return 0;
    const std::int64_t last = slack / stride;
    return ceil_mode && last * stride >= length + padding ? last : last + 1;
  }

  Taps taps(std::int64_t outputs, bool takes_largest, bool counts_padding) const {
    Taps taps = {.takes_largest = takes_largest};
    for (std::int64_t i = 0; i < outputs; ++i, taps.end_output()) {
      const std::int64_t start = i * stride - padding;
      const std::int64_t end = std::min(start + dilation * (kernel - 1) + 1, length + padding);
      const std::int64_t first =
          start + detail::round_up(std::max<std::int64_t>(-start, 0), dilation);
      const std::int64_t counted = counts_padding ? end - start : std::min(end, length) - first;
      for (std::int64_t at = first; at < std::min(end, length); at += dilation) {
        taps.add(at, takes_largest ? 1 : 1 / static_cast<double>(counted));
      }
    }
    return taps;
  }
};

void check_image(Operation& call, const Tensor& x, detail::DtypeSet accepted) {
  call.input("x", x, accepted);
  call.rank("x", x, 3, 4, "[N, C, H, W] or [C, H, W]");
  if (x.size(-1) == 0 || x.size(-2) == 0) call.refuse("the image ", x, " has no pixels");
}

/// `taps_for(dim, outputs)` gives those of an axis.
template <class TapsFor>
Tensor pool(Operation& call, const Tensor& x, std::int64_t height, std::int64_t width,
            const TapsFor& taps_for) {
  const ScalarType type = detail::float_type(x.dtype());
  const Dims sizes = detail::with_size(detail::with_size(x.sizes(), -2, height), -1, width);
  return call.produce(
      detail::no_tensor(), {x.dtype(), sizes, detail::if_channels_last(x)}, [&](const Tensor& out) {
        axis_by_axis(call, type, out, x, {x.dim() - 2, x.dim() - 1},
                     [&](const Tensor& to, const Tensor& from, std::int64_t dim) {
                       resample(call, type, to, from, dim, taps_for(dim, to.size(dim)));
                     });
      });
}

Tensor pool_windows(Operation& call, bool takes_largest, const Tensor& x, const Dims& kernel_size,
                    const PoolOptions& options) {
  const Dims kernel = per_axis(call, "kernel_size", kernel_size, 2, 1);
  const Dims stride =
      options.stride.empty() ? kernel : per_axis(call, "stride", options.stride, 2, 1);
  const Dims padding = per_axis(call, "padding", options.padding, 2, 0);
  const Dims dilation = per_axis(call, "dilation", options.dilation, 2, 1);
  if (!takes_largest && dilation != Dims(1, 1)) call.refuse("takes no dilation");
  Windows windows[2];
  for (const int i : {0, 1}) {
    windows[i] = {x.size(i - 2), kernel[i], stride[i], padding[i], dilation[i]};
    if (padding[i] > kernel[i] / 2) {
      call.refuse("the padding ", padding, " is more than half the kernel ", kernel);
    }
    if (windows[i].count(options.ceil_mode) < 1) {
      call.refuse("a window of ", kernel, " does not fit ", x);
    }
  }
  return pool(call, x, windows[0].count(options.ceil_mode), windows[1].count(options.ceil_mode),
              [&](std::int64_t dim, std::int64_t outputs) {
                return windows[dim + 2 - x.dim()].taps(outputs, takes_largest,
                                                       options.count_include_pad);
              });
}

}  // namespace

Tensor max_pool2d(const Tensor& x, const Dims& kernel_size, const PoolOptions& options,
                  const Context& context) {
  Operation call("max_pool2d", context);
  check_image(call, x, detail::kReals);
  if (x.dtype() == kInt64 || x.dtype() == kUInt64) {
    fail(ErrorCode::Unsupported, call.name(), "x is ", x,
         " but integers may have at most 32 bits; convert it with to()");
  }
  return pool_windows(call, true, x, kernel_size, options);
}

Tensor avg_pool2d(const Tensor& x, const Dims& kernel_size, const PoolOptions& options,
                  const Context& context) {
  Operation call("avg_pool2d", context);
  check_image(call, x, detail::kFloats);
  return pool_windows(call, false, x, kernel_size, options);
}

Tensor adaptive_avg_pool2d(const Tensor& x, const Dims& output_size, const Context& context) {
  Operation call("adaptive_avg_pool2d", context);
  check_image(call, x, detail::kFloats);
  const Dims sizes = per_axis(call, "output_size", output_size, 2, 0);
  if (sizes == Dims(1, 1)) return mean(x, {-2, -1}, true, {context});
  return pool(call, x, sizes[0], sizes[1], [&](std::int64_t dim, std::int64_t outputs) {
    Taps taps;
    for (std::int64_t i = 0; i < outputs; ++i, taps.end_output()) {
      const std::int64_t first = i * x.size(dim) / outputs;
      const std::int64_t end = detail::ceil_div((i + 1) * x.size(dim), outputs);
      for (std::int64_t at = first; at < end; ++at) {
        taps.add(at, 1 / static_cast<double>(end - first));
      }
    }
    return taps;
  });
}

}  // namespace plait::functional
