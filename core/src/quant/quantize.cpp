// quantize, dequantize and choose_quant_params: validate, plan, execute.

#include <plait/factories.h>
#include <plait/quantize.h>

#include <algorithm>
#include <numeric>

#include "core/src/backend/backend.h"
#include "core/src/base/message.h"
#include "core/src/base/rounding.h"
#include "core/src/ops/dtypes.h"
#include "core/src/quant/fit.h"
#include "core/src/quant/granularity.h"
#include "core/src/quant/plan.h"
#include "core/src/tensor/extents.h"
#include "core/src/tensor/make_tensor.h"
#include "core/src/tensor/tensor_access.h"

namespace plait {
namespace {

using detail::Binary32;
using detail::Blocking;
using detail::codes_per_element;
using detail::Coding;
using detail::fail;
using detail::make_temporary;
using detail::QuantizePlan;
using detail::staged;
using detail::TensorAccess;
using detail::ValueRange;

void check_code_dtype(const char* operation, ScalarType dtype) {
  if (!is_quantized_type(dtype) && !is_float8_type(dtype)) {
    fail(ErrorCode::Unsupported, operation, dtype,
         " is not a dtype of codes: those are qint8, quint8, qint32, quint4x2, quint2x4 and the "
         "float8 dtypes; reinterpret() changes between them and plain integers");
  }
}

void check_values(const char* operation, const Tensor& values) {
  TensorAccess::check_strided(operation, values);
  if (!is_floating_type(values.scalar_type())) {
    fail(ErrorCode::Unsupported, operation, values, " does not hold real floats; convert it with ",
         is_quantized_type(values.scalar_type()) ? "dequantize()" : "to()");
  }
}

ScalarType working_dtype(ScalarType dtype) {
  return detail::is_kernel_float(dtype) ? dtype : kFloat32;
}

Dims permuted(const Dims& dims, const Dims& order) {
  Dims result;
  for (const std::int64_t d : order) result.push_back(dims[static_cast<std::size_t>(d)]);
  return result;
}

Dims inverse(const Dims& order) {
  Dims result = order;
  for (std::size_t i = 0; i < order.size(); ++i) {
    result[static_cast<std::size_t>(order[i])] = static_cast<std::int64_t>(i);
  }
  return result;
}

/// The axes of `input` in the order in which the backend goes through them.
Dims working_order(const Tensor& input, bool packed) {
  Dims order = input.dim_order();
  if (packed) std::iota(order.begin(), order.end(), 0);
  return order;
}

/// Uninitialised and row-major, from the context's allocator.
Tensor result(const char* operation, ScalarType dtype, const Dims& sizes, Device device,
              const Context& context) {
  detail::checked_numel(operation, sizes, element_size(dtype));
  return detail::make_tensor(operation, dtype, sizes,
                             detail::format_strides(operation, sizes, MemoryFormat::Contiguous),
                             device, context.allocator, context.stream);
}

/// " at [1, 2]" for the entry at `position` of a row-major table; nothing at rank 0.
std::string place(std::int64_t position, const Dims& sizes) {
  Dims index = sizes;
  for (std::size_t d = sizes.size(); d-- > 0; position /= sizes[d]) index[d] = position % sizes[d];
  return sizes.empty() ? "" : detail::join_text(" at ", index);
}

/// The position of the first entry that `is_bad`, or -1. The usual answer takes one loop without an
/// exit, which vectorises.
template <class T, class Test>
std::int64_t first_bad(const T* entries, std::int64_t count, const Test& is_bad) {
  int any = 0;
  for (std::int64_t i = 0; i < count; ++i) any |= static_cast<int>(is_bad(entries[i]));
  return any == 0 ? -1 : std::find_if(entries, entries + count, is_bad) - entries;
}

bool is_bad_scale(float scale) {
  constexpr std::uint32_t kSmallestNormal = Binary32::kMantissa + 1;
  return detail::bit_cast<std::uint32_t>(scale) - kSmallestNormal >
         Binary32::kMaxFinite - kSmallestNormal;
}

/// PyTorch's, on x86-64. Per channel it always adds before rounding.
detail::ZeroPointStep per_tensor_step(ScalarType dtype) {
  if (codes_per_element(dtype) > 1) return detail::ZeroPointStep::AfterRounding;
  return dtype == kQInt32 ? detail::ZeroPointStep::BeforeRounding : detail::ZeroPointStep::Fused;
}

/// The scales and zero points of one call: checked, and where the backend reads them.
class Parameters {
 public:
  Parameters(const char* operation, const QuantParams& params, ScalarType code_dtype,
             const Dims& sizes, const Context& context)
      : operation_(operation),
        params_(params),
        code_dtype_(code_dtype),
        sizes_(sizes),
        context_(context),
        blocking_(detail::apply_granularity(operation, params.granularity, sizes)),
        host_scales_(checked_scales()),
        host_zero_points_(params.zero_point.defined() ? checked_zero_points() : Tensor()) {}

  const Blocking& blocking() const { return blocking_; }

  /// `values` and `codes` are row-major, their axes having been permuted by `order`.
  void run(Coding direction, const Tensor& values, const Tensor& codes, const Dims& order) const {
    Tensor scales;
    Tensor zero_points;
    QuantizePlan plan = {};
    plan.direction = direction;
    plan.grid = detail::plan_blocks(values.sizes(), permuted(blocking_.block, order),
                                    codes_per_element(code_dtype_));
    plan.value_dtype = values.scalar_type();
    plan.code_dtype = code_dtype_;
    plan.values = TensorAccess::data(values);
    plan.codes = TensorAccess::data(codes);
    const bool has_zero_points = host_zero_points_.defined() && !is_float8_type(code_dtype_);
    if (plan.grid.blocks == 1) {
      plan.scale = *host_scales_.data_ptr<float>();
      if (has_zero_points) plan.zero_point = host_zero_points_.item<std::int32_t>();
    } else {
      scales = table(params_.scale, host_scales_, kFloat32, values.device(), order);
      plan.scales = scales.data_ptr<float>();
      if (has_zero_points) {
        zero_points = table(params_.zero_point, host_zero_points_, kInt32, values.device(), order);
        plan.zero_points = zero_points.data_ptr<std::int32_t>();
      }
    }
    if (plan.zero_point != 0 && params_.granularity == Granularity::per_tensor()) {
      plan.step = per_tensor_step(code_dtype_);
    }
    const bool to_codes = direction == Coding::ToCodes;
    execute(plan,
            {operation_,
             {to_codes ? &codes : &values, to_codes ? &values : &codes, &scales, &zero_points},
             context_});
  }

 private:
  void check_table(const char* name, const Tensor& given, bool (*accepts)(ScalarType),
                   const char* family) const {
    TensorAccess::check_strided(operation_, given);
    if (!accepts(given.scalar_type())) {
      fail(ErrorCode::InvalidArgument, operation_, "the ", name, " is ", given, "; it must have ",
           family, " dtype");
    }
    const bool single = blocking_.scale_sizes.empty() && given.numel() == 1;
    if (!single && given.sizes() != blocking_.scale_sizes && given.sizes() != blocking_.counts) {
      fail(ErrorCode::InvalidArgument, operation_, "the ", name, " is ", given,
           ", but values of sizes ", sizes_, " quantized ", params_.granularity, " need sizes ",
           blocking_.scale_sizes, "; check the granularity");
    }
  }

  Tensor checked_scales() const {
    const Tensor& given = params_.scale;
    if (!given.defined()) {
      fail(ErrorCode::InvalidArgument, operation_,
           "the scale is not defined; give one, or call choose_quant_params()");
    }
    check_table("scale", given, is_floating_type, "a floating");
    Tensor host = staged(operation_, given, kFloat32, Device::cpu(), context_);
    const std::int64_t at =
        first_bad(host.data_ptr<float>(), host.numel(), [](float s) { return is_bad_scale(s); });
    if (at >= 0) {
      fail(ErrorCode::InvalidArgument, operation_, "the scale", place(at, given.sizes()), " is ",
           entry(given, at), "; it must be a positive, finite float32 of at least 2^-126");
    }
    return host;
  }

  Tensor checked_zero_points() const {
    const Tensor& given = params_.zero_point;
    check_table("zero point", given, is_integral_type, "an integer");
    Tensor host = staged(operation_, given, kInt64, Device::cpu(), context_);
    const detail::CodeLimits limits = detail::code_limits(code_dtype_);
    // A uint64 that wrapped must not pass for a negative code.
    const std::int64_t lowest = is_signed_type(given.scalar_type()) ? limits.lowest : 0;
    const std::int64_t at =
        first_bad(host.data_ptr<std::int64_t>(), host.numel(),
                  [&](std::int64_t z) { return z < lowest || z > limits.highest; });
    if (at >= 0) {
      fail(ErrorCode::OutOfRange, operation_, "the zero point", place(at, given.sizes()), " is ",
           entry(given, at), "; for ", code_dtype_, " it must be ",
           is_float8_type(code_dtype_)
               ? "0"
               : detail::join_text("from ", limits.lowest, " to ", limits.highest));
    }
    return host;
  }

  Scalar entry(const Tensor& given, std::int64_t position) const {
    const Context host = detail::host_context(context_);
    return given.cpu(host).reshape({-1}, host).select(0, position).item();
  }

  Tensor table(const Tensor& given, const Tensor& host, ScalarType dtype, Device device,
               const Dims& order) const {
    const Tensor& nearest = given.device() == device ? given : host;
    return staged(operation_, nearest.view(blocking_.counts).permute(order), dtype, device,
                  context_);
  }

  const char* operation_;
  const QuantParams& params_;
  ScalarType code_dtype_;
  const Dims& sizes_;
  const Context& context_;
  Blocking blocking_;
  Tensor host_scales_;
  Tensor host_zero_points_;
};

/// Views of the two numbers, which must outlive the result.
QuantParams borrowed_params(const double& scale, const std::int64_t& zero_point) {
  return {from_blob(&scale, {}), zero_point == 0 ? Tensor() : from_blob(&zero_point, {})};
}

Dims packed_sizes(Dims sizes, int per_element) {
  if (!sizes.empty()) sizes[sizes.size() - 1] = detail::ceil_div(sizes.back(), per_element);
  return sizes;
}

Dims unpacked_sizes(const Tensor& codes, std::optional<std::int64_t> length) {
  const int per_element = codes_per_element(codes.scalar_type());
  Dims sizes = codes.sizes();
  std::int64_t most = 1;
  if (!sizes.empty() && __builtin_mul_overflow(sizes.back(), per_element, &most)) {
    fail(ErrorCode::OutOfRange, "dequantize", codes, " holds more values than a tensor can");
  }
  const std::int64_t least = sizes.empty() || most == 0 ? most : most - per_element + 1;
  if (length && (*length < least || *length > most)) {
    fail(ErrorCode::InvalidArgument, "dequantize", "the length is ", *length, ", but a row of ",
         codes, " holds ", least == most ? "" : detail::join_text(least, " to "), most, " values");
  }
  if (!sizes.empty()) sizes[sizes.size() - 1] = length.value_or(most);
  return sizes;
}

/// The range of each block, as int32 pairs on the host, row-major in the axes of `values`.
Tensor find_ranges(const char* operation, const Tensor& values, const Blocking& blocking,
                   const Context& context) {
  const Dims order = values.dim_order();
  const Tensor ranges =
      make_temporary(operation, kInt64, permuted(blocking.counts, order), values.device(), context)
          .fill_(detail::bit_cast<std::int64_t>(ValueRange()), context);
  if (values.numel() > 0) {
    const Tensor input = staged(operation, values.permute(order),
                                working_dtype(values.scalar_type()), values.device(), context);
    const detail::RangePlan plan = {
        detail::plan_blocks(input.sizes(), permuted(blocking.block, order), 1), input.scalar_type(),
        TensorAccess::data(input), static_cast<ValueRange*>(ranges.mutable_data_ptr())};
    execute(plan, {operation, {&ranges, &input}, context});
  }
  return staged(operation, ranges.permute(inverse(order)), kInt64, Device::cpu(), context);
}

bool is_not_finite(ValueRange range) {
  return std::max(range.low & Binary32::kMagnitude, static_cast<std::uint32_t>(range.high)) >
         Binary32::kMaxFinite;
}

}  // namespace

Tensor quantize(const Tensor& values, ScalarType dtype, const QuantParams& params,
                const Context& context) {
  constexpr const char* kOperation = "quantize";
  check_values(kOperation, values);
  check_code_dtype(kOperation, dtype);
  const Dims sizes = values.sizes();
  const Parameters parameters(kOperation, params, dtype, sizes, context);

  const int per_element = codes_per_element(dtype);
  const Device device = values.device();
  const Dims order = working_order(values, per_element > 1);
  const Tensor codes =
      result(kOperation, dtype, packed_sizes(permuted(sizes, order), per_element), device, context);
  if (codes.numel() > 0) {
    const Tensor input = staged(kOperation, values.permute(order),
                                working_dtype(values.scalar_type()), device, context);
    parameters.run(Coding::ToCodes, input, codes, order);
  }
  return codes.permute(inverse(order));
}

Tensor quantize(const Tensor& values, ScalarType dtype, double scale, std::int64_t zero_point,
                const Context& context) {
  return quantize(values, dtype, borrowed_params(scale, zero_point), context);
}

Blocking detail::check_params(const char* operation, const QuantParams& params,
                              ScalarType code_dtype, const Dims& sizes, const Context& context) {
  return Parameters(operation, params, code_dtype, sizes, context).blocking();
}

Tensor dequantize(const Tensor& codes, const QuantParams& params, const DequantizeOptions& options,
                  const Context& context) {
  constexpr const char* kOperation = "dequantize";
  TensorAccess::check_strided(kOperation, codes);
  const ScalarType dtype = codes.scalar_type();
  check_code_dtype(kOperation, dtype);
  if (!is_floating_type(options.dtype)) {
    fail(ErrorCode::Unsupported, kOperation, "cannot give ", options.dtype,
         "; ask for a floating dtype, and convert it with to()");
  }
  const Dims sizes = unpacked_sizes(codes, options.length);
  const Parameters parameters(kOperation, params, dtype, sizes, context);

  const Device device = codes.device();
  const Dims order = working_order(codes, codes_per_element(dtype) > 1);
  const Tensor values =
      result(kOperation, working_dtype(options.dtype), permuted(sizes, order), device, context);
  if (values.numel() > 0) {
    const Tensor input = staged(kOperation, codes.permute(order), dtype, device, context);
    parameters.run(Coding::ToValues, values, input, order);
  }
  return values.permute(inverse(order)).to(options.dtype, context);
}

Tensor dequantize(const Tensor& codes, double scale, std::int64_t zero_point,
                  const DequantizeOptions& options, const Context& context) {
  return dequantize(codes, borrowed_params(scale, zero_point), options, context);
}

QuantParams choose_quant_params(const Tensor& values, ScalarType dtype,
                                const QuantParamsOptions& options, const Context& context) {
  constexpr const char* kOperation = "choose_quant_params";
  check_values(kOperation, values);
  check_code_dtype(kOperation, dtype);
  const bool symmetric = options.symmetric.value_or(is_signed_type(dtype));
  if (!symmetric && is_float8_type(dtype)) {
    fail(ErrorCode::InvalidArgument, kOperation, dtype,
         " has no zero point, so it is always symmetric; leave `symmetric` unset");
  }
  const Blocking blocking =
      detail::apply_granularity(kOperation, options.granularity, values.sizes());
  const Dims& sizes = blocking.scale_sizes;

  const Tensor found = find_ranges(kOperation, values, blocking, context);
  const auto* ranges = static_cast<const ValueRange*>(found.data_ptr());
  const std::int64_t at =
      first_bad(ranges, found.numel(), [](ValueRange range) { return is_not_finite(range); });
  if (at >= 0) {
    fail(ErrorCode::InvalidArgument, kOperation, values,
         " holds NaN, or a value that is infinite as float32, so the scale", place(at, sizes),
         " cannot cover it; replace such values, or give the scale yourself");
  }

  const Tensor scales = make_temporary(kOperation, kFloat32, sizes, Device::cpu(), context);
  const Tensor zero_points = make_temporary(kOperation, kInt32, sizes, Device::cpu(), context);
  detail::fit_ranges(ranges, found.numel(), dtype, symmetric, scales.mutable_data_ptr<float>(),
                     zero_points.mutable_data_ptr<std::int32_t>());
  const auto delivered = [&](const Tensor& table) {
    return staged(kOperation, table, table.scalar_type(), values.device(), context);
  };
  return {delivered(scales), symmetric && is_signed_type(dtype) ? Tensor() : delivered(zero_points),
          options.granularity};
}

}  // namespace plait
