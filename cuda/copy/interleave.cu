// Between planes and packed groups of two to four channels, as from HWC to CHW. A thread takes one
// pack of pixels in every channel, and regroups them in registers.

#include "cuda/copy/kernels.h"
#include "cuda/copy/pack_ops.cuh"
#include "cuda/device/indexing.cuh"
#include "cuda/device/launch.cuh"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 128;

struct InterleaveJob {
  std::byte* dst;
  const std::byte* src;
  std::int64_t plane_stride;  // in bytes
  Indexer<> packs;            // of pixels, through all the images
};

template <class Op, int Channels>
__global__ void __launch_bounds__(kThreads)
    to_planes_kernel(const __grid_constant__ InterleaveJob job) {
  using SrcPack = typename Op::SrcPack;
  const std::uint32_t number = thread_item<kThreads, 1>(0);
  if (number >= job.packs.count()) return;
  const Offsets<std::int64_t> at = job.packs(number);
  // Each of these loads has gaps between its lanes, which the others fill from the same cache
  // lines.
  SrcPack packed[Channels];
#pragma unroll
  for (int i = 0; i < Channels; ++i)
    packed[i] = SrcPack::load(job.src + at[kSrc] + i * SrcPack::kBytes);
#pragma unroll
  for (int channel = 0; channel < Channels; ++channel) {
    SrcPack plane;
#pragma unroll
    for (int pixel = 0; pixel < Op::kCount; ++pixel) {
      const int element = pixel * Channels + channel;
      plane.set(pixel, packed[element / Op::kCount].get(element % Op::kCount));
    }
    Op::apply(plane).store(job.dst + at[kDst] + channel * job.plane_stride);
  }
}

// Stores with gaps would each go to the L2 cache, so the block trades packs through shared memory
// until neighbouring lanes hold neighbouring ones.
template <class Op, int Channels>
__global__ void __launch_bounds__(kThreads)
    from_planes_kernel(const __grid_constant__ InterleaveJob job) {
  using DstPack = typename Op::DstPack;
  __shared__ Word<DstPack::kBytes> staged[kThreads * Channels];
  __shared__ std::int64_t dst_offsets[kThreads];
  const std::uint32_t first = blockIdx.x * kThreads;
  if (first + threadIdx.x < job.packs.count()) {
    const Offsets<std::int64_t> at = job.packs(first + threadIdx.x);
    DstPack planes[Channels];
#pragma unroll
    for (int channel = 0; channel < Channels; ++channel) {
      planes[channel] =
          Op::apply(Op::SrcPack::load(job.src + at[kSrc] + channel * job.plane_stride));
    }
#pragma unroll
    for (int i = 0; i < Channels; ++i) {
      DstPack packed;
#pragma unroll
      for (int place = 0; place < Op::kCount; ++place) {
        const int element = i * Op::kCount + place;
        packed.set(place, planes[element % Channels].get(element / Channels));
      }
      packed.store(reinterpret_cast<std::byte*>(&staged[threadIdx.x * Channels + i]));
    }
    dst_offsets[threadIdx.x] = at[kDst];
  }
  __syncthreads();
#pragma unroll
  for (int pass = 0; pass < Channels; ++pass) {
    const std::uint32_t pack = pass * kThreads + threadIdx.x;
    const std::uint32_t owner = pack / Channels;
    if (first + owner >= job.packs.count()) return;
    store_as(job.dst + dst_offsets[owner] + pack % Channels * DstPack::kBytes, staged[pack]);
  }
}

template <class Op, int Channels>
cudaError_t launch_interleave(bool to_planes, const InterleaveJob& job, cudaStream_t stream) {
  return launch(to_planes ? to_planes_kernel<Op, Channels> : from_planes_kernel<Op, Channels>,
                ceil_div(job.packs.count(), kThreads), kThreads, stream, job);
}

}  // namespace

Attempt try_interleave(const CopyPlan& plan, cudaStream_t stream) {
  const CopyAxis& inner = plan.inner();
  const CopyAxis& other = plan.axes[plan.src_axis()];
  const bool to_planes = other.size <= kMaxChannels && inner.strides[kSrc] == other.size;
  const CopyAxis& channels = to_planes ? other : inner;
  const CopyAxis& pixels = to_planes ? inner : other;
  if (channels.size < 2 || channels.size > kMaxChannels) return std::nullopt;
  if (!to_planes && pixels.strides[kDst] != channels.size) return std::nullopt;

  return InterleavingOps::visit(plan, [&]<class Op>() -> Attempt {
    const std::int64_t plane_stride = to_planes ? channels.strides[kDst] : channels.strides[kSrc];
    InterleaveJob job = {plan.data[kDst], plan.data[kSrc],
                         plane_stride * (to_planes ? Op::kDstWidth : Op::kSrcWidth),
                         Indexer<>(plan)};
    bool aligned = misalignment(plan.data[kDst], Op::DstPack::kBytes) == 0 &&
                   misalignment(plan.data[kSrc], Op::SrcPack::kBytes) == 0 &&
                   (pixels.size | plane_stride) % Op::kCount == 0;
    if (!aligned) return std::nullopt;
    job.packs.add(CopyAxis{pixels.size / Op::kCount,
                           {pixels.strides[kDst] * Op::kCount, pixels.strides[kSrc] * Op::kCount}});
    for (int d = plan.rank - 2; d >= 0; --d) {
      if (d == plan.src_axis()) continue;
      job.packs.add(plan.axes[d]);
      aligned =
          aligned && (plan.axes[d].strides[kDst] | plan.axes[d].strides[kSrc]) % Op::kCount == 0;
    }
    if (!aligned) return std::nullopt;
    if (channels.size == 2) return launch_interleave<Op, 2>(to_planes, job, stream);
    if (channels.size == 3) return launch_interleave<Op, 3>(to_planes, job, stream);
    return launch_interleave<Op, 4>(to_planes, job, stream);
  });
}

}  // namespace plait::detail::gpu
