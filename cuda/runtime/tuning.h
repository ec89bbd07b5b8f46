#pragma once

// The constants that only a real GPU can settle. An environment variable overrides each, so that
// tools/gpu-check can sweep them; results stay the same but for their last bits.

#include <cuda_runtime_api.h>

namespace plait::detail::gpu {

struct Tuning {
  /// In a product of few rows: how many rows of the weight share a block's copy of the inputs.
  int product_warps = 16;
  /// And how much of its row a warp asks for at once. It asks one turn ahead, and an H100 needs
  /// some 20 KB in flight for each multiprocessor.
  int product_bytes = 1024;
  /// Attention splits the keys until each multiprocessor has so many blocks.
  int attention_blocks = 4;
  /// The memory for a tile of a weight that cuBLAS multiplies, and for its products.
  int tile_kib = 64 << 10;
};

/// Throws `ErrorCode::InvalidArgument` if a variable is out of its range.
const Tuning& tuning();

/// Of the current GPU.
int device_attribute(cudaDeviceAttr attribute);

}  // namespace plait::detail::gpu
