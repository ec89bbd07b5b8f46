// What the option `weights` may name, and what follows from it.

#include <plait/io/convert.h>

#include <algorithm>
#include <cctype>

#include "core/src/base/message.h"
#include "core/src/quant/block_targets.h"

namespace plait::io {
namespace {

using nn::WeightFormat;

const detail::BlockTarget& find_target(WeightFormat format) {
  if (const detail::BlockTarget* target = detail::find_block_target(format)) return *target;
  fail(ErrorCode::Unsupported, "convert", "--weights cannot write ", format, "; use ",
       detail::kBlockTargetNames);
}

}  // namespace

WeightFormat parse_quantizable_format(std::string_view name) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  for (const detail::BlockTarget& target : detail::kBlockTargets) {
    if (std::ranges::equal(name, to_string(target.format), {}, lower)) return target.format;
  }
  fail(ErrorCode::Unsupported, "quantize", "cannot make ", quote(name), " weights; ask for ",
       detail::kBlockTargetNames);
}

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
