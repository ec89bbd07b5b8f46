#include <plait/nn/codes.h>
#include <plait/nn/weight.h>
#include <plait/ops/elementwise.h>

#include "core/src/backend/backend.h"
#include "core/src/matmul/plan.h"
#include "core/src/nn/call.h"
#include "core/src/quant/weight_state.h"

namespace plait::nn {
namespace {

constexpr const char* kOperation = "linear";

void multiply(const detail::Call& call, const Tensor& out, const Tensor& x,
              const detail::WeightState& weight, const LinearOptions& options,
              const Context& context, const Codes* codes = nullptr) {
  call.input("x", x, codes != nullptr ? detail::DtypeRule::Codes : detail::DtypeRule::Floats);
  call.rank("x", x, 1, kMaxRank, "[.., K]");
  call.depth("x", x);
  call.matrix("weight", weight, "[N, K]");
  const std::int64_t outputs = weight.sizes[0];
  if (weight.sizes[1] != x.size(-1)) {
    const bool is_turned = outputs == x.size(-1) && weight.format == WeightFormat::Dense;
    call.refuse("x ", x, " needs a weight of [N, ", x.size(-1), "], not ", weight,
                is_turned ? "; pass weight.transpose(0, 1)" : "");
  }
  call.output_sizes(detail::with_size(x.sizes(), -1, outputs));
  call.optional_vector("bias", options.bias, outputs);
  if (options.activation < Activation::None || options.activation > Activation::Silu) {
    call.refuse("no activation has the number ", static_cast<int>(options.activation));
  }
  const auto like_output = [&](const char* name, const Tensor& tensor) {
    if (!tensor.defined()) return Tensor();
    call.input(name, tensor, detail::DtypeRule::Floats, detail::Aliasing::MayBeOutput);
    call.broadcasts(name, tensor, out.sizes());
    return tensor.expand(out.sizes());
  };
  const Tensor multiplier = like_output("multiplier", options.multiplier);
  const Tensor residual = like_output("residual", options.residual);
  if (out.numel() == 0) return;
  detail::LinearPlan plan = {detail::RowLoop<4>({&out, &x, &multiplier, &residual}),
                             outputs,
                             x.size(-1),
                             weight.view(),
                             detail::first_row(options.bias),
                             options.activation,
                             options.precision};
  if (codes != nullptr) {
    plan.scale = static_cast<float>(codes->scale);
    plan.zero_point = codes->zero_point;
  }
  execute(plan, {kOperation,
                 {&out, &x, &weight.data, &weight.scales, &weight.zero_points, &options.bias,
                  &multiplier, &residual},
                 context});
}

}  // namespace

void linear(const Tensor& out, const Tensor& x, const Tensor& weight, const Tensor& bias,
            const Context& context) {
  const detail::Call call(kOperation, out);
  multiply(call, out, x, call.dense("weight", weight), {.bias = bias}, context);
}

void linear(const Tensor& out, const Tensor& x, const Weight& weight, const LinearOptions& options,
            const Context& context) {
  const detail::Call call(kOperation, out);
  multiply(call, out, x, detail::WeightState::of(kOperation, weight), options, context);
}

void linear_of_codes(const Tensor& out, const Codes& x, const Weight& weight,
                     const LinearOptions& options, const Context& context) {
  const detail::Call call(kOperation, out);
  const detail::WeightState& state = detail::WeightState::of(kOperation, weight);
  call.input("x", x.codes, detail::DtypeRule::Codes);
  const std::int64_t lowest = x.codes.dtype() == kInt8 ? INT8_MIN : 0;
  if (x.zero_point < lowest || x.zero_point > lowest + UINT8_MAX) {
    call.refuse("the zero point ", x.zero_point, " is no code of ", x.codes);
  }
  if (state.is_packed && state.format == WeightFormat::Scaled &&
      is_integral_type(state.data.dtype()) && state.scales.size(1) == 1) {
    return multiply(call, out, x.codes.contiguous(context), state, options, context, &x);
  }
  const Tensor values = x.codes.to(kFloat32, context);
  plait::sub(values, x.zero_point, {context, values});
  multiply(call, out, plait::mul(values, x.scale, {context, values}), state, options, context);
}

}  // namespace plait::nn
