// Fills dense rows, 16 bytes at a time.

#include <cstring>

#include "cuda/copy/kernels.h"
#include "cuda/copy/row_packs.cuh"
#include "cuda/device/launch.cuh"

namespace plait::detail::gpu {
namespace {

constexpr int kThreads = 128;
// Stores are not waited for, so more items for each thread only save the cost of starting blocks.
constexpr int kItemsPerThread = 4;

template <int Width>
struct FillJob {
  RowPacks packs;
  Pack<Width, kVectorBytes / Width> pattern;
};

template <int Width>
__global__ void __launch_bounds__(kThreads)
    fill_kernel(const __grid_constant__ FillJob<Width> job) {
  constexpr int kCount = kVectorBytes / Width;
  const RowPacks& packs = job.packs;
#pragma unroll
  for (int pass = 0; pass < kItemsPerThread; ++pass) {
    const RowPack pack = packs.locate<Width, kCount>(thread_item<kThreads, kItemsPerThread>(pass));
    std::byte* row = packs.dst() + pack.row[kDst];
    if (packs.is_whole(pack, kCount)) {
      job.pattern.store(row + std::int64_t{pack.first} * Width);
    } else {
      packs.for_each_element(pack, kCount, [&](std::int64_t element) {
        store_as(row + element * Width, job.pattern.get(0));
      });
    }
  }
}

}  // namespace

Attempt try_fill_rows(const FillPlan& plan, cudaStream_t stream) {
  if (plan.inner().strides[kDst] != 1 || plan.inner().size * plan.width() < kVectorBytes) {
    return std::nullopt;
  }
  return with_width(plan.width(), [&]<int Width>() {
    FillJob<Width> job = {RowPacks(plan, kVectorBytes / Width), {}};
    std::memcpy(job.pattern.words, plan.pattern, kVectorBytes);
    return launch(fill_kernel<Width>, ceil_div(job.packs.total(), kThreads * kItemsPerThread),
                  kThreads, stream, job);
  });
}

}  // namespace plait::detail::gpu
