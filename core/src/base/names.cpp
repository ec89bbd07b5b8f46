// The text form of each vocabulary type, and the parser that reads it back.

#include <plait/device.h>
#include <plait/error.h>
#include <plait/layout.h>
#include <plait/memory_format.h>
#include <plait/message.h>
#include <plait/nn/weight.h>
#include <plait/overlap.h>
#include <plait/scalar_type.h>
#include <plait/tensor_spec.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <ostream>
#include <span>
#include <utility>

#include "core/src/quant/formats/table.h"

namespace plait {
namespace {

using Kind = ParseErrorKind;

constexpr std::string_view kErrorCodeNames[] = {
    "InvalidArgument",   "OutOfRange", "Overlap", "ReadOnly", "Borrow",      "OutOfMemory",
    "DeviceUnavailable", "Cuda",       "Parse",   "Io",       "Unsupported", "Cancelled"};
constexpr std::string_view kOverlapNames[] = {"No", "Yes", "Unknown"};
constexpr std::string_view kDeviceTypeNames[] = {"cpu", "cuda"};
constexpr std::string_view kLayoutNames[] = {"strided", "sparse_coo", "mkldnn"};
constexpr std::string_view kMemoryFormatNames[] = {"contiguous_format", "preserve_format",
                                                   "channels_last", "channels_last_3d"};
constexpr std::string_view kPrecisionNames[] = {"exact", "fast"};
#define PLAIT_NAME(Format, name, number) name,
constexpr std::string_view kWeightFormatNames[] = {"dense", "scaled",
                                                   PLAIT_BLOCK_FORMATS(PLAIT_NAME)};
#undef PLAIT_NAME

constexpr std::pair<std::string_view, ScalarType> kDtypeAliases[] = {
    {"half", kFloat16},       {"float", kFloat32}, {"double", kFloat64},  {"short", kInt16},
    {"int", kInt32},          {"long", kInt64},    {"chalf", kComplex32}, {"cfloat", kComplex64},
    {"cdouble", kComplex128}, {"fp16", kFloat16},  {"fp32", kFloat32},    {"fp64", kFloat64}};

template <class Enum>
std::string name_of(Enum value, std::span<const std::string_view> names) {
  const auto index = static_cast<std::size_t>(value);
  if (index >= names.size()) {
    fail(ErrorCode::InvalidArgument, "to_string", "no enumerator has the value ",
         static_cast<int>(value));
  }
  return std::string(names[index]);
}

template <class Enum>
std::optional<Enum> value_of(std::string_view name, std::span<const std::string_view> names) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\n\r\f\v";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string normalised(std::string_view text) {
  std::string name(trimmed(text));
  for (char& c : name) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');  // whatever the locale
  }
  constexpr std::string_view kPrefix = "torch.";
  return name.starts_with(kPrefix) ? name.substr(kPrefix.size()) : name;
}

std::optional<std::int64_t> whole_number(std::string_view digits) {
  std::int64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto result = std::from_chars(digits.data(), end, value);
  if (result.ec != std::errc{} || result.ptr != end || digits[0] == '-') return std::nullopt;
  return value;
}

[[noreturn]] void reject(Kind kind, const char* operation, std::string_view found,
                         std::string_view problem) {
  found = trimmed(found);
  throw ParseError(kind, std::string(found),
                   join_text(operation, ": ", quote(found), " ", problem));
}

[[noreturn]] void reject_name(const char* operation, std::string_view found,
                              std::string_view problem) {
  reject(trimmed(found).empty() ? Kind::Malformed : Kind::UnknownName, operation, found, problem);
}

ScalarType read_dtype(const char* operation, std::string_view text) {
  const std::string name = normalised(text);
  for (const ScalarType dtype : kScalarTypes) {
    if (name == detail::info(dtype).name || name == short_name(dtype)) return dtype;
  }
  for (const auto& [alias, dtype] : kDtypeAliases) {
    if (name == alias) return dtype;
  }
  const bool means_float8 = name.find("e4m3") != std::string::npos ||
                            name.find("e5m2") != std::string::npos || name == "float8" ||
                            name == "fp8" || name == "f8";
  reject_name(operation, text,
              means_float8 ? "is not a dtype; use float8_e4m3fn, float8_e5m2, float8_e4m3fnuz or "
                             "float8_e5m2fnuz"
                           : "is not a dtype; use a name such as float32, bfloat16 or int64");
}

Dims read_sizes(const char* operation, std::string_view list) {
  Dims sizes;
  for (std::string_view rest = trimmed(list); !rest.empty();) {
    const std::size_t comma = rest.find(',');
    const std::string_view entry = trimmed(rest.substr(0, comma));
    const std::optional<std::int64_t> size = whole_number(entry);
    if (!size) {
      reject(Kind::BadDimension, operation, entry,
             "is not a size; use whole numbers from 0, with commas between them");
    }
    if (sizes.size() == kMaxRank) {
      reject(Kind::BadDimension, operation, list, join_text("has more than ", kMaxRank, " axes"));
    }
    sizes.push_back(*size);
    // As in Python, a comma may follow the last size.
    rest = comma == std::string_view::npos ? "" : trimmed(rest.substr(comma + 1));
  }
  return sizes;
}

}  // namespace

std::string to_string(ErrorCode code) { return name_of(code, kErrorCodeNames); }
std::string to_string(Overlap answer) { return name_of(answer, kOverlapNames); }
std::string to_string(DeviceType type) { return name_of(type, kDeviceTypeNames); }
std::string to_string(Layout layout) { return name_of(layout, kLayoutNames); }
std::string to_string(MemoryFormat format) { return name_of(format, kMemoryFormatNames); }
std::string to_string(ScalarType dtype) { return detail::info(dtype).name; }

std::string to_string(Device device) {
  const std::optional<int> index = device.index();
  return index ? join_text(device.type(), ":", *index) : to_string(device.type());
}

std::string to_string(const Dims& dims) {
  std::string text = "[";
  for (const std::int64_t entry : dims) text += join_text(text.size() > 1 ? ", " : "", entry);
  return text + "]";
}

std::string to_string(const TensorSpec& spec) {
  return join_text(short_name(spec.dtype), spec.sizes);
}

std::ostream& operator<<(std::ostream& out, ErrorCode code) { return out << to_string(code); }
std::ostream& operator<<(std::ostream& out, Overlap answer) { return out << to_string(answer); }
std::ostream& operator<<(std::ostream& out, DeviceType type) { return out << to_string(type); }
std::ostream& operator<<(std::ostream& out, Layout layout) { return out << to_string(layout); }
std::ostream& operator<<(std::ostream& out, MemoryFormat format) {
  return out << to_string(format);
}
std::ostream& operator<<(std::ostream& out, ScalarType dtype) { return out << to_string(dtype); }
std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }
std::ostream& operator<<(std::ostream& out, const Dims& dims) { return out << to_string(dims); }
std::ostream& operator<<(std::ostream& out, const TensorSpec& spec) {
  return out << to_string(spec);
}

ScalarType parse_scalar_type(std::string_view text) {
  return read_dtype("parse_scalar_type", text);
}

Device parse_device(std::string_view text) {
  constexpr const char* kOperation = "parse_device";
  constexpr const char* kProblem = "is not a device; use cpu, cuda, or cuda:N with N up to 127";
  const std::string name = normalised(text);
  const std::size_t colon = name.find(':');
  const auto type = value_of<DeviceType>(name.substr(0, colon), kDeviceTypeNames);
  if (!type) reject_name(kOperation, text, kProblem);
  if (colon == std::string::npos) return type == DeviceType::CPU ? Device::cpu() : Device::cuda();
  const auto index = whole_number(std::string_view(name).substr(colon + 1));
  if (!index || *index > (type == DeviceType::CPU ? 0 : CudaDevice::kMaxIndex)) {
    reject(Kind::Malformed, kOperation, text, kProblem);
  }
  return type == DeviceType::CPU ? Device::cpu() : Device::cuda(static_cast<int>(*index));
}

Layout parse_layout(std::string_view text) {
  const std::string name = normalised(text);
  if (const auto layout = value_of<Layout>(name, kLayoutNames)) return *layout;
  if (name == "sparse") return Layout::Sparse;
  if (name == "_mkldnn") return Layout::Mkldnn;  // as PyTorch prints it
  reject_name("parse_layout", text, "is not a layout; use strided, sparse_coo or mkldnn");
}

MemoryFormat parse_memory_format(std::string_view text) {
  const std::string name = normalised(text);
  for (const std::string& spelling : {name, name + "_format"}) {
    if (const auto format = value_of<MemoryFormat>(spelling, kMemoryFormatNames)) return *format;
  }
  reject_name("parse_memory_format", text,
              "is not a memory format; use contiguous_format, preserve_format, channels_last or "
              "channels_last_3d");
}

TensorSpec parse_tensor_spec(std::string_view text) {
  constexpr const char* kOperation = "parse_tensor_spec";
  text = trimmed(text);
  const std::size_t open = text.find('[');
  if (open == 0 || open == std::string_view::npos ||
      text.find_first_of("[]", open + 1) != text.size() - 1 || text.back() != ']') {
    reject(Kind::Malformed, kOperation, text, "is not a spec; write it as f32[1, 2, 3]");
  }
  const std::string_view list = text.substr(open + 1, text.size() - open - 2);
  return {read_dtype(kOperation, text.substr(0, open)), read_sizes(kOperation, list)};
}

void detail::throw_bad_device_index(int index) {
  fail(ErrorCode::OutOfRange, "Device", "a CUDA index runs from 0 to ", CudaDevice::kMaxIndex,
       ", not ", index);
}

std::string to_string(Precision precision) { return name_of(precision, kPrecisionNames); }
std::ostream& operator<<(std::ostream& out, Precision precision) {
  return out << to_string(precision);
}

Precision parse_precision(std::string_view text) {
  if (const auto found = value_of<Precision>(normalised(text), kPrecisionNames)) return *found;
  reject_name("parse_precision", text, "is not a precision; use exact or fast");
}

std::string nn::to_string(WeightFormat format) { return name_of(format, kWeightFormatNames); }
std::ostream& nn::operator<<(std::ostream& out, WeightFormat format) {
  return out << to_string(format);
}

nn::WeightFormat nn::parse_weight_format(std::string_view text) {
  if (const auto found = value_of<WeightFormat>(normalised(text), kWeightFormatNames))
    return *found;
  std::string problem = "is not one of the formats that plait reads:";
  for (const std::string_view name : kWeightFormatNames) problem += join_text(" ", name);
  reject_name("parse_weight_format", text, problem);
}

}  // namespace plait
