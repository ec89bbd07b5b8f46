// Copies and casts into a destination whose last axis is dense.

#include "cuda/copy/kernels.h"
#include "cuda/copy/pack_ops.cuh"
#include "cuda/copy/row_packs.cuh"
#include "cuda/device/launch.cuh"

namespace plait::detail::gpu {
namespace {

// Small blocks spread a copy of 1 MiB over all of a large GPU; sixteen still fill a multiprocessor.
constexpr int kThreads = 128;
// Loads that a thread issues before it waits for one. An H100 needs some 20 KiB in flight on each
// multiprocessor to cover its latency; these give 64 KiB or more.
constexpr int kFlatPacksPerThread = 4;
constexpr int kRowPacksPerThread = 2;

/// Aligned packs, and the few elements on either side of them.
struct FlatJob {
  std::byte* dst;  // of the first pack
  const std::byte* src;
  std::uint32_t packs;
  int head;
  int tail;
};

template <class Op>
__global__ void __launch_bounds__(kThreads) flat_kernel(const FlatJob job) {
  using SrcPack = typename Op::SrcPack;
  using DstPack = typename Op::DstPack;
  SrcPack loaded[kFlatPacksPerThread];
#pragma unroll
  for (int pass = 0; pass < kFlatPacksPerThread; ++pass) {
    const std::uint32_t pack = thread_item<kThreads, kFlatPacksPerThread>(pass);
    if (pack < job.packs)
      loaded[pass] = SrcPack::load(job.src + std::size_t{pack} * SrcPack::kBytes);
  }
#pragma unroll
  for (int pass = 0; pass < kFlatPacksPerThread; ++pass) {
    const std::uint32_t pack = thread_item<kThreads, kFlatPacksPerThread>(pass);
    if (pack < job.packs)
      Op::apply(loaded[pass]).store(job.dst + std::size_t{pack} * DstPack::kBytes);
  }
  std::int64_t edge = static_cast<int>(threadIdx.x) - job.head;
  if (blockIdx.x != 0 || edge >= job.tail) return;
  if (edge >= 0) edge += std::int64_t{job.packs} * Op::kCount;
  copy_element<Op>(job.dst + edge * Op::kDstWidth, job.src + edge * Op::kSrcWidth);
}

struct RowsJob {
  RowPacks packs;
  const std::byte* src;
  std::int64_t src_step;  // bytes between the elements of a row; may be 0 or negative
};

template <class Op>
__device__ typename Op::SrcPack gather(const std::byte* src, std::int64_t step) {
  using SrcPack = typename Op::SrcPack;
  if (step == Op::kSrcWidth && misalignment(src, SrcPack::kBytes) == 0) return SrcPack::load(src);
  const auto element = [&](int i) { return Pack<Op::kSrcWidth, 1>::load(src + i * step).get(0); };
  SrcPack pack;
  if (step == 0) {
    const auto repeated = element(0);
#pragma unroll
    for (int i = 0; i < Op::kCount; ++i) pack.set(i, repeated);
  } else {
    // The warp's loads share cache lines, so memory is still read once.
#pragma unroll
    for (int i = 0; i < Op::kCount; ++i) pack.set(i, element(i));
  }
  return pack;
}

template <class Op>
__global__ void __launch_bounds__(kThreads) rows_kernel(const __grid_constant__ RowsJob job) {
  const RowPacks& packs = job.packs;
  const auto dst_of = [&](const RowPack& pack, std::int64_t element) {
    return packs.dst() + pack.row[kDst] + element * Op::kDstWidth;
  };
  const auto src_of = [&](const RowPack& pack, std::int64_t element) {
    return job.src + pack.row[kSrc] + element * job.src_step;
  };
  RowPack mine[kRowPacksPerThread];
  typename Op::SrcPack loaded[kRowPacksPerThread];
#pragma unroll
  for (int pass = 0; pass < kRowPacksPerThread; ++pass) {
    mine[pass] =
        packs.locate<Op::kDstWidth, Op::kCount>(thread_item<kThreads, kRowPacksPerThread>(pass));
  }
#pragma unroll
  for (int pass = 0; pass < kRowPacksPerThread; ++pass) {
    if (!packs.is_whole(mine[pass], Op::kCount)) continue;
    loaded[pass] = gather<Op>(src_of(mine[pass], mine[pass].first), job.src_step);
  }
#pragma unroll
  for (int pass = 0; pass < kRowPacksPerThread; ++pass) {
    const RowPack& pack = mine[pass];
    if (packs.is_whole(pack, Op::kCount)) {
      Op::apply(loaded[pass]).store(dst_of(pack, pack.first));
    } else {
      packs.for_each_element(pack, Op::kCount, [&](std::int64_t element) {
        copy_element<Op>(dst_of(pack, element), src_of(pack, element));
      });
    }
  }
}

}  // namespace

Attempt try_flat(const CopyPlan& plan, cudaStream_t stream) {
  return VectorisedOps::visit(plan, [&]<class Op>() -> Attempt {
    const int past = misalignment(plan.data[kDst], Op::DstPack::kBytes) / Op::kDstWidth;
    const std::int64_t head = (Op::kCount - past) % Op::kCount;
    if (plan.numel < head + Op::kCount) return std::nullopt;
    const FlatJob job = {
        plan.data[kDst] + head * Op::kDstWidth, plan.data[kSrc] + head * Op::kSrcWidth,
        static_cast<std::uint32_t>((plan.numel - head) / Op::kCount), static_cast<int>(head),
        static_cast<int>((plan.numel - head) % Op::kCount)};
    if (misalignment(job.src, Op::SrcPack::kBytes) != 0) return std::nullopt;
    return launch(flat_kernel<Op>, ceil_div(job.packs, kThreads * kFlatPacksPerThread), kThreads,
                  stream, job);
  });
}

Attempt try_rows(const CopyPlan& plan, cudaStream_t stream) {
  if (plan.inner().strides[kDst] != 1) return std::nullopt;
  return VectorisedOps::visit(plan, [&]<class Op>() -> Attempt {
    if (plan.inner().size < Op::kCount) return std::nullopt;
    const RowsJob job = {RowPacks(plan, Op::kCount), plan.data[kSrc],
                         plan.inner().strides[kSrc] * Op::kSrcWidth};
    return launch(rows_kernel<Op>, ceil_div(job.packs.total(), kThreads * kRowPacksPerThread),
                  kThreads, stream, job);
  });
}

}  // namespace plait::detail::gpu
