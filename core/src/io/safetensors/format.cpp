#include "core/src/io/safetensors/format.h"

#include <algorithm>
#include <climits>
#include <iterator>

namespace plait::detail {
namespace {

struct FileDtype {
  std::string_view name;
  std::int64_t bits;
  std::optional<ScalarType> dtype;
};

// In the order that the reference implementation writes them, so that both give the same bytes.
constexpr FileDtype kFileDtypes[] = {
    {"U64", 64, kUInt64},
    {"I64", 64, kInt64},
    {"F64", 64, kFloat64},
    {"C64", 64, kComplex64},
    {"F32", 32, kFloat32},
    {"U32", 32, kUInt32},
    {"I32", 32, kInt32},
    {"BF16", 16, kBFloat16},
    {"F16", 16, kFloat16},
    {"U16", 16, kUInt16},
    {"I16", 16, kInt16},
    {"F8_E5M2FNUZ", 8, kFloat8_e5m2fnuz},
    {"F8_E4M3FNUZ", 8, kFloat8_e4m3fnuz},
    {"F8_E8M0", 8, {}},
    {"F8_E4M3", 8, kFloat8_e4m3fn},
    {"F8_E5M2", 8, kFloat8_e5m2},
    {"I8", 8, kInt8},
    {"U8", 8, kUInt8},
    {"F6_E3M2", 6, {}},
    {"F6_E2M3", 6, {}},
    {"F4", 4, {}},
    {"BOOL", 8, kBool},
};

const FileDtype* find_dtype(std::string_view name) {
  const std::size_t row = file_order(name);
  return row < std::size(kFileDtypes) ? &kFileDtypes[row] : nullptr;
}

}  // namespace

std::size_t file_order(std::string_view dtype) {
  std::size_t row = 0;
  while (row < std::size(kFileDtypes) && kFileDtypes[row].name != dtype) ++row;
  return row;
}

std::string find_fault(const io::SafetensorsEntry& entry) {
  if (entry.sizes.size() > kMaxRank) return join_text("has more than ", kMaxRank, " axes");
  if (entry.nbytes < 0) return "has a negative number of bytes";
  // A dtype newer than this table is taken at its word.
  const FileDtype* dtype = find_dtype(entry.dtype);
  const bool is_empty = std::find(entry.sizes.begin(), entry.sizes.end(), 0) != entry.sizes.end();
  std::int64_t bits = dtype != nullptr && !is_empty ? dtype->bits : 1;
  for (const std::int64_t size : entry.sizes) {
    if (size < 0 || __builtin_mul_overflow(bits, std::max<std::int64_t>(size, 1), &bits)) {
      return join_text("has the impossible shape ", entry.sizes);
    }
  }
  if (is_empty) bits = 0;
  if (dtype == nullptr || (bits % 8 == 0 && bits / 8 == entry.nbytes)) return {};
  return join_text("has ", entry.nbytes, " bytes, but ", entry.dtype, entry.sizes, " takes ",
                   bits % 8 == 0 ? join_text(bits / 8) : join_text(bits, " bits"));
}

bool is_shard_path(std::string_view text) {
  if (text.size() > PATH_MAX) return false;  // a path takes many times its length in memory
  const std::filesystem::path path = text;
  return path.has_filename() && path.is_relative() &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

}  // namespace plait::detail

namespace plait::io {

SafetensorsEntry SafetensorsEntry::of(std::string name, const TensorSpec& spec) {
  for (const detail::FileDtype& row : detail::kFileDtypes) {
    if (row.dtype != spec.dtype) continue;
    return {std::move(name), std::string(row.name), spec.sizes,
            static_cast<std::int64_t>(spec.nbytes())};
  }
  detail::fail(ErrorCode::Unsupported, "save", "safetensors has no dtype for ", detail::quote(name),
               ", which is ", spec, "; reinterpret() it as ",
               is_complex_type(spec.dtype) ? to_string(to_real_type(spec.dtype)) : "integers");
}

std::optional<ScalarType> SafetensorsEntry::scalar_type() const {
  const detail::FileDtype* row = detail::find_dtype(dtype);
  return row != nullptr ? row->dtype : std::nullopt;
}

TensorSpec SafetensorsEntry::storage_spec() const {
  const std::optional<ScalarType> own = scalar_type();
  return own ? TensorSpec{*own, sizes} : TensorSpec{kUInt8, {nbytes}};
}

}  // namespace plait::io
