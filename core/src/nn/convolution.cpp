// Convolutions as matrix products. A signal is an image of one row.

#include <plait/nn/convolution.h>

#include "core/src/nn/spatial.h"
#include "core/src/ops/promotion.h"

namespace plait::functional {
namespace {

using detail::ElementwiseOp;
using detail::Operation;
using detail::Temporary;

/// One spatial axis.
struct Axis {
  std::int64_t inputs = 1, kernel = 1, stride = 1, padding = 0, dilation = 1, outputs = 1;

  std::int64_t reach() const { return dilation * (kernel - 1) + 1; }
};

class Convolution {
 public:
  Convolution(const char* name, int spatial, bool is_transposed, const Tensor& x,
              const Tensor& weight, const Tensor& bias, const ConvOptions& options,
              const Context& context)
      : call_(name, context),
        x_(x),
        weight_(weight),
        bias_(bias),
        spatial_(spatial),
        is_transposed_(is_transposed),
        groups_(options.groups) {
    call_.input("x", x, detail::kFloats | detail::kComplexes);
    call_.input("weight", weight);
    call_.rank("x", x, spatial + 1, spatial + 2,
               spatial == 1 ? "[N, C, L] or [C, L]" : "[N, C, H, W] or [C, H, W]");
    call_.rank("weight", weight, spatial + 2, spatial + 2,
               spatial == 1 ? "of rank 3" : "of rank 4");
    const std::int64_t channels = x.size(-spatial - 1);
    if (groups_ < 1 || groups_ > INT32_MAX || weight.size(0) % groups_ != 0 ||
        channels % groups_ != 0 ||
        (is_transposed ? channels != weight.size(0) : channels / groups_ != weight.size(1))) {
      call_.refuse("weight ", weight, " does not suit the ", channels, " channels of x ", x, " in ",
                   groups_, " groups");
    }
    filters_ = is_transposed ? weight.size(1) * groups_ : weight.size(0);
    call_.optional_input("bias", bias, filters_, detail::kNumbers);
    for (int i = 0; i < spatial; ++i) axes_[2 - spatial + i] = checked_axis(i, options);
    dtype_ = detail::common_dtype(name, {x, weight, bias});
    type_ = detail::compute_type(dtype_);
  }

  Tensor run() {
    Dims sizes = detail::with_size(x_.sizes(), -spatial_ - 1, filters_);
    for (int i = 1; i <= spatial_; ++i) sizes[sizes.size() - i] = axes_[2 - i].outputs;
    return call_.produce(detail::no_tensor(),
                         {dtype_, sizes, spatial_ == 2 ? detail::if_channels_last(x_) : nullptr},
                         [&](const Tensor& out) {
                           if (is_transposed_) return spread(as_images(out), as_images(x_));
                           if (has_depthwise_kernel())
                             return by_channels(as_images(out), as_images(x_));
                           collect(as_images(out), as_images(x_));
                         });
  }

 private:
  Axis checked_axis(int i, const ConvOptions& options) const {
    Axis axis = {x_.size(i - spatial_), weight_.size(i + 2),
                 per_axis(call_, "stride", options.stride, spatial_, 1)[i],
                 per_axis(call_, "padding", options.padding, spatial_, 0)[i],
                 per_axis(call_, "dilation", options.dilation, spatial_, 1)[i]};
    const std::int64_t extra =
        per_axis(call_, "output_padding", options.output_padding, spatial_, 0)[i];
    if (extra >= (is_transposed_ ? std::max(axis.stride, axis.dilation) : 1)) {
      call_.refuse("output_padding ", options.output_padding,
                   " needs a transposed convolution with a larger stride or dilation");
    }
    if (std::max(axis.inputs, axis.kernel) > INT32_MAX) {
      call_.refuse("the sizes of ", x_, " and ", weight_, " must be below 2^31");
    }
    const std::int64_t room = axis.inputs + 2 * axis.padding - axis.reach();
    axis.outputs = is_transposed_
                       ? (axis.inputs - 1) * axis.stride + axis.reach() + extra - 2 * axis.padding
                   : room < 0 ? 0
                              : room / axis.stride + 1;
    if (axis.inputs == 0 || axis.kernel == 0 || axis.outputs < 1) {
      call_.refuse("the kernel of weight ", weight_, " leaves no output of x ", x_,
                   " with the padding ", options.padding);
    }
    return axis;
  }

  Tensor as_images(const Tensor& x) const {
    return detail::with_rank(spatial_ == 1 ? x.unsqueeze(-2) : x, 4);
  }

  /// Part of dense [N, C, H, W] as [N, groups, C / groups, H * W].
  Tensor as_matrices(const Tensor& x) const {
    return x.view({x.size(0), groups_, x.size(1) / groups_, x.size(2) * x.size(3)});
  }

  void add_bias(const Tensor& out, const Tensor& sums) const {
    if (!bias_.defined()) return call_.copy(out, sums);
    call_.map(ElementwiseOp::Add, type_, out, {sums, bias_.view({filters_, 1, 1})});
  }

  /// With fewer channels, its vectors would be mostly empty.
  bool has_depthwise_kernel() const {
    constexpr std::int64_t kLeastChannels = 8;
    const auto suits = [](const Tensor& t) {
      return !t.defined() || detail::is_kernel_float(t.dtype());
    };
    return call_.device().is_cpu() && groups_ == filters_ && weight_.size(1) == 1 &&
           groups_ >= kLeastChannels && weight_.numel() <= INT32_MAX && suits(x_) &&
           suits(weight_) && suits(bias_);
  }

  void by_channels(const Tensor& out, const Tensor& x) const {
    const auto& [down, across] = axes_;
    // Of a copy, as packing gives a mapped weight's pages back.
    const nn::Filters filters(
        as_images(weight_).clone(call_.context()),
        {groups_, {down.stride, across.stride}, {down.dilation, across.dilation}}, call_.context());
    nn::convolve(out, x, filters, {{down.padding, across.padding}, bias_}, call_.context());
  }

  /// Each output's window is copied to a column, as many at a time as stay in the cache.
  void collect(const Tensor& out, const Tensor& x) const {
    const auto& [down, across] = axes_;
    const Dims padding = {across.padding, across.padding, down.padding, down.padding};
    std::optional<Temporary> padded;
    if (down.padding + across.padding > 0) {
      padded.emplace(call_, x.dtype(), padded_sizes(call_, x, padding, PadMode::Constant));
      write_padded(call_, **padded, x, padding, PadMode::Constant, 0);
    }
    const Tensor& source = padded ? **padded : x;
    const Dims steps = source.strides();
    const Tensor windows = source.as_strided(
        {x.size(0), x.size(1), down.kernel, across.kernel, down.outputs, across.outputs},
        {steps[0], steps[1], detail::scaled_stride(steps[2], down.dilation),
         detail::scaled_stride(steps[3], across.dilation),
         detail::scaled_stride(steps[2], down.stride),
         detail::scaled_stride(steps[3], across.stride)});
    const Temporary weight(call_, weight_, type_);
    const std::int64_t depth = weight_.numel() / filters_;
    const Tensor filters = weight->view({1, groups_, filters_ / groups_, depth});

    const std::int64_t most = std::max<std::int64_t>(
        (call_.device().is_cpu() ? 1 << 20 : 64 << 20) / (groups_ * depth + 1), 256);
    const std::int64_t columns = std::min(most, across.outputs);
    const std::int64_t rows = std::min(most / columns, down.outputs);
    const std::int64_t images = rows < down.outputs ? 1 : most / (rows * columns);
    std::optional<Temporary> apart;
    const Tensor& sums = out.dtype() == type_ && out.is_contiguous()
                             ? out
                             : *apart.emplace(call_, type_, out.sizes());
    for (std::int64_t n = 0; n < x.size(0); n += images) {
      for (std::int64_t row = 0; row < down.outputs; row += rows) {
        for (std::int64_t column = 0; column < across.outputs; column += columns) {
          const auto part = [&](const Tensor& t) {
            return t.slice(0, n, n + images)
                .slice(-2, row, row + rows)
                .slice(-1, column, column + columns);
          };
          const Tensor results = as_matrices(part(sums));
          const Temporary gathered(call_, part(windows), type_);
          call_.multiply(type_, results, filters,
                         gathered->view(detail::with_size(results.sizes(), 2, depth)));
        }
      }
    }
    add_bias(out, sums);
  }

  /// One product gives what each input adds at each place of the kernel.
  void spread(const Tensor& out, const Tensor& x) const {
    const auto& [down, across] = axes_;
    const Temporary weight(call_, weight_, type_);
    const std::int64_t places = down.kernel * across.kernel;
    const Tensor filters =
        weight->view({1, groups_, x.size(1) / groups_, filters_ / groups_ * places})
            .transpose(2, 3);
    const Temporary sums(
        call_, type_,
        {1, filters_, down.outputs + 2 * down.padding, across.outputs + 2 * across.padding});
    const Temporary terms(call_, type_, {1, filters_ * places, down.inputs, across.inputs});
    for (std::int64_t n = 0; n < x.size(0); ++n) {
      call_.multiply(type_, as_matrices(*terms), filters,
                     as_matrices(*Temporary(call_, x.narrow(0, n, 1), x.dtype())));
      sums->zero_(call_.context());
      for (std::int64_t place = 0; place < places; ++place) {
        const auto reached = [](const Tensor& t, std::int64_t dim, const Axis& axis,
                                std::int64_t at) {
          return t.slice(dim, at * axis.dilation, std::nullopt, axis.stride)
              .narrow(dim, 0, axis.inputs);
        };
        const Tensor target = reached(reached(*sums, 2, down, place / across.kernel), 3, across,
                                      place % across.kernel);
        call_.map(ElementwiseOp::Add, type_, target,
                  {target, terms->slice(1, place, std::nullopt, places)});
      }
      add_bias(
          out.narrow(0, n, 1),
          sums->narrow(2, down.padding, down.outputs).narrow(3, across.padding, across.outputs));
    }
  }

  Operation call_;
  const Tensor& x_;
  const Tensor& weight_;
  const Tensor& bias_;
  int spatial_;
  bool is_transposed_;
  std::int64_t groups_;
  std::int64_t filters_;
  Axis axes_[2];
  ScalarType dtype_;
  ScalarType type_;
};

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options,
              const Context& context) {
  return Convolution("conv1d", 1, false, x, weight, bias, options, context).run();
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options,
              const Context& context) {
  return Convolution("conv2d", 2, false, x, weight, bias, options, context).run();
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvOptions& options, const Context& context) {
  return Convolution("conv_transpose1d", 1, true, x, weight, bias, options, context).run();
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvOptions& options, const Context& context) {
  return Convolution("conv_transpose2d", 2, true, x, weight, bias, options, context).run();
}

}  // namespace plait::functional
