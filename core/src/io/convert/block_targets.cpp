// The block formats that a checkpoint can be quantized to.

#include <plait/io/convert.h>

#include "core/src/base/message.h"

namespace plait::io {
namespace {

using nn::WeightFormat;

/// A format that `weights` may name.
struct BlockTarget {
  nn::WeightFormat format;
  /// For rows that its blocks do not divide: one with blocks of 32, and no fewer bits.
  nn::WeightFormat fallback;
  /// Its number in `general.file_type`.
  std::uint32_t file_type;
};

constexpr BlockTarget kTargets[] = {{WeightFormat::Q8_0, WeightFormat::Q8_0, 7},
                                    {WeightFormat::Q4_0, WeightFormat::Q4_0, 2},
                                    {WeightFormat::Q4_K, WeightFormat::Q4_0, 14},
                                    {WeightFormat::Q6_K, WeightFormat::Q8_0, 18}};

const BlockTarget& find_target(WeightFormat format) {
  for (const BlockTarget& target : kTargets) {
    if (target.format == format) return target;
  }
  fail(ErrorCode::Unsupported, "convert", "--weights cannot write ", format,
       "; use q8_0, q4_0, q4_k or q6_k");
}

}  // namespace

std::optional<WeightFormat> format_for_rows(WeightFormat weights, std::int64_t length) {
  for (const WeightFormat format : {weights, find_target(weights).fallback}) {
    if (const auto block = nn::block_size(format); block && length % block->values == 0) {
      return format;
    }
  }
  return std::nullopt;
}

std::optional<std::uint32_t> gguf_file_type(const ConvertOptions& options) {
  if (options.weights) return find_target(*options.weights).file_type;
  if (options.dtype == kFloat32) return 0;
  if (options.dtype == kFloat16) return 1;
  if (options.dtype == kBFloat16) return 32;
  return std::nullopt;
}

}  // namespace plait::io
