#pragma once

// A model's settings: an object of a JSON file, or the metadata of a GGUF file. Every error names
// the file and the key.

#include <plait/io/gguf_value.h>
#include <plait/message.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "json_file.h"

namespace plait::models {

/// A key that is null counts as absent, except to `has`.
class Settings {
 public:
  /// `operation` begins each message.
  Settings(const char* operation, const std::filesystem::path& path);
  /// With no keys if there is no such file.
  static Settings if_present(const char* operation, const std::filesystem::path& path);
  Settings(const char* operation, const std::filesystem::path& path,
           const io::GgufMetadata& metadata);

  /// The object under `key`; if that is absent, one with no keys.
  Settings section(std::string_view key) const;
  /// The keys that start with `prefix`, without it.
  Settings prefixed(std::string_view prefix) const;

  JsonView operator[](std::string_view key) const;
  bool has(std::string_view key) const;

  /// From 1 to 2^30, so that a product of two cannot overflow.
  std::int64_t size(std::string_view key, std::optional<std::int64_t> fallback = {}) const;
  /// From 0 to 2^30.
  std::int64_t count(std::string_view key, std::optional<std::int64_t> fallback = {}) const;
  /// Not negative, and finite as float32.
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  /// The same, and not 0.
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  /// One of `implemented`; `fallback`, or else the first, if the key is absent.
  std::string_view choice(std::string_view key, const std::vector<std::string_view>& implemented,
                          std::string_view fallback = {}) const;
  /// A list's elements; a single value as a list of one; none if the key is absent.
  std::vector<JsonView> list(std::string_view key, JsonView::Kind kind) const;
  /// Refuses a key that is present and does not read `implemented` in JSON.
  void require(std::string_view key, std::string_view implemented) const;

  /// Throws "key is value, but `reason`".
  [[noreturn]] void refuse(std::string_view key, std::string_view reason,
                           ErrorCode code = ErrorCode::Parse) const;

 private:
  Settings(const char* operation, std::filesystem::path path, std::shared_ptr<const JsonFile> file);

  const char* operation_;
  std::filesystem::path path_;
  std::shared_ptr<const JsonFile> file_;
  JsonView object_;
  std::string section_, prefix_;
};

}  // namespace plait::models
