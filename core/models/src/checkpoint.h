#pragma once

// A model's settings and weights: a Hugging Face folder, or a GGUF file.

#include <plait/io/gguf.h>
#include <plait/io/safetensors.h>
#include <plait/models/load_options.h>

#include "settings.h"

namespace plait::models {

/// What `io::find_weights` finds; or it throws.
std::filesystem::path weights_in(const char* operation, const std::filesystem::path& folder);

/// Every error names the file and the weight.
class Checkpoint {
 public:
  /// `operation` begins each message.
  Checkpoint(const char* operation, const std::filesystem::path& path, const LoadOptions& options,
             Context context);

  /// Empty for a folder.
  const std::optional<io::GgufFile>& gguf() const { return gguf_; }
  /// config.json, or the metadata.
  const Settings& settings() const { return settings_; }
  Device device() const { return options_.device; }
  const Context& context() const { return context_; }
  /// What the options ask for, or else what suits the matrices that `prepared` has seen.
  Precision precision() const;

  /// Weights are looked for behind each of these, as a model with a head stores its body's.
  void use_prefixes(std::vector<std::string> prefixes) { prefixes_ = std::move(prefixes); }
  bool has(const std::string& name) const { return find(name).has_value(); }
  Dims sizes(const std::string& name) const { return entry(name).sizes; }

  /// A float32 copy on the CPU, for what is small.
  Tensor floats(const std::string& name, const Dims& sizes) const;
  /// On the CPU, where it lies in the mapped file. `sizes` are those of the result, which a file
  /// that `is_transposed` has the other way round.
  nn::Weight matrix(const std::string& name, const Dims& sizes, bool is_transposed = false) const;
  /// In the format that the options ask for.
  nn::Weight quantized(const nn::Weight& weight) const;
  /// Quantized, on the device, and in the order in which that multiplies it fastest.
  nn::Weight prepared(const nn::Weight& weight);

  /// Throws "the weight `name` `complaint`".
  [[noreturn]] void refuse(const std::string& name, const std::string& complaint,
                           ErrorCode code = ErrorCode::Parse) const;

 private:
  struct Entry {
    std::string name;
    Dims sizes;
  };

  std::optional<Entry> find(const std::string& name) const;
  Entry entry(const std::string& name) const;
  /// The name in the file.
  std::string checked(const std::string& name, const Dims& sizes) const;

  const char* operation_;
  LoadOptions options_;
  Context context_;
  std::optional<nn::WeightFormat> format_;
  std::optional<io::GgufFile> gguf_;
  Settings settings_;
  std::filesystem::path file_;
  std::optional<io::SafetensorsFile> safetensors_;
  std::vector<std::string> prefixes_;
  bool has_quantized_ = false;
};

}  // namespace plait::models
