// plait_c_make_models FOLDER: the tiny models that the tests of the C interface run.

#include <plait/io/gguf.h>
#include <plait/io/npy.h>
#include <plait/models/embedder.h>

#include "tests/core/models/scripted_model.h"
#include "tests/core/onnx/graph_builder.h"

namespace plait::test {
namespace {

void save_embedder(const std::filesystem::path& folder) {
  constexpr std::int64_t kWidth = 8;
  Generator generator(1);
  io::TensorMap weights;
  const auto add = [&](const std::string& name, const Dims& sizes) {
    weights[name + ".weight"] = randn(sizes, generator);
    if (!name.ends_with("_embeddings")) weights[name + ".bias"] = randn({kWidth}, generator);
  };
  for (const std::string name : {"word", "token_type", "position"}) {
    add("embeddings." + name + "_embeddings", {14, kWidth});
  }
  const std::string layer = "encoder.layer.0.";
  for (const char* name : {"attention.self.query", "attention.self.key", "attention.self.value",
                           "attention.output.dense", "intermediate.dense", "output.dense"}) {
    add(layer + name, {kWidth, kWidth});
  }
  for (const char* name : {"attention.output.LayerNorm", "output.LayerNorm"}) {
    add(layer + name, {kWidth});
  }
  add("embeddings.LayerNorm", {kWidth});
  std::filesystem::create_directories(folder);
  io::save_safetensors(weights, folder / "model.safetensors");
  std::ofstream(folder / "tokenizer.json") << tokenizer_files::word_piece();
  std::ofstream(folder / "config.json")
      << R"({"model_type": "bert", "vocab_size": 14, "type_vocab_size": 14, "hidden_size": 8,
          "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2,
          "max_position_embeddings": 14})";
}

void save_all() {
  save_scripted_model("model");
  save_scripted_model("endless", 1 << 20);

  save_embedder("embedder");
  io::save_npy(models::Embedder::load("embedder").embed({"hi", "hi cat"}), "embeddings.npy");

  // The largest is 127, so the block's scale is 1, and its values are exact.
  const Tensor row = arange(96, 128).view({1, 32});
  io::save_gguf({{"blocks", nn::Weight::quantize(row, nn::WeightFormat::Q8_0)}}, "blocks.gguf");

  GraphBuilder random;
  random.input("x").node("y", "RandomUniformLike", "x").output("y");
  std::ofstream("random.onnx") << random.file();
  GraphBuilder graph;
  graph.input("x", {kFloat32, {-1, 2}}).input("bias");
  graph.node("sum", "Add", "x,bias").node("positive", "Relu", "sum");
  std::ofstream("graph.onnx") << graph.output("sum").output("positive").file();
}

}  // namespace
}  // namespace plait::test

int main(int, char** arguments) {
  std::filesystem::create_directories(arguments[1]);
  std::filesystem::current_path(arguments[1]);
  plait::test::save_all();
}
