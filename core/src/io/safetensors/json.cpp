// Headers and indexes as JSON.

#include <algorithm>

#include "core/src/io/safetensors/format.h"
#include "core/src/io/safetensors/json_text.h"
#include "core/src/io/sorting.h"

namespace plait::detail {
namespace {

std::string json_string(const std::string& text) {
  std::string json = to_json_string(text);
  if (!json.empty()) return json;
  fail(ErrorCode::InvalidArgument, "save", "names and metadata must be UTF-8, and ", quote(text),
       " is not");
}

class Parser {
 public:
  Parser(const InputFile& file, std::string_view json) : file_(file), json_(json), reader_(json) {}

  Header header() {
    Header header;
    NamedText metadata;
    bool has_metadata = false;
    read_root(JsonKind::Header, [&](std::string& name) {
      if (name != kMetadataKey) return header.tensors.push_back(tensor(std::move(name)));
      check_once(has_metadata, name);
      if (reader_.peek() == 'n') return reader_.skip();
      if (!is_next('{')) file_.damaged(quote(name), " is not a JSON object");
      reader_.object([&](std::string& key) {
        if (!is_next('"')) file_.damaged("the metadata under ", quote(key), " is not a string");
        metadata.emplace_back(std::move(key), reader_.string());
      });
    });
    header.metadata = to_map(metadata);
    return header;
  }

  IndexContents index() {
    IndexContents index;
    bool has_weight_map = false;
    bool has_metadata = false;
    bool is_index = false;
    read_root(JsonKind::Index, [&](const std::string& section) {
      if (section != "weight_map" && section != "metadata") return reader_.skip();
      const bool is_metadata = section == "metadata";
      check_once(is_metadata ? has_metadata : has_weight_map, section);
      if (!is_next('{')) return;
      is_index |= !is_metadata;
      reader_.object([&](std::string& key) {
        if (is_metadata) {  // a string has one spelling, however the file escapes it
          index.metadata[key] =
              reader_.peek() == '"' ? to_json_string(reader_.string()) : reader_.text();
          return;
        }
        if (!is_next('"')) file_.damaged("the shard of ", quote(key), " is not a file name");
        index.weight_map.emplace_back(std::move(key), reader_.string());
      });
    });
    if (is_index) return index;
    file_.refuse(ErrorCode::Parse, "is JSON with no \"weight_map\", so not an index of shards: ",
                 quote(json_.substr(0, 60)),
                 "; name the .safetensors or .safetensors.index.json file");
  }

 private:
  template <class ReadValue>
  void read_root(JsonKind kind, const ReadValue& read_value) {
    if (const std::string excess = find_excess(json_, kind); !excess.empty()) {
      file_.refuse(ErrorCode::Unsupported, excess);
    }
    try {
      reader_.object(read_value);
      reader_.finish();
    } catch (const MalformedJson& fault) {
      refuse(fault);
    }
  }

  [[noreturn]] void refuse(const MalformedJson& fault) const {
    if (fault.is_huge_number) file_.damaged("it holds a number too large for a float64");
    const std::string_view rest = json_.substr(fault.position);
    if (rest.empty()) file_.damaged("its JSON ends too soon");
    file_.damaged(rest[0] == '\0' ? "its JSON has a NUL byte" : "it stops being valid UTF-8 JSON",
                  " on line ", std::count(json_.begin(), rest.begin(), '\n') + 1, ", at ",
                  quote(rest.substr(0, 24)));
  }

  /// Whether the next value starts with `first`. One that does not is skipped, so that text which
  /// is no value at all is refused as such.
  bool is_next(char first) {
    if (reader_.peek() == first) return true;
    reader_.skip();
    return false;
  }

  void check_once(bool& seen, const std::string& key) const {
    if (std::exchange(seen, true)) file_.damaged("it lists ", quote(key), " twice");
  }

  PlacedEntry tensor(std::string name) {
    if (!is_next('{')) file_.damaged(quote(name), " is not a JSON object");
    PlacedEntry placed = {{.name = std::move(name)}};
    io::SafetensorsEntry& entry = placed.entry;
    Dims offsets;
    constexpr std::string_view kFields[] = {"dtype", "shape", "data_offsets"};
    bool seen[] = {false, false, false};
    reader_.object([&](std::string_view key) {
      const auto field = std::find(kFields, std::end(kFields), key) - kFields;
      if (field == std::ssize(kFields)) return reader_.skip();
      if (std::exchange(seen[field], true)) {
        file_.damaged("tensor ", quote(entry.name), " has two ", quote(key));
      }
      const auto require = [&](bool holds, const char* form) {
        if (!holds) file_.damaged("the ", key, " of tensor ", quote(entry.name), " must be ", form);
      };
      if (key == "dtype") {
        require(is_next('"'), "a string");
        entry.dtype = reader_.string();
      } else if (key == "shape") {
        require(read_numbers(entry.sizes), "a list of whole numbers from 0 to 2^63 - 1");
      } else {
        require(read_numbers(offsets) && offsets.size() == 2,
                "two whole numbers from 0 to 2^63 - 1");
      }
    });
    if (!seen[0] || !seen[1] || !seen[2]) {
      file_.damaged("tensor ", quote(entry.name), " needs a dtype, a shape and two data_offsets");
    }
    if (entry.sizes.size() > kMaxRank) {
      file_.refuse(ErrorCode::Unsupported, too_many_axes(entry.name));
    }
    placed.offset = offsets[0];
    entry.nbytes = offsets[1] - offsets[0];
    return placed;
  }

  /// Whether the next value is a list of whole numbers. It keeps one more than any list may have.
  bool read_numbers(Dims& numbers) {
    if (!is_next('[')) return false;
    bool are_whole = true;
    reader_.array([&] {
      const std::optional<std::int64_t> number = reader_.whole_number();
      are_whole &= number.has_value();
      if (numbers.size() <= kMaxRank) numbers.push_back(number.value_or(0));
    });
    return are_whole;
  }

  io::Metadata to_map(NamedText& members) const {
    sort_by(members, [](const auto& member) -> std::string_view { return member.first; });
    io::Metadata map;
    for (auto& [key, value] : members) {
      if (map.empty() || map.rbegin()->first != key) {
        map.emplace_hint(map.end(), std::move(key), std::move(value));
      } else if (map.rbegin()->second != value) {
        file_.damaged("its metadata has two values under ", quote(key));
      }
    }
    return map;
  }

  const InputFile& file_;
  std::string_view json_;
  JsonReader reader_;
};

/// Replaces the comma that follows the last item of a list or object with its closing bracket.
void close_with(std::string& json, char bracket) {
  if (json.back() == ',') json.pop_back();
  json += bracket;
}

/// Nothing is written that could not be read back.
void check_limits(const std::string& json, JsonKind kind) {
  const std::string excess = find_excess(json, kind);
  if (excess.empty()) return;
  fail(ErrorCode::Unsupported, "save", "cannot write a file that ", excess,
       "; cut down the names and metadata, or use more files");
}

void check_json_value(const std::string& text) try {
  check_limits(text, JsonKind::Index);
  JsonReader reader(text);
  reader.skip();
  reader.finish();
} catch (const MalformedJson&) {
  fail(ErrorCode::InvalidArgument, "save", "an index's metadata must be JSON text, and ",
       quote(text), " is not; put a string in double quotes");
}

}  // namespace

Header parse_header(const InputFile& file, std::string_view json) {
  return Parser(file, json).header();
}

IndexContents parse_index(const InputFile& file, std::string_view json) {
  if (json.starts_with(kByteOrderMark)) json.remove_prefix(kByteOrderMark.size());
  return Parser(file, json).index();
}

std::string format_header(std::span<const io::SafetensorsEntry* const> tensors,
                          const io::Metadata& metadata) {
  std::string json = "{";
  if (!metadata.empty()) {
    json += join_text("\"", kMetadataKey, "\":{");
    for (const auto& [key, value] : metadata) {
      json += join_text(json_string(key), ":", json_string(value), ",");
    }
    close_with(json, '}');
    json += ',';
  }
  std::int64_t offset = 0;
  for (const io::SafetensorsEntry* entry : tensors) {
    json += join_text(json_string(entry->name), ":{\"dtype\":", json_string(entry->dtype),
                      ",\"shape\":[");
    for (const std::int64_t size : entry->sizes) json += join_text(size, ",");
    close_with(json, ']');
    json += join_text(",\"data_offsets\":[", offset, ",", offset + entry->nbytes, "]},");
    offset += entry->nbytes;
  }
  close_with(json, '}');
  json.append(-json.size() % kLengthBytes, ' ');
  check_limits(json, JsonKind::Header);
  const std::uint64_t length = json.size();
  json.insert(0, reinterpret_cast<const char*>(&length), kLengthBytes);
  return json;
}

std::string format_index(std::span<const io::SafetensorsEntry> entries,
                         const io::SafetensorsIndex& index) {
  std::int64_t total = 0;
  std::string weight_map;
  for (const io::SafetensorsEntry& entry : entries) {
    weight_map += join_text(weight_map.empty() ? "" : ",", "\n    ", json_string(entry.name), ": ",
                            json_string(index.shards[entry.shard].path.generic_string()));
    total += entry.nbytes;
  }
  std::string json = "{\n  \"metadata\": {\n";
  for (const auto& [key, value] : index.metadata) {
    check_json_value(value);
    if (key != "total_size") json += join_text("    ", json_string(key), ": ", value, ",\n");
  }
  json += join_text("    \"total_size\": ", total, "\n  },\n  \"weight_map\": {", weight_map,
                    "\n  }\n}\n");
  check_limits(json, JsonKind::Index);
  return json;
}

}  // namespace plait::detail
