#pragma once

// Between Python's objects and plait's vocabulary.

#include <nanobind/nanobind.h>
#include <plait/tensor.h>

#include <optional>
#include <string_view>

namespace plait {
class Operand;
}

namespace plait::python {

namespace nb = nanobind;

/// A parameter that takes any spelling of a `T`. It is read in the function's body, with the GIL
/// held, because a nanobind caster can refuse an argument but cannot say why.
template <class T>
struct Like {
  nb::handle object;
};

/// plait's object, a string, PyTorch's object, or for a dtype NumPy's or ml_dtypes'.
ScalarType read(Like<ScalarType> dtype);
Device read(Like<Device> device);
Layout read(Like<Layout> layout);
MemoryFormat read(Like<MemoryFormat> format);
/// An integer, or a sequence of them.
Dims read(Like<Dims> dims);
/// `f(2, 3)` and `f((2, 3))` alike.
Dims read(const nb::args& dims);
/// Any number, NumPy's too.
Scalar read(Like<Scalar> value);
/// A plait tensor, or a view of anything that exports DLPack, ready for use on `stream`. Defined in
/// dlpack.cpp.
Tensor read(Like<Tensor> tensor, const Stream& stream);

template <class T>
std::optional<T> read(const std::optional<Like<T>>& argument) {
  return argument ? std::optional(read(*argument)) : std::nullopt;
}

/// The dtype of an array, or of NumPy's scalar. Empty if it has none, or one that plait lacks.
std::optional<ScalarType> dtype_of(nb::handle array);

/// Whether it is a sequence, and neither a string nor an array of rank 0.
bool has_entries(nb::handle object);

/// Whether the class is defined in that package, which need not be imported.
bool is_from(nb::handle type, std::string_view package);

/// Whether `read` would take it for a device and not a dtype.
bool names_device(nb::handle object);

/// Raises TypeError: "expected .., not str".
[[noreturn]] void refuse_type(const char* expected, nb::handle found);

using IntTuple = nb::typed<nb::tuple, int, nb::ellipsis>;
IntTuple to_tuple(const Dims& dims);

/// A bool, int, float or complex.
nb::object to_number(const Scalar& value);

/// A copy of a number or of nested sequences of them. Defined in values.cpp.
Tensor tensor_of_values(nb::handle values, std::optional<ScalarType> dtype);

/// Only name the type of a parameter, for the stubs.
struct Index;
struct NamedTensors;
struct NamedText;
struct NamedValues;
struct NamedWeights;
struct Saveable;
struct Values;

template <class T>
constexpr auto like_name() {
  using nb::detail::const_name;
  if constexpr (std::is_same_v<T, ScalarType>) return const_name("plait.typing.DTypeLike");
  if constexpr (std::is_same_v<T, Device>) return const_name("plait.typing.DeviceLike");
  if constexpr (std::is_same_v<T, Layout>) return const_name("plait.typing.LayoutLike");
  if constexpr (std::is_same_v<T, MemoryFormat>) return const_name("plait.typing.MemoryFormatLike");
  if constexpr (std::is_same_v<T, Dims>) return const_name("plait.typing.DimsLike");
  if constexpr (std::is_same_v<T, Scalar>) return const_name("plait.typing.ScalarLike");
  if constexpr (std::is_same_v<T, Tensor>) return const_name("plait.typing.SupportsDLPack");
  if constexpr (std::is_same_v<T, Operand>) return const_name("plait.typing.Operand");
  if constexpr (std::is_same_v<T, Index>) return const_name("plait.typing.Index");
  if constexpr (std::is_same_v<T, NamedTensors>) return const_name("plait.typing.NamedTensors");
  if constexpr (std::is_same_v<T, NamedText>) return const_name("plait.typing.NamedText");
  if constexpr (std::is_same_v<T, NamedValues>) return const_name("plait.typing.NamedValues");
  if constexpr (std::is_same_v<T, NamedWeights>) return const_name("plait.typing.NamedWeights");
  if constexpr (std::is_same_v<T, Saveable>) return const_name("plait.typing.Saveable");
  if constexpr (std::is_same_v<T, Values>) return const_name("plait.typing.Values");
}

}  // namespace plait::python

template <class T>
struct nanobind::detail::type_caster<plait::python::Like<T>> {
  NB_TYPE_CASTER(plait::python::Like<T>, plait::python::like_name<T>())

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value.object = source;
    return true;
  }
};
