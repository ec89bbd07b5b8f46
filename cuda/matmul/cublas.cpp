#include "cuda/matmul/cublas.h"

#include <cublas_v2.h>

#include <algorithm>
#include <array>
#include <climits>
#include <mutex>
#include <optional>

#include "core/src/base/message.h"
#include "core/src/ops/plan.h"
#include "cuda/runtime/loaded_library.h"
#include "cuda/runtime/runtime.h"

namespace plait::detail::gpu {
namespace {

// The header has a second overload of it, for old code.
using GemmEx = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                  int, const void*, const void*, cudaDataType, int, long long,
                                  const void*, cudaDataType, int, long long, const void*, void*,
                                  cudaDataType, int, long long, int, cublasComputeType_t,
                                  cublasGemmAlgo_t);

struct Cublas : LoadedLibrary {
  Cublas() : LoadedLibrary(join_text("libcublas.so.", CUBLAS_VER_MAJOR).c_str()) {
    find(create, "cublasCreate_v2");
    find(set_math_mode, "cublasSetMathMode");
    find(set_stream, "cublasSetStream_v2");
    find(gemm, "cublasGemmStridedBatchedEx");
  }

  decltype(&cublasCreate_v2) create = nullptr;
  decltype(&cublasSetMathMode) set_math_mode = nullptr;
  decltype(&cublasSetStream_v2) set_stream = nullptr;
  GemmEx gemm = nullptr;

  /// Held from setting a handle's stream until its work is enqueued.
  std::mutex mutex;
  std::int64_t calls = 0;
  /// Never destroyed: CUDA calls are undefined once `main` has returned.
  std::array<cublasHandle_t, CudaDevice::kMaxIndex + 1> handles = {};
};

Cublas& cublas() try {
  static auto* const instance = new Cublas;
  return *instance;
} catch (const std::bad_alloc&) {
  throw_heap_exhausted("linear");
}

void check_status(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(ErrorCode::Cuda, "linear", "cuBLAS failed with status ", static_cast<int>(status),
       "; CUBLAS_LOGINFO_DBG=1 CUBLAS_LOGDEST_DBG=stderr shows its calls");
}

/// For the current GPU. Null if cuBLAS cannot start, which it reports in several ways when the GPU
/// is nearly full.
cublasHandle_t handle_for(Cublas& library, CudaDevice device) {
  cublasHandle_t& handle = library.handles[device.index()];
  if (handle != nullptr) return handle;
  cublasHandle_t created = nullptr;
  if (library.create(&created) != CUBLAS_STATUS_SUCCESS) return nullptr;
  // The default mode keeps float32 from TF32, but would let partial sums be rounded to a 16-bit
  // output.
  check_status(library.set_math_mode(created, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  return handle = created;
}

/// A row-major matrix, which is its transpose to cuBLAS.
struct Operand {
  void* data;
  cudaDataType type;
  int leading;
  cublasOperation_t operation;  // CUBLAS_OP_T if it lies by columns instead
};

cudaDataType type_of(float /*value*/) { return CUDA_R_32F; }
cudaDataType type_of(Half /*value*/) { return CUDA_R_16F; }
cudaDataType type_of(BFloat16 /*value*/) { return CUDA_R_16BF; }

std::optional<Operand> operand_of(const Matrix& matrix, std::int64_t rows, std::int64_t columns) {
  const ScalarType dtype = matrix.first.dtype;
  const std::int64_t width = element_size(dtype);
  const bool by_rows = matrix.first.step == width;
  const std::int64_t leading = (by_rows ? matrix.pitch : matrix.first.step) / width;
  if ((!by_rows && matrix.pitch != width) || leading < (by_rows ? columns : rows) ||
      std::max({leading, rows, columns}) > INT_MAX) {
    return std::nullopt;
  }
  const cudaDataType type = dispatch_kernel_float(dtype, []<class T>() { return type_of(T()); });
  return Operand{matrix.first.data, type, static_cast<int>(leading),
                 by_rows ? CUBLAS_OP_N : CUBLAS_OP_T};
}

}  // namespace

bool has_cublas() { return cublas().is_whole(); }

std::int64_t cublas_calls() {
  const std::lock_guard lock(cublas().mutex);
  return cublas().calls;
}

bool suits_cublas(const Gemm& gemm) {
  const ScalarType dtype = gemm.a.first.dtype;
  if (!is_kernel_float(dtype) || gemm.b.first.dtype != dtype ||
      (gemm.out.first.dtype != dtype && gemm.out.first.dtype != kFloat32) || gemm.count > INT_MAX ||
      std::ranges::min(gemm.strides) < 0) {
    return false;
  }
  const std::optional<Operand> out = operand_of(gemm.out, gemm.rows, gemm.columns);
  return out && out->operation == CUBLAS_OP_N && operand_of(gemm.a, gemm.rows, gemm.depth) &&
         operand_of(gemm.b, gemm.depth, gemm.columns);
}

bool try_cublas(const Gemm& gemm, const Stream& bound) {
  if (!suits_cublas(gemm) || !has_cublas()) return false;
  Cublas& library = cublas();
  const RelaxedCapture allocates;
  const std::lock_guard lock(library.mutex);
  const cublasHandle_t handle = handle_for(library, device_of(bound));
  if (handle == nullptr) return false;
  check_status(library.set_stream(handle, handle_of(bound)));
  const Operand out = operand_of(gemm.out, gemm.rows, gemm.columns).value_or(Operand());
  const Operand a = operand_of(gemm.a, gemm.rows, gemm.depth).value_or(Operand());
  const Operand b = operand_of(gemm.b, gemm.depth, gemm.columns).value_or(Operand());
  const std::int64_t width = element_size(gemm.a.first.dtype);
  const float alpha = 1;
  const float beta = gemm.adds ? 1 : 0;  // with 0, the output is not read
  // In cuBLAS's terms, out [N, M] = b [N, K] a [K, M].
  const cublasStatus_t status = library.gemm(
      handle, b.operation, a.operation, static_cast<int>(gemm.columns), static_cast<int>(gemm.rows),
      static_cast<int>(gemm.depth), &alpha, b.data, b.type, b.leading, gemm.strides[2] / width,
      a.data, a.type, a.leading, gemm.strides[1] / width, &beta, out.data, out.type, out.leading,
      gemm.strides[0] / element_size(gemm.out.first.dtype), static_cast<int>(gemm.count),
      CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  // The first two are for bfloat16 before Ampere. For the third, plait's own kernel needs no
  // memory.
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH ||
      status == CUBLAS_STATUS_ALLOC_FAILED) {
    return false;
  }
  check_status(status);
  ++library.calls;
  return true;
}

}  // namespace plait::detail::gpu
