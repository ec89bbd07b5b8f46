#include "encoder/description.h"

namespace plait::models {
namespace {

std::int64_t read_heads(const Settings& config, std::string_view key, std::int64_t width) {
  const std::int64_t heads = config.size(key, 12);
  if (width % heads != 0) config.refuse(key, join_text("must divide the width, ", width));
  return heads;
}

// transformers leaves a key out of old files if it has its default.

EncoderDescription like_bert(const Settings& config, std::string body) {
  const std::int64_t width = config.size("hidden_size", 768);
  return {.vocabulary = config.size("vocab_size"),
          .positions = config.size("max_position_embeddings", 512),
          .token_types = config.count("type_vocab_size", 2),
          .layers = config.size("num_hidden_layers", 12),
          .width = width,
          .inner = config.size("intermediate_size", 3072),
          .heads = read_heads(config, "num_attention_heads", width),
          .activation = read_activation(config, "hidden_act", "gelu"),
          .eps = config.number("layer_norm_eps", 1e-12),
          .names = {.body = std::move(body)}};
}

EncoderDescription bert(const Settings& config) {
  EncoderDescription model = like_bert(config, "bert.");
  model.names.pooler = "pooler.dense";
  model.names.classifier = "classifier";
  return model;
}

EncoderDescription roberta(const Settings& config) {
  EncoderDescription model = like_bert(config, "roberta.");
  model.padding_id = config.count("pad_token_id", 1);
  return model;
}

EncoderDescription mpnet(const Settings& config) {
  config.require("relative_attention_num_buckets", "32");
  EncoderDescription model = like_bert(config, "mpnet.");
  model.token_types = 0;
  model.padding_id = 1;  // whatever pad_token_id says
  model.has_relative_bias = true;
  model.names.query = "attention.attn.q";
  model.names.key = "attention.attn.k";
  model.names.value = "attention.attn.v";
  model.names.attention_output = "attention.attn.o";
  model.names.attention_norm = "attention.LayerNorm";
  return model;
}

// With sinusoidal_pos_embds too, the file holds the positions' table.
EncoderDescription distilbert(const Settings& config) {
  const std::int64_t width = config.size("dim", 768);
  return {.vocabulary = config.size("vocab_size"),
          .positions = config.size("max_position_embeddings", 512),
          .layers = config.size("n_layers", 6),
          .width = width,
          .inner = config.size("hidden_dim", 3072),
          .heads = read_heads(config, "n_heads", width),
          .activation = read_activation(config, "activation", "gelu"),
          .names = {.body = "distilbert.",
                    .layer = "transformer.layer.",
                    .query = "attention.q_lin",
                    .key = "attention.k_lin",
                    .value = "attention.v_lin",
                    .attention_output = "attention.out_lin",
                    .attention_norm = "sa_layer_norm",
                    .up = "ffn.lin1",
                    .down = "ffn.lin2",
                    .output_norm = "output_layer_norm",
                    .pooler = "pre_classifier",
                    .classifier = "classifier",
                    .pooler_activation = "ReLU"}};
}

}  // namespace

EncoderDescription describe_encoder(const Settings& config) {
  if (!config["model_type"]) config.refuse("model_type", "must name the model's family");
  const std::string_view family = config.choice(
      "model_type", {"bert", "roberta", "xlm-roberta", "camembert", "mpnet", "distilbert"});
  config.choice("position_embedding_type", {"absolute"});
  for (const char* key : {"is_decoder", "is_causal", "add_cross_attention"}) {
    config.require(key, "false");
  }
  for (const char* key : {"pruned_heads", "auto_map"}) config.require(key, "{}");

  EncoderDescription model = family == "bert"         ? bert(config)
                             : family == "mpnet"      ? mpnet(config)
                             : family == "distilbert" ? distilbert(config)
                                                      : roberta(config);
  if (model.most_tokens() < 1) {
    config.refuse("max_position_embeddings",
                  join_text("must be past ", model.positions - model.most_tokens(),
                            ", the first token's position"));
  }
  return model;
}

}  // namespace plait::models
