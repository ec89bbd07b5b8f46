#include "core/src/io/safetensors/json_limits.h"

#include <array>

#include "core/src/base/message.h"

namespace plait::detail {
namespace {

// A header nests three deep. The rest is for the fields that other writers add.
constexpr std::size_t kMaxDepth = 64;

}  // namespace

std::string too_many_bytes(std::uint64_t size) {
  return join_text("has ", size, " bytes of JSON, past the limit of ", kMaxHeaderBytes);
}

std::string too_many_entries() {
  return join_text("is past the limit of ", kMaxTensors, " tensors or other entries");
}

std::string too_many_axes(std::string_view tensor) {
  return join_text("has a tensor, ", quote(tensor), ", past the limit of ", kMaxRank, " axes");
}

std::string find_excess(std::string_view json, JsonKind kind) {
  if (json.size() > kMaxHeaderBytes) return too_many_bytes(json.size());
  struct Level {
    std::size_t members = 1;
    std::string_view key;  // the latest string, escapes and all
  };
  std::array<Level, kMaxDepth + 1> levels;
  std::size_t depth = 0;
  for (std::size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '"') {
      const std::size_t start = ++i;
      for (; i < json.size() && json[i] != '"'; ++i) i += json[i] == '\\' ? 1 : 0;
      levels[depth].key = json.substr(start, i - start);
    } else if (c == '{' || c == '[') {
      if (++depth > kMaxDepth) {
        return join_text("nests its JSON past the limit of ", kMaxDepth, " levels");
      }
      levels[depth] = {};
    } else if ((c == '}' || c == ']') && depth > 0) {
      const std::size_t members = levels[depth--].members;
      if (kind == JsonKind::Header && depth == 2 && members > kMaxRank &&
          levels[2].key == "shape") {
        return too_many_axes(levels[1].key);
      }
    } else if (c == ',') {
      if (depth == 1 && levels[1].key == kMetadataKey) continue;  // it is no tensor
      if (++levels[depth].members > kMaxTensors + (depth == 1 ? 1 : 0)) return too_many_entries();
    }
  }
  const std::size_t tensors = levels[1].members - (levels[1].key == kMetadataKey ? 1 : 0);
  return tensors > kMaxTensors ? too_many_entries() : "";
}

}  // namespace plait::detail
