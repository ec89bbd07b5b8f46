// Convolutions with the channels last, where a window is a few runs of memory.

#include <plait/nn/convolution.h>

#include "core/src/base/rounding.h"
#include "core/src/io/input_file.h"
#include "core/src/matmul/plan.h"
#include "core/src/matmul/windows.h"
#include "core/src/nn/spatial.h"
#include "core/src/quant/weight_state.h"

namespace plait::detail {

struct FiltersState {
  static const FiltersState& of(const nn::Filters& filters) { return *filters.state_; }

  Dims sizes;
  std::int64_t groups;
  Dims stride, dilation;
  ScalarType dtype;
  Device device;
  /// [C_out, kernel.. * C_in / groups]: a weight for the CPU's kernels, and else a tensor.
  nn::Weight weight = {};
  Tensor matrix = {};
  bool is_winograd = false;
};

}  // namespace plait::detail

namespace plait::nn {
namespace {

using detail::ElementwiseOp;
using detail::FiltersState;
using detail::Operation;
using detail::Temporary;
using detail::WindowAxis;
using detail::Windows;

/// A view [N, spatial.., C].
Tensor channels_last(const Tensor& x) {
  Dims order = 0;
  for (std::int64_t d = 2; d < x.dim(); ++d) order.push_back(d);
  order.push_back(1);
  return x.permute(order);
}

bool suits_winograd(const FiltersState& filters) {
  // With fewer channels the transforms cost more than they save. Layers with more values tend to
  // have few pixels, and to wait for their weights.
  constexpr std::int64_t kLeastChannels = 16;
  constexpr std::int64_t kMostValues = 256 * 256 * 9;
  constexpr std::int64_t kMostDilation = 16;
  const Dims& sizes = filters.sizes;
  return filters.groups == 1 && filters.stride.back() == 1 &&
         filters.dilation.back() <= kMostDilation && (sizes.back() == 3 || sizes.back() >= 5) &&
         sizes[1] % 8 == 0 && std::min(sizes[0], sizes[1]) >= kLeastChannels &&
         TensorSpec{kFloat32, sizes}.numel() <= kMostValues;
}

/// From [C_out, kernel.., C_in] to what `Windows::is_winograd` describes. Each three places along a
/// line are a polynomial, which is taken at 0, 1, -1, 2, -2 and infinity, and scaled.
Tensor at_winograd_points(const Tensor& weight, const Context& context) {
  using detail::kWinogradPoints;
  using detail::kWinogradTaps;
  constexpr float kSixth = 1.F / 6;
  static constexpr float kPowers[kWinogradPoints][kWinogradTaps] = {
      {0.25, 0, 0},
      {-kSixth, -kSixth, -kSixth},
      {-kSixth, kSixth, -kSixth},
      {kSixth / 4, kSixth / 2, kSixth},
      {kSixth / 4, -kSixth / 2, kSixth},
      {0, 0, 1}};
  const std::int64_t added = detail::round_up(weight.size(-2), kWinogradTaps) - weight.size(-2);
  const Tensor triples =
      functional::pad(weight, {0, 0, 0, added}, functional::PadMode::Constant, 0, context)
          .reshape({weight.size(0), -1, kWinogradTaps, weight.size(-1)}, context)
          .transpose(1, 2)
          .flatten(2, -1, context);
  return matmul(plait::from_blob(kPowers[0], {kWinogradPoints, kWinogradTaps}), triples, {context})
      .flatten(1, -1, context);
}

/// `out`, `x` and `residual` are channels-last from here on.
struct Convolution {
  const Operation& call;
  const FiltersState& filters;
  const ConvolveOptions& options;
  Tensor x, residual;
  Windows windows;

  std::int64_t spatial() const { return x.dim() - 2; }
  WindowAxis& axis(std::int64_t i) { return windows.axes[Windows::kAxes - spatial() + i]; }

  void by_kernels(const Tensor& out) {
    const Temporary source(call, x, kFloat32);
    windows.data = static_cast<const std::byte*>(source->data_ptr());
    windows.image_step = detail::byte_stride(*source, -x.dim());
    for (std::int64_t i = 0; i < spatial(); ++i) {
      axis(i).step = detail::byte_stride(*source, i + 1 - x.dim());
    }
    const Tensor rows = out.view({-1, out.size(-1)});
    const Tensor added =
        residual.defined() ? residual.reshape(rows.sizes(), call.context()) : Tensor();
    const Tensor& none = detail::no_tensor();
    const detail::WeightState& weight = detail::WeightState::of(call.name(), filters.weight);
    call.run(detail::LinearPlan{.rows = detail::RowLoop<4>({&rows, &none, &none, &added}),
                                .outputs = out.size(-1),
                                .inputs = weight.sizes[1],
                                .weight = weight.view(),
                                .bias = detail::first_row(options.bias),
                                .activation = options.activation,
                                .activates_last = options.activates_last,
                                .ceiling = options.ceiling.value_or(INFINITY),
                                .windows = &windows},
             {&rows, &*source, &weight.data, &options.bias, &added});
  }

  /// The windows are copied out, some rows of an image at a time.
  void by_products(const Tensor& out) {
    constexpr std::int64_t kMostCopied = 16 << 20;
    Dims sizes = x.sizes();
    for (std::int64_t i = 0; i < spatial(); ++i) {
      const WindowAxis& a = axis(i);
      sizes[i + 1] = std::max((a.outputs - 1) * a.stride + (a.kernel - 1) * a.dilation + 1,
                              a.padding + a.inputs);
    }
    const Temporary padded(call, out.dtype(), sizes);
    Tensor inside = padded->zero_(call.context());
    const Dims steps = padded->strides();
    // [N, groups, outputs.., kernel.., channels]
    Dims shape = {x.size(0), windows.groups};
    Dims strides = {steps[0], windows.channels};
    for (std::int64_t i = 0; i < 2 * spatial(); ++i) {
      const WindowAxis& a = axis(i % spatial());
      const bool is_kernel = i >= spatial();
      if (!is_kernel) inside = inside.narrow(i + 1, a.padding, a.inputs);
      shape.push_back(is_kernel ? a.kernel : a.outputs);
      strides.push_back(
          shape.back() > 1 ? steps[i % spatial() + 1] * (is_kernel ? a.dilation : a.stride) : 0);
    }
    shape.push_back(windows.channels);
    strides.push_back(1);
    call.copy(inside, x);
    const Tensor all = padded->as_strided(shape, strides);
    const std::int64_t depth = filters.matrix.size(1);
    const Tensor right = filters.matrix.view({windows.groups, -1, depth}).transpose(1, 2);
    const std::int64_t rows = detail::ceil_div(kMostCopied, all[0].numel() / out.size(1));
    for (std::int64_t n = 0; n < x.size(0); ++n) {
      for (std::int64_t row = 0; row < out.size(1); row += rows) {
        const Temporary left(call, all[n].slice(1, row, row + rows), out.dtype());
        const Tensor sums =
            out[n].slice(0, row, row + rows).view({-1, windows.groups, right.size(2)});
        call.multiply(out.dtype(), sums.transpose(0, 1), left->view({windows.groups, -1, depth}),
                      right);
      }
    }
    finish(out);
  }

  void finish(const Tensor& out) const {
    const auto add = [&](const Tensor& term) {
      if (term.defined()) call.map(ElementwiseOp::Add, out.dtype(), out, {out, term});
    };
    add(options.bias);
    if (options.activates_last) add(residual);
    if (options.activation == Activation::Relu) {
      call.map(ElementwiseOp::Maximum, out.dtype(), out, {out, 0});
      if (options.ceiling)
        call.map(ElementwiseOp::Minimum, out.dtype(), out, {out, *options.ceiling});
    } else if (options.activation != Activation::None) {
      call.map(detail::operation_of(options.activation), out.dtype(), out, {out});
    }
    if (!options.activates_last) add(residual);
  }
};

}  // namespace

Filters::Filters(const Tensor& weight, const FilterOptions& options, const Context& context) {
  const std::int64_t groups = options.groups;
  Operation call("Filters", context);
  call.input("weight", weight, detail::kFloats | detail::DtypeSet{kInt32, kInt64});
  call.rank("weight", weight, 3, 2 + Windows::kAxes, "[C_out, C_in / groups, 1 to 3 more]");
  if (groups < 1 || weight.size(0) % groups != 0 || weight.numel() == 0 ||
      weight.numel() > INT32_MAX) {
    call.refuse("weight ", weight, " is empty, has 2^31 values or more, or does not make ", groups,
                " groups");
  }
  FiltersState state = {weight.sizes(),
                        groups,
                        per_axis(call, "stride", options.stride, weight.dim() - 2, 1),
                        per_axis(call, "dilation", options.dilation, weight.dim() - 2, 1),
                        weight.dtype(),
                        weight.device()};
  const Tensor moved = channels_last(weight);
  const bool has_kernels = weight.is_cpu() && detail::is_kernel_float(weight.dtype());
  const bool is_depthwise = groups == weight.size(0) && weight.size(1) == 1;
  const bool packs = has_kernels && (groups == 1 || is_depthwise ||
                                     weight.size(0) / groups % detail::kPanelRows == 0);
  const ScalarType type = detail::compute_type(weight.dtype());
  state.is_winograd = has_kernels && options.may_transform && suits_winograd(state);
  if (state.is_winograd) {
    state.weight = Weight(at_winograd_points(moved, context)).packed(context);
  } else if (packs) {
    state.weight = Weight(Temporary(call, moved, type)->flatten(1)).packed(context);
  } else {
    state.matrix = empty(moved.sizes(), {.dtype = type,
                                         .device = weight.device(),
                                         .allocator = context.allocator,
                                         .stream = context.stream})
                       .copy_(moved, context)
                       .flatten(1);
    if (has_kernels) state.weight = Weight(state.matrix);
  }
  detail::release_file_pages(weight);
  state_ = std::make_shared<const FiltersState>(std::move(state));
}

Dims Filters::sizes() const { return state_->sizes; }

void convolve(const Tensor& out, const Tensor& x, const Filters& filters,
              const ConvolveOptions& options, const Context& context) {
  const FiltersState& state = FiltersState::of(filters);
  const std::int64_t spatial = std::ssize(state.sizes) - 2;
  const ScalarType type = detail::compute_type(state.dtype);
  const detail::DtypeSet dtypes = is_floating_type(type) ? detail::kFloats : detail::DtypeSet{type};
  Operation call("convolve", context);
  call.input("x", x, dtypes);
  Operation("convolve", context).input("out", out, dtypes);
  if (x.dim() != spatial + 2 || x.size(1) != state.sizes[1] * state.groups ||
      x.device() != state.device) {
    call.refuse("x ", x, " on ", x.device(), " does not suit filters ", state.sizes, " in ",
                state.groups, " groups on ", state.device);
  }
  if (out.dim() != x.dim() || out.size(0) != x.size(0) || out.size(1) != state.sizes[0]) {
    call.refuse("out ", out, " does not suit x ", x, " and filters ", state.sizes);
  }
  const detail::DtypeSet added =
      state.weight.defined() ? detail::DtypeSet{kFloat32, kFloat16, kBFloat16} : dtypes;
  call.optional_input("bias", options.bias, state.sizes[0], added);
  call.optional_input("residual", options.residual, out.sizes(), added);
  if (options.activation < Activation::None ||
      options.activation > (is_floating_type(type) ? Activation::Silu : Activation::Relu)) {
    call.refuse("no activation of ", type, " has the number ",
                static_cast<int>(options.activation));
  }
  if (options.ceiling && !(options.activation == Activation::Relu && *options.ceiling >= 0 &&
                           is_floating_type(type))) {
    call.refuse("a ceiling needs Relu and floats, and must not be negative");
  }

  const Dims padding = per_axis(call, "padding", options.padding, spatial, 0);
  Convolution job = {call,
                     state,
                     options,
                     channels_last(x),
                     options.residual.defined() ? channels_last(options.residual) : Tensor(),
                     {nullptr, 0, state.groups, state.sizes[1], state.is_winograd}};
  for (std::int64_t i = 0; i < spatial; ++i) {
    if (std::max(x.size(i + 2), out.size(i + 2)) > INT32_MAX) {
      call.refuse("the sizes of ", x, " and ", out, " must be below 2^31");
    }
    job.axis(i) = {x.size(i + 2),   out.size(i + 2),   state.sizes[i + 2],
                   state.stride[i], state.dilation[i], padding[i]};
  }
  call.produce(out, {out.dtype(), out.sizes()}, [&](const Tensor& to) {
    call.write_dense(channels_last(to), type, [&](const Tensor& dense) {
      state.weight.defined() ? job.by_kernels(dense) : job.by_products(dense);
    });
  });
}

}  // namespace plait::nn
