// Each operation validates, plans, and hands the plan to the backend of its output.

#include <plait/convert.h>
#include <plait/nn/ops.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/src/backend/backend.h"
#include "core/src/ops/call.h"
#include "core/src/tensor/make_tensor.h"
#include "core/src/tensor/tensor_access.h"

namespace plait::nn {
namespace {

using detail::Aliasing;
using detail::Call;
using detail::Holds;
using detail::plan_rows;
using detail::RowOp;
using detail::RowPlan;
using detail::RowSet;
using detail::with_last;
using detail::without_last;

constexpr double kLargestFloat = std::numeric_limits<float>::max();

/// An expanded view can be any length, and the room for a few of its rows must not overflow.
void check_depth(const Call& call, const char* name, const Tensor& tensor) {
  if (tensor.size(-1) > std::numeric_limits<std::int32_t>::max()) {
    call.refuse("the last size of ", name, " ", tensor, " must be below 2^31");
  }
}

template <class Plan>
void execute(const Plan& plan, detail::CallTensors tensors, const Context& context) {
  detail::backend_for((*tensors.begin())->device()).nn().run(plan, tensors, context);
}

/// `b` may be undefined.
void element_wise(const char* operation, RowOp op, const Tensor& out, const Tensor& a,
                  const Tensor& b, const Context& context) {
  if (out.numel() == 0) return;
  RowPlan plan = {
      operation, op, plan_rows(out.sizes(), {{out, false}, {a, false}, {b, false}}), 1, 0, {}, 0};
  // The innermost axis that merging has left becomes the row.
  RowSet& rows = plan.rows;
  if (rows.rank > 0) {
    plan.length = rows.sizes[0];
    rows.count /= plan.length;
    std::shift_left(rows.sizes, rows.sizes + rows.rank, 1);
    for (RowSet::Operand& operand : rows.operands) {
      operand.first.step = operand.strides[0];
      std::shift_left(operand.strides, operand.strides + rows.rank, 1);
    }
    --rows.rank;
  }
  execute(plan, {&out, &a, &b}, context);
}

void unary(const char* operation, RowOp op, const Tensor& out, const Tensor& x,
           const Context& context) {
  const Call call(operation, out);
  call.input("x", x, Holds::Floats, Aliasing::MayBeOutput);
  call.output_sizes(x.sizes());
  element_wise(operation, op, out, x, {}, context);
}

void binary(const char* operation, RowOp op, const Tensor& out, const Tensor& a, const Tensor& b,
            const Context& context) {
  const Call call(operation, out);
  call.input("a", a, Holds::Floats, Aliasing::MayBeOutput);
  call.input("b", b, Holds::Floats, Aliasing::MayBeOutput);
  call.broadcasts("a", a, out.sizes());
  call.broadcasts("b", b, out.sizes());
  element_wise(operation, op, out, a, b, context);
}

void check_row_wise(const Call& call, const Tensor& x) {
  call.input("x", x, Holds::Floats, Aliasing::MayBeOutput);
  call.rank("x", x, 1, kMaxRank, "[.., D]");
  call.output_sizes(x.sizes());
}

void normalize(const char* operation, RowOp op, const Tensor& out, const Tensor& x,
               const Tensor& weight, const Tensor& bias, double eps, const Context& context) {
  const Call call(operation, out);
  check_row_wise(call, x);
  call.optional_vector("weight", weight, x.size(-1));
  call.optional_vector("bias", bias, x.size(-1));
  if (!(eps >= 0 && eps <= kLargestFloat)) {
    call.refuse("eps must be finite and not negative, but is ", eps);
  }
  if (out.numel() == 0) return;
  const RowSet rows = plan_rows(without_last(x.sizes()), {{out}, {x}, {weight}, {bias}});
  execute(RowPlan{operation, op, rows, x.size(-1), eps, {}, 0}, {&out, &x, &weight, &bias},
          context);
}

/// Along the axis `dim` of `x`.
void reduce(const Call& call, const char* operation, RowOp op, const Tensor& out, const Tensor& x,
            std::int64_t dim, const Context& context) {
  const auto axis = static_cast<std::int64_t>(detail::TensorAccess::axis(operation, x, dim));
  Dims others;
  for (std::int64_t d = 0; d < x.dim(); ++d) {
    if (d != axis) others.push_back(d);
  }
  const Tensor source = x.permute(with_last(others, axis));
  const Dims sizes = without_last(source.sizes());
  const Tensor result = out.dim() == x.dim() ? out.squeeze(axis) : out;
  if (result.sizes() != sizes) call.output_sizes(sizes);
  if (out.numel() == 0) return;
  const RowSet rows = plan_rows(sizes, {{result, false}, {source}});
  execute(RowPlan{operation, op, rows, x.size(axis), 0, {}, 0}, {&out, &x}, context);
}

void check_ids(const Tensor& ids, const Tensor& table, const Context& context) {
  if (!detail::backend_for(ids.device()).nn().can_wait("embedding", ids.device(), context)) return;
  const Tensor on_host = ids.is_cpu() ? ids : ids.cpu(detail::host_context(context));
  const RowSet all = plan_rows(on_host.sizes(), {{on_host, false}});
  for (std::int64_t i = 0; i < all.count; ++i) {
    const std::int64_t id = all.row(0, i).integer();
    if (id < 0 || id >= table.size(0)) {
      detail::fail(ErrorCode::OutOfRange, "embedding", "id ", id, " at position ", i,
                   " is not a row of the table ", table, "; ids must be at least 0 and below ",
                   table.size(0));
    }
  }
}

detail::Heads heads_of(const Tensor& tensor) {
  const auto stride = [&](std::int64_t dim) {
    const bool stepped = tensor.dim() >= -dim && tensor.size(dim) > 1 && tensor.numel() > 0;
    return stepped ? tensor.stride(dim) * tensor.element_size() : 0;
  };
  return {detail::first_matrix(tensor), stride(-4), stride(-3)};
}

void check_attention_sizes(const Call& call, const Tensor& query, const Tensor& key,
                           const Tensor& value) {
  call.rank("query", query, 3, 4, "[heads, T, D] or [batch, heads, T, D]");
  check_depth(call, "query", query);
  const std::int64_t rank = query.dim();
  call.rank("key", key, rank, rank, rank == 3 ? "[groups, S, D]" : "[batch, groups, S, D]");
  if (key.size(-1) != query.size(-1) || (rank == 4 && key.size(0) != query.size(0))) {
    call.refuse("query ", query, " and key ", key, " must agree in the batch and the last axis");
  }
  if (without_last(value.sizes()) != without_last(key.sizes())) {
    call.refuse("key ", key, " and value ", value, " may differ only in the last axis");
  }
  if (key.size(-3) == 0 || query.size(-3) % key.size(-3) != 0) {
    call.refuse("the ", key.size(-3), " heads of key ", key, " do not divide the ", query.size(-3),
                " of query ", query, "; heads come before positions");
  }
  call.output_sizes(with_last(without_last(query.sizes()), value.size(-1)));
}

}  // namespace

void embedding(const Tensor& out, const Tensor& table, const Tensor& ids, const Context& context) {
  const Call call("embedding", out);
  call.input("table", table);
  call.input("ids", ids, Holds::Indices);
  call.rank("table", table, 2, 2, "[V, D]");
  call.output_sizes(with_last(ids.sizes(), table.size(1)));
  if (out.numel() == 0) return;
  check_ids(ids, table, context);
  execute(RowPlan{"embedding", RowOp::Embedding, plan_rows(ids.sizes(), {{out}, {ids, false}}),
                  table.size(1), 0, detail::first_matrix(table), table.size(0)},
          {&out, &table, &ids}, context);
}

void linear(const Tensor& out, const Tensor& x, const Tensor& weight, const Tensor& bias,
            const Context& context) {
  const Call call("linear", out);
  call.input("x", x);
  call.input("weight", weight);
  call.rank("x", x, 1, kMaxRank, "[.., K]");
  check_depth(call, "x", x);
  call.rank("weight", weight, 2, 2, "[N, K]");
  if (weight.size(1) != x.size(-1)) {
    call.refuse("x ", x, " needs a weight of [N, ", x.size(-1), "], not ", weight,
                weight.size(0) == x.size(-1) ? "; pass weight.transpose(0, 1)" : "");
  }
  const Dims sizes = without_last(x.sizes());
  call.output_sizes(with_last(sizes, weight.size(0)));
  call.optional_vector("bias", bias, weight.size(0));
  if (out.numel() == 0) return;
  execute(detail::LinearPlan{plan_rows(sizes, {{out}, {x}}), weight.size(0), weight.size(1),
                             detail::first_matrix(weight), detail::first_row(bias)},
          {&out, &x, &weight, &bias}, context);
}

void layer_norm(const Tensor& out, const Tensor& x, const Tensor& weight, const Tensor& bias,
                double eps, const Context& context) {
  normalize("layer_norm", RowOp::LayerNorm, out, x, weight, bias, eps, context);
}

void rms_norm(const Tensor& out, const Tensor& x, const Tensor& weight, double eps,
              const Context& context) {
  normalize("rms_norm", RowOp::RmsNorm, out, x, weight, {}, eps, context);
}

void l2_normalize(const Tensor& out, const Tensor& x, double eps, const Context& context) {
  normalize("l2_normalize", RowOp::L2Normalize, out, x, {}, {}, eps, context);
}

void softmax(const Tensor& out, const Tensor& x, const Context& context) {
  normalize("softmax", RowOp::Softmax, out, x, {}, {}, 0, context);
}

void rope(const Tensor& out, const Tensor& x, const Tensor& positions, const RopeOptions& options,
          const Context& context) {
  const Call call("rope", out);
  check_row_wise(call, x);
  if (x.size(-1) % 2 != 0) call.refuse("the last size of x ", x, " must be even, to form pairs");
  const Dims sizes = without_last(x.sizes());
  call.input("positions", positions, Holds::Indices);
  call.broadcasts("positions", positions, sizes);
  if (!(options.theta > 0 && std::isfinite(options.theta))) {
    call.refuse("theta must be finite and positive, but is ", options.theta);
  }
  if (out.numel() == 0) return;
  // Sines cost more than the rest, so the heads of one position are kept together to share them.
  const RowSet rows = plan_rows(sizes, {{out}, {x}, {positions, false}}, 2);
  const RowOp op = options.interleaved ? RowOp::RopeInterleaved : RowOp::Rope;
  execute(RowPlan{"rope", op, rows, x.size(-1), options.theta, {}, 0}, {&out, &x, &positions},
          context);
}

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
    call.input("key_mask", mask, Holds::Bools);
    if (mask.sizes() != Dims{keys} && mask.sizes() != Dims{batch, keys}) {
      call.refuse("key_mask is ", mask, " but must be ", Dims{keys}, " or ", Dims{batch, keys});
    }
  }
  const auto depth = static_cast<double>(std::max<std::int64_t>(key.size(-1), 1));
  const double scale = options.scale.value_or(1 / std::sqrt(depth));
  if (!(std::abs(scale) <= kLargestFloat)) call.refuse("scale must be finite, but is ", scale);
  if (out.numel() == 0) return;
  const detail::AttentionPlan plan = {.out = heads_of(out),
                                      .query = heads_of(query),
                                      .key = heads_of(key),
                                      .value = heads_of(value),
                                      .key_mask = detail::first_matrix(mask),
                                      .batch = batch,
                                      .heads = query.size(-3),
                                      .heads_per_group = query.size(-3) / key.size(-3),
                                      .queries = query.size(-2),
                                      .keys = keys,
                                      .key_size = key.size(-1),
                                      .value_size = value.size(-1),
                                      .scale = convert<float>(scale),
                                      .causal = options.causal};
  execute(plan, {&out, &query, &key, &value, &mask}, context);
}

void gelu(const Tensor& out, const Tensor& x, const GeluOptions& options, const Context& context) {
  unary("gelu", options.approximate ? RowOp::GeluTanh : RowOp::Gelu, out, x, context);
}

void silu(const Tensor& out, const Tensor& x, const Context& context) {
  unary("silu", RowOp::Silu, out, x, context);
}

void add(const Tensor& out, const Tensor& a, const Tensor& b, const Context& context) {
  binary("add", RowOp::Add, out, a, b, context);
}

void mul(const Tensor& out, const Tensor& a, const Tensor& b, const Context& context) {
  binary("mul", RowOp::Mul, out, a, b, context);
}

void sum(const Tensor& out, const Tensor& x, std::int64_t dim, const Context& context) {
  const Call call("sum", out);
  call.input("x", x);
  reduce(call, "sum", RowOp::Sum, out, x, dim, context);
}

void argmax(const Tensor& out, const Tensor& x, const Context& context) {
  const Call call("argmax", out, Holds::Int64);
  call.input("x", x);
  call.rank("x", x, 1, kMaxRank, "[.., D]");
  if (x.size(-1) == 0) call.refuse("the rows of x ", x, " are empty, so none has a largest value");
  reduce(call, "argmax", RowOp::Argmax, out, x, -1, context);
}

}  // namespace plait::nn
