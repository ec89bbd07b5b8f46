#pragma once

// A JSON file as one array of values, which takes a fraction of the time and memory of a tree when
// it lists a vocabulary. Errors are for use within `reading`.

#include <plait/io/gguf_value.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace plait::models {

/// A value in a `JsonFile`, which must outlive it. Asking for the wrong kind names the member.
class JsonView {
 public:
  enum class Kind : std::uint8_t { Null, Bool, Number, Text, Array, Object };

  /// The values within an array or object follow it.
  struct Node {
    Kind kind = Kind::Null;
    std::uint32_t extent = 1;  // in nodes, itself included
    double number = 0;
    std::string_view key = {};  // in an array, the array's
    std::string_view text = {};
  };

  explicit JsonView(const Node* node) : node_(node) {}

  bool is(Kind kind) const { return node_->kind == kind; }
  explicit operator bool() const { return !is(Kind::Null); }
  std::string_view key() const { return node_->key; }

  /// A member that may be missing, and is then null. So is every member of null.
  JsonView operator[](std::string_view key) const;
  /// A member that must be there.
  JsonView at(std::string_view key) const;
  /// An element that must be there.
  JsonView element(std::size_t index) const;
  /// These two give none for null.
  std::vector<JsonView> elements() const { return children(Kind::Array); }
  std::vector<JsonView> members() const { return children(Kind::Object); }

  std::string_view text() const { return as(Kind::Text).text; }
  double number() const { return as(Kind::Number).number; }
  /// A whole number from 0 to the largest int32.
  std::int32_t index() const;
  std::string_view text_or(std::string_view fallback) const { return *this ? text() : fallback; }
  bool flag_or(bool fallback) const { return *this ? as(Kind::Bool).number != 0 : fallback; }

 private:
  const Node& as(Kind kind) const;
  std::vector<JsonView> children(Kind kind) const;

  const Node* node_;
};

class JsonFile {
 public:
  /// Takes a byte order mark, and the `Infinity` that Python writes.
  explicit JsonFile(const std::filesystem::path& path);
  /// As an object. Its lists, which may hold a whole vocabulary, are seen as empty.
  explicit JsonFile(const io::GgufMetadata& metadata);
  JsonFile(const JsonFile&) = delete;
  JsonFile& operator=(const JsonFile&) = delete;

  JsonView root() const { return JsonView(nodes_.data()); }

 private:
  std::vector<JsonView::Node> nodes_;
  std::string texts_;
};

}  // namespace plait::models
