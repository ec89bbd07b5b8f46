#include <plait/convert.h>
#include <plait/nn/ops.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/src/backend/backend.h"
#include "core/src/nn/call.h"
#include "core/src/nn/plan.h"

namespace plait::nn {
namespace {

using detail::Call;
using detail::DtypeRule;
using detail::with_size;

detail::Heads heads_of(const Tensor& tensor) {
  return {detail::first_matrix(tensor), detail::byte_stride(tensor, -4),
          detail::byte_stride(tensor, -3)};
}

void check_attention_sizes(const Call& call, const Tensor& query, const Tensor& key,
                           const Tensor& value) {
  call.rank("query", query, 3, 4, "[heads, T, D] or [batch, heads, T, D]");
  call.depth("query", query);
  const std::int64_t rank = query.dim();
  call.rank("key", key, rank, rank, rank == 3 ? "[groups, S, D]" : "[batch, groups, S, D]");
  if (key.size(-1) != query.size(-1) || (rank == 4 && key.size(0) != query.size(0))) {
    call.refuse("query ", query, " and key ", key, " must agree in the batch and the last axis");
  }
  if (with_size(key.sizes(), -1, 0) != with_size(value.sizes(), -1, 0)) {
    call.refuse("key ", key, " and value ", value, " may differ only in the last axis");
  }
  if (key.size(-3) == 0 || query.size(-3) % key.size(-3) != 0) {
    call.refuse("the ", key.size(-3), " heads of key ", key, " do not divide the ", query.size(-3),
                " of query ", query, "; heads come before positions");
  }
  call.output_sizes(with_size(query.sizes(), -1, value.size(-1)));
}

}  // namespace

void attention(const Tensor& out, const Tensor& query, const Tensor& key, const Tensor& value,
               const AttentionOptions& options, const Context& context) {
  const Call call("attention", out);
  call.input("query", query);
  call.input("key", key);
  call.input("value", value);
  check_attention_sizes(call, query, key, value);
  const std::int64_t batch = query.dim() == 4 ? query.size(0) : 1;
  const std::int64_t keys = key.size(-2);
  if (options.causal && query.size(-2) > keys) {
    call.refuse("a causal mask needs a key for each query, but query is ", query, " and key ", key,
                "; add the new keys to the cache first");
  }
  const Tensor& mask = options.key_mask;
  if (mask.defined()) {
    call.input("key_mask", mask, DtypeRule::Bools);
    if (mask.sizes() != Dims{keys} && mask.sizes() != Dims{batch, keys}) {
      call.refuse("key_mask is ", mask, " but must be ", Dims{keys}, " or ", Dims{batch, keys});
    }
  }
  if (options.bias.defined()) {
    call.input("bias", options.bias);
    call.broadcasts("bias", options.bias, with_size(query.sizes(), -1, keys));
  }
  if (options.sliding_window && (!options.causal || *options.sliding_window < 1)) {
    call.refuse("a sliding window needs the causal mask and at least 1 key, but has ",
                *options.sliding_window);
  }
  const auto depth = static_cast<double>(std::max<std::int64_t>(key.size(-1), 1));
  const double scale = options.scale.value_or(1 / std::sqrt(depth));
  if (!(std::abs(scale) <= FLT_MAX)) call.refuse("scale must be finite, but is ", scale);
  const double softcap = options.softcap.value_or(1);
  if (!(softcap > 0 && softcap <= FLT_MAX && std::abs(scale) / softcap <= FLT_MAX)) {
    call.refuse("softcap must be finite and positive, but is ", softcap);
  }
  if (out.numel() == 0) return;
  const Tensor bias =
      options.bias.defined() ? options.bias.expand(with_size(query.sizes(), -1, keys)) : Tensor();
  const detail::AttentionPlan plan = {
      .out = heads_of(out),
      .query = heads_of(query),
      .key = heads_of(key),
      .value = heads_of(value),
      .bias = bias.defined() ? heads_of(bias) : detail::Heads{},
      .key_mask = detail::first_matrix(mask),
      .batch = batch,
      .heads = query.size(-3),
      .heads_per_group = query.size(-3) / key.size(-3),
      .queries = query.size(-2),
      .keys = keys,
      .key_size = key.size(-1),
      .value_size = value.size(-1),
      .scale = convert<float>(scale / softcap),
      .softcap = convert<float>(options.softcap.value_or(0)),
      .causal = options.causal,
      .window = std::min(options.sliding_window.value_or(keys), keys)};
  execute(plan, {"attention", {&out, &query, &key, &value, &bias, &mask}, context});
}

}  // namespace plait::nn
