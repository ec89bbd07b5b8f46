#include "tools/python/gguf_metadata.h"

#include <plait/message.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <span>
#include <vector>

namespace plait::python {
namespace {

using io::GgufType;
using io::GgufValue;

// Bytes that are not UTF-8 become lone surrogates, and those bytes again when they are written.
constexpr const char* kTextErrors = "surrogateescape";
// More than a file may have; it stops a list that holds itself.
constexpr int kMaxDepth = 64;

std::optional<GgufType> find_type(std::string_view name) {
  for (int number = 0; number <= static_cast<int>(GgufType::Float64); ++number) {
    if (to_string(static_cast<GgufType>(number)) == name) return static_cast<GgufType>(number);
  }
  return std::nullopt;
}

bool is_list(nb::handle value) {
  return nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value);
}

bool is_text(nb::handle value) {
  return nb::isinstance<nb::str>(value) || nb::isinstance<nb::bytes>(value);
}

template <class T>
std::optional<GgufValue> try_number(nb::handle value) {
  T number = {};
  if (!nb::try_cast(value, number)) return std::nullopt;
  return GgufValue(number);
}

/// Empty if it is not of that kind, or is out of range.
std::optional<GgufValue> try_scalar(nb::handle value, GgufType type) {
  switch (type) {
    case GgufType::UInt8:
      return try_number<std::uint8_t>(value);
    case GgufType::Int8:
      return try_number<std::int8_t>(value);
    case GgufType::UInt16:
      return try_number<std::uint16_t>(value);
    case GgufType::Int16:
      return try_number<std::int16_t>(value);
    case GgufType::UInt32:
      return try_number<std::uint32_t>(value);
    case GgufType::Int32:
      return try_number<std::int32_t>(value);
    case GgufType::UInt64:
      return try_number<std::uint64_t>(value);
    case GgufType::Int64:
      return try_number<std::int64_t>(value);
    case GgufType::Bool:
      return try_number<bool>(value);
    case GgufType::Float64:
      return try_number<double>(value);
    case GgufType::Float32: {
      double wide = 0;
      const bool fits =
          nb::try_cast(value, wide) && (std::isinf(wide) || !(std::abs(wide) > FLT_MAX));
      return fits ? std::optional<GgufValue>(static_cast<float>(wide)) : std::nullopt;
    }
    case GgufType::String: {
      if (!is_text(value)) break;
      const nb::bytes bytes = nb::isinstance<nb::bytes>(value)
                                  ? nb::borrow<nb::bytes>(value)
                                  : nb::bytes(value.attr("encode")("utf-8", kTextErrors));
      return std::string(bytes.c_str(), bytes.size());
    }
    case GgufType::Array:
      break;
  }
  return std::nullopt;
}

/// The first type that holds them all. llama.cpp wants a size as a uint32, but its arrays as int32.
GgufType choose_type(std::span<const nb::object> values, bool are_elements) {
  using enum GgufType;
  for (const GgufType type :
       {String, Bool, are_elements ? Int32 : UInt32, Int32, Int64, UInt64, Float32, Float64}) {
    if (std::ranges::all_of(values,
                            [&](nb::handle x) { return try_scalar(x, type).has_value(); })) {
      return type;
    }
  }
  refuse_type("a number, a string, or a list of one kind of them as metadata", values.back());
}

/// `type` is that of the numbers or strings, however deep they lie.
GgufValue read_value(nb::object value, std::optional<GgufType> type, int depth) {
  if (nb::isinstance<GgufValue>(value)) return nb::cast<GgufValue>(value);
  if (depth > kMaxDepth)
    fail(ErrorCode::Unsupported, "GgufValue", "the lists are nested too deeply");
  if (nb::hasattr(value, "tolist")) {
    if (const std::optional<ScalarType> dtype = dtype_of(value); dtype && !type)
      type = find_type(to_string(*dtype));
    value = value.attr("tolist")();
  }
  if (!is_list(value)) {
    const GgufType chosen = type ? *type : choose_type({&value, 1}, false);
    if (std::optional<GgufValue> scalar = try_scalar(value, chosen)) return std::move(*scalar);
    fail(ErrorCode::InvalidArgument, "GgufValue", quote(nb::repr(value).c_str()),
         " does not fit the type ", chosen);
  }
  std::vector<nb::object> elements;
  for (const nb::handle element : value) elements.push_back(nb::borrow(element));
  const bool is_plain =
      !elements.empty() && !has_entries(elements[0]) && !nb::isinstance<GgufValue>(elements[0]);
  if (!type && is_plain) type = choose_type(elements, true);
  GgufValue array = GgufValue::array(type.value_or(GgufType::String));
  for (const nb::object& element : elements) {
    const GgufValue read = read_value(element, type, depth + 1);
    if (array.size() == 0) array = GgufValue::array(read.type());
    array.push_back(read);
  }
  return array;
}

void construct(GgufValue* self, nb::handle value, const std::optional<std::string>& name) {
  const std::optional<GgufType> type = name ? find_type(*name) : std::nullopt;
  if (name && !type) {
    fail(ErrorCode::InvalidArgument, "GgufValue", quote(*name),
         " is not a type of GGUF's; use uint8 to int64, float32, float64, bool or string");
  }
  new (self) GgufValue(read_value(nb::borrow(value), type, 0));
}

}  // namespace

GgufValue read_gguf_value(nb::handle value) { return read_value(nb::borrow(value), {}, 0); }

nb::object to_python(const GgufValue& value) {
  if (const std::string* text = value.text()) {
    return nb::bytes(text->data(), text->size()).attr("decode")("utf-8", kTextErrors);
  }
  if (const auto flag = value.as<bool>()) return nb::bool_(*flag);
  if (const auto integer = value.as<std::uint64_t>()) return nb::int_(*integer);
  if (const auto integer = value.integer()) return nb::int_(*integer);
  if (const auto number = value.number()) return nb::float_(*number);
  nb::list elements;
  for (std::size_t i = 0; i < value.size(); ++i) elements.append(to_python(value.at(i)));
  return elements;
}

void bind_gguf_value(nb::module_& files) {
  nb::class_<GgufValue>(files, "GgufValue",
                        "A value of a GGUF file's metadata, with its exact type.")
      .def("__init__", construct, "value"_a, "type"_a = nb::none(),
           "`type` names that of the value, or of a list's elements: uint16, float64, string.")
      .def_prop_ro("value",
                   [](const GgufValue& self) { return nb::borrow<nb::any>(to_python(self)); })
      .def_prop_ro("type", [](const GgufValue& self) { return to_string(self.type()); })
      .def_prop_ro(
          "element_type",
          [](const GgufValue& self) {
            const std::optional<GgufType> type = self.element_type();
            return type ? std::optional(to_string(*type)) : std::nullopt;
          },
          "None unless the type is array.")
      .def(
          "__eq__",
          [](const GgufValue& self, nb::handle other) {
            return nb::isinstance<GgufValue>(other) && self == nb::cast<const GgufValue&>(other);
          },
          "other"_a.none())
      .def("__repr__", [](const GgufValue& self) {
        return join_text("GgufValue(", self, ", ", self.type(), ")");
      });
}

}  // namespace plait::python
