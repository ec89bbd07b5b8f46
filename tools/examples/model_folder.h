#pragma once

#include <plait/io/gguf.h>
#include <plait/io/safetensors.h>
#include <plait/plait.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace examples {

/// A model as Hugging Face stores it: config.json, and safetensors in one file or in shards. Or
/// a GGUF file, seen as one of those. Whatever is missing or not understood throws
/// `std::runtime_error`, with its name.
class ModelFolder {
 public:
  ModelFolder(const std::filesystem::path& path, plait::Device device);

  // Settings. A key may reach into an object, as "rope_parameters/rope_type" does. One that is
  // null counts as absent.

  std::int64_t size(const std::string& key, std::optional<std::int64_t> fallback = {}) const;
  double number(const std::string& key, double fallback) const;
  bool flag(const std::string& key, bool fallback) const;
  /// One of `implemented`; the first if the setting is absent.
  std::string choice(const std::string& key, const std::vector<std::string>& implemented) const;
  /// Refuses a setting that is present and is not the JSON text `implemented`.
  void require(const std::string& key, const std::string& implemented) const;

  /// On the CPU, a view of a mapped safetensors file. The name may have the prefix of a model with
  /// a head.
  plait::Tensor weight(const std::string& name, const plait::Dims& sizes) const;
  /// The same for one that may be quantized.
  plait::nn::Weight matrix(const std::string& name, const plait::Dims& sizes) const;
  bool has_weight(const std::string& name) const { return find(name).has_value(); }
  /// Only a GGUF file leaves that to the bias being there.
  bool implies_bias(const std::string& name) const { return gguf_ && has_weight(name); }
  bool is_quantized() const;
  /// Whether the halves of each head of the queries and keys take turns, row by row.
  bool has_interleaved_heads() const {
    return gguf_ && choice("model_type", {"llama", "qwen2"}) == "llama";
  }

  /// Uninitialised, on the model's device.
  plait::Tensor buffer(const plait::Dims& sizes, plait::ScalarType dtype = plait::kFloat32) const {
    return plait::empty(sizes, {.dtype = dtype, .device = device_});
  }
  /// 0, 1, 2, .. on the model's device.
  plait::Tensor positions(std::int64_t count) const {
    return plait::arange(count, {.dtype = plait::kInt64, .device = device_});
  }

 private:
  const nlohmann::json& setting(const std::string& key) const;
  [[noreturn]] void refuse(const std::string& key, const std::string& reason) const;
  struct Entry {
    std::string name, type;
    plait::Dims sizes;
  };
  std::optional<Entry> find(const std::string& name) const;
  Entry checked(const std::string& name, const plait::Dims& sizes) const;

  std::shared_ptr<const nlohmann::json> config_;
  std::optional<plait::io::SafetensorsFile> safetensors_;
  std::optional<plait::io::GgufFile> gguf_;
  plait::Device device_;
};

}  // namespace examples
