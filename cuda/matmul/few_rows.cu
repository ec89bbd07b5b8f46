// Products of a few rows, which wait on memory. A warp takes a row of the weight, a chunk at a
// time. It copies the bytes to shared memory as whole vectors, one chunk ahead and wherever the
// format's blocks begin, and decodes them once for all the rows of `x`.

#include <bit>

#include "cuda/device/shared_memory.cuh"
#include "cuda/matmul/epilogue.cuh"
#include "cuda/matmul/kernels.h"
#include "cuda/matmul/readers.cuh"

namespace plait::detail::gpu {
namespace {

// The simulator has no use for launch bounds.
[[maybe_unused]] constexpr int kMostThreads = 512;
constexpr int kRows = kFewRows;
/// Whole blocks of every format, and a run for each lane.
constexpr int kLeastChunk = kWarpLanes * Run::kLength;

// The two forms of `x` in shared memory. Each keeps 32 values in an odd number of vectors, so that
// neighbouring lanes read different banks.

struct FloatInputs {
  static constexpr int kBytesOf32 = 9 * kVectorBytes;

  __device__ static unsigned offset_of(unsigned run) {
    return run / 4 * kBytesOf32 + run % 4 * sizeof(Run);
  }

  __device__ static void store(std::byte* row, unsigned index, const Run& run) {
    write_run({row + offset_of(index), kFloat32, sizeof(float)}, 0, Run::kLength, run);
  }

  template <class Reader>
  struct Unit {
    static constexpr int kRuns = Reader::kUnit / Run::kLength;

    __device__ Unit(const Reader& reader, const std::byte* start, unsigned unit, std::int64_t k) {
      reader.read(weights, start, unit, k);
    }

    __device__ float product(const std::byte* row, unsigned unit) const {
      float sum = 0;
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        const Run x =
            RawRun<float>::load(row + offset_of(unit * kRuns) + run * sizeof(Run)).decoded();
#pragma unroll
        for (int i = 0; i < Run::kLength; ++i) sum = fmaf(weights[run].values[i], x.values[i], sum);
      }
      return sum;
    }

    Run weights[kRuns];
  };
};

/// 32 int8s, and then for each half their scale and their sum.
struct ByteInputs {
  static constexpr int kBytesOf32 = 3 * kVectorBytes;

  /// Every lane calls it, with neighbouring runs.
  __device__ static void store(std::byte* row, unsigned index, const Run& run) {
    float peak = 0x1p-120F;  // so that its inverse is finite
#pragma unroll
    for (const float value : run.values) peak = Larger()(peak, fabsf(value));
    peak = Larger()(peak, __shfl_xor_sync(~0U, peak, 1));
    peak = Larger()(peak, __shfl_xor_sync(~0U, peak, 2));
    const float inverse = 127 / peak;
    Pack<1, Run::kLength> codes;
#pragma unroll
    for (int i = 0; i < Run::kLength; ++i) {
      // The adder rounds, and leaves the integer in the last bits.
      codes.set(i, static_cast<std::uint8_t>(
                       bit_cast<std::uint32_t>(fmaf(run.values[i], inverse, 0x1.8p23F))));
    }
    int sum = dot_of_bytes(codes.words[0], kEachByte, dot_of_bytes(codes.words[1], kEachByte, 0));
    sum += __shfl_xor_sync(~0U, sum, 1);
    std::byte* const unit = row + std::size_t{index / 4 * kBytesOf32};
    codes.store(unit + index % 4 * sizeof(codes));
    store_as(unit + 32 + index % 4 * sizeof(float),
             index % 2 == 0 ? peak * (1.0F / 127) : static_cast<float>(sum));
  }

  __device__ static int dot_of_bytes(std::uint32_t a, std::uint32_t b, int sum) {
    return __dp4a(static_cast<int>(a), static_cast<int>(b), sum);
  }

  template <class Reader, class F = typename Reader::Format>
  struct Unit {
    __device__ Unit(const Reader& /*reader*/, const std::byte* start, unsigned unit,
                    std::int64_t /*k*/)
        : own(start, unit) {}

    __device__ float product(const std::byte* row, unsigned unit) const {
      float sum = 0;
      // Codes that fill their byte become signed; the others are as they are.
      constexpr int kFlip = CodeUnit<F>::kZero & 128;
      constexpr float kZero = CodeUnit<F>::kZero - kFlip;
      Pack<4, kBytesOf32 / 4> x;
#pragma unroll
      for (int at = 0; at < kBytesOf32; at += kVectorBytes) {
        x.set<kVectorBytes>(at / kVectorBytes,
                            load_as<VectorWord>(row + std::size_t{unit * kBytesOf32} + at));
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        int products = 0;
#pragma unroll
        for (int i = 4 * half; i < 4 * half + 4; ++i) {
          products = dot_of_bytes(own.codes[i] ^ kFlip * kEachByte, x.words[i], products);
        }
        const auto total = bit_cast<float>(x.words[9 + 2 * half]);
        float part = own.scales[half] * fmaf(-kZero, total, static_cast<float>(products));
        if constexpr (F::kMinAt != kAbsent) part = fmaf(own.offsets[half], total, part);
        sum = fmaf(bit_cast<float>(x.words[8 + 2 * half]), part, sum);
      }
      return sum;
    }

    CodeUnit<F> own;
  };
};

/// Shared memory holds a chunk of each row of `x`, and then two of the weight for each warp.
struct Chunks {
  /// A power of two.
  int values;
  int input_bytes, weight_bytes;
  /// Found by the host, since every warp waits while a chunk of them is fetched.
  Row x[kRows] = {};
};

template <class Inputs>
__device__ void store_inputs(const LinearPlan& plan, const Chunks& chunks, std::int64_t first) {
  const unsigned runs = chunks.values / Run::kLength;
  const unsigned all = static_cast<unsigned>(plan.rows.numel) * runs;
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < all; i += blockDim.x) {
    const unsigned row = i / runs;
    const unsigned run = i % runs;
    if (first + std::int64_t{run / kWarpLanes * kLeastChunk} >= plan.inputs) continue;
    Inputs::store(dynamic_shared() + std::size_t{row * chunks.input_bytes}, run,
                  read_run(chunks.x[row], first + std::int64_t{run * Run::kLength}, plan.inputs));
  }
}

/// Two blocks to a multiprocessor, unless 32 decoded values take the registers.
template <class Reader, class Inputs>
[[maybe_unused]] constexpr int kBlocksAtOnce = (Reader::kHasCodes &&
                                                std::is_same_v<Inputs, FloatInputs>)
                                                   ? 1
                                                   : 2;

template <class Reader, class Inputs>
__global__ void __launch_bounds__(kMostThreads, (kBlocksAtOnce<Reader, Inputs>))
    few_rows_kernel(const __grid_constant__ LinearPlan plan,
                    const __grid_constant__ Chunks chunks) {
  const auto lane = static_cast<int>(threadIdx.x % kWarpLanes);
  const auto warp = static_cast<int>(threadIdx.x / kWarpLanes);
  const auto rows = static_cast<int>(plan.rows.numel);
  const std::int64_t column = std::int64_t{blockIdx.x} * (blockDim.x / kWarpLanes) + warp;
  const bool has_column = column < plan.outputs;
  const std::byte* const weights = plan.weight.data.row(has_column ? column : 0).data;
  const Reader reader(plan.weight, has_column ? column : 0);
  const auto length_from = [&](std::int64_t first) {
    const std::int64_t left = has_column ? plan.inputs - first : 0;
    return static_cast<int>(left < chunks.values ? left : chunks.values);
  };
  const auto buffer = [&](int turn) {
    return dynamic_shared() + (rows * chunks.input_bytes + (2 * warp + turn) * chunks.weight_bytes);
  };
  const auto ask_for = [&](std::int64_t first, int turn) {
    if (const int length = length_from(first); length > 0) {
      start_warp_copy(buffer(turn), weights + Reader::bytes_of(first),
                      static_cast<int>(Reader::bytes_of(length)), lane);
    }
    __pipeline_commit();
  };

  float sums[kRows] = {};
  ask_for(0, 0);
  int turn = 0;
  for (std::int64_t first = 0; first < plan.inputs; first += chunks.values, turn ^= 1) {
    if (first > 0) __syncthreads();
    ask_for(first + chunks.values, turn ^ 1);
    store_inputs<Inputs>(plan, chunks, first);
    __pipeline_wait_prior(1);
    __syncthreads();
    const std::byte* const start =
        buffer(turn) + misalignment(weights + Reader::bytes_of(first), kVectorBytes);
    const unsigned units = length_from(first) / Reader::kUnit;
#pragma unroll 1
    for (unsigned unit = lane; unit < units; unit += kWarpLanes) {
      const typename Inputs::template Unit<Reader> own(reader, start, unit,
                                                       first + unit * Reader::kUnit);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        if (row >= rows) break;
        sums[row] += own.product(dynamic_shared() + std::ptrdiff_t{row * chunks.input_bytes}, unit);
      }
    }
  }

  if (!has_column) return;
  float result = 0;
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    if (row >= rows) break;
    const float sum = across_warp(sums[row], Plus());
    if (lane == row) result = sum;
  }
  if (lane < rows) finish(plan, lane, column, result);
}

template <class Reader, class Inputs>
cudaError_t launch_as(const LinearPlan& plan, cudaStream_t stream) {
  const auto warps = static_cast<int>(std::min<std::int64_t>(tuning().product_warps, plan.outputs));
  const std::int64_t wanted =
      ceil_div(tuning().product_bytes, Reader::bytes_of(kLeastChunk)) * kLeastChunk;
  // No more than leaves room for a second block, on the largest GPUs.
  const int room = std::min(most_shared_bytes(), 112 << 10);
  const std::int64_t longest = std::min(wanted, plan.inputs);
  for (auto values = static_cast<int>(
           std::bit_ceil<std::uint64_t>(std::max<std::int64_t>(longest, kLeastChunk)));
       ; values /= 2) {
    Chunks chunks = {
        values, values / 32 * Inputs::kBytesOf32,
        static_cast<int>(round_up(Reader::bytes_of(values), kVectorBytes) + kVectorBytes)};
    const int bytes =
        static_cast<int>(plan.rows.numel) * chunks.input_bytes + 2 * warps * chunks.weight_bytes;
    if (bytes > room && values > kLeastChunk) continue;
    for (int row = 0; row < plan.rows.numel; ++row) chunks.x[row] = plan.rows.row(1, row);
    return launch_with_shared(few_rows_kernel<Reader, Inputs>,
                              static_cast<unsigned>(ceil_div(plan.outputs, warps)),
                              warps * kWarpLanes, bytes, stream, plan, chunks);
  }
}

}  // namespace

std::optional<cudaError_t> launch_few_rows(const LinearPlan& plan, cudaStream_t stream) {
  // A lane sums in float32 alone.
  constexpr std::int64_t kMostInputs = kTermsPerSum * kLeastChunk;
  if (plan.inputs == 0 || plan.inputs > kMostInputs || plan.outputs > INT32_MAX) return {};
  return with_reader(plan, [&]<class Reader>() {
    if constexpr (Reader::kHasCodes) {
      if (plan.precision == Precision::Fast) return launch_as<Reader, ByteInputs>(plan, stream);
    }
    return launch_as<Reader, FloatInputs>(plan, stream);
  });
}

}  // namespace plait::detail::gpu
