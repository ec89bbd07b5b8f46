#include "model_folder.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "gguf_names.h"

namespace examples {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Far above any model's, and low enough that a product of two cannot overflow.
constexpr std::int64_t kLargestSize = std::int64_t{1} << 30;
// Printing a value recurses as deeply as it nests.
constexpr int kDeepestConfig = 64;

/// On one line, in ASCII, and cut short if long.
std::string shown(const json& value) {
  constexpr std::size_t kLongest = 200;
  const std::string text = value.dump(-1, ' ', true, json::error_handler_t::replace);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

std::shared_ptr<const json> read_config(const fs::path& folder) {
  const fs::path path = folder / "config.json";
  std::ifstream file;
  if (fs::is_regular_file(path)) file.open(path);
  if (!file.is_open()) {
    throw std::runtime_error("cannot open " + shown(path.string()) +
                             "; name a model's folder, as `hf download` prints it");
  }
  bool too_deep = false;
  const auto watch_depth = [&](int depth, json::parse_event_t /*event*/, json& /*value*/) {
    too_deep = too_deep || depth > kDeepestConfig;
    return !too_deep;
  };
  json config = json::parse(file, watch_depth, false);
  if (too_deep || !config.is_object() || !config.contains("model_type")) {
    throw std::runtime_error(shown(path.string()) +
                             " is not a JSON object with a model_type; download it again");
  }
  return std::make_shared<const json>(std::move(config));
}

fs::path weights_in(const fs::path& folder) {
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (fs::exists(fs::symlink_status(folder / name))) return folder / name;
  }
  throw std::runtime_error(shown(folder.string()) +
                           " has no model.safetensors and no index of shards; other formats, such "
                           "as pytorch_model.bin, are not read");
}

}  // namespace

ModelFolder::ModelFolder(const fs::path& path, plait::Device device) : device_(device) {
  if (path.extension() == ".gguf") {
    config_ = std::make_shared<const json>(config_of(gguf_.emplace(path)));
    return;
  }
  config_ = read_config(path);
  safetensors_.emplace(weights_in(path));
  require("quantization_config", "null");
}

const json& ModelFolder::setting(const std::string& key) const {
  static const json absent;
  const json::json_pointer pointer("/" + key);
  return config_->contains(pointer) ? config_->at(pointer) : absent;
}

void ModelFolder::refuse(const std::string& key, const std::string& reason) const {
  const json& value = setting(key);
  throw std::runtime_error((gguf_ ? "the metadata: " + gguf_name_of(key) : "config.json: " + key) +
                           " is " + (value.is_null() ? "missing" : shown(value)) + ", but " +
                           reason);
}

std::int64_t ModelFolder::size(const std::string& key, std::optional<std::int64_t> fallback) const {
  const json& value = setting(key);
  if (value.is_null() && fallback) return *fallback;
  const std::int64_t found = value.is_number_integer() ? value.get<std::int64_t>() : 0;
  if (found < 1 || found > kLargestSize) refuse(key, "must be a whole number from 1 to 2^30");
  return found;
}

double ModelFolder::number(const std::string& key, double fallback) const {
  const json& value = setting(key);
  if (!value.is_null() && !value.is_number()) refuse(key, "must be a number");
  return value.is_null() ? fallback : value.get<double>();
}

bool ModelFolder::flag(const std::string& key, bool fallback) const {
  const json& value = setting(key);
  if (!value.is_null() && !value.is_boolean()) refuse(key, "must be true or false");
  return value.is_null() ? fallback : value.get<bool>();
}

std::string ModelFolder::choice(const std::string& key,
                                const std::vector<std::string>& implemented) const {
  const json& value = setting(key);
  if (value.is_null()) return implemented.front();
  const auto found = std::find(implemented.begin(), implemented.end(), value);
  if (found == implemented.end()) refuse(key, "this program implements only " + shown(implemented));
  return *found;
}

void ModelFolder::require(const std::string& key, const std::string& implemented) const {
  const json& value = setting(key);
  if (!value.is_null() && value != json::parse(implemented)) {
    refuse(key, "this program implements only " + implemented);
  }
}

bool ModelFolder::is_quantized() const {
  return gguf_ && std::ranges::any_of(gguf_->entries(),
                                      [](const auto& entry) { return !entry.scalar_type(); });
}

std::optional<ModelFolder::Entry> ModelFolder::find(const std::string& name) const {
  if (gguf_) {
    const auto* entry = gguf_->find(gguf_name_of(name));
    if (entry == nullptr) return {};
    return Entry{entry->name, entry->type, entry->sizes};
  }
  for (const char* prefix : {"", "transformer.", "model.", "bert."}) {
    if (const auto* entry = safetensors_->find(prefix + name)) {
      return Entry{entry->name, entry->dtype, entry->sizes};
    }
  }
  return {};
}

ModelFolder::Entry ModelFolder::checked(const std::string& name, const plait::Dims& sizes) const {
  const std::optional<Entry> entry = find(name);
  if (!entry) {
    throw std::runtime_error("the weight " + (gguf_ ? gguf_name_of(name) : name) +
                             " is missing; `plait inspect` lists those that there are");
  }
  if (entry->sizes != sizes) {
    throw std::runtime_error("the weight " + (gguf_ ? entry->name : name) + " has the sizes " +
                             to_string(entry->sizes) + ", but the settings imply " +
                             to_string(sizes));
  }
  return *entry;
}

plait::Tensor ModelFolder::weight(const std::string& name, const plait::Dims& sizes) const {
  const Entry entry = checked(name, sizes);
  if (entry.type != "F32" && entry.type != "F16" && entry.type != "BF16") {
    throw std::runtime_error("the weight " + name + " is " + shown(entry.type) +
                             ", but must be F32, F16 or BF16; see `plait convert`");
  }
  // A view among packed weights would keep up to a huge page of the file resident.
  return (gguf_ ? gguf_->tensor(entry.name).clone() : safetensors_->tensor(entry.name)).to(device_);
}

plait::nn::Weight ModelFolder::matrix(const std::string& name, const plait::Dims& sizes) const {
  if (gguf_) return gguf_->weight(checked(name, sizes).name).to(device_);
  return plait::nn::Weight(weight(name, sizes));
}

}  // namespace examples
