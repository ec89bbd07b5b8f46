#include <plait/quantize.h>

#include "tools/python/binding.h"

namespace plait::python {
namespace {

using MaybeDtype = std::optional<Like<ScalarType>>;
using MaybeLength = std::optional<std::int64_t>;

Reduced reduced(const Granularity& self) {
  const nb::handle type = nb::type<Granularity>();
  if (self.axis()) return nb::make_tuple(type.attr("per_channel"), nb::make_tuple(*self.axis()));
  return nb::make_tuple(type.attr(self.block().empty() ? "per_tensor" : "per_block"),
                        to_tuple(self.block()));
}

void bind_parameters(nb::module_& module) {
  nb::class_<Granularity>(module, "Granularity", "Which values share a scale and a zero point.")
      .def_static("per_tensor", Granularity::per_tensor)
      .def_static("per_channel", Granularity::per_channel, "axis"_a)
      .def_static(
          "per_block", [](const nb::args& sizes) { return Granularity::per_block(read(sizes)); },
          "sizes"_a, "Blocks of the last axes; those at the far edges may be cut short.")
      .def_prop_ro("axis", &Granularity::axis)
      .def_prop_ro("block", [](const Granularity& self) { return to_tuple(self.block()); })
      .def(
          "scale_sizes",
          [](const Granularity& self, Like<Dims> sizes) {
            return to_tuple(self.scale_sizes(read(sizes)));
          },
          "sizes"_a, "The sizes of the scales for values of these sizes.")
      .def(
          "__eq__", [](const Granularity& a, const Granularity& b) { return a == b; },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__",
           [](const Granularity& self) { return std::hash<std::string>{}(to_string(self)); })
      .def("__reduce__", reduced)
      .def("__repr__", [](const Granularity& self) { return to_string(self); });

  nb::class_<QuantParams>(module, "QuantParams", "A code stands for (code - zero_point) * scale.")
      .def(
          "__init__",
          [](QuantParams* self, const Tensor& scale, const std::optional<Tensor>& zero_point,
             const std::optional<Granularity>& granularity) {
            new (self) QuantParams{scale, zero_point.value_or(Tensor()),
                                   granularity.value_or(Granularity())};
          },
          "scale"_a, "zero_point"_a = nb::none(), "granularity"_a = nb::none())
      .def_prop_ro("scale", [](const QuantParams& self) { return self.scale; })
      .def_prop_ro(
          "zero_point",
          [](const QuantParams& self) {
            return self.zero_point.defined() ? std::optional(self.zero_point) : std::nullopt;
          },
          "None where all are 0.")
      .def_prop_ro("granularity", [](const QuantParams& self) { return self.granularity; })
      .def("__reduce__", [](nb::handle_t<QuantParams> self) -> Reduced {
        return nb::make_tuple(
            self.type(),
            nb::make_tuple(self.attr("scale"), self.attr("zero_point"), self.attr("granularity")));
      });
}

/// `Scaling` is what C++ takes to describe the codes: a `QuantParams`, or a scale and a zero point.
template <class... Scaling>
Tensor quantized(const Context& context, const Tensor& values, Like<ScalarType> dtype,
                 Scaling... scaling) {
  const ScalarType codes = read(dtype);
  return without_gil([&] { return quantize(values, codes, scaling..., context); });
}

template <class... Scaling>
void def_dequantize(nb::module_& module, const auto&... names) {
  def_with_context(
      module, "dequantize",
      +[](const Context& context, const Tensor& codes, Scaling... scaling, MaybeDtype dtype,
          MaybeLength length) {
        const DequantizeOptions options = {read(dtype).value_or(kFloat32), length};
        return without_gil([&] { return dequantize(codes, scaling..., options, context); });
      },
      "codes"_a, names..., "dtype"_a = nb::none(), "length"_a = nb::none(),
      "(code - zero_point) * scale. `length` is the last size, for packed rows that end mid-byte.");
}

QuantParams chosen(const Context& context, const Tensor& values, Like<ScalarType> dtype,
                   const std::optional<Granularity>& granularity, std::optional<bool> symmetric) {
  const ScalarType codes = read(dtype);
  const QuantParamsOptions options = {granularity.value_or(Granularity()), symmetric};
  return without_gil([&] { return choose_quant_params(values, codes, options, context); });
}

}  // namespace

void bind_quantize(nb::module_& module) {
  bind_parameters(module);
  const char* doc = "The codes of `values` in a quantized or float8 dtype. They saturate.";
  def_with_context(module, "quantize", &quantized<const QuantParams&>, "values"_a, "dtype"_a,
                   "params"_a, doc);
  def_with_context(module, "quantize", &quantized<double, std::int64_t>, "values"_a, "dtype"_a,
                   "scale"_a, "zero_point"_a = 0, doc);
  def_dequantize<const QuantParams&>(module, "params"_a);
  def_dequantize<double, std::int64_t>(module, "scale"_a, "zero_point"_a = 0);
  def_with_context(module, "choose_quant_params", chosen, "values"_a, "dtype"_a,
                   "granularity"_a = nb::none(), "symmetric"_a = nb::none(),
                   "The smallest scales at which the codes cover `values` and 0.");
}

}  // namespace plait::python
