#include <plait/graph.h>
#include <plait/nn/ops.h>
#include <plait/ops.h>

#include "tests/cuda/cuda_test.h"
#include "tests/support/expect_error.h"
#include "tests/support/nn_reference.h"

namespace plait::test {
namespace {

class CudaGraph : public CudaTest {};

TEST_F(CudaGraph, RunsOnlyWhenLaunchedAndReadsItsTensorsAnew) {
  for (const Stream& stream : {Stream(), Stream::create(kGpu)}) {
    const Tensor x = ones({40}, on_gpu(kInt32, stream));
    const Graph graph = Graph::capture(
        kGpu,
        [&](const Context& context) {
          add(mul(x, 2, {context}), 1, {context, x});
        },
        stream);
    EXPECT_TRUE(is_all(x, 1, stream));
    graph.launch();
    graph.launch();
    EXPECT_TRUE(is_all(x, 7, stream));
  }
}

TEST_F(CudaGraph, KeepsWhatItUsesUntilItIsDroppedAndHasRun) {
  const auto allocated = [] { return cu::allocator(kGpu)->stats().allocated_bytes; };
  const Stream stream = Stream::create(kGpu);
  const Tensor out = zeros({40}, on_gpu(kInt32, stream));
  cu::allocator(kGpu)->trim();
  const auto before = allocated();
  Tensor input = full({40}, 3, on_gpu());
  Graph graph = Graph::capture(
      kGpu,
      [&](const Context& context) { out.copy_(sort(input, 0, false, {context}).values, context); },
      stream);
  input = {};
  const auto fill_spare_blocks = [&] {
    for (const Stream& other : {Stream(), stream}) {
      const Tensor spare[] = {full({40}, 9, on_gpu(kInt32, other)),
                              full({40}, 9, on_gpu(kInt32, other))};
    }
  };
  fill_spare_blocks();
  graph.launch();
  graph = {};
  fill_spare_blocks();
  EXPECT_TRUE(is_all(out, 3, stream));
  cu::allocator(kGpu)->trim();
  EXPECT_EQ(allocated(), before);
}

TEST_F(CudaGraph, AttentionHasMemoryForItsSplits) {
  const Array cache = Array::random({1, 1, 100, 128}, 1);
  const Array query = Array::random({1, 1, 1, 128}, 2);
  const Tensor on_device = cache.tensor().to(kGpu, kFloat32);
  const Tensor x = query.tensor().to(kGpu, kFloat32);
  const Tensor out = empty_like(x);
  Graph::capture(kGpu, [&](const Context& context) {
    nn::attention(out, x, on_device, on_device, {}, context);
  }).launch();
  EXPECT_TRUE(is_close(out, reference::attention(query, cache, cache, {}), 1e-5));
}

TEST_F(CudaGraph, AFailedCaptureLeavesNothingBehind) {
  const Tensor x = zeros({40}, on_gpu());
  const auto fill = [&](const Context& context) { x.fill_(5, context); };
  EXPECT_ERROR(Unsupported, "cannot capture", Graph::capture(kGpu, [&](const Context& context) {
                 fill(context);
                 x.cpu(context);
               }));
  EXPECT_ERROR(Unsupported, "already",
               Graph::capture(kGpu, [&](const Context&) { Graph::capture(kGpu, fill); }));
  EXPECT_TRUE(is_all(x, 0));
  Graph::capture(kGpu, fill).launch();
  EXPECT_TRUE(is_all(x, 5));
}

}  // namespace
}  // namespace plait::test
