#include "formulas.h"

namespace plait::onnx {
namespace {

/// It lies with its positions before its heads, so that joining the heads is a view.
Term attended(const Call& c, const Term& query, const Term& key, const Term& value,
              const nn::AttentionOptions& options) {
  Term y = c.empty(with_size(query.sizes(), -1, value.size(-1)), query.dtype(),
                   query.dim() == 4 ? Dims(0, 2, 1, 3) : Dims(1, 0, 2));
  nn::attention(y, query, key, value, options, c.context);
  return y;
}

/// Its inputs are the query, the transposed key, the value, the mask, factors for the query, the
/// key and the scores, and a divisor of the scores.
Tensor fused_attention(Call& c) {
  const Term query = c[0];
  const Term key = c[1];
  const Term value = c[2];
  const std::int64_t rank = query.dim();
  const auto is_alike = [&](const Tensor& x) {
    return x.dim() == rank && is_nn_float(x) && x.numel() > 0 &&
           part(x.sizes(), 0, rank - 2) == part(query.sizes(), 0, rank - 2);
  };
  const std::int64_t axis = c.integer("axis", c.node.opset >= 13 ? -1 : 1);
  bool fits = (rank == 3 || rank == 4) && is_alike(query) && is_alike(key) && is_alike(value) &&
              (axis == -1 || axis == rank - 1) &&
              (!c.has(3) || broadcasts_to(c.placed(3), with_size(query.sizes(), -1, key.size(-1))));
  double scale = 1;
  for (std::size_t i = 4; i < 8 && fits; ++i) {
    if (!c.has(i)) continue;
    fits = c.placed(i).numel() == 1 && c.placed(i).dim() <= rank;
    if (fits) scale *= std::pow(c.placed(i).item<double>(c.context), i < 7 ? 1 : -1);
  }
  if (fits && std::isfinite(static_cast<float>(scale))) {
    return attended(c, query, key.transpose(-1, -2), value,
                    {.scale = scale, .bias = c.flag("mask_is_zero") ? Tensor() : c.optional(3)});
  }
  const auto times = [&](const Term& x, std::size_t i) { return c.has(i) ? x * c[i] : x; };
  Term scores = c(matmul(times(query, 4), times(key, 5), c.options));
  scores = times(c.has(7) ? scores / c[7] : scores, 6);
  const Term weights = along_softmax_axis(c, c.has(3) ? scores + c[3] : scores, softmax);
  return matmul(c.flag("guards") ? weights.map(isnan).choose(0, weights) : weights, value,
                c.options);
}

/// [batch, heads, positions, size], from that or from [batch, positions, heads * size].
Term as_heads(const Call& c, std::size_t i, const char* attribute) {
  Term x = c[i];
  expect_rank(x, 3, 4);
  if (x.dim() == 4) return x;
  const std::int64_t heads = c.positive(attribute);
  return x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads}).transpose(1, 2);
}

/// With the rank of input 0.
Term from_heads(const Call& c, const Term& y) {
  return c.placed(0).dim() == 4
             ? y
             : y.transpose(1, 2).reshape({y.size(0), y.size(2), y.size(1) * y.size(3)});
}

/// What Attention's mask, lengths, causality and windows add to the scores; undefined for nothing.
Term attention_bias(const Call& c, std::int64_t queries, std::int64_t keys, bool is_causal,
                    ScalarType dtype) {
  Term bias = c({});
  const auto hide_unless = [&](const Term& visible) {
    bias = visible.choose(bias.defined() ? bias : c.full({}, 0, dtype), -INFINITY);
  };
  if (c.has(3)) {
    c.placed(3).dtype() == kBool ? hide_unless(c[3]) : void(bias = c[3].to(dtype));
    expect_rank(bias, 1, 4);
    // A short mask hides the last keys, but before opset 24 one of a single key broadcasts.
    if (bias.size(-1) < keys && (c.node.opset >= 24 || bias.size(-1) != 1))
      bias = c(functional::pad(bias, {0, keys - bias.size(-1)}, functional::PadMode::Constant,
                               -INFINITY, c.context));
  }
  if (c.has(6)) hide_unless(c.range(keys) < c[6].along(0, 4));
  const std::int64_t left = c.integer("left_window_size", -1);
  const std::int64_t right = is_causal ? 0 : c.integer("right_window_size", -1);
  if (left < 0 && right < 0) return bias;
  const Term first = c.has(6) ? c[6].along(0, 4) - queries
                              : c.full({}, c.has(4) ? c.placed(4).size(2) : 0, kInt64);
  const Term ahead = c.range(keys) - (first + c.range(queries).unsqueeze(1));
  if (left >= 0) hide_unless(ahead >= -left);
  if (right >= 0) hide_unless(ahead <= right);
  return bias;
}

Tensor attention(Call& c) {
  const Term query = as_heads(c, 0, "q_num_heads");
  const auto with_past = [&](std::size_t i) {
    const Term present = as_heads(c, i, "kv_num_heads");
    Term all = c.has(i + 3) ? c.join({c[i + 3], present}, 2) : present;
    c.set(i, all);
    return all;
  };
  const Term key = with_past(1);
  const Term value = with_past(2);
  const double scale =
      c.given("scale") ? c.real("scale", 1) : 1 / std::sqrt(static_cast<double>(query.size(3)));
  const double cap = c.real("softcap", 0);
  const ScalarType type = query.dtype() == kFloat64 ? kFloat64 : kFloat32;
  const bool is_fused = type == kFloat32 && !c.wants(3);
  // The engine's own causal mask lets the last query see the last key.
  const bool is_aligned =
      is_fused && !c.has(6) && key.size(2) - query.size(2) == (c.has(4) ? c.placed(4).size(2) : 0);
  const bool is_causal = c.flag("is_causal");
  const Term bias = attention_bias(c, query.size(2), key.size(2), is_causal && !is_aligned, type);
  if (is_fused) {
    return from_heads(c, attended(c, query, key, value,
                                  {.causal = is_causal && is_aligned,
                                   .scale = scale,
                                   .bias = bias,
                                   .softcap = cap > 0 ? std::optional(cap) : std::nullopt}));
  }
  const auto for_each_head = [&](const Term& x) {
    const std::int64_t share = query.size(1) / checked_count("the count of heads", x.size(1));
    return x.to(type)
        .unsqueeze(2)
        .expand({-1, -1, share, -1, -1})
        .reshape(with_size(x.sizes(), 1, query.size(1)));
  };
  std::vector<Term> stages = {
      c(matmul(query.to(type), for_each_head(key).transpose(2, 3), c.options)) * scale};
  stages.push_back(cap > 0 ? (stages[0] / cap).map(tanh) * cap : stages[0]);
  stages.push_back(bias.defined() ? stages[1] + bias : stages[1]);
  stages.push_back(
      ((stages[2].map(ne, -INFINITY)).sum(3) > 0).choose(softmax(stages[2], 3, c.options), 0));
  c.set(3, stages[checked_axis(c.integer("qk_matmul_output_mode", 0), 4)].to(query.dtype()));
  return from_heads(c, c(matmul(stages[3], for_each_head(value), c.options)).to(query.dtype()));
}

Tensor rotary_embedding(Call& c) {
  const Term x = as_heads(c, 0, "num_heads");
  const std::int64_t given = c.integer("rotary_embedding_dim", 0);
  const std::int64_t pairs = (given > 0 ? given : x.size(3)) / 2;
  const auto table = [&](std::size_t i) {
    return (c.has(3) ? c(functional::embedding(c[3], c[i], c.context)) : c[i])
        .narrow(-1, 0, pairs)
        .unsqueeze(1)
        .widened();
  };
  const Term cosines = table(1);
  const Term sines = table(2);
  const auto half = [&](const Term& whole, std::int64_t which) {
    return c.flag("interleaved") ? c(whole.slice(3, which, 2 * pairs, 2))
                                 : whole.narrow(3, which * pairs, pairs);
  };
  const Term y = c(x.clone(c.context));
  half(y, 0).copy_(half(x, 0) * cosines - half(x, 1) * sines, c.context);
  half(y, 1).copy_(half(x, 0) * sines + half(x, 1) * cosines, c.context);
  return from_heads(c, y);
}

constexpr Operator kOperators[] = {
    {"Attention", 3, 7,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
     "right_window_size scale softcap softmax_precision",
     attention},
    {"RotaryEmbedding", 3, 4, "interleaved num_heads rotary_embedding_dim", rotary_embedding},
    {"plait.Attention", 3, 8, "axis guards mask_is_zero", fused_attention, kInternal | kAlike},
};

}  // namespace

Operators attention_operators() { return kOperators; }

}  // namespace plait::onnx
