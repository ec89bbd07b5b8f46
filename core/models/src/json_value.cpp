#include <plait/message.h>
#include <plait/models/json_value.h>

#include <nlohmann/json.hpp>

namespace plait::models {
namespace {

/// Takes nlohmann's events, since its trees sort keys and turn long integers into floats.
class Builder {
 public:
  bool null() { return add(nullptr); }
  bool boolean(bool flag) { return add(flag); }
  bool number_integer(std::int64_t number) { return add(number); }
  bool number_unsigned(std::uint64_t number) {
    if (number > INT64_MAX) refuse_integer(std::to_string(number));
    return add(number);
  }
  bool number_float(double number, const std::string& text) {
    if (text.find_first_not_of("-0123456789") == std::string::npos) refuse_integer(text);
    return add(number);
  }
  bool string(std::string& text) { return add(std::move(text)); }
  bool key(std::string& text) { return add(std::move(text)); }
  bool binary(nlohmann::json::binary_t&) { return false; }

  bool start_object(std::size_t size) { return start_array(size); }
  bool start_array(std::size_t) {
    if (open_.size() > JsonValue::kMaxDepth) {
      fail(ErrorCode::OutOfRange, "JsonValue::parse", "values lie over ", JsonValue::kMaxDepth,
           " deep");
    }
    open_.emplace_back();
    return true;
  }
  bool end_array() { return add(JsonValue::array(close())); }
  bool end_object() {
    JsonValue::Array parts = close();
    JsonValue::Object members;
    for (std::size_t i = 0; i < parts.size(); i += 2) {
      members.emplace_back(std::get<std::string>(parts[i].value()), std::move(parts[i + 1]));
    }
    return add(JsonValue::object(std::move(members)));
  }

  bool parse_error(std::size_t at, const std::string& found, const std::exception&) {
    fail(ErrorCode::Parse, "JsonValue::parse", "not JSON at byte ", at, ", after ", quote(found));
  }

  JsonValue::Array close() {
    JsonValue::Array parts = std::move(open_.back());
    open_.pop_back();
    return parts;
  }

 private:
  [[noreturn]] static void refuse_integer(const std::string& text) {
    fail(ErrorCode::OutOfRange, "JsonValue::parse", quote(text), " does not fit an int64");
  }

  bool add(JsonValue value) {
    open_.back().push_back(std::move(value));
    return true;
  }

  std::vector<JsonValue::Array> open_ = std::vector<JsonValue::Array>(1);
};

}  // namespace

JsonValue JsonValue::array(Array elements) {
  JsonValue json;
  json.value_ = std::move(elements);
  return json;
}

JsonValue JsonValue::object(Object members) {
  JsonValue json;
  json.value_ = std::move(members);
  return json;
}

JsonValue JsonValue::parse(std::string_view text) {
  Builder builder;
  nlohmann::json::sax_parse(text, &builder);
  return std::move(builder.close().front());
}

}  // namespace plait::models
