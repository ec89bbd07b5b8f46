#include <plait/plait.h>

#include <set>

#include "tests/support/expect_error.h"
#include "tests/support/view_check.h"

namespace plait::test {
namespace {

View arbitrary_view(Random& random, ScalarType dtype) {
  View view{dtype, {}, {}};
  const std::int64_t reach = pick(random, 1, 60);
  for (std::int64_t d = pick(random, 0, 4); d > 0; --d) {
    view.sizes.push_back(pick(random, 0, 30) == 0 ? 0 : pick(random, 1, 4));
    view.strides.push_back(pick(random, -reach, reach));
  }
  return view;
}

TEST(InternalOverlap, KnownCases) {
  EXPECT_EQ(internal_overlap({2, 2, 10}, {11, 10, 1}), Overlap::Yes);
  EXPECT_EQ(internal_overlap({3, 2}, {2, 3}), Overlap::No);
  EXPECT_EQ(internal_overlap({2, 1, 2}, {1, 0, 2}), Overlap::No);
  EXPECT_EQ(internal_overlap({0, 3}, {1, 0}), Overlap::No);
  EXPECT_EQ(internal_overlap({4, 4}, {3, 4}), Overlap::No);
  EXPECT_EQ(internal_overlap({5, 4}, {3, 4}), Overlap::Yes);
  EXPECT_EQ(internal_overlap({1000003, 1000000}, {1000000, 1000003}), Overlap::No);
  EXPECT_TRUE(may_have_internal_overlap(empty({1}).expand({2})));
  EXPECT_ERROR(InvalidArgument, "span", internal_overlap({2, 2}, {INT64_MAX, INT64_MIN}));
}

TEST(InternalOverlap, AgreesWithBruteForce) {
  Random random(31);
  for (int i = 0; i < 10000; ++i) {
    const View view = arbitrary_view(random, kUInt8);
    const std::vector<std::int64_t> offsets = element_offsets(view.sizes, view.strides);
    const bool repeats = std::set(offsets.begin(), offsets.end()).size() < offsets.size();
    ASSERT_EQ(internal_overlap(view.sizes, view.strides), repeats ? Overlap::Yes : Overlap::No)
        << to_string(view);
  }
}

TEST(InternalOverlap, GivesUpOnAHardProblemAndCopyRefusesIt) {
  Random random(32);
  Dims strides;
  for (int d = 0; d < 16; ++d)
    strides.push_back(pick(random, std::int64_t{1} << 39, std::int64_t{1} << 40));
  const Dims sizes = Dims::filled(16, 3);
  EXPECT_EQ(internal_overlap(sizes, strides), Overlap::Unknown);
  std::uint8_t byte = 0;
  EXPECT_ERROR(Overlap, "may share", from_blob(&byte, sizes, {.strides = strides}).copy_(ones({})));
}

TEST(Overlap, AgreesWithBruteForceAcrossElementWidths) {
  constexpr ScalarType kDtypes[] = {kUInt8, kInt16, kFloat32, kComplex64};
  std::vector<float> memory(8000);
  Random random(33);
  int shared = 0;
  for (int i = 0; i < 6000; ++i) {
    Tensor tensors[2];
    std::vector<char> covered(memory.size() * sizeof(float));
    bool expected = false;
    for (int side = 0; side < 2; ++side) {
      const View view = arbitrary_view(random, kDtypes[pick(random, 0, 3)]);
      const std::int64_t start = 16000 + pick(random, -20, 20) * element_alignment(view.dtype);
      tensors[side] = from_blob(reinterpret_cast<std::byte*>(memory.data()) + start, view.sizes,
                                {.dtype = view.dtype, .strides = view.strides});
      for (const std::int64_t offset : element_offsets(view.sizes, view.strides)) {
        for (std::int64_t byte = 0; byte < element_size(view.dtype); ++byte) {
          char& mark = covered[start + offset * element_size(view.dtype) + byte];
          if (side == 0) mark = 1;
          expected |= side == 1 && mark != 0;
        }
      }
    }
    shared += expected ? 1 : 0;
    ASSERT_EQ(overlap(tensors[0], tensors[1]), expected ? Overlap::Yes : Overlap::No) << i;
  }
  EXPECT_GT(shared, 1000);
}

TEST(Overlap, IsExactForSlicesOfALargeTensor) {
  std::uint8_t byte = 0;  // nothing is read
  const Tensor x = from_blob(&byte, {1000, 1000, 1000, 1000});
  EXPECT_EQ(overlap(x.slice(3, 0, 500), x.slice(3, 500)), Overlap::No);
  EXPECT_EQ(overlap(x.slice(3, 0, 501), x.slice(3, 500)), Overlap::Yes);
  EXPECT_EQ(overlap(x.slice(1, 0, {}, 2).flip({2}), x.slice(1, 1, {}, 2)), Overlap::No);
  EXPECT_EQ(overlap(x.slice(2, 0, {}, 7), x.slice(2, 3, {}, 11)), Overlap::Yes);
}

}  // namespace
}  // namespace plait::test
