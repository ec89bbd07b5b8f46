// Quantizing and dequantizing: a group of values for each thread, and a kernel each way for each
// kind of code.

#include "cuda/device/launch.cuh"
#include "cuda/quant/block_grid.cuh"
#include "cuda/runtime/kernels.h"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 256;

struct CodingJob {
  GridIndexer grid;
  QuantizePlan plan;
  CodeLimits limits;
  std::int64_t code_pitch;  // bytes from one row of codes to the next
};

/// Calls `visit(i, scale, zero_point)` for each value of the group. `prepare` turns a scale into
/// what `visit` wants of it, once for each block.
template <class Prepare, class Visit>
__device__ void for_each_value(const CodingJob& job, const Group& group, Prepare prepare,
                               Visit visit) {
  const QuantizePlan& plan = job.plan;
  BlockCursor cursor = {0, kGroup};
  if (plan.scales != nullptr) cursor = job.grid.cursor(group.row, group.column);
  float scale = 0;
  std::int32_t zero_point = 0;
#pragma unroll
  for (int i = 0; i < kGroup; ++i) {
    if (i >= group.count) continue;
    if (i == 0 || job.grid.advance(cursor)) {
      scale = prepare(plan.scales != nullptr ? __ldg(plan.scales + cursor.block) : plan.scale);
      zero_point =
          plan.zero_points != nullptr ? __ldg(plan.zero_points + cursor.block) : plan.zero_point;
    }
    visit(i, scale, zero_point);
  }
}

struct Unchanged {
  __device__ float operator()(float scale) const { return scale; }
};

template <int Bits>
struct IntegerCodes {
  static constexpr int kBits = Bits;
  static constexpr std::uint32_t kMask = UINT32_MAX >> (32 - Bits);

  __device__ static GroupBits<Bits> encode(const CodingJob& job, const Group& group,
                                           GroupFloats floats) {
    GroupBits<Bits> codes;
    for_each_value(
        job, group, [](float scale) { return rounded_quotient(1, scale); },
        [&](int i, float inverse, std::int32_t zero_point) {
          const auto code = static_cast<std::uint32_t>(
              integer_code(floats.values[i], inverse, zero_point, job.limits, job.plan.step));
          codes.pack.words[i * Bits / 32] |= (code & kMask) << (i * Bits % 32);
        });
    return codes;
  }

  __device__ static GroupFloats decode(const CodingJob& job, const Group& group,
                                       GroupBits<Bits> codes) {
    GroupFloats floats = {};
    for_each_value(job, group, Unchanged(), [&](int i, float scale, std::int32_t zero_point) {
      auto code =
          static_cast<std::int32_t>(codes.pack.words[i * Bits / 32] >> (i * Bits % 32) & kMask);
      if (Bits == 8 && code > job.limits.highest) code -= 256;
      floats.values[i] = integer_value(code, scale, zero_point);
    });
    return floats;
  }
};

template <class Float8>
struct Float8Codes {
  static constexpr int kBits = 8;

  __device__ static GroupBits<8> encode(const CodingJob& job, const Group& group,
                                        GroupFloats floats) {
    for_each_value(job, group, Unchanged(), [&](int i, float scale, std::int32_t /*zero_point*/) {
      floats.values[i] = float8_level<Float8>(floats.values[i], scale);
    });
    return floats.encode<Float8>();
  }

  __device__ static GroupFloats decode(const CodingJob& job, const Group& group,
                                       GroupBits<8> codes) {
    GroupFloats floats = GroupFloats::decode<Float8>(codes);
    for_each_value(job, group, Unchanged(), [&](int i, float scale, std::int32_t /*zero_point*/) {
      floats.values[i] *= scale;
    });
    return floats;
  }
};

template <class Codes, bool ToCodes>
__global__ void __launch_bounds__(kThreads) coding_kernel(const __grid_constant__ CodingJob job) {
  const std::int64_t number = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (number >= job.grid.groups()) return;
  const QuantizePlan& plan = job.plan;
  const Group group = job.grid.group(number);
  const std::int64_t position = group.row * job.grid.row_length() + group.column;
  std::byte* codes = plan.codes + group.row * job.code_pitch + group.column / kGroup * Codes::kBits;
  if constexpr (ToCodes) {
    const auto floats = GroupFloats::load(plan.value_dtype, plan.values, position, group.count);
    Codes::encode(job, group, floats).store(codes, group.count);
  } else {
    Codes::decode(job, group, GroupBits<Codes::kBits>::load(codes, group.count))
        .store(plan.value_dtype, plan.values, position, group.count);
  }
}

template <bool ToCodes>
cudaError_t launch_coding(const QuantizePlan& plan, cudaStream_t stream) {
  const auto launch_for = [&]<class Codes>(Codes) {
    const CodingJob job = {GridIndexer(plan.grid), plan, code_limits(plan.code_dtype),
                           ceil_div(plan.grid.inner().size * Codes::kBits, 8)};
    return launch(coding_kernel<Codes, ToCodes>, ceil_div(job.grid.groups(), kThreads), kThreads,
                  stream, job);
  };
  const ScalarType dtype = plan.code_dtype;
  if (is_float8_type(dtype)) {
    return dispatch_float8(dtype, [&]<class T>() { return launch_for(Float8Codes<T>()); });
  }
  if (dtype == kQUInt2x4) return launch_for(IntegerCodes<2>());
  if (dtype == kQUInt4x2) return launch_for(IntegerCodes<4>());
  return dtype == kQInt32 ? launch_for(IntegerCodes<32>()) : launch_for(IntegerCodes<8>());
}

}  // namespace

cudaError_t launch_plan(const QuantizePlan& plan, cudaStream_t stream) {
  return plan.direction == Coding::ToCodes ? launch_coding<true>(plan, stream)
                                           : launch_coding<false>(plan, stream);
}

}  // namespace plait::detail::gpu
