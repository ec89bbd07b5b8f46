// The released API of graphs. Later changes may only add to this file.

#include <gtest/gtest.h>
#include <plait/graph.h>
#include <plait/plait.h>

namespace {

TEST(Api, AGraphNeedsAGpuUnlessItIsEmpty) {
  plait::Graph graph;
  EXPECT_FALSE(graph.defined());
  graph.launch();
  const plait::CudaDevice gpu(0);
  if (plait::cu::device_count() == 0) {
    EXPECT_THROW(plait::Graph::capture(gpu, [](const plait::Context&) {}), plait::Error);
    return;
  }
  const plait::Tensor x = plait::zeros({}, {.device = gpu});
  graph = plait::Graph::capture(
      gpu, [&](const plait::Context& context) { x.fill_(2, context); }, plait::Stream());
  EXPECT_TRUE(graph.defined());
  graph.launch();
  EXPECT_EQ(x.item<float>(), 2);
}

}  // namespace
