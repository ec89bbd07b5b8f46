#include <plait/factories.h>

#include <map>

#include "decoder/decoder.h"
#include "decoder/files.h"

namespace plait::models {
namespace {

/// A model's tensors on its device, by their names in GGUF. Those that it lacks are undefined.
class Tensors {
 public:
  Tensors(Checkpoint& checkpoint, const DecoderFiles& files) : eps_(files.description().eps) {
    for_each_tensor(files.description(), [&](const DecoderTensor& tensor) {
      if (tensor.sizes.size() == 1) {
        vectors_[tensor.name] = files.vector(tensor).to(checkpoint.device(), checkpoint.context());
        return;
      }
      // A table that is not multiplied stays in its file, and only the rows in use are read.
      const bool is_table = tensor.name == "position_embd.weight" ||
                            (tensor.name == "token_embd.weight" && !files.description().is_tied);
      const nn::Weight matrix = files.matrix(tensor);
      matrices_[tensor.name] = is_table ? matrix.to(checkpoint.device(), checkpoint.context())
                                        : checkpoint.prepared(matrix);
    });
  }

  Linear linear(const std::string& name) {
    return {matrices_[name + ".weight"], vectors_[name + ".bias"]};
  }
  Norm norm(const std::string& name) {
    return {vectors_[name + ".weight"], vectors_[name + ".bias"], eps_};
  }

 private:
  std::map<std::string, nn::Weight> matrices_;
  std::map<std::string, Tensor> vectors_;
  double eps_;
};

nn::RopeOptions rope_options(const Checkpoint& checkpoint, const Rope& rope,
                             const std::vector<float>& divisors, bool is_interleaved) {
  return {rope.theta, is_interleaved,
          divisors.empty() ? Tensor()
                           : from_values(divisors).to(checkpoint.device(), checkpoint.context()),
          rope.magnitude};
}

template <class T>
std::optional<T> unless_zero(T value) {
  return value != 0 ? std::optional(value) : std::nullopt;
}

}  // namespace

Decoder::Decoder(Checkpoint& checkpoint) {
  const DecoderFiles files(checkpoint);
  model = files.description();
  Tensors tensors(checkpoint, files);
  tokens = tensors.linear("token_embd").weight;
  positions = tensors.linear("position_embd").weight;
  head = model.is_tied ? tokens : tensors.linear("output").weight;
  final_norm = tensors.norm("output_norm");
  device = tokens.device();
  precision = checkpoint.precision();
  if (model.rope.scaling == Rope::Scaling::Long) longest_short = model.rope.original_context;

  for (const DecoderDescription::Layer& layer : model.layers) {
    const std::string at = join_text("blk.", blocks.size(), ".");
    const Rope& rope = layer.window > 0 && model.window_rope ? *model.window_rope : model.rope;
    const bool has_long = rope.scaling == Rope::Scaling::Long;
    blocks.push_back(
        {.attention_norm = tensors.norm(at + "attn_norm"),
         .query_norm = tensors.norm(at + "attn_q_norm"),
         .key_norm = tensors.norm(at + "attn_k_norm"),
         .after_attention = tensors.norm(at + "post_attention_norm"),
         .mlp_norm = tensors.norm(at + "ffn_norm"),
         .after_mlp = tensors.norm(at + "post_ffw_norm"),
         .projections = {},
         .merge = tensors.linear(at + "attn_output"),
         .gate = tensors.linear(at + "ffn_gate"),
         .up = tensors.linear(at + "ffn_up"),
         .down = tensors.linear(at + "ffn_down"),
         .attention = {.causal = true,
                       .scale = layer.attention_scale,
                       .sliding_window = unless_zero(layer.window),
                       .softcap = unless_zero(model.attention_cap)},
         .ropes = {rope_options(checkpoint, rope, rope.divisors, model.is_interleaved),
                   rope_options(checkpoint, rope, has_long ? rope.long_divisors : rope.divisors,
                                model.is_interleaved)}});
    for (const char* name : {"attn_qkv", "attn_q", "attn_k", "attn_v"}) {
      const Linear projection = tensors.linear(at + name);
      if (projection.weight.defined()) blocks.back().projections.push_back(projection);
    }
  }
}

}  // namespace plait::models
