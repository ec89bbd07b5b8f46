#pragma once

// Tiny models with weights from a seed, saved as Hugging Face would, and what float64 makes of
// them.

#include <plait/io/safetensors.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tests/support/nn_reference.h"

namespace plait::test {

enum class Architecture { Gpt2, Llama, Gemma2 };

class TinyDecoder {
 public:
  static constexpr std::int64_t kVocabulary = 41;
  static constexpr std::int64_t kContext = 300;

  TinyDecoder(Architecture architecture, ScalarType dtype);

  /// The logits after each token. It has no cache.
  Array forward(const std::vector<std::int32_t>& ids);
  void save(const std::filesystem::path& folder) const;

  /// The values are JSON text.
  std::map<std::string, std::string> config;
  io::TensorMap weights;

 private:
  /// Makes it on first use.
  Array weight(const std::string& name, const Dims& sizes, double centre = 0);
  Array linear(const std::string& name, const Array& x, std::int64_t outputs);
  Array norm(const std::string& name, const Array& x);
  Array gpt2(const Array& ids, const Array& positions);
  Array llama(const Array& ids, const Array& positions);

  Architecture architecture_;
  ScalarType dtype_;
};

}  // namespace plait::test
