#include "json_file.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "model_file.h"

namespace plait::models {
namespace {

using Kind = JsonView::Kind;

constexpr JsonView::Node kMissing;
constexpr std::size_t kMaxDepth = 64;
constexpr std::size_t kMaxValues = 1 << 23;  // four times the largest tokenizer's

// The tokenizers package divides a number's digits by a power of ten, which can be off in the last
// bit. That bit decides between a Unigram's equally likely splits, so it is reproduced.
double as_tokenizers_reads(double nearest, std::string_view written) {
  if (written.size() > 21 || written.find_first_of("eE") != std::string_view::npos) return nearest;
  std::uint64_t digits = 0;
  double divisor = 0;
  for (const char c : written.substr(written[0] == '-')) {
    if (c < '0' || c > '9') {
      divisor = 1;
      continue;
    }
    if (digits >= UINT64_MAX / 10) return nearest;
    digits = digits * 10 + (c - '0');
    divisor *= 10;
  }
  return divisor == 0 ? nearest : std::copysign(static_cast<double>(digits) / divisor, nearest);
}

void replace_infinities(std::string& source) {
  bool in_text = false;
  for (std::size_t at = 0; at < source.size(); ++at) {
    const char c = source[at];
    if (c == '\\') ++at;
    if (c == '"') in_text = !in_text;
    if (c == 'I' && !in_text && source.compare(at, 8, "Infinity") == 0) {
      std::string_view("1.00e308").copy(&source[at], 8);
    }
  }
}

/// Takes the parser's events.
class Builder {
 public:
  /// `texts` must have room for all that is to come, since the nodes point into it.
  Builder(std::vector<JsonView::Node>& nodes, std::string& texts) : nodes_(nodes), texts_(texts) {}

  bool null() { return add(Kind::Null); }
  bool boolean(bool value) { return add(Kind::Bool, value); }
  bool number_integer(std::int64_t value) { return add(Kind::Number, static_cast<double>(value)); }
  bool number_unsigned(std::uint64_t value) {
    return add(Kind::Number, static_cast<double>(value));
  }
  bool number_float(double value, const std::string& written) {
    return add(Kind::Number, as_tokenizers_reads(value, written));
  }
  bool string(const std::string& text) { return add(Kind::Text, 0, keep(text)); }
  static bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }
  bool key(const std::string& text) {
    key_ = keep(text);
    return true;
  }
  bool start_object(std::size_t /*size*/) { return open(Kind::Object); }
  bool start_array(std::size_t /*size*/) { return open(Kind::Array); }
  bool end_object() { return end_array(); }
  bool end_array() {
    JsonView::Node& node = nodes_[open_.back()];
    node.extent = static_cast<std::uint32_t>(nodes_.size() - open_.back());
    key_ = node.key;
    open_.pop_back();
    return true;
  }
  static bool parse_error(std::size_t position, const std::string& token,
                          const std::exception& /*error*/) {
    constexpr std::size_t kShown = 24;
    damaged("invalid JSON at byte ", position, ", after ",
            quote(token.substr(token.size() - std::min(token.size(), kShown))));
  }

  bool add(Kind kind, double number = 0, std::string_view text = {}) {
    if (nodes_.size() == kMaxValues) unsupported("JSON with more than ", kMaxValues, " values");
    nodes_.push_back({.kind = kind, .number = number, .key = key_, .text = text});
    return true;
  }

 private:
  std::string_view keep(const std::string& text) {
    texts_ += text;
    return std::string_view(texts_).substr(texts_.size() - text.size());
  }

  bool open(Kind kind) {
    if (open_.size() == kMaxDepth) unsupported("JSON nested more than ", kMaxDepth, " deep");
    open_.push_back(nodes_.size());
    return add(kind);
  }

  std::vector<JsonView::Node>& nodes_;
  std::string& texts_;
  std::vector<std::size_t> open_;
  std::string_view key_;
};

}  // namespace

const JsonView::Node& JsonView::as(Kind kind) const {
  constexpr const char* kNames[] = {"null", "a boolean", "a number", "text", "a list", "an object"};
  if (!is(kind)) {
    damaged("expected ", kNames[static_cast<int>(kind)], key().empty() ? "" : " in " + quote(key()),
            ", not ", kNames[static_cast<int>(node_->kind)]);
  }
  return *node_;
}

std::vector<JsonView> JsonView::children(Kind kind) const {
  std::vector<JsonView> found;
  if (!*this) return found;
  const Node* end = node_ + as(kind).extent;
  for (const Node* child = node_ + 1; child != end; child += child->extent) {
    found.emplace_back(child);
  }
  return found;
}

JsonView JsonView::operator[](std::string_view key) const {
  JsonView found(&kMissing);
  for (const JsonView member : members()) {
    if (member.key() == key) found = member;
  }
  return found;
}

JsonView JsonView::at(std::string_view key) const {
  const JsonView member = (*this)[key];
  if (!member)
    damaged(quote(key), " is missing", this->key().empty() ? "" : " from " + quote(this->key()));
  return member;
}

JsonView JsonView::element(std::size_t index) const {
  const Node* end = node_ + as(Kind::Array).extent;
  const Node* child = node_ + 1;
  for (; index > 0 && child != end; --index) child += child->extent;
  if (child == end) damaged("a list in ", quote(key()), " is too short");
  return JsonView(child);
}

std::int32_t JsonView::index() const {
  const double value = number();
  if (value < 0 || value > INT32_MAX || value != std::floor(value)) {
    damaged("expected a whole number that is not negative in ", quote(key()), ", not ", value);
  }
  return static_cast<std::int32_t>(value);
}

JsonFile::JsonFile(const std::filesystem::path& path) {
  std::string source = read_file(path);
  if (source.empty()) damaged("it is empty");
  if (source.starts_with("version https://git-lfs")) {
    damaged("it is a Git LFS pointer; fetch the file with git lfs pull");
  }
  replace_infinities(source);
  texts_.reserve(source.size());
  nodes_.reserve(std::min(source.size() / 8, kMaxValues));  // pages that stay unused cost nothing
  Builder builder(nodes_, texts_);
  nlohmann::json::sax_parse(source, &builder);
}

JsonFile::JsonFile(const io::GgufMetadata& metadata) {
  std::size_t size = 0;
  for (const auto& [key, value] : metadata) {
    size += key.size() + (value.text() != nullptr ? value.text()->size() : 0);
  }
  texts_.reserve(size);
  Builder builder(nodes_, texts_);
  builder.start_object(metadata.size());
  for (const auto& [key, value] : metadata) {
    builder.key(key);
    if (const std::optional<bool> flag = value.as<bool>()) {
      builder.boolean(*flag);
    } else if (const std::optional<double> number = value.number()) {
      builder.add(Kind::Number, *number);
    } else if (value.text() != nullptr) {
      builder.string(*value.text());
    } else {
      builder.add(Kind::Array);
    }
  }
  builder.end_object();
}

}  // namespace plait::models
