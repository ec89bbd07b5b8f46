#pragma once

// The block formats that plait can quantize to.

#include <plait/nn/weight.h>

#include <cstdint>

namespace plait::detail {

struct BlockTarget {
  nn::WeightFormat format;
  /// For rows that its blocks do not divide: one with blocks of 32, and no fewer bits.
  nn::WeightFormat fallback;
  /// Its number in GGUF's `general.file_type`.
  std::uint32_t file_type;
};

inline constexpr BlockTarget kBlockTargets[] = {
    {nn::WeightFormat::Q8_0, nn::WeightFormat::Q8_0, 7},
    {nn::WeightFormat::Q4_0, nn::WeightFormat::Q4_0, 2},
    {nn::WeightFormat::Q4_K, nn::WeightFormat::Q4_0, 14},
    {nn::WeightFormat::Q6_K, nn::WeightFormat::Q8_0, 18}};
inline constexpr const char* kBlockTargetNames = "q8_0, q4_0, q4_k or q6_k";

/// Null for any other format.
inline const BlockTarget* find_block_target(nn::WeightFormat format) {
  for (const BlockTarget& target : kBlockTargets) {
    if (target.format == format) return &target;
  }
  return nullptr;
}

}  // namespace plait::detail
