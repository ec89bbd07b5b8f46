#include "settings.h"

#include <algorithm>
#include <cfloat>
#include <charconv>
#include <cmath>

#include "model_file.h"

namespace plait::models {
namespace {

namespace fs = std::filesystem;
using Kind = JsonView::Kind;

constexpr double kLargestSize = 1 << 30;

std::shared_ptr<const JsonFile> read_object(const char* operation, const fs::path& path) {
  std::shared_ptr<const JsonFile> file;
  reading(operation, path, [&] {
    file = std::make_shared<const JsonFile>(path);
    if (!file->root().is(Kind::Object)) damaged("it is not a JSON object");
  });
  return file;
}

/// On one short line.
std::string shown(JsonView value) {
  if (value.is(Kind::Bool)) return value.flag_or(false) ? "true" : "false";
  if (value.is(Kind::Text)) return quote(value.text());
  if (value.is(Kind::Array)) return value.elements().empty() ? "[]" : "a list";
  if (value.is(Kind::Object)) return value.members().empty() ? "{}" : "an object";
  if (!value) return "missing";
  char digits[32];
  constexpr int kDigits = 15;
  return {digits, std::to_chars(digits, std::end(digits), value.number(),
                                std::chars_format::general, kDigits)
                      .ptr};
}

bool is_count(JsonView value) {
  return value.is(Kind::Number) && value.number() >= 0 && value.number() <= kLargestSize &&
         value.number() == std::floor(value.number());
}

}  // namespace

Settings::Settings(const char* operation, fs::path path, std::shared_ptr<const JsonFile> file)
    : operation_(operation),
      path_(std::move(path)),
      file_(std::move(file)),
      object_(file_->root()) {}

Settings::Settings(const char* operation, const fs::path& path)
    : Settings(operation, path, read_object(operation, path)) {}

Settings::Settings(const char* operation, const fs::path& path, const io::GgufMetadata& metadata)
    : Settings(operation, path, std::make_shared<const JsonFile>(metadata)) {}

Settings Settings::if_present(const char* operation, const fs::path& path) {
  return is_present(path) ? Settings(operation, path)
                          : Settings(operation, path, io::GgufMetadata());
}

Settings Settings::section(std::string_view key) const {
  Settings inner = *this;
  inner.object_ = (*this)[key];
  if (inner.object_ && !inner.object_.is(Kind::Object)) refuse(key, "must be an object");
  inner.section_ = join_text(section_, prefix_, key, ".");
  inner.prefix_.clear();
  return inner;
}

Settings Settings::prefixed(std::string_view prefix) const {
  Settings inner = *this;
  inner.prefix_ += prefix;
  return inner;
}

JsonView Settings::operator[](std::string_view key) const {
  return object_[prefix_ + std::string(key)];
}

bool Settings::has(std::string_view key) const {
  const std::string whole = prefix_ + std::string(key);
  return std::ranges::count(object_.members(), whole, &JsonView::key) > 0;
}

std::int64_t Settings::size(std::string_view key, std::optional<std::int64_t> fallback) const {
  const JsonView value = (*this)[key];
  if (!value && fallback) return *fallback;
  if (!is_count(value) || value.number() == 0) refuse(key, "must be a whole number from 1 to 2^30");
  return value.index();
}

std::int64_t Settings::count(std::string_view key, std::optional<std::int64_t> fallback) const {
  const JsonView value = (*this)[key];
  if (!value && fallback) return *fallback;
  if (!is_count(value)) refuse(key, "must be a whole number from 0 to 2^30");
  return value.index();
}

double Settings::number(std::string_view key, std::optional<double> fallback) const {
  const JsonView value = (*this)[key];
  if (!value && fallback) return *fallback;
  if (!value.is(Kind::Number) || !(value.number() >= 0 && value.number() <= FLT_MAX)) {
    refuse(key, "must be a finite number that is not negative");
  }
  return value.number();
}

double Settings::positive(std::string_view key, std::optional<double> fallback) const {
  const double value = number(key, fallback);
  if ((*this)[key] && value < FLT_MIN) refuse(key, "must be positive");
  return value;
}

bool Settings::flag(std::string_view key, bool fallback) const {
  const JsonView value = (*this)[key];
  if (value && !value.is(Kind::Bool)) refuse(key, "must be true or false");
  return value.flag_or(fallback);
}

std::string_view Settings::choice(std::string_view key,
                                  const std::vector<std::string_view>& implemented,
                                  std::string_view fallback) const {
  const JsonView value = (*this)[key];
  if (!value) return fallback.empty() ? implemented.front() : fallback;
  std::string names;
  for (const std::string_view name : implemented) {
    if (value.is(Kind::Text) && value.text() == name) return name;
    names.append(names.empty() ? "" : ", ").append(name);
  }
  refuse(key, "plait implements only " + names, ErrorCode::Unsupported);
}

std::vector<JsonView> Settings::list(std::string_view key, Kind kind) const {
  const JsonView value = (*this)[key];
  std::vector<JsonView> elements =
      !value || value.is(Kind::Array) ? value.elements() : std::vector<JsonView>{value};
  for (const JsonView element : elements) {
    if (!element.is(kind)) refuse(key, "cannot hold " + (element ? shown(element) : "null"));
  }
  return elements;
}

void Settings::require(std::string_view key, std::string_view implemented) const {
  const JsonView value = (*this)[key];
  if (!value || shown(value) == implemented) return;
  refuse(key, join_text("plait implements only ", implemented), ErrorCode::Unsupported);
}

void Settings::refuse(std::string_view key, std::string_view reason, ErrorCode code) const {
  fail(code, operation_, quote(path_.string()), ": ", section_, prefix_, key, " is ",
       shown((*this)[key]), ", but ", reason);
}

}  // namespace plait::models
