#include <plait/factories.h>
#include <plait/nn/weight.h>

#include <ostream>

#include "core/src/backend/backend.h"
#include "core/src/base/message.h"
#include "core/src/ops/dtypes.h"
#include "core/src/quant/formats/table.h"
#include "core/src/quant/granularity.h"
#include "core/src/quant/weight_state.h"
#include "core/src/tensor/extents.h"
#include "core/src/tensor/make_tensor.h"

namespace plait::detail {

const WeightState& WeightState::of(const char* operation, const nn::Weight& weight) {
  if (!weight.defined()) fail(ErrorCode::InvalidArgument, operation, "the weight is undefined");
  return *weight.state_;
}

nn::Weight WeightState::share() const try {
  nn::Weight weight;
  weight.state_ = std::make_shared<const WeightState>(*this);
  return weight;
} catch (const std::bad_alloc&) {
  throw_heap_exhausted("Weight");
}

WeightView WeightState::view() const {
  WeightView view = {first_matrix(data), format, is_packed};
  if (!scales.defined()) return view;
  view.scales = scales.data_ptr<float>();
  if (zero_points.defined()) view.zero_points = zero_points.data_ptr<float>();
  view.block_rows = block[0];
  view.block_columns = block[1];
  view.blocks_across = scales.size(1);
  return view;
}

std::string to_string(const WeightState& weight) {
  if (has_blocks(weight.format)) return join_text(weight.format, weight.sizes);
  return join_text(weight.scales.defined() ? "scaled " : "", short_name(weight.data.dtype()),
                   weight.sizes);
}

}  // namespace plait::detail

namespace plait::nn {
namespace {

using detail::WeightState;

constexpr const char* kOperation = "Weight";

void check_matrix(const Tensor& matrix, bool suits, const char* dtypes) {
  if (matrix.dim() != 2 || !suits) {
    fail(ErrorCode::InvalidArgument, kOperation, matrix, " must be a matrix [N, K] of ", dtypes);
  }
}

}  // namespace

std::optional<BlockSize> block_size(WeightFormat format) {
  if (!detail::has_blocks(format)) return std::nullopt;
  to_string(format);  // which refuses a number that is no format
  return detail::dispatch_blocks(format, []<class F>() {
    return BlockSize{F::kValues, F::kBytes};
  });
}

Weight::Weight(const Tensor& matrix) {
  detail::TensorAccess::check_strided(kOperation, matrix);
  check_matrix(matrix, detail::is_kernel_float(matrix.dtype()),
               "float32, float16 or bfloat16; codes need their scales too");
  *this = WeightState{WeightFormat::Dense, matrix.sizes(), matrix.as_read_only()}.share();
}

Weight::Weight(const Tensor& codes, const QuantParams& params, const Context& context) {
  detail::TensorAccess::check_strided(kOperation, codes);
  const bool is_signed = codes.dtype() == kInt8 || codes.dtype() == kQInt8;
  const bool is_integer = is_signed || codes.dtype() == kUInt8 || codes.dtype() == kQUInt8;
  check_matrix(codes, is_integer || is_float8_type(codes.dtype()), "8-bit integers or float8");
  const ScalarType dtype = !is_integer ? codes.dtype() : is_signed ? kQInt8 : kQUInt8;
  const detail::Blocking blocking =
      detail::check_params(kOperation, params, dtype, codes.sizes(), context);
  const auto table = [&](const Tensor& given) {
    if (!given.defined()) return Tensor();
    return detail::staged(kOperation, given, kFloat32, codes.device(), context)
        .view(blocking.counts);
  };
  *this =
      WeightState{
          .format = WeightFormat::Scaled,
          .sizes = codes.sizes(),
          .data =
              (is_integer ? codes.reinterpret(is_signed ? kInt8 : kUInt8) : codes).as_read_only(),
          .scales = table(params.scale),
          .zero_points = is_integer ? table(params.zero_point) : Tensor(),
          .block = blocking.block}
          .share();
}

Weight Weight::from_blocks(const Tensor& blocks, WeightFormat format) {
  constexpr const char* kName = "from_blocks";
  detail::TensorAccess::check_strided(kName, blocks);
  const std::optional<BlockSize> block = block_size(format);
  if (!block) fail(ErrorCode::InvalidArgument, kName, format, " is not a format of blocks");
  if (blocks.dtype() != kUInt8 || blocks.dim() == 0 || blocks.size(-1) % block->bytes != 0 ||
      blocks.size(-1) > INT32_MAX) {
    fail(ErrorCode::InvalidArgument, kName, blocks, " must be uint8, with rows of whole ", format,
         " blocks, which have ", block->bytes, " bytes, and below 2^31 in all");
  }
  if (blocks.numel() > 0 && blocks.stride(-1) != 1) {
    fail(ErrorCode::InvalidArgument, kName, "the bytes of a row of ", blocks, " with strides ",
         blocks.strides(), " are not adjacent; use contiguous()");
  }
  Dims sizes = blocks.sizes();
  sizes[sizes.size() - 1] = blocks.size(-1) / block->bytes * block->values;
  detail::checked_numel(kName, sizes, sizeof(float));
  return WeightState{format, sizes, blocks.as_read_only()}.share();
}

WeightFormat Weight::format() const { return WeightState::of("format", *this).format; }
Dims Weight::sizes() const { return WeightState::of("sizes", *this).sizes; }
Device Weight::device() const { return WeightState::of("device", *this).data.device(); }
bool Weight::is_packed() const { return WeightState::of("is_packed", *this).is_packed; }

std::int64_t Weight::size(std::int64_t dim) const {
  const WeightState& state = WeightState::of("size", *this);
  return state.sizes[detail::TensorAccess::axis("size", state.data, dim)];
}

std::int64_t Weight::nbytes() const {
  const WeightState& state = WeightState::of("nbytes", *this);
  std::int64_t total = 0;
  for (const Tensor* part : {&state.data, &state.scales, &state.zero_points}) {
    if (part->defined()) total += part->numel() * part->element_size();
  }
  return total;
}

Tensor Weight::dequantize(ScalarType dtype, const Context& context) const {
  WeightState matrix = WeightState::of("dequantize", *this);
  if (!detail::is_kernel_float(dtype)) {
    fail(ErrorCode::Unsupported, "dequantize", "cannot give ", dtype,
         "; ask for float32, float16 or bfloat16, and convert it with to()");
  }
  Tensor values = empty(matrix.sizes, {.dtype = dtype,
                                       .device = device(),
                                       .allocator = context.allocator,
                                       .stream = context.stream});
  if (values.numel() == 0) return values;
  const Tensor rows = values.view({-1, size(-1)});
  if (matrix.sizes.size() != 2) matrix.data = matrix.data.reshape({rows.size(0), -1}, context);
  matrix.sizes = rows.sizes();
  const Tensor ids =
      arange(rows.size(0), {.dtype = kInt64, .device = device(), .stream = context.stream});
  embedding(rows, matrix.share(), ids, context);
  return values;
}

Weight Weight::to(Device device, const Context& context) const {
  WeightState moved = WeightState::of("to", *this);
  if (detail::resolve_device("to", device) == moved.data.device()) return *this;
  moved.data = data(detail::host_context(context));
  moved.is_packed = false;
  if (detail::has_blocks(moved.format)) moved.data = moved.data.contiguous();
  for (Tensor* part : {&moved.data, &moved.scales, &moved.zero_points}) {
    if (part->defined()) *part = part->to(device, context).as_read_only();
  }
  return moved.share();
}

std::string to_string(const Weight& weight) {
  return weight.defined() ? to_string(WeightState::of("to_string", weight)) : "undefined";
}

std::ostream& operator<<(std::ostream& out, const Weight& weight) {
  return out << to_string(weight);
}

}  // namespace plait::nn
