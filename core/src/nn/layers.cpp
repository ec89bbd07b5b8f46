// The activations and the layers of <plait/functional.h>.

#include <plait/functional.h>

#include "core/src/ops/elementwise.h"
#include "core/src/ops/index.h"
#include "core/src/ops/promotion.h"
#include "core/src/quant/weight_state.h"

namespace plait::functional {

using detail::ElementwiseOp;
using detail::is_kernel_float;
using detail::no_tensor;
using detail::Operation;
using detail::with_size;

Tensor relu(const Tensor& x, const Context& context) {
  return elementwise("relu", ElementwiseOp::Maximum, {x, false}, {context});
}

Tensor leaky_relu(const Tensor& x, double negative_slope, const Context& context) {
  return elementwise("leaky_relu", ElementwiseOp::LeakyRelu, {x, negative_slope}, {context});
}

Tensor gelu(const Tensor& x, const nn::GeluOptions& options, const Context& context) {
  return elementwise("gelu", options.approximate ? ElementwiseOp::GeluTanh : ElementwiseOp::Gelu,
                     {x}, {context});
}

Tensor silu(const Tensor& x, const Context& context) {
  return elementwise("silu", ElementwiseOp::Silu, {x}, {context});
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, const Context& context) {
  Operation call("linear", context);
  call.input("x", x, detail::kFloats | detail::kComplexes);
  call.input("weight", weight);
  call.rank("x", x, 1, kMaxRank, "[.., K]");
  call.rank("weight", weight, 2, 2, "[N, K]");
  if (weight.size(1) != x.size(-1)) {
    call.refuse("x ", x, " needs a weight of [N, ", x.size(-1), "], not ", weight);
  }
  call.optional_input("bias", bias, weight.size(0), detail::kNumbers);
  const ScalarType dtype = detail::common_dtype(call.name(), {x, weight, bias});
  return call.produce(
      no_tensor(), {dtype, with_size(x.sizes(), -1, weight.size(0))}, [&](const Tensor& out) {
        if (is_kernel_float(x.dtype()) && is_kernel_float(weight.dtype()) &&
            (!bias.defined() || is_kernel_float(bias.dtype()))) {
          return nn::linear(out, x, weight, bias, context);
        }
        const ScalarType type = detail::compute_type(dtype);
        const std::int64_t rank = std::max<std::int64_t>(x.dim(), 2);
        call.write_dense(out, type, [&](const Tensor& sums) {
          call.multiply(type, detail::with_rank(sums, rank), detail::with_rank(x, rank),
                        detail::with_rank(weight.transpose(0, 1), rank));
          if (bias.defined()) call.map(ElementwiseOp::Add, type, sums, {sums, bias});
        });
      });
}

Tensor embedding(const Tensor& ids, const Tensor& table, const Context& context) {
  Operation call("embedding", context);
  call.input("ids", ids, detail::kIndices);
  call.input("table", table, detail::kAnyDtype);
  call.rank("table", table, 2, 2, "[V, D]");
  if (!are_in_range(call, ids, table.size(0))) refuse_outside(call, ids, 0, table, 0);
  Dims sizes = ids.sizes();
  sizes.push_back(table.size(1));
  return call.produce(no_tensor(), {table.dtype(), sizes}, [&](const Tensor& out) {
    select_entries(call, out.view({-1, table.size(1)}), table, 0,
                   *detail::Temporary(call, ids, kInt64));
  });
}

// The rest leave most checks to `nn`, for which they need a result even if it is empty.

Tensor linear(const Tensor& x, const nn::Weight& weight, const nn::LinearOptions& options,
              const Context& context) {
  Operation call("linear", context);
  call.input("x", x, detail::kFloats);
  const Dims sizes = with_size(x.sizes(), -1, detail::WeightState::of("linear", weight).sizes[0]);
  Tensor out = call.produce(no_tensor(), {is_kernel_float(x.dtype()) ? x.dtype() : kFloat32, sizes},
                            [](const Tensor&) {});
  nn::linear(out, x, weight, options, context);
  return out;
}

Tensor embedding(const Tensor& ids, const nn::Weight& table, const Context& context) {
  Operation call("embedding", context);
  call.input("ids", ids, detail::kIndices);
  Dims sizes = ids.sizes();
  sizes.push_back(detail::WeightState::of("embedding", table).sizes.back());
  Tensor out = call.produce(no_tensor(), {kFloat32, sizes}, [](const Tensor&) {});
  nn::embedding(out, table, ids, context);
  return out;
}

Tensor rope(const Tensor& x, const Tensor& positions, const nn::RopeOptions& options,
            const Context& context) {
  Operation call("rope", context);
  call.input("x", x, detail::kFloats);
  if (!is_kernel_float(x.dtype())) {
    call.refuse("x is ", x, " but must be float32, float16 or bfloat16");
  }
  Tensor out = call.produce(no_tensor(), {x.dtype(), x.sizes(), &x}, [](const Tensor&) {});
  nn::rope(out, x, positions, options, context);
  return out;
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const nn::AttentionOptions& options, const Context& context) {
  Operation call("attention", context);
  call.input("query", query, detail::kFloats);
  call.input("key", key, detail::kFloats);
  call.input("value", value, detail::kFloats);
  call.rank("value", value, 3, 4, "[groups, S, E] or [batch, groups, S, E]");
  const ScalarType dtype = detail::common_dtype(call.name(), {query, key, value});
  Tensor out = call.produce(
      no_tensor(),
      {is_kernel_float(dtype) ? dtype : kFloat32, with_size(query.sizes(), -1, value.size(-1))},
      [](const Tensor&) {});
  nn::attention(out, query, key, value, options, context);
  return out;
}

}  // namespace plait::functional
