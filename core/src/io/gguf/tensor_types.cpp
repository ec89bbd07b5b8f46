#include "core/src/io/gguf/tensor_types.h"

#include <algorithm>
#include <iterator>

#include "core/src/base/message.h"
#include "core/src/quant/formats/table.h"

namespace plait::detail::gguf {
namespace {

#define PLAIT_ROW(Format, name, number) \
  {number, #Format, {formats::Format::kValues, formats::Format::kBytes}, {}, WeightFormat::Format},

constexpr TensorType kTypes[] = {
    {0, "F32", {1, 4}, kFloat32},
    {1, "F16", {1, 2}, kFloat16},
    {30, "BF16", {1, 2}, kBFloat16},
    {28, "F64", {1, 8}, kFloat64},
    {24, "I8", {1, 1}, kInt8},
    {25, "I16", {1, 2}, kInt16},
    {26, "I32", {1, 4}, kInt32},
    {27, "I64", {1, 8}, kInt64},
    PLAIT_BLOCK_FORMATS(PLAIT_ROW)
    // Of the rest plait knows only the size, which is enough to list and copy them.
    {9, "Q8_1", {32, 36}},
    {15, "Q8_K", {256, 292}},
    {16, "IQ2_XXS", {256, 66}},
    {17, "IQ2_XS", {256, 74}},
    {18, "IQ3_XXS", {256, 98}},
    {19, "IQ1_S", {256, 50}},
    {21, "IQ3_S", {256, 110}},
    {22, "IQ2_S", {256, 82}},
    {29, "IQ1_M", {256, 56}},
    {34, "TQ1_0", {256, 54}},
    {35, "TQ2_0", {256, 66}},
    {40, "NVFP4", {64, 36}},
    {41, "Q1_0", {128, 18}},
    {42, "Q2_0", {64, 18}},
    {43, "F8_E4M3", {1, 1}},
};

#undef PLAIT_ROW

template <class Key, class Member>
const TensorType* find_by(Member member, const Key& key) {
  const TensorType* found = std::ranges::find(kTypes, key, member);
  return found != std::end(kTypes) ? found : nullptr;
}

TensorSpec storage_spec(const TensorType& type, Dims sizes) {
  if (type.dtype) return {*type.dtype, sizes};
  if (!sizes.empty()) sizes[sizes.size() - 1] = sizes.back() / type.block.values * type.block.bytes;
  return {kUInt8, sizes};
}

io::GgufEntry checked_entry(std::string name, const TensorType& type, const Dims& sizes) {
  const std::string fault = find_fault(type, sizes);
  if (!fault.empty()) fail(ErrorCode::InvalidArgument, "save", "tensor ", quote(name), " ", fault);
  return make_entry(std::move(name), type, sizes);
}

}  // namespace

const TensorType* find_type(std::uint32_t number) { return find_by(&TensorType::number, number); }
const TensorType* find_type(std::string_view name) { return find_by(&TensorType::name, name); }

std::string find_fault(const TensorType& type, const Dims& sizes) {
  // With room for the bytes of the widest dtype, to which the values may be converted.
  std::int64_t bytes = sizeof(double);
  for (const std::int64_t size : sizes) {
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes)) {
      return join_text("has the impossible shape ", sizes);
    }
  }
  if ((sizes.empty() ? 1 : sizes.back()) % type.block.values == 0) return {};
  return join_text("is ", type.name, sizes, ", whose rows are not whole blocks of ",
                   type.block.values);
}

io::GgufEntry make_entry(std::string name, const TensorType& type, const Dims& sizes) {
  return {std::move(name), std::string(type.name), sizes,
          static_cast<std::int64_t>(storage_spec(type, sizes).nbytes())};
}

}  // namespace plait::detail::gguf

namespace plait::io {

using detail::gguf::TensorType;

GgufEntry GgufEntry::of(std::string name, const TensorSpec& spec) {
  const TensorType* type = detail::gguf::find_by(&TensorType::dtype, std::optional(spec.dtype));
  if (type == nullptr) {
    fail(ErrorCode::Unsupported, "save", "GGUF has no type for ", quote(name), ", which is ", spec,
         "; convert it to a float of 16 bits or more or a signed integer, or write safetensors");
  }
  return detail::gguf::checked_entry(std::move(name), *type, spec.sizes);
}

GgufEntry GgufEntry::of(std::string name, nn::WeightFormat format, const Dims& sizes) {
  const TensorType* type = detail::gguf::find_by(&TensorType::format, std::optional(format));
  if (type == nullptr) {
    fail(ErrorCode::Unsupported, "save", "GGUF has no block format for ", quote(name),
         ", which is ", format, "; dequantize() it");
  }
  return detail::gguf::checked_entry(std::move(name), *type, sizes);
}

std::optional<ScalarType> GgufEntry::scalar_type() const {
  const TensorType* row = detail::gguf::find_type(type);
  return row != nullptr ? row->dtype : std::nullopt;
}

std::optional<nn::WeightFormat> GgufEntry::block_format() const {
  const TensorType* row = detail::gguf::find_type(type);
  return row != nullptr ? row->format : std::nullopt;
}

TensorSpec GgufEntry::storage_spec() const {
  const TensorType* row = detail::gguf::find_type(type);
  const bool is_sound = row != nullptr && detail::gguf::find_fault(*row, sizes).empty();
  return is_sound ? detail::gguf::storage_spec(*row, sizes) : TensorSpec{kUInt8, {nbytes}};
}

}  // namespace plait::io
