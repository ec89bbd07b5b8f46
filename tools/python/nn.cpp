#include <nanobind/stl/variant.h>
#include <plait/nn/ops.h>

#include "tools/python/binding.h"
#include "tools/python/modes.h"

namespace plait::python {
namespace {

using In = const Tensor&;
using Maybe = const std::optional<Tensor>&;
using Text = const std::string&;
using AnyWeight = const std::variant<Tensor, nn::Weight>&;

Tensor or_undefined(Maybe tensor) { return tensor.value_or(Tensor()); }

/// Defines `function`, which writes to its second parameter, so that it returns that tensor.
template <class... Args, class... Extra>
void def_op(nb::module_& module, const char* name, void (*function)(const Context&, In, Args...),
            const Extra&... extra) {
  module.def(
      name,
      [function](const nb::typed<nb::object, Tensor>& out, Args... args,
                 const std::optional<Stream>& stream, bool non_blocking) {
        if (!nb::isinstance<Tensor>(out)) refuse_type("a plait.Tensor for out", out);
        const auto& destination = nb::cast<const Tensor&>(out);
        Signals signals;
        const Context context = context_of(stream, std::nullopt, non_blocking, signals);
        without_gil([&] { function(context, destination, args...); });
        return out;
      },
      "out"_a, extra..., nb::kw_only(), "stream"_a = nb::none(), "non_blocking"_a = false);
}

/// For an operation whose parameters are the same as in C++.
template <auto kOperation, class... Args>
void plain(const Context& context, In out, Args... args) {
  kOperation(out, args..., context);
}

void embedding(const Context& context, In out, AnyWeight table, In ids) {
  std::visit([&](const auto& given) { nn::embedding(out, given, ids, context); }, table);
}

void linear(const Context& context, In out, In x, AnyWeight weight, Maybe bias, Text activation,
            Maybe multiplier, Maybe residual, Text precision) {
  const nn::LinearOptions options = linear_options(
      or_undefined(bias), activation, or_undefined(multiplier), or_undefined(residual), precision);
  const Tensor* const tensor = std::get_if<Tensor>(&weight);
  if (tensor != nullptr && activation == "none" && !multiplier && !residual &&
      precision == "exact") {
    return nn::linear(out, x, *tensor, options.bias, context);  // whose errors name `linear`
  }
  nn::linear(out, x, tensor != nullptr ? nn::Weight(*tensor) : std::get<nn::Weight>(weight),
             options, context);
}

void layer_norm(const Context& context, In out, In x, Maybe weight, Maybe bias, double eps) {
  nn::layer_norm(out, x, or_undefined(weight), or_undefined(bias), eps, context);
}

void rms_norm(const Context& context, In out, In x, Maybe weight, double eps) {
  nn::rms_norm(out, x, or_undefined(weight), eps, context);
}

void rope(const Context& context, In out, In x, In positions, double theta, bool interleaved,
          Maybe divisors, double magnitude) {
  nn::rope(out, x, positions, {theta, interleaved, or_undefined(divisors), magnitude}, context);
}

void attention(const Context& context, In out, In query, In key, In value, bool causal,
               Maybe key_mask, std::optional<double> scale, Maybe bias,
               std::optional<std::int64_t> sliding_window, std::optional<double> softcap) {
  nn::attention(
      out, query, key, value,
      {causal, or_undefined(key_mask), scale, or_undefined(bias), sliding_window, softcap},
      context);
}

void gelu(const Context& context, In out, In x, bool approximate) {
  nn::gelu(out, x, {approximate}, context);
}

}  // namespace

void bind_nn(nb::module_& module) {
  nb::module_ ops = module.def_submodule(
      "nn", "The operations of a transformer. Each writes to `out`, and returns it.");
  bind_weight(ops);
  def_op(ops, "embedding", embedding, "table"_a, "ids"_a,
         "The rows of `table` [V, D] that the int32 or int64 `ids` name.");
  def_op(ops, "linear", linear, "x"_a, "weight"_a, "bias"_a = nb::none(), "activation"_a = "none",
         "multiplier"_a = nb::none(), "residual"_a = nb::none(), "precision"_a = "exact",
         "activation(x @ weight.T + bias) * multiplier + residual; the last two may be `out`.\n\n"
         "For a weight stored as [K, N], pass its transposed view. The activation is none, relu, "
         "gelu, gelu_tanh or silu. The precision is exact, or fast, which may round x.");
  def_op(ops, "layer_norm", layer_norm, "x"_a, "weight"_a = nb::none(), "bias"_a = nb::none(),
         "eps"_a = 1e-5, "(x - mean) / sqrt(variance + eps) * weight + bias, along the last axis.");
  def_op(ops, "rms_norm", rms_norm, "x"_a, "weight"_a = nb::none(), "eps"_a = 1e-6,
         "x / sqrt(mean(x * x) + eps) * weight, along the last axis.");
  def_op(ops, "rope", rope, "x"_a, "positions"_a, "theta"_a = nn::RopeOptions().theta,
         "interleaved"_a = false, "divisors"_a = nb::none(), "magnitude"_a = 1.0,
         "Rotary position embedding along the last axis; `positions` broadcasts to the others.");
  def_op(ops, "attention", attention, "query"_a, "key"_a, "value"_a, "causal"_a = false,
         "key_mask"_a = nb::none(), "scale"_a = nb::none(), "bias"_a = nb::none(),
         "sliding_window"_a = nb::none(), "softcap"_a = nb::none(),
         "For [batch,] heads, positions, size. The causal mask aligns to the last key.");
  def_op(ops, "softmax", plain<nn::softmax, In>, "x"_a, "Along the last axis.");
  def_op(ops, "gelu", gelu, "x"_a, "approximate"_a = false,
         "With `approximate`, the tanh formula.");
  def_op(ops, "silu", plain<nn::silu, In>, "x"_a, "x * sigmoid(x)");
  def_op(ops, "add", plain<nn::add, In, In>, "a"_a, "b"_a, "Both broadcast to `out`.");
  def_op(ops, "mul", plain<nn::mul, In, In>, "a"_a, "b"_a, "Both broadcast to `out`.");
  def_op(ops, "sum", plain<nn::sum, In, std::int64_t>, "x"_a, "dim"_a,
         "`out` lacks the axis `dim`, or has it with size 1.");
  def_op(ops, "l2_normalize", plain<nn::l2_normalize, In, double>, "x"_a, "eps"_a = 1e-12,
         "x / max(norm(x), eps), along the last axis.");
  def_op(ops, "argmax", plain<nn::argmax, In>, "x"_a,
         "The first largest along the last axis, as int64. NaN counts as the largest.");
}

}  // namespace plait::python
