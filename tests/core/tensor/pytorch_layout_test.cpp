// Corners where only PyTorch's habits decide a layout. The expected values are PyTorch 2.13's.

#include <gtest/gtest.h>
#include <plait/factories.h>
#include <plait/join.h>

#include "tests/support/expect_error.h"

namespace plait {
namespace {

TEST(AsInPyTorch, DimOrderFollowsTheOneFormatThatFits) {
  const Tensor x = zeros({36});
  EXPECT_EQ(x.as_strided({6, 1, 2}, {2, 12, 1}).dim_order(), Dims(0, 1, 2));
  EXPECT_EQ(x.as_strided({1, 3, 4, 1}, {0, 1, 3, 1}).dim_order(), Dims(0, 2, 3, 1));
  EXPECT_EQ(x.as_strided({6, 1, 6, 1}, {6, 1, 1, 1}).dim_order(), Dims(0, 2, 1, 3));
}

TEST(AsInPyTorch, ExpandGivesNewUnitAxesTheStrideOfUnsqueeze) {
  const Tensor image = zeros({4, 5, 3}).permute({2, 0, 1});
  EXPECT_EQ(image.expand({1, 3, 4, 5}).strides(), Dims(3, 1, 15, 3));
  EXPECT_EQ(zeros({2}).expand({1, 3, 1, 2}).strides(), Dims(0, 0, 2, 1));
}

TEST(AsInPyTorch, StackKeepsChannelsLastWithinEachPart) {
  const Tensor part = zeros({2, 3, 4, 5}, {.memory_format = MemoryFormat::ChannelsLast});
  EXPECT_EQ(stack({part, part}).strides(), Dims(120, 60, 1, 15, 3));
}

TEST(AsInPyTorch, RankZeroCanBeTransposedAndFlipped) {
  const Tensor x = full({}, 7);
  EXPECT_EQ(x.transpose(0, -1).flip({0}).item<int>(), 7);
  EXPECT_ERROR(OutOfRange, "has no dim", x.transpose(0, 1));
}

}  // namespace
}  // namespace plait
