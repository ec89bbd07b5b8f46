// The four calls of cuBLAS that plait makes, with the rules that its documentation gives for them.

#include <cublas_v2.h>
#include <plait/element_types.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "tests/cuda_sim/machine.h"

struct cublasContext {
  int device;
  cudaStream_t stream = nullptr;
  cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
};

namespace {

/// Column-major.
struct Matrix {
  const void* data;
  cudaDataType type;
  std::int64_t leading;
  bool transposed;

  std::size_t width() const { return type == CUDA_R_32F ? 4 : 2; }

  std::byte* at(std::int64_t row, std::int64_t column) const {
    const std::int64_t index = transposed ? column + row * leading : row + column * leading;
    return static_cast<std::byte*>(const_cast<void*>(data)) + index * width();
  }

  Matrix moved(std::int64_t elements) const {
    return {static_cast<const std::byte*>(data) + elements * width(), type, leading, transposed};
  }

  /// Tells the race checker of every element.
  void trace(int rows, int columns, bool write) const {
    for (int line = 0; line < (transposed ? rows : columns); ++line) {
      cuda_sim::trace_copy(transposed ? at(line, 0) : at(0, line),
                           (transposed ? columns : rows) * width(), write);
    }
  }

  float read(std::int64_t row, std::int64_t column) const {
    const std::byte* address = at(row, column);
    if (type == CUDA_R_16F) return *reinterpret_cast<const plait::Half*>(address);
    if (type == CUDA_R_16BF) return *reinterpret_cast<const plait::BFloat16*>(address);
    return *reinterpret_cast<const float*>(address);
  }

  void write(std::int64_t row, std::int64_t column, float value) const {
    std::byte* address = at(row, column);
    if (type == CUDA_R_16F) *reinterpret_cast<plait::Half*>(address) = value;
    if (type == CUDA_R_16BF) *reinterpret_cast<plait::BFloat16*>(address) = value;
    if (type == CUDA_R_32F) *reinterpret_cast<float*>(address) = value;
  }
};

/// As tensor cores sum: eight exact products at a time, each total rounded towards zero.
float truncated_sum(const Matrix& a, int row, const Matrix& b, int column, int depth) {
  float sum = 0;
  for (int first = 0; first < depth; first += 8) {
    double total = sum;
    for (int i = first; i < std::min(first + 8, depth); ++i) {
      total += static_cast<double>(a.read(row, i)) * b.read(i, column);
    }
    sum = static_cast<float>(total);
    if (std::isfinite(sum) && std::abs(sum) > std::abs(total)) sum = std::nextafter(sum, 0.0F);
  }
  return sum;
}

}  // namespace

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  const cudaError_t result = cuda_sim::api_call([&] {
    if (cuda_sim::hook_fails_allocation()) return cudaErrorMemoryAllocation;
    static auto& contexts = *new std::deque<cublasContext>;
    *handle = &contexts.emplace_back(cublasContext{cuda_sim::current_device()});
    return cuda_sim::refuse_during_capture();  // it allocates
  });
  return result == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->math_mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t streamId) {
  handle->stream = streamId;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,
    const void* alpha, const void* A, cudaDataType Atype, int lda, long long strideA, const void* B,
    cudaDataType Btype, int ldb, long long strideB, const void* beta, void* C, cudaDataType Ctype,
    int ldc, long long strideC, int batchCount, cublasComputeType_t computeType,
    cublasGemmAlgo_t /*algo*/) {
  const Matrix first_a = {A, Atype, lda, transa != CUBLAS_OP_N};
  const Matrix first_b = {B, Btype, ldb, transb != CUBLAS_OP_N};
  const Matrix first_c = {C, Ctype, ldc, false};
  if (std::min({m, n, k, batchCount}) < 0 || lda < std::max(1, first_a.transposed ? k : m) ||
      ldb < std::max(1, first_b.transposed ? n : k) || ldc < std::max(1, m)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  // The second GPU stands for one from before Ampere.
  if (computeType != CUBLAS_COMPUTE_32F || Atype != Btype ||
      (Ctype != Atype && Ctype != CUDA_R_32F) || (Atype == CUDA_R_16BF && handle->device == 1)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  if (handle->device != cuda_sim::current_device())
    cuda_sim::fail("a cuBLAS handle is used on another GPU");
  if (handle->math_mode != CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) {
    cuda_sim::fail("cuBLAS may sum in less than float32");
  }
  if (cuda_sim::hook_fails_allocation()) return CUBLAS_STATUS_ALLOC_FAILED;
  const float factor = *static_cast<const float*>(alpha);
  const float kept = *static_cast<const float*>(beta);
  const auto multiply_one = [=](const Matrix& a, const Matrix& b, const Matrix& c) {
    a.trace(m, k, false);
    b.trace(k, n, false);
    c.trace(m, n, true);
    for (int j = 0; j < n; ++j) {
      for (int i = 0; i < m; ++i) {
        float sum = 0;
        if (Atype == CUDA_R_32F) {
          for (int l = 0; l < k; ++l) sum += a.read(i, l) * b.read(l, j);
        } else {
          sum = truncated_sum(a, i, b, j, k);
        }
        c.write(i, j, factor * sum + (kept != 0 ? kept * c.read(i, j) : 0));
      }
    }
  };
  const auto multiply = [=, device = handle->device] {
    cuda_sim::expose_devices(1U << device);
    for (int i = 0; i < batchCount; ++i) {
      multiply_one(first_a.moved(i * strideA), first_b.moved(i * strideB),
                   first_c.moved(i * strideC));
    }
  };
  const cudaError_t result = cuda_sim::api_call([&] {
    ++cuda_sim::machine().counters.cublas_products;
    return cuda_sim::enqueue(handle->stream, multiply);
  });
  return result == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
