#pragma once

// The innermost loops of quantization. They work on adjacent float32s and on codes that are not
// packed, and need the default floating-point environment.

#include <plait/scalar_type.h>

#include <cstddef>
#include <cstdint>

#include "core/src/quant/element.h"

namespace plait::cpu {

/// Adjacent values that fall into blocks of equal length, with consecutive numbers.
struct BlockRun {
  std::int64_t count;
  std::int64_t block;  // if 1, the kernels load scales as vectors
  std::int64_t first;  // how much of the first block is left
};

/// Blocks and rows shorter than this do not fill a vector of codes.
inline constexpr std::int64_t kShortRun = 32;

struct BlockParameters {
  const float* scales;
  const std::int32_t* zero_points;  // null if all are 0
  detail::CodeLimits limits;
};

using CodingKernel = void (*)(std::byte* dst, const std::byte* src, const BlockRun& run,
                              const BlockParameters& parameters);
CodingKernel quantize_kernel(ScalarType code_dtype, detail::ZeroPointStep step);
CodingKernel dequantize_kernel(ScalarType code_dtype);

/// Widens each block's range to include its values.
using RangeKernel = void (*)(detail::ValueRange* ranges, const std::byte* src, const BlockRun& run);
RangeKernel range_kernel();

/// Between `count` codes of a byte each and their packed form, whose last byte may be part empty.
struct PackingKernels {
  void (*pack)(std::byte* dst, const std::byte* src, std::int64_t count);
  void (*unpack)(std::byte* dst, const std::byte* src, std::int64_t count);
};
PackingKernels packing_kernels(int codes_per_element);

}  // namespace plait::cpu
