#include "core/src/io/gguf/value.h"

#include <charconv>
#include <iterator>
#include <ostream>

#include "core/src/base/message.h"

namespace plait::detail {
namespace {

struct ValueType {
  std::string_view name;
  std::size_t width;
};

constexpr ValueType kValueTypes[] = {{"uint8", 1},  {"int8", 1},  {"uint16", 2},  {"int16", 2},
                                     {"uint32", 4}, {"int32", 4}, {"float32", 4}, {"bool", 1},
                                     {"string", 0}, {"array", 0}, {"uint64", 8},  {"int64", 8},
                                     {"float64", 8}};

const ValueType& facts_of(io::GgufType type) {
  const auto row = static_cast<std::size_t>(type);
  if (row < std::size(kValueTypes)) return kValueTypes[row];
  fail(ErrorCode::InvalidArgument, "GgufValue", static_cast<int>(type), " is not a GgufType");
}

/// The fewest digits that read back as `number`.
template <class T>
std::string shortest(T number) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), number, std::chars_format::general).ptr};
}

}  // namespace

std::size_t width_of(io::GgufType type) { return facts_of(type).width; }

io::GgufValue GgufValueAccess::scalar(io::GgufType type, std::string bytes) {
  io::GgufValue value(std::move(bytes));
  value.type_ = type;
  return value;
}

}  // namespace plait::detail

namespace plait::io {

std::string to_string(GgufType type) { return std::string(detail::facts_of(type).name); }

std::ostream& operator<<(std::ostream& out, GgufType type) { return out << to_string(type); }

GgufValue GgufValue::array(GgufType element_type) {
  detail::facts_of(element_type);
  GgufValue value;
  value.type_ = GgufType::Array;
  value.element_type_ = element_type;
  return value;
}

void GgufValue::push_back(const GgufValue& element) {
  if (element_type() != element.type_) {
    fail(ErrorCode::InvalidArgument, "GgufValue", "cannot add the ", element.type_, " ", element,
         " to ", *this, ", which is not an array of that type");
  }
  if (element.type_ == GgufType::Array) return arrays_.push_back(element);
  bytes_ += element.bytes_;
  if (element.type_ == GgufType::String) ends_.push_back(bytes_.size());
}

std::optional<std::int64_t> GgufValue::integer() const {
  if (const auto value = as<std::uint8_t>()) return *value;
  if (const auto value = as<std::int8_t>()) return *value;
  if (const auto value = as<std::uint16_t>()) return *value;
  if (const auto value = as<std::int16_t>()) return *value;
  if (const auto value = as<std::uint32_t>()) return *value;
  if (const auto value = as<std::int32_t>()) return *value;
  if (const auto value = as<std::uint64_t>(); value && *value <= INT64_MAX) return *value;
  return as<std::int64_t>();
}

std::optional<double> GgufValue::number() const {
  if (const auto value = as<float>()) return *value;
  if (const auto value = as<std::uint64_t>()) return static_cast<double>(*value);
  if (const auto value = integer()) return static_cast<double>(*value);
  return as<double>();
}

std::optional<GgufType> GgufValue::element_type() const {
  return type_ == GgufType::Array ? std::optional(element_type_) : std::nullopt;
}

std::size_t GgufValue::size() const {
  const std::size_t width = detail::width_of(element_type_);
  return width > 0 ? bytes_.size() / width : ends_.size() + arrays_.size();
}

GgufValue GgufValue::at(std::size_t index) const {
  if (index >= size()) fail(ErrorCode::OutOfRange, "GgufValue", *this, " has no element ", index);
  if (element_type_ == GgufType::Array) return arrays_[index];
  if (const std::size_t width = detail::width_of(element_type_); width > 0) {
    return detail::GgufValueAccess::scalar(element_type_, bytes_.substr(index * width, width));
  }
  const std::size_t start = index > 0 ? ends_[index - 1] : 0;
  return bytes_.substr(start, ends_[index] - start);
}

bool GgufValue::operator==(const GgufValue& other) const = default;

std::string to_string(const GgufValue& value) {
  if (const std::string* text = value.text()) return quote(*text);
  if (const auto type = value.element_type()) return join_text(*type, "[", value.size(), "]");
  if (const auto flag = value.as<bool>()) return *flag ? "true" : "false";
  if (const auto number = value.as<float>()) return detail::shortest(*number);
  if (const auto number = value.as<double>()) return detail::shortest(*number);
  if (const auto number = value.integer()) return std::to_string(*number);
  return std::to_string(value.as<std::uint64_t>().value_or(0));
}

std::ostream& operator<<(std::ostream& out, const GgufValue& value) {
  return out << to_string(value);
}

}  // namespace plait::io
