#include <plait/plait.h>

#include <cmath>
#include <complex>

#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"
#include "tests/support/view_check.h"

namespace plait::test {
namespace {

using Ints = std::vector<int>;

constexpr ScalarType kOnePerWidth[] = {kUInt8, kBFloat16, kFloat32, kInt64, kComplex128};

class Copy : public DeviceTest {
 protected:
  static Tensor counting(const Dims& sizes) {
    return arange(TensorSpec{kInt32, sizes}.numel(), on_device(kInt32)).view(sizes);
  }
};
PLAIT_TEST_ON_EVERY_DEVICE(Copy);

TEST_P(Copy, RandomViewsOfEveryDtypeMatchANaiveLoop) {
  Random random(1);
  for (int i = 0; i < 600; ++i) {
    const ScalarType dtype = kScalarTypes[i % kScalarTypes.size()];
    const Dims sizes = random_sizes(random, 7, 3000);
    const View dst = random_view(random, dtype, sizes, false);
    ASSERT_EQ(check_copy(device(), dst, random_view(random, dtype, sizes, true)), "");
  }
}

TEST_P(Copy, RandomViewsOfEveryConvertiblePairMatchANaiveLoop) {
  Random random(2);
  for (const ScalarType from : kScalarTypes) {
    for (const ScalarType to : kScalarTypes) {
      for (int i = 0; i < 2 && can_convert(from, to); ++i) {
        const Dims sizes = random_sizes(random, 4, 2000);
        const View dst = random_view(random, to, sizes, false);
        ASSERT_EQ(check_copy(device(), dst, random_view(random, from, sizes, true)), "");
      }
    }
  }
}

TEST_P(Copy, RandomViewsOfOneBufferReadTheSourceFirst) {
  Random random(3);
  for (int i = 0; i < 400; ++i) {
    const ScalarType to = kOnePerWidth[i % 5];
    const ScalarType from = i % 3 == 0 ? kOnePerWidth[pick(random, 0, 4)] : to;
    const Dims sizes = random_sizes(random, 4, 600);
    const View dst = random_view(random, to, sizes, false);
    ASSERT_EQ(check_aliased_copy(device(), dst, random_view(random, from, sizes, true)), "");
  }
}

TEST_P(Copy, TransposesEveryWidthAtRaggedSizes) {
  for (const ScalarType dtype : kOnePerWidth) {
    for (const std::int64_t rows : {2, 3, 4, 5, 33, 128}) {
      for (const std::int64_t columns : {2, 3, 4, 17, 64, 131}) {
        const View dst = dense_view(dtype, {2, columns, rows}, {}, rows % 2);
        ASSERT_EQ(check_copy(device(), dst, dense_view(dtype, {2, rows, columns}, {0, 2, 1})), "");
      }
    }
  }
}

TEST_P(Copy, SixteenAxesReversed) {
  const Dims sizes = Dims::filled(16, 2);
  const Dims order = {15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
  EXPECT_EQ(check_copy(device(), dense_view(kInt16, sizes), dense_view(kInt16, sizes, order)), "");
}

TEST_P(Copy, ContiguousDoesNotMeanAligned) {
  for (const std::int64_t lead : {0, 1, 3}) {
    const View src = dense_view(kBFloat16, {1024}, {}, 1);
    EXPECT_EQ(check_copy(device(), dense_view(kBFloat16, {1024}, {}, lead), src), "");
    EXPECT_EQ(check_copy(device(), dense_view(kFloat32, {1024}, {}, lead), src), "");
  }
}

TEST_P(Copy, OneRowLeavesItsNeighboursAlone) {
  const Tensor dst = zeros({4, 2}, on_device(kInt32));
  dst.select(0, 1).copy_(counting({4, 2}).select(0, 1));
  EXPECT_EQ(dst.to_vector<int>(), (Ints{0, 0, 2, 3, 0, 0, 0, 0}));
}

TEST_P(Copy, SpreadWithinOneBufferReadsSourceFirst) {
  const Tensor x = counting({8});
  x.slice(0, {}, {}, 2).copy_(x.slice(0, 0, 4));
  EXPECT_EQ(x.to_vector<int>(), (Ints{0, 1, 1, 3, 2, 5, 3, 7}));
}

TEST_P(Copy, ShiftWithinOneBufferReadsSourceFirst) {
  const Tensor x = counting({3, 3});
  x.slice(1, 1).copy_(x.slice(1, 0, -1));
  EXPECT_EQ(x.to_vector<int>(), (Ints{0, 0, 1, 3, 3, 4, 6, 6, 7}));
}

TEST_P(Copy, SeesThatTwoWrappersShareABuffer) {
  const Tensor x = counting({3, 3});
  const auto wrap = [&] {
    return from_blob(x.mutable_data_ptr<int>(), {3, 3}, {.device = device()});
  };
  wrap().copy_(wrap().transpose(0, 1));
  EXPECT_EQ(x.to_vector<int>(), (Ints{0, 3, 6, 1, 4, 7, 2, 5, 8}));
}

TEST_P(Copy, InterleavedViewsDoNotOverlap) {
  const Tensor x = counting({6});
  EXPECT_EQ(overlap(x.slice(0, 0, 6, 2), x.slice(0, 1, 6, 2)), Overlap::No);
  x.slice(0, 0, 6, 2).copy_(x.slice(0, 1, 6, 2));
  EXPECT_EQ(x.to_vector<int>(), (Ints{1, 1, 3, 3, 5, 5}));
}

TEST_P(Copy, AcceptsADestinationWhoseAxesInterleaveWithoutMeeting) {
  EXPECT_EQ(check_copy(device(), {kInt16, {4, 4}, {3, 4}}, dense_view(kInt16, {4, 4})), "");
  EXPECT_EQ(
      check_copy(device(), {kInt16, {40, 40}, {40, 41}}, dense_view(kFloat32, {40, 40}, {1, 0})),
      "");
}

TEST_P(Copy, BroadcastsMissingAndUnitAxes) {
  const Tensor dst = empty({2, 2, 3}, on_device(kInt32));
  EXPECT_EQ(dst.copy_(counting({2, 1})).to_vector<int>(),
            (Ints{0, 0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 1}));
  EXPECT_EQ(dst.copy_(full({}, 7, on_device())).to_vector<int>(), Ints(12, 7));
  EXPECT_EQ(empty({0, 3}, on_device()).copy_(counting({1, 3})).numel(), 0);
}

TEST_P(Copy, ARefusedCopyWritesNothing) {
  const Tensor x = counting({6});
  const Tensor source = ones({2, 3}, on_device(kInt32));
  EXPECT_ERROR(Overlap, "strides [2, 1] share", x.as_strided({2, 3}, {2, 1}).copy_(source));
  EXPECT_ERROR(Overlap, "share", x.slice(0, 0, 3).expand({2, 3}).copy_(source));
  EXPECT_ERROR(InvalidArgument, "i32[2, 3] to i32[6]", x.copy_(source));
  EXPECT_ERROR(InvalidArgument, "broadcast", x.view({3, 2}).copy_(source));
  EXPECT_ERROR(ReadOnly, "copy_", x.as_read_only().view({2, 3}).copy_(source));
  EXPECT_ERROR(Unsupported, "raw codes", x.view({2, 3}).copy_(source.reinterpret(kQInt32)));
  EXPECT_ERROR(Unsupported, "call quantize() with a scale", ones({2}).to(kQInt8));
  EXPECT_ERROR(Unsupported, "call dequantize()", quantize(ones({2}), kQInt8, 0.5).to(kFloat32));
  EXPECT_ERROR(InvalidArgument, "not defined", x.copy_(Tensor()));
  EXPECT_EQ(x.to_vector<int>(), (Ints{0, 1, 2, 3, 4, 5}));
}

TEST_P(Copy, CloneKeepsTheOrderOfAxesAndClosesGaps) {
  const Tensor x = counting({2, 3, 4}).permute({2, 0, 1});
  EXPECT_EQ(x.clone().strides(), Dims(1, 12, 4));
  EXPECT_EQ(x.clone({}).strides(), Dims(1, 12, 4));
  EXPECT_EQ(x.to(kFloat16).strides(), Dims(1, 12, 4));
  EXPECT_EQ(x.slice(0, 0, 4, 2).flip({1}).clone().strides(), Dims(1, 6, 2));
  EXPECT_EQ(x.clone(MemoryFormat::Contiguous).strides(), Dims(6, 3, 1));
  EXPECT_EQ(counting({3}).expand({2, 3}).clone().strides(), Dims(3, 1));
  EXPECT_EQ(x.clone().to_vector<int>(), x.to_vector<int>());
  EXPECT_NE(x.clone().data_ptr(), x.data_ptr());
  EXPECT_FALSE(x.as_read_only().clone().is_read_only());
}

TEST_P(Copy, ToAndContiguousCopyOnlyWhenTheyMust) {
  const Tensor x = counting({2, 3, 2, 2});
  for (const Tensor& same : {x.to(kInt32), x.to(device()), x.to(device(), {}), x.contiguous()}) {
    EXPECT_EQ(same.data_ptr(), x.data_ptr());
  }
  const Tensor last = x.contiguous(MemoryFormat::ChannelsLast);
  EXPECT_EQ(last.strides(), Dims(12, 1, 6, 3));
  EXPECT_EQ(last.contiguous(MemoryFormat::ChannelsLast).data_ptr(), last.data_ptr());
  EXPECT_EQ(last.to(Device::cpu(), kFloat64).to_vector<int>(), x.to_vector<int>());
  EXPECT_ERROR(InvalidArgument, "needs rank 5", x.contiguous(MemoryFormat::ChannelsLast3d));
}

using Fill = Copy;
PLAIT_TEST_ON_EVERY_DEVICE(Fill);

TEST_P(Fill, RandomViewsOfEveryDtypeMatchANaiveLoop) {
  Random random(4);
  for (int i = 0; i < 600; ++i) {
    const ScalarType dtype = kScalarTypes[i % kScalarTypes.size()];
    const Dims sizes = random_sizes(random, 5, 3000);
    ASSERT_EQ(check_fill(device(), random_view(random, dtype, sizes, true)), "");
  }
}

TEST_P(Fill, AcceptsADestinationThatOverlapsItself) {
  EXPECT_EQ(check_fill(device(), {kFloat32, {50, 30}, {2, 1}}), "");
  const Tensor one = zeros({1}, on_device(kUInt8));
  one.expand({std::int64_t{1} << 60}).fill_(9);
  EXPECT_EQ(one.item<int>(), 9);
}

TEST_P(Fill, RefusesWhatTheDtypeCannotHold) {
  const Tensor bytes = zeros({3}, on_device(kUInt8));
  EXPECT_ERROR(OutOfRange, "fill_: -1 is outside the range of uint8, 0 to 255", bytes.fill_(-1));
  EXPECT_ERROR(OutOfRange, "256", bytes.fill_(256));
  EXPECT_ERROR(OutOfRange, "nan", bytes.fill_(NAN));
  EXPECT_ERROR(InvalidArgument, "imaginary", bytes.fill_(std::complex<float>(1, 2)));
  EXPECT_ERROR(InvalidArgument, "raw codes", bytes.reinterpret(kQUInt8).fill_(1.5));
  EXPECT_ERROR(OutOfRange, "qint8", bytes.reinterpret(kQInt8).fill_(128));
  EXPECT_ERROR(ReadOnly, "zero_", bytes.as_read_only().zero_());
  EXPECT_ERROR(OutOfRange, "int64", empty({1}, on_device(kInt64)).fill_(0x1p63));
  EXPECT_ERROR(OutOfRange, "uint8", empty({0}, on_device(kUInt8)).fill_(-1));
  EXPECT_EQ(bytes.to_vector<int>(), Ints(3, 0));
}

TEST_P(Fill, ConvertsAsCopyDoes) {
  for (const int size : {1, 100}) {
    EXPECT_EQ(full({size}, -1e9, on_device(kFloat16)).to_vector<float>(),
              std::vector(size, -INFINITY));
  }
  EXPECT_EQ(full({}, -2.9, on_device(kInt8)).item<int>(), -2);
  EXPECT_EQ(full({}, -0x1p63, on_device(kInt64)).item<std::int64_t>(), INT64_MIN);
  EXPECT_EQ(full({}, UINT64_MAX, on_device(kUInt64)).item<std::uint64_t>(), UINT64_MAX);
  EXPECT_EQ(full({}, 7, on_device(kBool)).reinterpret(kUInt8).item<int>(), 1);
  EXPECT_EQ(full({}, 0xa5, on_device(kQUInt4x2)).item<QUInt4x2>().code, 0xa5);
  EXPECT_TRUE(std::signbit(full({}, -0.0, on_device()).item<float>()));
}

}  // namespace
}  // namespace plait::test
