#include <plait/plait.h>

#include <algorithm>

#include "tests/support/expect_error.h"
#include "tests/support/view_check.h"

namespace plait::test {
namespace {

using Ints = std::vector<int>;

Tensor counting(const Dims& sizes) {
  return arange(TensorSpec{kInt32, sizes}.numel(), {.dtype = kInt32}).view(sizes);
}

TEST(Contiguity, IgnoresUnitAxes) {
  const std::pair<Dims, Dims> contiguous[] = {{{5}, {1}},
                                              {{1}, {2}},
                                              {{5, 5}, {5, 1}},
                                              {{5, 1}, {1, 2}},
                                              {{5, 1}, {1, 0}},
                                              {{1, 4, 5, 5}, {100, 25, 5, 1}},
                                              {{1, 2, 5, 5}, {100, 25, 5, 1}},
                                              {{3, 0}, {7, 7}},
                                              {}};
  for (const auto& [sizes, strides] : contiguous)
    EXPECT_TRUE(is_contiguous(sizes, strides)) << sizes;
  const std::pair<Dims, Dims> others[] = {
      {{5}, {2}}, {{5}, {-1}}, {{5, 5}, {1, 5}}, {{5, 5}, {1, 0}}, {{1, 4, 5, 5}, {100, 25, 1, 5}}};
  for (const auto& [sizes, strides] : others)
    EXPECT_FALSE(is_contiguous(sizes, strides)) << strides;
  EXPECT_ERROR(InvalidArgument, "differ in length", is_contiguous({2, 3}, {1}));
}

TEST(MemoryFormat, ChannelsLastPutsTheSecondAxisInnermost) {
  const Tensor x = empty({2, 3, 4, 5}, {.memory_format = MemoryFormat::ChannelsLast});
  EXPECT_EQ(x.strides(), Dims(60, 1, 15, 3));
  EXPECT_EQ(x.dim_order(), Dims(0, 2, 3, 1));
  EXPECT_TRUE(x.is_contiguous(MemoryFormat::ChannelsLast));
  EXPECT_FALSE(x.is_contiguous());
  EXPECT_EQ(x.slice(3, 1).suggest_memory_format(), MemoryFormat::ChannelsLast);
  EXPECT_EQ(x.contiguous().suggest_memory_format(), MemoryFormat::Contiguous);
  EXPECT_EQ(contiguous_strides({2, 3, 4, 5, 6}, MemoryFormat::ChannelsLast3d),
            Dims(360, 1, 90, 18, 3));
  EXPECT_ERROR(InvalidArgument, "needs rank 4",
               empty({2}, {.memory_format = MemoryFormat::ChannelsLast}));
  EXPECT_ERROR(InvalidArgument, "source", empty({2}, {.memory_format = MemoryFormat::Preserve}));
}

TEST(View, InfersOneSizeAnywhere) {
  EXPECT_EQ(infer_sizes({-1, 3}, 12), Dims(4, 3));
  EXPECT_EQ(infer_sizes({3, -1}, 12), Dims(3, 4));
  EXPECT_EQ(counting({12}).view({2, -1, 2}).sizes(), Dims(2, 3, 2));
  EXPECT_EQ(empty({0, 4}).view({-1, 3}).sizes(), Dims(0, 3));
  EXPECT_ERROR(InvalidArgument, "exactly 12", infer_sizes({5, -1}, 12));
  EXPECT_ERROR(InvalidArgument, "one -1", infer_sizes({-1, -1}, 12));
  EXPECT_ERROR(InvalidArgument, "negative", infer_sizes({-2, -6}, 12));
  EXPECT_ERROR(InvalidArgument, "any size", empty({0, 4}).view({0, -1}));
}

TEST(View, SucceedsExactlyWhenSomeStridesShowTheElements) {
  Random random(21);
  int viewed = 0;
  for (int i = 0; i < 3000; ++i) {
    const View source = random_view(random, kUInt8, random_sizes(random, 4, 48), true);
    const std::vector<std::int64_t> offsets = element_offsets(source.sizes, source.strides);
    Dims sizes;
    for (auto left = std::ssize(offsets); left > 1 && sizes.size() < 12;) {
      const std::int64_t size = sizes.size() == 11 ? left : pick(random, 1, left);
      if (left % size != 0) continue;
      sizes.push_back(size);
      left /= size;
    }
    // If any strides do, they are the distances of single steps.
    Dims strides = contiguous_strides(sizes);
    for (std::size_t d = 0; d < sizes.size(); ++d)
      strides[d] = sizes[d] > 1 ? offsets[strides[d]] : 0;

    const Tensor x =
        empty({20000}, {.dtype = kUInt8}).as_strided(source.sizes, source.strides, 10000);
    if (element_offsets(sizes, strides) == offsets) {
      ASSERT_EQ(element_offsets(sizes, x.view(sizes).strides()), offsets) << to_string(source);
      ++viewed;
    } else {
      EXPECT_ERROR(InvalidArgument, "use reshape()", x.view(sizes));
    }
  }
  EXPECT_GT(viewed, 500);
  EXPECT_LT(viewed, 2900);
}

TEST(Reshape, CopiesOnlyWhenItMust) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(x.reshape({3, 2}).data_ptr(), x.data_ptr());
  EXPECT_EQ(x.transpose(0, 1).reshape({6}).to_vector<int>(), (Ints{0, 3, 1, 4, 2, 5}));
  const Tensor last = counting({24}).as_strided({1, 2, 3, 4}, {24, 1, 8, 2});
  EXPECT_EQ(last.reshape({1, 2, 3, 4}).strides(), Dims(24, 1, 8, 2));
  EXPECT_EQ(last.flatten(2).sizes(), Dims(1, 2, 12));
  EXPECT_EQ(last.flatten(0, -2).sizes(), Dims(6, 4));
  EXPECT_EQ(empty({}).flatten().sizes(), Dims(1));
  EXPECT_ERROR(InvalidArgument, "comes after", last.flatten(2, 1));
}

TEST(Slice, FollowsPython) {
  const Tensor x = counting({5});
  EXPECT_EQ(x.slice(0, 1, 4).to_vector<int>(), (Ints{1, 2, 3}));
  EXPECT_EQ(x.slice(-1, -2).to_vector<int>(), (Ints{3, 4}));
  EXPECT_EQ(x.slice(0, -99, 99, 2).to_vector<int>(), (Ints{0, 2, 4}));
  EXPECT_EQ(x.slice(0, {}, {}, -2).to_vector<int>(), (Ints{4, 2, 0}));
  EXPECT_EQ(x.slice(0, 3, 0, -1).to_vector<int>(), (Ints{3, 2, 1}));
  EXPECT_EQ(x.slice(0, 4, 2).numel(), 0);
  EXPECT_EQ(x.slice(0, 1, INT64_MAX, 2).slice(0, 1, 9, INT64_MAX).to_vector<int>(), Ints{3});
  EXPECT_EQ(x.slice(0, {}, {}, INT64_MIN).to_vector<int>(), Ints{4});
  EXPECT_ERROR(InvalidArgument, "step", x.slice(0, 0, 5, 0));
  EXPECT_ERROR(OutOfRange, "i32[5] has no dim 1", x.slice(1));
}

TEST(Views, PickAndReorderElements) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(x.narrow(1, -2, 2).to_vector<int>(), (Ints{1, 2, 4, 5}));
  EXPECT_EQ(x.select(-1, -1).to_vector<int>(), (Ints{2, 5}));
  EXPECT_EQ(x.select(0, 1).storage_offset(), 3);
  EXPECT_EQ(x.permute({-1, 0}).to_vector<int>(), (Ints{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(x.flip({0, -1}).to_vector<int>(), (Ints{5, 4, 3, 2, 1, 0}));
  EXPECT_EQ(x.flip({1}).strides(), Dims(3, -1));
  EXPECT_EQ(x.unsqueeze(-1).unsqueeze(0).sizes(), Dims(1, 2, 3, 1));
  EXPECT_EQ(x.view({1, 2, 1, 3}).squeeze().sizes(), Dims(2, 3));
  EXPECT_EQ(x.view({1, 2, 1, 3}).squeeze(2).squeeze(1).sizes(), Dims(1, 2, 3));
  EXPECT_EQ(x.unsqueeze(1).expand({4, -1, 5, 3}).strides(), Dims(0, 3, 0, 1));
}

TEST(Views, RefuseBadArgumentsByName) {
  const Tensor x = counting({2, 3});
  EXPECT_ERROR(OutOfRange, "narrow: 3 entries from 1", x.narrow(1, 1, 3));
  EXPECT_ERROR(OutOfRange, "select: index -3", x.select(0, -3));
  EXPECT_ERROR(InvalidArgument, "twice", x.permute({1, -1}));
  EXPECT_ERROR(InvalidArgument, "each dim", x.permute({0}));
  EXPECT_ERROR(InvalidArgument, "twice", x.flip({0, 0}));
  EXPECT_ERROR(OutOfRange, "no dim 2", x.transpose(0, 2));
  EXPECT_ERROR(OutOfRange, "from -3 to 2", x.unsqueeze(3));
  EXPECT_ERROR(InvalidArgument, "limit of 16", empty(Dims::filled(16, 1)).unsqueeze(0));
  EXPECT_ERROR(InvalidArgument, "size 1", x.expand({2, 6}));
  EXPECT_ERROR(InvalidArgument, "negative", x.expand({-1, 2, 3}));
  EXPECT_ERROR(InvalidArgument, "byte count", empty({1}).expand({std::int64_t{1} << 62}));
}

TEST(AsStrided, StaysInsideTheStorage) {
  const Tensor x = counting({6});
  EXPECT_EQ(x.slice(0, 4).as_strided({2, 2}, {-3, 1}).to_vector<int>(), (Ints{4, 5, 1, 2}));
  EXPECT_EQ(x.as_strided({1, 0}, {INT64_MIN, INT64_MAX}, 6).flip({0, 1}).clone().numel(), 0);
  EXPECT_ERROR(OutOfRange, "storage of 6", x.as_strided({2, 3}, {4, 1}));
  EXPECT_ERROR(OutOfRange, "storage of 6", x.as_strided({2}, {-1}));
  EXPECT_ERROR(OutOfRange, "offset 6", x.as_strided({}, {}, 6));
  EXPECT_ERROR(InvalidArgument, "span", x.as_strided({3, 3}, {INT64_MAX, 1}));
}

TEST(Reinterpret, ResizesTheLastAxis) {
  const Tensor x = from_values<std::uint16_t>({1, 2, 3, 4, 5, 6, 7, 8}).view({2, 4});
  EXPECT_EQ(x.slice(1, 2).reinterpret(kInt32).to_vector<int>(), (Ints{0x40003, 0x80007}));
  EXPECT_EQ(x.select(0, 1).slice(0, 2).reinterpret(kUInt8).to_vector<int>(), (Ints{7, 0, 8, 0}));
  EXPECT_EQ(x.transpose(0, 1).reinterpret(kBits16).strides(), Dims(1, 4));
  EXPECT_EQ(empty({4, 0}, {.dtype = kUInt8}).reinterpret(kFloat32).sizes(), Dims(4, 0));
  EXPECT_ERROR(InvalidArgument, "stride 1", x.transpose(0, 1).reinterpret(kUInt8));
  EXPECT_ERROR(InvalidArgument, "whole elements", x.slice(1, 1, 3).reinterpret(kInt32));
  EXPECT_ERROR(InvalidArgument, "whole elements", x.slice(1, 0, 3).reinterpret(kInt32));
  EXPECT_ERROR(InvalidArgument, "no axis", empty({}).reinterpret(kUInt8));
  EXPECT_ERROR(InvalidArgument, "aligned",
               from_blob(x.data_ptr<std::uint16_t>() + 1, {2}).reinterpret(kInt32));
}

TEST(Views, InheritReadOnly) {
  const Tensor x = counting({2, 3}).as_read_only();
  for (const Tensor& view :
       {x.view({6}), x.reshape({6}), x.flatten(), x.slice(0), x.narrow(0, 0, 1), x.select(0, 0),
        x.permute({1, 0}), x.transpose(0, 1), x.flip({0}), x.squeeze(), x.unsqueeze(0),
        x.expand({2, 3}), x.as_strided({1}, {1}), x.reinterpret(kUInt8), x.contiguous()}) {
    EXPECT_ERROR(ReadOnly, "clone()", view.fill_(0));
    EXPECT_ERROR(ReadOnly, "mutable_data_ptr", view.mutable_data_ptr());
  }
}

}  // namespace
}  // namespace plait::test
