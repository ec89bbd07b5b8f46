#include <plait/io/safetensors.h>
#include <plait/ops.h>
#include <plait/plait.h>

#include <cmath>
#include <fstream>
#include <stdexcept>

#include "bench/cuda_timing.h"

namespace plait::bench {

void save_random_model(const std::filesystem::path& folder, std::int64_t width, std::int64_t layers,
                       std::int64_t vocabulary) {
  constexpr std::int64_t kHeadSize = 64;
  Generator generator(1);
  io::TensorMap tensors;
  const auto matrix = [&](const std::string& name, std::int64_t rows, std::int64_t columns) {
    tensors[name + ".weight"] =
        (randn({rows, columns}, generator) / std::sqrt(columns)).to(kBFloat16);
  };
  const auto norm = [&](const std::string& name) {
    tensors[name + ".weight"] = ones({width}, {.dtype = kBFloat16});
  };
  matrix("model.embed_tokens", vocabulary, width);
  norm("model.norm");
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    const std::string prefix = "model.layers." + std::to_string(layer) + ".";
    for (const char* name : {"input_layernorm", "post_attention_layernorm"}) norm(prefix + name);
    for (const char* name : {"self_attn.q_proj", "self_attn.o_proj"})
      matrix(prefix + name, width, width);
    for (const char* name : {"self_attn.k_proj", "self_attn.v_proj"})
      matrix(prefix + name, width / 4, width);
    for (const char* name : {"mlp.gate_proj", "mlp.up_proj"})
      matrix(prefix + name, 4 * width, width);
    matrix(prefix + "mlp.down_proj", width, 4 * width);
  }
  std::filesystem::create_directories(folder);
  io::save_safetensors(tensors, folder / "model.safetensors", {{"format", "pt"}});
  std::ofstream config(folder / "config.json");
  config
      << R"({"model_type": "llama", "tie_word_embeddings": true, "max_position_embeddings": 8192)"
      << R"(, "hidden_size": )" << width << R"(, "intermediate_size": )" << 4 * width
      << R"(, "num_attention_heads": )" << width / kHeadSize << R"(, "num_key_value_heads": )"
      << width / kHeadSize / 4 << R"(, "num_hidden_layers": )" << layers << R"(, "vocab_size": )"
      << vocabulary << "}\n";
  if (!config.flush()) throw std::runtime_error("cannot write config.json in " + folder.string());
}

}  // namespace plait::bench
