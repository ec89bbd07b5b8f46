#include <plait/utf8.h>

#include "core/src/base/rounding.h"
#include "core/src/io/gguf/header.h"
#include "core/src/io/gguf/tensor_types.h"
#include "core/src/io/gguf/value.h"
#include "core/src/io/safetensors/json_limits.h"

namespace plait::detail::gguf {
namespace {

using io::GgufType;
using io::GgufValue;
using Access = GgufValueAccess;

constexpr std::uint32_t kVersion = 3;

void check_limit(std::uint64_t count, std::uint64_t limit, const char* things) {
  if (count <= limit) return;
  fail(ErrorCode::Unsupported, "save", "the file would be past the limit of ", limit, " ", things);
}

class HeaderWriter {
 public:
  std::string write(std::span<const io::GgufEntry> entries, std::span<const std::int64_t> offsets,
                    const io::GgufMetadata& metadata) {
    check_limit(entries.size(), kMaxTensors, "tensors");
    number<std::uint32_t>(kVersion);
    number<std::uint64_t>(entries.size());
    number<std::uint64_t>(metadata.size());
    for (const auto& [key, value] : metadata) write_key(key, value);
    for (std::size_t i = 0; i < entries.size(); ++i) write_tensor(entries[i], offsets[i]);
    check_limit(values_ + metadata.size(), kMaxValues, "keys and arrays within arrays");
    check_limit(out_.size(), kMaxHeaderBytes, "bytes of header");
    out_.resize(round_up(std::ssize(out_), alignment_of(metadata)));
    return std::move(out_);
  }

 private:
  template <class Stored, class T>
  void number(T value) {
    const auto stored = static_cast<Stored>(value);
    out_.append(reinterpret_cast<const char*>(&stored), sizeof stored);
  }

  void string(std::string_view text) {
    number<std::uint64_t>(text.size());
    out_ += text;
  }

  void write_key(const std::string& key, const GgufValue& value) {
    if (key.empty() || !is_utf8(key)) {
      fail(ErrorCode::InvalidArgument, "save", "the key ", quote(key), " is empty or not UTF-8");
    }
    check_limit(key.size(), kMaxKeyBytes, "bytes in a name");
    string(key);
    number<std::uint32_t>(value.type());
    write_value(value, 1);
  }

  void write_value(const GgufValue& value, int depth) {
    if (const std::string* text = value.text()) return string(*text);
    if (const std::optional<GgufType> type = value.element_type()) {
      check_limit(depth, kMaxNesting, "levels of arrays");
      number<std::uint32_t>(*type);
      number<std::uint64_t>(value.size());
    }
    if (value.element_type() == GgufType::String) {
      for (std::size_t i = 0; i < value.size(); ++i) write_value(value.at(i), depth);
      return;
    }
    out_ += Access::bytes(value);
    values_ += Access::arrays(value).size();
    for (const GgufValue& array : Access::arrays(value)) write_value(array, depth + 1);
  }

  void write_tensor(const io::GgufEntry& entry, std::int64_t offset) {
    string(entry.name);
    number<std::uint32_t>(entry.sizes.size());
    for (std::size_t i = entry.sizes.size(); i-- > 0;) number<std::int64_t>(entry.sizes[i]);
    number<std::uint32_t>(find_type(entry.type)->number);
    number<std::int64_t>(offset);
  }

  std::string out_ = std::string(kMagic);
  std::uint64_t values_ = 0;
};

}  // namespace

std::string format_header(std::span<const io::GgufEntry> entries,
                          std::span<const std::int64_t> offsets, const io::GgufMetadata& metadata) {
  return HeaderWriter().write(entries, offsets, metadata);
}

}  // namespace plait::detail::gguf
