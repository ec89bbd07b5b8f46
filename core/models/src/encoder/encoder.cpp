#include "encoder/encoder.h"

#include <plait/factories.h>
#include <plait/ops/index.h>

#include <algorithm>
#include <bit>

namespace plait::models {
namespace {

constexpr std::int64_t kBuckets = 32;

/// MPNet's: for each direction, one for each distance below 8, and then two for each doubling.
std::int64_t bucket_of(std::int64_t distance) {
  const auto size = static_cast<std::uint64_t>(std::abs(distance));
  const std::uint64_t bucket = size < 8 ? size : 7 + std::bit_width(size * size / 64);
  return std::min<std::int64_t>(bucket, kBuckets / 2 - 1) + (distance > 0 ? kBuckets / 2 : 0);
}

Tensor read_relative_bias(const EncoderDescription& model, const Checkpoint& checkpoint) {
  std::vector<std::int64_t> buckets;
  for (std::int64_t i = 1 - model.most_tokens(); i < model.most_tokens(); ++i) {
    buckets.push_back(bucket_of(i));
  }
  const Tensor table =
      checkpoint.floats("encoder.relative_attention_bias.weight", {kBuckets, model.heads});
  return index_select(table.transpose(0, 1), 1, from_values(buckets))
      .contiguous()
      .to(checkpoint.device(), checkpoint.context());
}

/// Equally long inputs, one after another.
struct Run {
  /// Sees the run's rows of `x` as [inputs, tokens, width].
  Tensor of(const Tensor& x) const {
    return x.narrow(0, first_row, count * length).view({count, length, x.size(1)});
  }

  std::int64_t first_row, count, length;
};

std::vector<Run> runs_of(std::span<const EncodedPair> inputs) {
  std::vector<Run> runs;
  std::int64_t row = 0;
  for (const EncodedPair& input : inputs) {
    const std::int64_t length = std::ssize(input.ids);
    if (runs.empty() || runs.back().length != length) runs.push_back({row, 0, length});
    ++runs.back().count;
    row += length;
  }
  return runs;
}

/// Moves each input's first row of `x` to the front of `to`, and gives the runs that lie there.
std::vector<Run> keep_first_rows(const Tensor& to, const Tensor& x, const std::vector<Run>& runs,
                                 const Context& context) {
  std::vector<Run> kept;
  std::int64_t row = 0;
  for (const Run& run : runs) {
    kept.push_back({row, run.count, 1});
    kept.back().of(to).copy_(run.of(x).narrow(1, 0, 1), context);
    row += run.count;
  }
  return kept;
}

}  // namespace

Encoder::Encoder(const EncoderDescription& description, Checkpoint& checkpoint)
    : model_(description) {
  const Context& context = checkpoint.context();
  const std::int64_t width = model_.width;
  const auto vector = [&](const std::string& name, std::int64_t size) {
    return checkpoint.floats(name, {size}).to(checkpoint.device(), context);
  };
  const auto table = [&](const std::string& name, std::int64_t rows) {
    return checkpoint.matrix("embeddings." + name + "_embeddings.weight", {rows, width})
        .to(checkpoint.device(), context);
  };
  const auto norm = [&](const std::string& name) {
    const bool is_old = checkpoint.has(name + ".gamma");
    return Norm{vector(name + (is_old ? ".gamma" : ".weight"), width),
                vector(name + (is_old ? ".beta" : ".bias"), width), model_.eps};
  };
  // Floats are packed too, or each chunk of inputs would pack them again.
  const auto linear = [&](const std::string& name, std::int64_t outputs, std::int64_t inputs) {
    const nn::Weight weight = checkpoint.matrix(name + ".weight", {outputs, inputs});
    const nn::Weight packed = checkpoint.prepared(weight).packed(context);
    return Linear{packed, vector(name + ".bias", outputs)};
  };

  const EncoderNames& names = model_.names;
  checkpoint.use_prefixes({names.body});
  words_ = table("word", model_.vocabulary);
  positions_ = table("position", model_.positions);
  if (model_.token_types > 0) token_types_ = table("token_type", model_.token_types);
  norm_ = norm("embeddings.LayerNorm");
  if (model_.has_relative_bias) relative_bias_ = read_relative_bias(model_, checkpoint);
  for (std::int64_t i = 0; i < model_.layers; ++i) {
    const std::string at = join_text(names.layer, i, ".");
    layers_.push_back({linear(at + names.query, width, width), linear(at + names.key, width, width),
                       linear(at + names.value, width, width),
                       linear(at + names.attention_output, width, width),
                       norm(at + names.attention_norm), linear(at + names.up, model_.inner, width),
                       linear(at + names.down, width, model_.inner), norm(at + names.output_norm)});
  }
  precision_ = checkpoint.precision();
}

void Encoder::check(const EncodedPair& input) const {
  const auto refuse = [](ErrorCode code, const auto&... cause) {
    throw Error(code, join_text(cause...));
  };
  const auto check_rows = [&](const char* name, const auto& ids, std::int64_t rows) {
    for (const std::int32_t id : ids) {
      if (id >= 0 && id < rows) continue;
      refuse(ErrorCode::OutOfRange, "it has the ", name, " ", id,
             ", but the model's are from 0 to ", rows - 1);
    }
  };
  const std::int64_t length = std::ssize(input.ids);
  if (length == 0) refuse(ErrorCode::InvalidArgument, "it has no tokens");
  if (length > model_.most_tokens()) {
    refuse(ErrorCode::OutOfRange, "its ", length, " tokens are past the model's context of ",
           model_.most_tokens(), " (max_position_embeddings)");
  }
  if (!input.type_ids.empty() && std::ssize(input.type_ids) != length) {
    refuse(ErrorCode::InvalidArgument, "it has ", length, " ids, but ", input.type_ids.size(),
           " type ids");
  }
  check_rows("id", input.ids, model_.vocabulary);
  if (token_types_.defined()) check_rows("type id", input.type_ids, model_.token_types);
}

void Encoder::embed(const Tensor& x, const Tensor& spare, std::span<const EncodedPair> inputs,
                    const Context& context) const {
  const std::int64_t rows = x.size(0);
  std::vector<std::int32_t> all(3 * rows);  // for each table in turn
  std::int64_t row = 0;
  for (const EncodedPair& input : inputs) {
    std::ranges::copy(input.ids, all.begin() + row);
    std::ranges::copy(input.type_ids, all.begin() + rows + row);
    std::int64_t next = model_.positions - model_.most_tokens();
    for (const TokenId id : input.ids) {
      all[2 * rows + row++] = static_cast<std::int32_t>(id == model_.padding_id ? id : next++);
    }
  }
  const Tensor ids = from_values(all).view({3, rows}).to(device(), context);
  nn::embedding(x, words_, ids[0], context);
  for (const auto& [table, index] : {std::pair(&token_types_, 1), {&positions_, 2}}) {
    if (!table->defined()) continue;
    nn::embedding(spare, *table, ids[index], context);
    nn::add(x, x, spare, context);
  }
  norm_(x, x, context);
}

Tensor Encoder::attention_bias(std::int64_t queries, std::int64_t keys) const {
  if (!relative_bias_.defined()) return {};
  // Each query's row is that of the one before, moved along by one.
  const Tensor seen = relative_bias_.narrow(1, model_.most_tokens() - queries, queries + keys - 1);
  return seen.as_strided({model_.heads, queries, keys}, {seen.stride(0), 1, 1}).flip(1);
}

std::vector<Tensor> Encoder::run(std::span<const EncodedPair> inputs, bool only_first,
                                 const Context& context) const {
  const std::vector<Run> key_runs = runs_of(inputs);
  const Run& last = key_runs.back();
  const std::int64_t rows = last.first_row + last.count * last.length;
  const auto buffer = [&](std::int64_t width) {
    return empty({rows, width},
                 {.device = device(), .allocator = context.allocator, .stream = context.stream});
  };
  const auto heads = [&](const Run& run, const Tensor& x) {
    return run.of(x).view({run.count, run.length, model_.heads, -1}).transpose(1, 2);
  };
  Tensor x = buffer(model_.width);
  Tensor query = buffer(model_.width);
  const Tensor key = buffer(model_.width);
  const Tensor value = buffer(model_.width);
  Tensor attended = buffer(model_.width);
  Tensor hidden = buffer(model_.inner);

  embed(x, query, inputs, context);
  std::vector<Run> runs = key_runs;
  for (const Layer& layer : layers_) {
    layer.key(key, x, {.precision = precision_}, context);
    layer.value(value, x, {.precision = precision_}, context);
    if (only_first && &layer == &layers_.back()) {
      runs = keep_first_rows(query, x, runs, context);
      std::swap(x, query);
      for (Tensor* each : {&x, &query, &attended, &hidden}) {
        *each = each->narrow(0, 0, std::ssize(inputs));
      }
    }
    layer.query(query, x, {.precision = precision_}, context);
    for (std::size_t i = 0; i < runs.size(); ++i) {
      nn::attention(heads(runs[i], attended), heads(runs[i], query), heads(key_runs[i], key),
                    heads(key_runs[i], value),
                    {.bias = attention_bias(runs[i].length, key_runs[i].length)}, context);
    }
    layer.attention_output(x, attended, {.residual = x, .precision = precision_}, context);
    layer.attention_norm(x, x, context);
    layer.up(hidden, x, {.activation = model_.activation, .precision = precision_}, context);
    layer.down(x, hidden, {.residual = x, .precision = precision_}, context);
    layer.output_norm(x, x, context);
  }
  std::vector<Tensor> states;
  states.reserve(runs.size());
  for (const Run& run : runs) states.push_back(run.of(x));
  return states;
}

}  // namespace plait::models
