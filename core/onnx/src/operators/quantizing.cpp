#include <plait/nn/codes.h>
#include "matrix.h"

namespace plait::onnx {
namespace {

/// Scales or zero points, as they broadcast to input 0.
Term spread(const Call& c, std::size_t i) {
  const Tensor& x = c.placed(0);
  const std::int64_t block = checked_count("block_size", c.integer("block_size", 0), 0);
  if (!c.has(i)) return c.optional(i);
  if (c.placed(i).numel() == 1 && block == 0) return c[i].reshape({});
  const std::int64_t axis = c.axis(x.dim(), 1);
  if (block == 0) {
    expect_sizes(c.placed(i), x.size(axis));
    return c[i].along(axis, x.dim());
  }
  expect_sizes(c.placed(i), with_size(x.sizes(), axis, (x.size(axis) + block - 1) / block));
  return c(index_select(c[i], axis, c.range(x.size(axis)).map(floor_divide, block), c.options));
}

/// It overwrites `steps`. They are rounded first, as `quantize` would add the zero point before
/// that.
Tensor as_bytes(const Term& steps, std::int64_t zero_point, ScalarType dtype) {
  const Context& context = steps.options().context;
  return quantize(round(steps, {context, steps}), dtype == kInt8 ? kQInt8 : kQUInt8, 1, zero_point,
                  context)
      .reinterpret(dtype);
}

Tensor quantize_linear(Call& c) {
  const ScalarType precision = c.dtype("precision", c.placed(1).dtype());
  return quantized(c[0].to(precision) / spread(c, 1).to(precision), spread(c, 2),
                   c.dtype("output_dtype", c.has(2) ? c.placed(2).dtype() : kUInt8),
                   c.flag("saturate", true));
}

Tensor dequantize_linear(Call& c) {
  const ScalarType dtype = c.dtype("output_dtype", c.placed(1).dtype());
  const ScalarType codes = c.placed(0).dtype();
  if ((codes == kInt8 || codes == kUInt8) && c.placed(1).numel() == 1 &&
      (!c.has(2) || c.placed(2).spec() == TensorSpec{codes, c.placed(1).sizes()})) {
    const auto scale = c.placed(1).item<float>(c.context);
    if (scale > 0 && std::isnormal(scale)) {
      return dequantize(c[0].reinterpret(codes == kInt8 ? kQInt8 : kQUInt8), scale,
                        c.has(2) ? c.integer(2) : 0, {dtype}, c.context);
    }
  }
  const Term values =
      c(c.empty(c.placed(0).sizes(), kFloat32, c.placed(0).dim_order()).copy_(c[0], c.context));
  if (c.has(2)) values.update(sub, spread(c, 2).to(kFloat32));
  return values.update(mul, spread(c, 1)).to(dtype);
}

nn::Codes quantized_to_range(const Term& x) {
  const Context& context = x.options().context;
  const auto bound = [&](auto reduction) {
    return x.numel() > 0 ? reduction(x, {}, false, x.options()).template item<float>(context) : 0;
  };
  const float low = std::min(bound(amin), 0.F);
  const float high = std::max(bound(amax), 0.F);
  if (!std::isfinite(high - low)) refuse("cannot find a scale for NaN or infinity");
  const float scale = (high - low) / UINT8_MAX > 0 ? (high - low) / UINT8_MAX : 1;
  const auto zero_point =
      static_cast<std::int64_t>(std::nearbyint(std::min<float>(-low / scale, UINT8_MAX)));
  return {as_bytes(x / scale, zero_point, kUInt8), scale, zero_point};
}

Tensor dynamic_quantize_linear(Call& c) {
  const nn::Codes result = quantized_to_range(c[0]);
  c.set(1, full({}, result.scale, {.allocator = c.context.allocator}));
  c.set(2, full({}, result.zero_point, {.dtype = kUInt8, .allocator = c.context.allocator}));
  return result.codes;
}

Term integer_product(const Call& c, std::size_t a, std::size_t a_zero, std::size_t b,
                     std::size_t b_zero) {
  return c(matmul(centred(c[a], c.optional(a_zero), -2, kInt32),
                  centred(c[b], c.optional(b_zero), -1, kInt32), c.options));
}

Tensor quantized_matmul(Call& c) {
  const Term of_rows =
      c.placed(1).dim() == 1 && c.placed(1).numel() > 1 ? c[1].unsqueeze(-1) : c[1];
  const Term factor = of_rows.to(kFloat32) * c[4].to(kFloat32) / c[6].to(kFloat32);
  return quantized(integer_product(c, 0, 2, 3, 5).to(kFloat32) * factor, c[7], c.placed(7).dtype());
}

/// From codes [K, N] in input 1.
template <std::size_t kScale, std::size_t kZeroPoint>
std::any prepare_codes(Call& c) {
  expect_rank(c.placed(1), 2, 2);
  return Matrix(c, c[1].transpose(0, 1), c[kScale], c.optional(kZeroPoint),
                Granularity::per_channel(0));
}

Tensor product_of_codes(Call& c, const nn::Codes& x, const Tensor& bias) {
  const nn::Weight& weight = c.prepared<Matrix>().weight;
  const Term y = c.empty(with_size(x.codes.sizes(), -1, weight.size(0)), kFloat32);
  const std::optional<nn::LinearOptions> steps = fused_steps(c, y.sizes(), bias);
  nn::linear_of_codes(y, x, weight, steps.value_or(nn::LinearOptions{.bias = bias}), c.context);
  return steps ? y : with_epilogue(c, y);
}

Tensor matmul_integer_to_float(Call& c) {
  return product_of_codes(
      c, {c[0], c.placed(2).item<double>(c.context), c.has(4) ? c.integer(4) : 0}, c.optional(6));
}

std::int64_t bits_of(const Call& c) {
  const std::int64_t bits = c.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) unsupported("a width of ", bits, " bits");
  return bits;
}

/// Each byte of a matrix becomes its fields, the lowest first.
Term unpacked(const Call& c, const Term& bytes, std::int64_t length) {
  const std::int64_t bits = bits_of(c);
  if (bytes.dtype() != kUInt8)
    unsupported("packing in ", bytes.dtype(), ", or a zero point of it,");
  const Term fields = c.empty(joined({bytes.sizes(), 8 / bits}), kUInt8);
  for (std::int64_t i = 0; i < 8 / bits; ++i) {
    bitwise_and(bytes.map(bitwise_right_shift, i * bits), (1 << bits) - 1,
                {c.context, fields.select(2, i)});
  }
  return c(fields.flatten(1, 2, c.context)).narrow(1, 0, length);
}

std::any prepare_bits(Call& c) {
  if (c.has(4)) unsupported("g_idx");
  const std::int64_t rows = c.positive("N");
  const std::int64_t depth = c.positive("K");
  const std::int64_t block = c.positive("block_size");
  const std::int64_t blocks = (depth + block - 1) / block;
  const Term zeros = c.has(3) ? unpacked(c, c[3].reshape({rows, -1}), blocks)
                              : c.full({}, 1 << (bits_of(c) - 1), kUInt8);
  return Matrix(c, unpacked(c, c[1].reshape({rows, -1}), depth), c[2].reshape({rows, blocks}),
                zeros, Granularity::per_block({1, block}));
}

/// Only the rows that are asked for become floats.
Tensor gather_blocks(Call& c) {
  const Tensor& table = c.placed(0);
  const Constant* const fixed = c.frame.program.constant(c.node.input(0));
  const bool is_packed = fixed == nullptr || !fixed->stored.is_widened;
  if (table.dim() != 2 || checked_axis(c.integer("gather_axis", 0), 2) != 0 ||
      checked_axis(c.integer("quantize_axis", 1), 2) != 1) {
    unsupported("any form but that of a matrix with blocks along its rows");
  }
  const std::int64_t width = table.size(1) * (is_packed ? 8 / bits_of(c) : 1);
  const std::int64_t block = c.positive("block_size", 128);
  const std::int64_t blocks = (width + block - 1) / block;
  expect_sizes(c.placed(2), {table.size(0), blocks});
  const auto rows = [&](std::size_t i) { return c(index(c[i], {c[1].reshape(-1)}, c.options)); };
  const auto codes = [&](std::size_t i, std::int64_t length) {
    return (is_packed ? unpacked(c, rows(i), length) : rows(i)).to(kFloat32);
  };
  const auto by_column = [&](const Term& x) {
    return c(index_select(x, 1, c.range(width).map(floor_divide, block), c.options));
  };
  const Term zeros = c.has(3) ? by_column(codes(3, blocks))
                              : c.full({}, is_packed ? 1 << (bits_of(c) - 1) : 0, kFloat32);
  return ((codes(0, width) - zeros) * by_column(rows(2)))
      .to(c.placed(2).dtype())
      .reshape(joined({c.placed(1).sizes(), width}));
}

constexpr Operator kOperators[] = {
    {"DequantizeLinear", 2, 3, "axis block_size output_dtype", dequantize_linear},
    {"DynamicQuantizeLinear", 1, 1, "", dynamic_quantize_linear},
    {"MatMulInteger", 2, 4, "", [](Call& c) -> Tensor { return integer_product(c, 0, 2, 1, 3); }},
    {"QLinearMatMul", 8, 8, "", quantized_matmul},
    {"QuantizeLinear", 2, 3, "axis block_size output_dtype precision saturate", quantize_linear},
    {"com.microsoft.DequantizeLinear", 2, 3, "axis", dequantize_linear},
    {"com.microsoft.DynamicQuantizeMatMul", 3, 5, "",
     [](Call& c) { return product_of_codes(c, quantized_to_range(c[0]), c.optional(4)); }, kProduct,
     prepare_codes<2, 3>, 0b1110},
    {"com.microsoft.GatherBlockQuantized", 3, 4, "bits block_size gather_axis quantize_axis",
     gather_blocks},
    {"com.microsoft.MatMulIntegerToFloat", 4, 7, "", matmul_integer_to_float, kProduct,
     prepare_codes<3, 5>, 0b101010},
    {"com.microsoft.MatMulNBits", 3, 6, "K N bits block_size accuracy_level",
     [](Call& c) -> Tensor {
       return finished_product(c, c[0], c.prepared<Matrix>(), c.optional(5));
     },
     kProduct, prepare_bits, 0b11110},
    {"com.microsoft.QuantizeLinear", 2, 3, "axis", quantize_linear},
};

}  // namespace

Term centred(const Term& codes, const Term& zero_point, std::int64_t axis, ScalarType dtype) {
  if (!zero_point.defined()) return codes.to(dtype);
  const Term zeros = zero_point.to(dtype);
  if (zeros.numel() == 1) return codes.to(dtype) - zeros.reshape({});
  return codes.to(dtype) -
         (zeros.dim() == 1 ? zeros.along(checked_axis(axis, codes.dim()), codes.dim()) : zeros);
}

Term quantized(const Term& x, const Term& zero_point, ScalarType dtype, bool saturates) {
  if ((dtype == kInt8 || dtype == kUInt8) && (!zero_point.defined() || zero_point.numel() == 1)) {
    return x.with(as_bytes(
        x, zero_point.defined() ? zero_point.item<std::int64_t>(x.options().context) : 0, dtype));
  }
  const Term steps = is_float8_type(dtype) ? x.to(kFloat32) : x.to(kFloat32).map(round);
  const Term shifted =
      !zero_point.defined()
          ? steps
          : steps + (zero_point.numel() == 1 ? zero_point.reshape({}) : zero_point).to(kFloat32);
  if (is_float8_type(dtype)) return cast(shifted, dtype, saturates);
  if (!is_integral_type(dtype) || element_size(dtype) > 2) unsupported("quantizing to ", dtype);
  const int count = 1 << 8 * element_size(dtype);
  const int lowest = is_signed_type(dtype) ? -count / 2 : 0;
  return shifted.clamp(lowest, lowest + count - 1).to(dtype);
}

Operators quantizing_operators() { return kOperators; }

}  // namespace plait::onnx
