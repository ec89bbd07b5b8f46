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
                                  int, const void*, const void*, cudaDataType, int, const void*,
                                  cudaDataType, int, const void*, void*, cudaDataType, int,
                                  cublasComputeType_t, cublasGemmAlgo_t);

struct Cublas : LoadedLibrary {
  Cublas() : LoadedLibrary(join_text("libcublas.so.", CUBLAS_VER_MAJOR).c_str()) {
    find(create, "cublasCreate_v2");
    find(set_math_mode, "cublasSetMathMode");
    find(set_stream, "cublasSetStream_v2");
    find(gemm, "cublasGemmEx");
  }

  decltype(&cublasCreate_v2) create = nullptr;
  decltype(&cublasSetMathMode) set_math_mode = nullptr;
  decltype(&cublasSetStream_v2) set_stream = nullptr;
  GemmEx gemm = nullptr;

  /// Held from setting a handle's stream until its work is enqueued.
  std::mutex mutex;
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

/// cuBLAS wants both factors in one dtype, and the result in that or in float32. The bias gets
/// there by way of the output, which must hold it exactly.
bool dtypes_suit(const LinearPlan& plan) {
  const ScalarType out = plan.rows.dtypes[0];
  const ScalarType x = plan.rows.dtypes[1];
  if (plan.weight.data.first.dtype != x) return false;
  return out == kFloat32 || (out == x && (plan.bias.data == nullptr || plan.bias.dtype == out));
}

/// Whether the plan is a dense product and a bias alone, and no longer than a model's: cuBLAS does
/// not promise to sum in blocks.
bool is_plain(const LinearPlan& plan) {
  constexpr std::int64_t kMostInputs = 1 << 16;
  return plan.weight.format == nn::WeightFormat::Dense && plan.activation == nn::Activation::None &&
         plan.rows.data[2] == nullptr && plan.rows.data[3] == nullptr && plan.inputs > 0 &&
         plan.inputs <= kMostInputs;
}

}  // namespace

bool has_cublas() { return cublas().is_whole(); }

bool try_cublas(const LinearPlan& plan, const Stream& bound) {
  if (plan.rows.rank != 1 || !is_plain(plan) || !dtypes_suit(plan)) return false;
  const auto rows_of = [&](int operand, std::int64_t length) {
    const std::int64_t pitch = plan.rows.inner().strides[operand] * plan.rows.widths[operand];
    return operand_of({plan.rows.row(operand, 0), pitch}, plan.rows.numel, length);
  };
  const std::optional<Operand> out = rows_of(0, plan.outputs);
  const std::optional<Operand> x = rows_of(1, plan.inputs);
  const std::optional<Operand> weight =
      operand_of(plan.weight.data.transposed(), plan.inputs, plan.outputs);
  if (!out || out->operation != CUBLAS_OP_N || !x || !weight || !has_cublas()) return false;

  Cublas& library = cublas();
  const RelaxedCapture allocates;
  const std::lock_guard lock(library.mutex);
  const cublasHandle_t handle = handle_for(library, device_of(bound));
  if (handle == nullptr) return false;
  check_status(library.set_stream(handle, handle_of(bound)));
  const bool biased = plan.bias.data != nullptr;
  if (biased) check("linear", launch_bias(plan, handle_of(bound)));
  const float alpha = 1;
  const float beta = biased ? 1 : 0;  // with 0, the output is not read
  // In cuBLAS's terms, out [N, M] = weight [N, K] x [K, M].
  const cublasStatus_t status =
      library.gemm(handle, weight->operation, x->operation, static_cast<int>(plan.outputs),
                   static_cast<int>(plan.rows.numel), static_cast<int>(plan.inputs), &alpha,
                   weight->data, weight->type, weight->leading, x->data, x->type, x->leading, &beta,
                   out->data, out->type, out->leading, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  // The first two are for bfloat16 before Ampere. An error for the third would leave the bias in
  // the output, and plait's own kernel needs no memory.
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH ||
      status == CUBLAS_STATUS_ALLOC_FAILED) {
    return false;
  }
  check_status(status);
  return true;
}

}  // namespace plait::detail::gpu
