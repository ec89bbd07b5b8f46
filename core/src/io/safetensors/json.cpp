// Headers and indexes as JSON. The JSON library is slow to compile, so only this file includes it.

#include <cstring>
#include <nlohmann/json.hpp>

#include "core/src/io/safetensors/format.h"

namespace plait::detail {
namespace {

using Json = nlohmann::json;

/// Says where the byte at `position`, which counts from 1, lies.
std::string locate(std::string_view json, std::size_t position) {
  const std::string_view before = json.substr(0, position > 0 ? position - 1 : 0);
  if (before.size() == json.size()) return "at its end";
  const std::size_t line = std::count(before.begin(), before.end(), '\n') + 1;
  return join_text("on line ", line, ", at ", quote(json.substr(before.size(), 24)));
}

std::string json_string(const std::string& text) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    fail(ErrorCode::InvalidArgument, "save", "names and metadata must be UTF-8, and ", quote(text),
         " is not");
  }
}

// The two parsers receive the JSON token by token. A tree of it would take ten times the memory,
// and destroying one allocates, which ends the process if the heap is exhausted.

class HeaderParser {
 public:
  HeaderParser(const InputFile& file, std::string_view json) : file_(file), json_(json) {}

  Header take() { return std::move(header_); }

  bool start_object(std::size_t /*count*/) {
    if (depth_ == 1 && !in_metadata()) {
      header_.tensors.push_back({{.name = name_}});
      seen_ = 0;
    } else if (depth_ > 1) {
      skip_or_refuse();
    }
    ++depth_;
    return true;
  }

  bool end_object() {
    if (--depth_ == 1 && !in_metadata()) finish_tensor();
    return true;
  }

  bool start_array(std::size_t /*count*/) {
    if (depth_ != 2 || !in_list()) skip_or_refuse();
    ++depth_;
    return true;
  }

  bool end_array() {
    --depth_;
    return true;
  }

  bool key(std::string& text) {
    if (depth_ == 1) name_ = text;
    if (depth_ == 1 && in_metadata() && std::exchange(seen_metadata_, true)) {
      file_.damaged("it lists ", quote(name_), " twice");
    }
    if (depth_ != 2) return true;
    key_ = text;
    field_ = kOther;
    if (in_metadata()) return true;
    if (text == "dtype") field_ = kDtype;
    if (text == "shape") field_ = kShape;
    if (text == "data_offsets") field_ = kOffsets;
    if ((seen_ & field_) != 0) file_.damaged("tensor ", quote(name_), " has two ", quote(text));
    seen_ |= field_;
    return true;
  }

  bool string(std::string& text) {
    if (depth_ == 2 && in_metadata()) {
      if (header_.metadata.try_emplace(key_, text).first->second != text) {
        file_.damaged("its metadata has two values under ", quote(key_));
      }
    } else if (depth_ == 2 && field_ == kDtype) {
      entry().dtype = text;
    } else {
      skip_or_refuse();
    }
    return true;
  }

  bool number_unsigned(std::uint64_t value) {
    if (depth_ != 3 || !in_list() || value > INT64_MAX) return skip_or_refuse();
    if (field_ == kOffsets) {
      if (offsets_.size() == 2) return skip_or_refuse();
      offsets_.push_back(static_cast<std::int64_t>(value));
    } else if (entry().sizes.size() < kMaxRank) {
      entry().sizes.push_back(static_cast<std::int64_t>(value));
    } else {
      file_.refuse(ErrorCode::Unsupported, too_many_axes(name_));
    }
    return true;
  }

  bool null() { return (depth_ == 1 && in_metadata()) || skip_or_refuse(); }
  bool boolean(bool /*value*/) { return skip_or_refuse(); }
  bool number_integer(std::int64_t /*value*/) { return skip_or_refuse(); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return skip_or_refuse(); }
  bool binary(Json::binary_t& /*value*/) { return skip_or_refuse(); }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception&) {
    file_.damaged("its header stops being valid UTF-8 JSON ", locate(json_, position));
  }

 private:
  enum Field : unsigned { kOther = 0, kDtype = 1, kShape = 2, kOffsets = 4 };

  bool in_metadata() const { return name_ == kMetadataKey; }
  bool in_list() const { return field_ == kShape || field_ == kOffsets; }
  io::SafetensorsEntry& entry() { return header_.tensors.back().entry; }

  /// For a value that has no meaning here: only a field that the format does not define may hold
  /// it.
  bool skip_or_refuse() const {
    if (depth_ == 0) file_.damaged("its header is not a JSON object");
    if (depth_ == 1) file_.damaged(quote(name_), " is not a JSON object");
    if (in_metadata()) file_.damaged("the metadata under ", quote(key_), " is not a string");
    if (field_ == kOther) return true;
    file_.damaged("the ", key_, " of tensor ", quote(name_), " must be ",
                  field_ == kDtype   ? "a string"
                  : field_ == kShape ? "a list of whole numbers from 0 to 2^63 - 1"
                                     : "two whole numbers from 0 to 2^63 - 1");
  }

  void finish_tensor() {
    if (seen_ != (kDtype | kShape | kOffsets) || offsets_.size() != 2) {
      file_.damaged("tensor ", quote(name_), " needs a dtype, a shape and two data_offsets");
    }
    header_.tensors.back().offset = offsets_[0];
    entry().nbytes = offsets_[1] - offsets_[0];
    offsets_ = {};
  }

  const InputFile& file_;
  std::string_view json_;
  Header header_;
  int depth_ = 0;
  std::string name_;  // the latest key at depth 1
  std::string key_;   // and at depth 2
  Field field_ = kOther;
  unsigned seen_ = 0;
  bool seen_metadata_ = false;
  Dims offsets_;
};

class IndexParser {
 public:
  IndexParser(const InputFile& file, std::string_view json) : file_(file), json_(json) {}

  IndexContents take() {
    if (!has_weight_map_) {
      file_.refuse(ErrorCode::Parse, "is JSON with no \"weight_map\", so not an index of shards: ",
                   quote(json_.substr(0, 60)),
                   "; name the .safetensors or .safetensors.index.json file");
    }
    return std::move(index_);
  }

  bool start_object(std::size_t /*count*/) {
    if (depth_ == 1) section_ = named_;
    has_weight_map_ |= section_ == kWeightMap;
    return open("{");
  }
  bool start_array(std::size_t /*count*/) { return open("["); }
  bool end_object() { return close('}'); }
  bool end_array() { return close(']'); }

  bool key(std::string& text) {
    if (depth_ == 1) {
      named_ = text == "weight_map" ? kWeightMap : text == "metadata" ? kMetadata : kOther;
      if ((seen_ & named_) != 0) file_.damaged("it lists ", quote(text), " twice");
      seen_ |= named_;
    } else if (depth_ == 2 && section_ == kWeightMap) {
      index_.weight_map.emplace_back(text, "");
    } else if (depth_ == 2 && section_ == kMetadata) {
      value_ = &index_.metadata.insert_or_assign(text, "").first->second;
    } else if (section_ == kMetadata) {
      token(json_string(text) + ':');
    }
    return true;
  }

  bool string(std::string& text) {
    if (section_ == kWeightMap) index_.weight_map.back().second = text;
    return section_ != kMetadata || token(json_string(text));
  }

  bool null() { return token("null"); }
  bool boolean(bool value) { return token(value ? "true" : "false"); }
  bool number_unsigned(std::uint64_t value) { return token(std::to_string(value)); }
  bool number_integer(std::int64_t value) { return token(std::to_string(value)); }
  // The text that comes with the number has the decimal point of the current locale.
  bool number_float(double value, const std::string& /*text*/) { return token(Json(value).dump()); }
  bool binary(Json::binary_t& /*value*/) { return true; }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& error) {
    constexpr int kNumberOverflow = 406;
    if (error.id == kNumberOverflow) file_.damaged("it holds a number too large for a float64");
    file_.damaged("it stops being valid UTF-8 JSON ", locate(json_, position));
  }

 private:
  enum Section : unsigned { kOther = 0, kWeightMap = 1, kMetadata = 2 };

  /// Anything but a shard's name. A value of the metadata is put together again as text.
  bool token(std::string_view text) {
    if (section_ == kWeightMap) {
      file_.damaged("the shard of ", quote(index_.weight_map.back().first), " is not a file name");
    }
    if (section_ != kMetadata) return true;
    const bool follows_item = !value_->empty() && !std::strchr("{[:", value_->back());
    value_->append(follows_item ? "," : "").append(text);
    return true;
  }

  bool open(std::string_view bracket) { return ++depth_ <= 2 || token(bracket); }

  bool close(char bracket) {
    if (--depth_ == 1) section_ = kOther;
    if (section_ == kMetadata) *value_ += bracket;
    return true;
  }

  const InputFile& file_;
  std::string_view json_;
  IndexContents index_;
  int depth_ = 0;
  Section named_ = kOther;    // by the latest key at depth 1
  Section section_ = kOther;  // the object that is open at depth 2
  unsigned seen_ = 0;
  bool has_weight_map_ = false;
  std::string* value_ = nullptr;
};

template <class Parser>
auto parse(const InputFile& file, std::string_view json, JsonKind kind) {
  // The parser would take a NUL for the end, and ignore the rest.
  if (const std::size_t nul = json.find('\0'); nul != std::string_view::npos) {
    file.damaged("its JSON has a NUL byte ", locate(json, nul + 1));
  }
  if (const std::string excess = find_excess(json, kind); !excess.empty()) {
    file.refuse(ErrorCode::Unsupported, excess);
  }
  Parser parser(file, json);
  Json::sax_parse(json.data(), json.data() + json.size(), &parser);
  return parser.take();
}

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

bool is_json_value(const std::string& text) {
  // By itself, the parser would skip a byte order mark at the start, and stop at a NUL.
  const std::string spaced = ' ' + text;
  return text.find('\0') == std::string::npos &&
         Json::accept(spaced.data(), spaced.data() + spaced.size());
}

}  // namespace

Header parse_header(const InputFile& file, std::string_view json) {
  return parse<HeaderParser>(file, json, JsonKind::Header);
}

IndexContents parse_index(const InputFile& file, std::string_view json) {
  return parse<IndexParser>(file, json, JsonKind::Index);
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
    if (!is_json_value(value)) {
      fail(ErrorCode::InvalidArgument, "save", "an index's metadata must be JSON text, and ",
           quote(value), " is not; put a string in double quotes");
    }
    if (key != "total_size") json += join_text("    ", json_string(key), ": ", value, ",\n");
  }
  json += join_text("    \"total_size\": ", total, "\n  },\n  \"weight_map\": {", weight_map,
                    "\n  }\n}\n");
  check_limits(json, JsonKind::Index);
  return json;
}

}  // namespace plait::detail
