#include <plait/factories.h>
#include <plait/join.h>

#include <algorithm>
#include <map>

#include "decoder/decoder.h"
#include "decoder/files.h"

namespace plait::models {
namespace {

constexpr const char* kProjections[] = {"attn_qkv", "attn_q", "attn_k", "attn_v"};

bool is_projection(std::string_view name) {
  const std::string_view layer = name.substr(0, name.rfind('.'));
  return std::ranges::any_of(kProjections, [&](const char* end) { return layer.ends_with(end); });
}

bool can_join(const Linear& a, const Linear& b) {
  const nn::WeightFormat format = a.weight.format();
  return format == b.weight.format() && format != nn::WeightFormat::Scaled &&
         a.weight.data().dtype() == b.weight.data().dtype() && a.bias.defined() == b.bias.defined();
}

/// One layer with the outputs of both, which are on the CPU.
Linear joined(const Linear& a, const Linear& b, const Context& context) {
  const Context host = {.executor = context.executor};
  const nn::WeightFormat format = a.weight.format();
  const Tensor rows = cat({a.weight.data(), b.weight.data()}, 0, host);
  return {
      format == nn::WeightFormat::Dense ? nn::Weight(rows) : nn::Weight::from_blocks(rows, format),
      a.bias.defined() ? cat({a.bias, b.bias}, 0, host) : Tensor()};
}

/// A model's tensors on its device, by their names in GGUF. Those that it lacks are undefined.
class Tensors {
 public:
  Tensors(Checkpoint& checkpoint, const DecoderFiles& files)
      : checkpoint_(checkpoint), eps_(files.description().eps) {
    for_each_tensor(files.description(), [&](const DecoderTensor& tensor) {
      const bool moves_later = !checkpoint.device().is_cpu() && is_projection(tensor.name);
      if (tensor.sizes.size() == 1) {
        const Tensor vector = files.vector(tensor);
        vectors_[tensor.name] = moves_later ? vector : placed(vector);
        return;
      }
      // A table that is not multiplied stays in its file, and only the rows in use are read.
      const bool is_table = tensor.name == "position_embd.weight" ||
                            (tensor.name == "token_embd.weight" && !files.description().is_tied);
      const nn::Weight matrix = files.matrix(tensor);
      matrices_[tensor.name] = moves_later ? matrix
                               : is_table  ? placed(matrix)
                                           : checkpoint.prepared(matrix);
    });
  }

  /// For a GPU, neighbours are joined where they can be: that saves launches, and the keys or the
  /// values alone have too few rows to fill it.
  std::vector<Linear> projections(const std::string& block) {
    std::vector<Linear> parts;
    for (const char* name : kProjections) {
      if (const Linear part = linear(block + name); part.weight.defined()) parts.push_back(part);
    }
    if (checkpoint_.device().is_cpu()) return parts;
    std::vector<Linear> runs;
    for (Linear& part : parts) {
      part.weight = checkpoint_.quantized(part.weight);
      if (!runs.empty() && can_join(runs.back(), part)) {
        runs.back() = joined(runs.back(), part, checkpoint_.context());
      } else {
        runs.push_back(part);
      }
    }
    for (Linear& run : runs) {
      run = {checkpoint_.prepared(run.weight), run.bias.defined() ? placed(run.bias) : Tensor()};
    }
    return runs;
  }

  Linear linear(const std::string& name) {
    return {matrices_[name + ".weight"], vectors_[name + ".bias"]};
  }
  Norm norm(const std::string& name) {
    return {vectors_[name + ".weight"], vectors_[name + ".bias"], eps_};
  }

 private:
  template <class T>
  T placed(const T& values) const {
    return values.to(checkpoint_.device(), checkpoint_.context());
  }

  Checkpoint& checkpoint_;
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
         .projections = tensors.projections(at),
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
  }
  precision = checkpoint.precision();
}

}  // namespace plait::models
