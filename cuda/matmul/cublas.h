#pragma once

// cuBLAS is hundreds of megabytes, so it is opened by the first product that can use it.

#include <plait/stream.h>

#include <cstdint>

#include "core/src/backend/rows.h"

namespace plait::detail::gpu {

/// Opens it if that has not been tried.
bool has_cublas();

/// How many calls it has taken in this process.
std::int64_t cublas_calls();

/// `out = a b`, of float32, float16 or bfloat16, summed in float32.
struct Gemm {
  Matrix out, a, b;
  std::int64_t rows, columns, depth;
  /// `out +=` instead.
  bool adds = false;
  /// For a batch, with the bytes from one `out`, `a` and `b` to the next.
  std::int64_t count = 1;
  std::int64_t strides[3] = {};
};

/// Whether cuBLAS takes its dtypes, sizes and strides.
bool suits_cublas(const Gemm& gemm);

/// Enqueues it on `bound`, whose GPU is current. Returns false, with nothing written, if it does
/// not suit, or cuBLAS is not installed, has no memory to work in, or lacks the dtype on this GPU.
bool try_cublas(const Gemm& gemm, const Stream& bound);

}  // namespace plait::detail::gpu
