#pragma once

// Between a GGUF file's names for a model's settings and weights, and those of transformers.

#include <plait/io/gguf.h>

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace examples {

/// What config.json would hold. Throws unless the model is a plain Llama or Qwen 2.
nlohmann::json config_of(const plait::io::GgufFile& file);

/// Of a weight, or of a setting less its family.
std::string gguf_name_of(std::string name);

}  // namespace examples
