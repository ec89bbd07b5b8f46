#include <plait/nn/weight.h>

#include "tools/python/binding.h"

namespace plait::python {
namespace {

using nn::Weight;
using Text = const std::string&;

void construct(const Context& context, Weight* self, const Tensor& codes,
               const QuantParams& params) {
  new (self) Weight(without_gil([&] { return Weight(codes, params, context); }));
}

Weight quantized(const Tensor& values, Text format, const std::optional<Stream>& stream,
                 std::optional<std::shared_ptr<Allocator>> allocator) {
  Signals signals;
  const Context context = context_of(stream, std::move(allocator), false, signals);
  return without_gil(
      [&] { return Weight::quantize(values, nn::parse_weight_format(format), context); });
}

Tensor dequantized(const Context& context, const Weight& self,
                   std::optional<Like<ScalarType>> dtype) {
  const ScalarType type = read(dtype).value_or(kFloat32);
  return without_gil([&] { return self.dequantize(type, context); });
}

Weight moved(const Context& context, const Weight& self, Like<Device> device) {
  const Device target = read(device);
  return without_gil([&] { return self.to(target, context); });
}

template <auto kMethod>
auto released(const Context& context, const Weight& self) {
  return without_gil([&] { return (self.*kMethod)(context); });
}

std::optional<nb::typed<nb::tuple, int, int>> block_size(Text format) {
  const auto block = nn::block_size(nn::parse_weight_format(format));
  if (!block) return std::nullopt;
  return nb::make_tuple(block->values, block->bytes);
}

Weight restored(const Tensor& data, Text format, bool is_packed) {
  const nn::WeightFormat parsed = nn::parse_weight_format(format);
  const Weight weight = nn::block_size(parsed) ? Weight::from_blocks(data, parsed) : Weight(data);
  return is_packed ? without_gil([&] { return weight.packed(); }) : weight;
}

Reduced reduced(const Weight& self) {
  if (self.format() == nn::WeightFormat::Scaled) {
    throw nb::type_error("cannot pickle a scaled Weight; send its codes and their QuantParams");
  }
  return nb::make_tuple(nb::type<Weight>().attr("_restore"),
                        nb::make_tuple(without_gil([&] { return self.data(); }),
                                       to_string(self.format()), self.is_packed()));
}

}  // namespace

void bind_weight(nb::module_& ops) {
  nb::class_<Weight> weight(ops, "Weight",
                            "A matrix [N, K] that never changes, dense or quantized. It shares the "
                            "memory of the tensors that it is made from.");
  weight.def(nb::init<const Tensor&>(), "matrix"_a, "float32, float16 or bfloat16.");
  def_with_context(weight, "__init__", construct, "codes"_a, "params"_a,
                   "What plait.dequantize gives for 8-bit codes, kept at a byte for each value.");
  weight
      .def_static(
          "from_blocks",
          [](const Tensor& blocks, Text format) {
            return Weight::from_blocks(blocks, nn::parse_weight_format(format));
          },
          "blocks"_a, "format"_a, "`blocks` is uint8 [N, bytes of a row], as in a GGUF file.")
      .def_static("quantize", quantized, "values"_a, "format"_a, nb::kw_only(),
                  "stream"_a = nb::none(), "allocator"_a = nb::none(),
                  "To q8_0, q4_0, q4_k or q6_k. The last size must be a multiple of the block's.")
      .def_prop_ro(
          "format", [](const Weight& self) { return to_string(self.format()); },
          "dense, scaled, or a format of blocks such as q4_k.")
      .def_prop_ro("shape", [](const Weight& self) { return to_tuple(self.sizes()); })
      .def_prop_ro("device", &Weight::device)
      .def_prop_ro("nbytes", &Weight::nbytes, "With its scales.")
      .def("size", [](const Weight& self) { return to_tuple(self.sizes()); })
      .def("size", &Weight::size, "dim"_a)
      .def("is_packed", &Weight::is_packed)
      .def("__reduce__", reduced)
      .def_static("_restore", restored)
      .def("__repr__", [](const Weight& self) { return "Weight(" + to_string(self) + ")"; });
  def_with_context(weight, "dequantize", dequantized, "dtype"_a = nb::none(),
                   "The values, which are exact in float32.");
  def_with_context(weight, "data", released<&Weight::data>,
                   "The matrix, codes or blocks that it was made from, read-only.");
  def_with_context(weight, "packed", released<&Weight::packed>,
                   "The same values, in the order in which the CPU multiplies them fastest.");
  def_with_context(weight, "to", moved, "device"_a);
  ops.def("block_size", block_size, "format"_a,
          "The values and the bytes of a block; None for dense and scaled.");
}

}  // namespace plait::python
