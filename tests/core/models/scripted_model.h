#pragma once

// A language model whose next token depends only on the last, so that tests know what it will say.

#include <plait/factories.h>
#include <plait/io/safetensors.h>
#include <plait/join.h>
#include <plait/ops/generate.h>

#include <filesystem>
#include <fstream>

#include "tests/core/models/tokenizer_files.h"

namespace plait::test {

/// After each token comes the next: `one` goes on `, two, thré` and ends. Its
/// template writes `<u>`, the user's text, and `one`; a reply ends with `<e>`.
inline void save_scripted_model(const std::filesystem::path& folder, int context = 40) {
  namespace files = tokenizer_files;
  constexpr std::int64_t kSize = 12;
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "tokenizer.json") << files::file(
      R"("added_tokens":[{"content":"<e>","special":true},{"content":"<u>","special":true}],
         "pre_tokenizer":{"type":"ByteLevel","add_prefix_space":false},"decoder":{"type":"ByteLevel"},)",
      files::vocab({"one", ",", "Ġtwo", ",Ġ", "thr", "Ã", "©", "<e>", "<u>", "ě", "e", "<"}) +
          R"(,"merges":[],"ignore_merges":true)");
  std::ofstream(folder / "tokenizer_config.json")
      << R"({"eos_token":"<e>","chat_template":"{% for m in messages %}{% if m.role == 'assistant' %})"
         R"(one{{ m.content }}<e>{% else %}<u>{{ m.content }}<u>{% endif %}{% endfor %}one"})";
  std::ofstream(folder / "config.json")
      << R"({"model_type":"llama","vocab_size":12,"hidden_size":12,"intermediate_size":12,)"
      << R"("num_hidden_layers":1,"num_attention_heads":1,"max_position_embeddings":)" << context
      << "}";
  io::TensorMap weights = {
      {"embed_tokens.weight", eye(kSize)},
      {"lm_head.weight", cat({eye(kSize).slice(0, -1, kSize), eye(kSize).slice(0, 0, -1)}, 0)}};
  for (const char* name :
       {"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"}) {
    weights[name + std::string(".weight")] = ones({kSize});
  }
  for (const char* name : {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate",
                           "mlp.up", "mlp.down"}) {
    weights["layers.0." + std::string(name) + "_proj.weight"] = zeros({kSize, kSize});
  }
  io::save_safetensors(weights, folder / "model.safetensors");
}

}  // namespace plait::test
