#include "tools/python/arguments.h"

#include <nanobind/stl/string.h>
#include <plait/message.h>

#include <string>

namespace plait::python {
namespace {

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// A lone surrogate, which UTF-8 cannot hold, is escaped, so that it reaches the parser's message.
std::string text_of(nb::handle object) {
  const auto bytes =
      nb::borrow<nb::bytes>(nb::str(object).attr("encode")("utf-8", "backslashreplace"));
  return {bytes.c_str(), bytes.size()};
}

/// PyTorch's objects print as names that plait's parsers take.
template <class T>
T read_named(nb::handle object, const char* expected, T (*parse)(std::string_view)) {
  if (nb::isinstance<T>(object) && !PyLong_Check(object.ptr())) return nb::cast<T>(object);
  if (!nb::isinstance<nb::str>(object) && !is_from(object.type(), "torch")) {
    refuse_type(expected, object);
  }
  return parse(text_of(object));
}

Scalar read_integer(nb::handle object) {
  const nb::object integer = checked(PyNumber_Index(object.ptr()));
  if (std::int64_t value = 0; nb::try_cast(integer, value)) return value;
  if (std::uint64_t value = 0; nb::try_cast(integer, value)) return value;
  fail(ErrorCode::OutOfRange, "Scalar", "the integer does not fit in 64 bits; pass it as a float");
}

std::int64_t read_dimension(nb::handle object) {
  if (!PyIndex_Check(object.ptr()) || PyBool_Check(object.ptr())) refuse_type("an integer", object);
  std::int64_t value = 0;
  if (!nb::try_cast(checked(PyNumber_Index(object.ptr())), value)) {
    fail(ErrorCode::InvalidArgument, "Dims", "a size, stride or dim does not fit in int64");
  }
  return value;
}

}  // namespace

void refuse_type(const char* expected, nb::handle found) {
  const std::string name = text_of(found.type().attr("__name__"));
  throw nb::type_error(join_text("expected ", expected, ", not ", name).c_str());
}

ScalarType read(Like<ScalarType> dtype) {
  const nb::handle object = dtype.object;
  if (!nb::isinstance<ScalarType>(object)) {
    if (object.is_type() && (is_from(object, "numpy") || is_from(object, "ml_dtypes"))) {
      return parse_scalar_type(text_of(nb::module_::import_("numpy").attr("dtype")(object)));
    }
    // A byte order that is not the machine's prints as `>f4`, which is no name of plait's.
    if (is_from(object.type(), "numpy")) return parse_scalar_type(text_of(object));
  }
  return read_named(object, "a dtype or its name", parse_scalar_type);
}

Device read(Like<Device> device) {
  return read_named(device.object, "a device or its name", parse_device);
}

Layout read(Like<Layout> layout) {
  return read_named(layout.object, "a layout or its name", parse_layout);
}

MemoryFormat read(Like<MemoryFormat> format) {
  return read_named(format.object, "a memory format or its name", parse_memory_format);
}

std::optional<ScalarType> dtype_of(nb::handle array) try {
  return parse_scalar_type(text_of(nb::getattr(array, "dtype", nb::none())));
} catch (const ParseError&) {
  return std::nullopt;
}

bool has_entries(nb::handle object) {
  return PySequence_Check(object.ptr()) && !PyUnicode_Check(object.ptr()) &&
         !nb::int_(0).equal(nb::getattr(object, "ndim", nb::none()));
}

bool is_from(nb::handle type, std::string_view package) {
  const std::string module = text_of(nb::getattr(type, "__module__", nb::none()));
  return module.substr(0, module.find('.')) == package;
}

bool names_device(nb::handle object) {
  if (!nb::isinstance<nb::str>(object)) {
    return nb::isinstance<Device>(object) || text_of(object.type().attr("__name__")) == "device";
  }
  const std::string name = text_of(object.attr("lower")());
  return name.find("cpu") != std::string::npos || name.find("cuda") != std::string::npos;
}

Dims read(Like<Dims> dims) {
  PyObject* const object = dims.object.ptr();
  if (PyUnicode_Check(object) || PyBytes_Check(object)) refuse_type("integers", object);
  // Asking a tuple for its `ndim` would slow every view.
  if (!PyTuple_Check(object) && !has_entries(object)) return read_dimension(object);
  Dims result;
  for (const nb::handle entry : dims.object) {
    if (result.size() == kMaxRank) {
      fail(ErrorCode::InvalidArgument, "Dims", nb::len(object), " axes are more than the limit of ",
           kMaxRank);
    }
    result.push_back(read_dimension(entry));
  }
  return result;
}

Dims read(const nb::args& dims) {
  return dims.size() == 1 ? read(Like<Dims>{dims[0]}) : read(Like<Dims>{dims});
}

Scalar read(Like<Scalar> value) {
  nb::object number = nb::borrow(value.object);
  // NumPy's scalars and one-element tensors know which of Python's types holds them exactly.
  const bool is_plain = PyLong_CheckExact(number.ptr()) || PyFloat_Check(number.ptr());
  if (!is_plain && nb::hasattr(number, "item")) number = number.attr("item")();
  PyObject* const object = number.ptr();
  if (PyBool_Check(object)) return object == Py_True;
  if (PyIndex_Check(object)) return read_integer(object);
  if (PyComplex_Check(object)) {
    return ComplexDouble(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
  }
  // float() would drop the imaginary part of NumPy's clongdouble.
  if (!PyFloat_Check(object) && nb::hasattr(number, "__complex__")) {
    const nb::object both = number.attr("__complex__")();
    if (PyComplex_ImagAsDouble(both.ptr()) != 0) return read(Like<Scalar>{both});
    return PyComplex_RealAsDouble(both.ptr());
  }
  if (!PyNumber_Check(object)) refuse_type("a number", object);
  return PyFloat_AsDouble(checked(PyNumber_Float(object)).ptr());
}

IntTuple to_tuple(const Dims& dims) {
  nb::list entries;
  for (const std::int64_t entry : dims) entries.append(entry);
  return nb::borrow<IntTuple>(nb::tuple(entries));
}

nb::object to_number(const Scalar& value) {
  const ScalarType held = value.scalar_type();
  if (held == kBool) return nb::bool_(value.to<bool>());
  if (held == kInt64) return nb::int_(value.to<std::int64_t>());
  if (held == kUInt64) return nb::int_(value.to<std::uint64_t>());
  if (held == kFloat64) return nb::float_(value.to<double>());
  const auto number = value.to<ComplexDouble>();
  return checked(PyComplex_FromDoubles(number.real(), number.imag()));
}

}  // namespace plait::python
