#pragma once

#include <plait/nn/weight.h>

#include "core/src/quant/formats/grouped.h"
#include "core/src/quant/formats/levels.h"
#include "core/src/quant/formats/uniform.h"

/// X(the `WeightFormat` and its description, its name, its number in a GGUF file)
#define PLAIT_BLOCK_FORMATS(X) \
  X(Q4_0, "q4_0", 2)           \
  X(Q4_1, "q4_1", 3)           \
  X(Q5_0, "q5_0", 6)           \
  X(Q5_1, "q5_1", 7)           \
  X(Q8_0, "q8_0", 8)           \
  X(Q2_K, "q2_k", 10)          \
  X(Q3_K, "q3_k", 11)          \
  X(Q4_K, "q4_k", 12)          \
  X(Q5_K, "q5_k", 13)          \
  X(Q6_K, "q6_k", 14)          \
  X(IQ4_NL, "iq4_nl", 20)      \
  X(IQ4_XS, "iq4_xs", 23)      \
  X(MXFP4, "mxfp4", 39)

namespace plait::detail {

using nn::WeightFormat;

PLAIT_HOST_DEVICE constexpr bool has_blocks(WeightFormat format) {
  return format > WeightFormat::Scaled;
}

/// Returns `visitor.template operator()<Format>()`, for a format that `has_blocks`.
template <class Visitor>
PLAIT_HOST_DEVICE decltype(auto) dispatch_blocks(WeightFormat format, const Visitor& visitor) {
  switch (format) {
#define PLAIT_CASE(Format, name, number) \
  case WeightFormat::Format:             \
    return visitor.template operator()<formats::Format>();
    PLAIT_BLOCK_FORMATS(PLAIT_CASE)
#undef PLAIT_CASE
    case WeightFormat::Dense:
    case WeightFormat::Scaled:
      break;
  }
  __builtin_unreachable();
}

}  // namespace plait::detail
