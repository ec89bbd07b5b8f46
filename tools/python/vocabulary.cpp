// Dtypes, devices, layouts, memory formats and specs, and the questions that need no tensor.

#include <nanobind/stl/string_view.h>
#include <plait/geometry.h>

#include "tools/python/binding.h"

namespace plait::python {
namespace {

/// Prints the members as C++ does, and as constants of the module.
template <class Enum>
nb::enum_<Enum> named_enum(nb::module_& module, const char* name) {
  nb::enum_<Enum> type(module, name);
  type.def("__str__", [](Enum value) { return to_string(value); });
  type.def("__repr__", [](Enum value) { return "plait." + to_string(value); });
  return type;
}

template <class Enum>
void add_member(nb::module_& module, nb::enum_<Enum>& type, const char* name, Enum value) {
  type.value(name, value);
  if (to_string(value) != "bool") module.attr(to_string(value).c_str()) = value;  // see __init__.py
}

/// Equality, hashing, printing and pickling, for a type that is made from its own text.
template <class T>
void add_value_semantics(nb::class_<T>& type) {
  type.def(
          "__eq__", [](const T& a, const T& b) { return a == b; }, nb::is_operator(),
          nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](const T& value) { return std::hash<T>{}(value); })
      .def("__str__", [](const T& value) { return to_string(value); })
      .def("__repr__",
           [](nb::handle self) { return nb::str("{}('{}')").format(nb::inst_name(self), self); })
      .def("__reduce__", [](nb::handle self) {
        return Reduced(nb::make_tuple(self.type(), nb::make_tuple(nb::str(self))));
      });
}

void bind_dtypes(nb::module_& module) {
  auto dtypes = named_enum<ScalarType>(module, "ScalarType");
#define PLAIT_ROW(enumerator, constant, ...) add_member(module, dtypes, #enumerator, constant);
  PLAIT_FOR_EACH_SCALAR_TYPE(PLAIT_ROW)
#undef PLAIT_ROW

  const auto def_trait = [&](const char* name, auto trait) {
    module.def(
        name, [trait](Like<ScalarType> dtype) { return trait(read(dtype)); }, "dtype"_a);
  };
  def_trait("element_size", element_size);
  def_trait("element_alignment", element_alignment);
  def_trait("is_floating_type", is_floating_type);
  def_trait("is_float8_type", is_float8_type);
  def_trait("is_integral_type", is_integral_type);
  def_trait("is_complex_type", is_complex_type);
  def_trait("is_quantized_type", is_quantized_type);
  def_trait("is_bits_type", is_bits_type);
  def_trait("is_numeric_type", is_numeric_type);
  def_trait("is_signed_type", is_signed_type);
  def_trait("to_real_type", to_real_type);
  def_trait("short_name", short_name);
  module.def(
      "can_convert",
      [](Like<ScalarType> from, Like<ScalarType> to) { return can_convert(read(from), read(to)); },
      "source"_a, "target"_a, "Whether copy_ accepts the pair.");
  module.def(
      "promote_types",
      [](Like<ScalarType> a, Like<ScalarType> b) { return promote_types(read(a), read(b)); }, "a"_a,
      "b"_a, "The dtype that cat and stack give a mix of the two, by PyTorch's rules.");
  module.def("parse_scalar_type", parse_scalar_type, "text"_a);
}

void bind_devices(nb::module_& module) {
  nb::enum_<DeviceType>(module, "DeviceType")
      .value("CPU", DeviceType::CPU)
      .value("CUDA", DeviceType::CUDA)
      .def("__str__", [](DeviceType type) { return to_string(type); })
      // In PyTorch it is a string, and `x.device.type == "cuda"` must not be silently false.
      .def(
          "__eq__",
          [](nb::handle self, nb::handle other) {
            return self.is(other) || (nb::isinstance<nb::str>(other) && nb::str(self).equal(other));
          },
          nb::is_method(), "other"_a.none(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](DeviceType type) { return nb::hash(nb::cast(to_string(type))); });
  nb::class_<Device> device(module, "Device", "`cpu`, `cuda:N`, or `cuda` for the current GPU.");
  device
      .def(
          "__init__", [](Device* self, Like<Device> name) { new (self) Device(read(name)); },
          "device"_a)
      .def_static("cpu", Device::cpu)
      .def_static(
          "cuda",
          [](std::optional<int> index) { return index ? Device::cuda(*index) : Device::cuda(); },
          "index"_a = nb::none())
      .def_prop_ro("type", &Device::type)
      .def_prop_ro("index", &Device::index)
      .def_prop_ro("is_cpu", &Device::is_cpu)
      .def_prop_ro("is_cuda", &Device::is_cuda);
  add_value_semantics(device);
  module.def("parse_device", parse_device, "text"_a);
}

void bind_layouts(nb::module_& module) {
  auto layouts = named_enum<Layout>(module, "Layout");
  add_member(module, layouts, "Strided", Layout::Strided);
  add_member(module, layouts, "Sparse", Layout::Sparse);
  add_member(module, layouts, "Mkldnn", Layout::Mkldnn);
  module.def("parse_layout", parse_layout, "text"_a);

  auto formats = named_enum<MemoryFormat>(module, "MemoryFormat");
  add_member(module, formats, "Contiguous", MemoryFormat::Contiguous);
  add_member(module, formats, "Preserve", MemoryFormat::Preserve);
  add_member(module, formats, "ChannelsLast", MemoryFormat::ChannelsLast);
  add_member(module, formats, "ChannelsLast3d", MemoryFormat::ChannelsLast3d);
  module.def("parse_memory_format", parse_memory_format, "text"_a);
}

void bind_specs(nb::module_& module) {
  nb::class_<TensorSpec> spec(module, "TensorSpec", "A dtype and sizes, printed `f32[2, 3]`.");
  spec.def(
          "__init__",
          [](TensorSpec* self, std::string_view text) {
            new (self) TensorSpec(parse_tensor_spec(text));
          },
          "text"_a)
      .def(
          "__init__",
          [](TensorSpec* self, Like<ScalarType> dtype, Like<Dims> sizes) {
            new (self) TensorSpec{read(dtype), read(sizes)};
          },
          "dtype"_a, "sizes"_a)
      .def_prop_ro("dtype", [](const TensorSpec& self) { return self.dtype; })
      .def_prop_ro("sizes", [](const TensorSpec& self) { return to_tuple(self.sizes); })
      .def_prop_ro("nbytes", &TensorSpec::nbytes)
      .def("numel", &TensorSpec::numel);
  add_value_semantics(spec);
  module.def("parse_tensor_spec", parse_tensor_spec, "text"_a);
}

void bind_geometry(nb::module_& module) {
  using Format = std::optional<Like<MemoryFormat>>;
  module.def(
      "contiguous_strides",
      [](Like<Dims> sizes, Format format) {
        return to_tuple(
            contiguous_strides(read(sizes), read(format).value_or(MemoryFormat::Contiguous)));
      },
      "sizes"_a, "memory_format"_a = nb::none());
  module.def(
      "is_contiguous",
      [](Like<Dims> sizes, Like<Dims> strides, Format format) {
        return is_contiguous(read(sizes), read(strides),
                             read(format).value_or(MemoryFormat::Contiguous));
      },
      "sizes"_a, "strides"_a, "memory_format"_a = nb::none(),
      "Ignores axes of size 1. An empty tensor is contiguous.");
  module.def(
      "infer_sizes",
      [](Like<Dims> sizes, std::int64_t numel) {
        return to_tuple(infer_sizes(read(sizes), numel));
      },
      "sizes"_a, "numel"_a, "Replaces the one -1 that `sizes` may hold.");
  module.def(
      "broadcast_sizes",
      [](Like<Dims> a, Like<Dims> b) { return to_tuple(broadcast_sizes(read(a), read(b))); }, "a"_a,
      "b"_a);
}

}  // namespace

void bind_vocabulary(nb::module_& module) {
  bind_dtypes(module);
  bind_devices(module);
  bind_layouts(module);
  bind_specs(module);
  bind_geometry(module);
}

}  // namespace plait::python
