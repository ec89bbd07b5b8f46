#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <iterator>

#include "core/src/backend/loop_plan.h"

namespace plait::detail::gpu {

/// Tests lower these, to reach with small tensors what otherwise takes gigabytes.
struct IndexLimits {
  /// Larger plans are cut up, so that kernels can count their work in 31 bits, padding included.
  std::int64_t elements_per_launch = std::int64_t{1} << 30;
  /// The strided copy computes addresses in 32 bits while no offset exceeds this.
  std::int64_t narrow_offset_bytes = INT32_MAX;
};
inline IndexLimits index_limits;

/// Calls `launch_piece(piece, stream)` for parts of a `LoopPlan`, or of a plan derived from one,
/// that are within `elements_per_launch`.
template <class Plan, class LaunchPiece>
cudaError_t launch_in_pieces(const Plan& plan, cudaStream_t stream,
                             const LaunchPiece& launch_piece) {
  if (plan.numel <= index_limits.elements_per_launch) return launch_piece(plan, stream);
  // Cutting a long axis at a multiple of this leaves both parts as well aligned as the whole.
  constexpr std::int64_t kCutGranule = 256;
  Plan piece = plan;
  auto& axis = *std::max_element(piece.axes, piece.axes + plan.rank,
                                 [](const auto& a, const auto& b) { return a.size < b.size; });
  const std::int64_t size = axis.size;
  const std::int64_t cut = size / 2 - (size / 2 >= kCutGranule ? size / 2 % kCutGranule : 0);
  axis.size = cut;
  piece.numel = plan.numel / size * cut;
  if (const cudaError_t error = launch_in_pieces(piece, stream, launch_piece)) return error;
  for (std::size_t i = 0; i < std::size(piece.data); ++i) {
    piece.data[i] += cut * axis.strides[i] * element_size(plan.dtypes[i]);
  }
  axis.size = size - cut;
  piece.numel = plan.numel - piece.numel;
  return launch_in_pieces(piece, stream, launch_piece);
}

}  // namespace plait::detail::gpu
