#include <plait/plait.h>

#include <cmath>
#include <complex>

#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

using Ints = std::vector<int>;

class Tensors : public DeviceTest {
 protected:
  static Tensor counting(const Dims& sizes, ScalarType dtype = kInt32) {
    return arange(TensorSpec{dtype, sizes}.numel(), on_device(dtype)).view(sizes);
  }
};
PLAIT_TEST_ON_EVERY_DEVICE(Tensors);

TEST_P(Tensors, FactoriesMakeEveryDtype) {
  for (const ScalarType dtype : kScalarTypes) {
    const Tensor x = zeros({2, 3}, on_device(dtype));
    EXPECT_EQ(x.spec(), (TensorSpec{dtype, {2, 3}}));
    EXPECT_EQ(x.device(), device());
    EXPECT_EQ(x.reinterpret(kUInt8).to_vector<int>(), Ints(x.nbytes(), 0));
    EXPECT_EQ(ones({}, on_device(dtype)).item(), Scalar(1));
    EXPECT_EQ(empty({3, 0}, on_device(dtype)).clone().zero_().nbytes(), 0U);
  }
}

TEST_P(Tensors, LikeFactoriesFollowTheSourceUnlessTold) {
  const Tensor source = counting({2, 3}).transpose(0, 1);
  const Tensor like = full_like(source, 7);
  EXPECT_EQ(like.spec(), source.spec());
  EXPECT_EQ(like.device(), device());
  EXPECT_EQ(like.strides(), Dims(1, 3));
  EXPECT_EQ(like.to_vector<int>(), Ints(6, 7));
  EXPECT_EQ(ones_like(source, {.dtype = kBool}).to_vector<bool>(), std::vector(6, true));
  EXPECT_EQ(zeros_like(source, {.memory_format = MemoryFormat::Contiguous}).strides(), Dims(2, 1));
  EXPECT_TRUE(empty_like(source, {.device = Device::cpu()}).is_cpu());
}

TEST_P(Tensors, ArangeCountsExactly) {
  EXPECT_EQ(arange(3).scalar_type(), kFloat32);
  EXPECT_EQ(arange(5, -2, -3, on_device(kInt8)).to_vector<int>(), (Ints{5, 2, -1}));
  EXPECT_EQ(arange(0.5, 1.3, 0.25, on_device()).to_vector<float>(),
            (std::vector{0.5F, 0.75F, 1.0F, 1.25F}));
  EXPECT_EQ(arange(UINT64_MAX - 2, UINT64_MAX, on_device(kUInt64)).to_vector<std::uint64_t>(),
            (std::vector{UINT64_MAX - 2, UINT64_MAX - 1}));
  EXPECT_EQ(arange(70000, on_device(kInt32)).select(0, -1).item<int>(), 69999);
  EXPECT_EQ(arange(2, 2, on_device()).numel(), 0);
  EXPECT_ERROR(InvalidArgument, "steps of 0", arange(0, 5, 0));
  EXPECT_ERROR(InvalidArgument, "from 5 to 0", arange(5, 0));
  EXPECT_ERROR(InvalidArgument, "inf", arange(INFINITY));
  EXPECT_ERROR(OutOfRange, "256", arange(257, on_device(kUInt8)));
}

TEST_P(Tensors, FromValuesCopiesAndMayConvert) {
  EXPECT_EQ(from_values<long long>({1, 2}).scalar_type(), kInt64);
  EXPECT_EQ(from_values(std::vector{true, false}, on_device()).to_vector<float>(),
            (std::vector{1.0F, 0.0F}));
  EXPECT_EQ(from_values<float>({}, on_device()).sizes(), Dims(0));
  EXPECT_EQ(from_values<std::complex<float>>({{1, 2}}, on_device(kComplex32))
                .item<std::complex<double>>(),
            std::complex<double>(1, 2));
}

TEST_P(Tensors, ItemNeedsOneElementThatFits) {
  EXPECT_ERROR(InvalidArgument, "6 elements", counting({2, 3}).item());
  EXPECT_ERROR(OutOfRange, "item: 300", full({1, 1}, 300, on_device()).item<std::int8_t>());
}

TEST_P(Tensors, CatAndStackJoinInOrder) {
  const Tensor a = counting({2, 2});
  const Tensor b = counting({1, 2}, kFloat16).transpose(0, 1);
  EXPECT_EQ(cat({a, b}, -1).to_vector<int>(), (Ints{0, 1, 0, 2, 3, 1}));
  EXPECT_EQ(cat({a, b}, 1).scalar_type(), kFloat16);
  EXPECT_EQ(cat({empty({0}, on_device(kInt32)), a, a}).sizes(), Dims(4, 2));
  EXPECT_EQ(stack({a, a.flip({0})}, -1).to_vector<int>(), (Ints{0, 2, 1, 3, 2, 0, 3, 1}));
  const Tensor last = counting({1, 2, 2, 2}).contiguous(MemoryFormat::ChannelsLast);
  EXPECT_TRUE(cat({last, last}).is_contiguous(MemoryFormat::ChannelsLast));
  EXPECT_ERROR(InvalidArgument, "only in dim 0", cat({a, b}));
  EXPECT_ERROR(InvalidArgument, "differ in sizes", stack({a, b}));
  EXPECT_ERROR(InvalidArgument, "empty", cat({}));
}

TEST_P(Tensors, EqualComparesExactValues) {
  const Tensor x = counting({150, 150});
  const Tensor y = x.to(kFloat64).transpose(0, 1).contiguous().transpose(0, 1).cpu();
  EXPECT_TRUE(equal(x, y));
  y.select(0, -1).select(0, -1).fill_(0);
  EXPECT_FALSE(x.equal(y));
  EXPECT_FALSE(equal(x, x.view({-1})));
  EXPECT_FALSE(equal(full({}, NAN), full({}, NAN)));
  EXPECT_TRUE(equal(full({}, -0.0), zeros({})));
  EXPECT_FALSE(equal(from_values<std::int64_t>({INT64_MAX}), from_values<double>({0x1p63})));
  EXPECT_TRUE(equal(x.reinterpret(kQInt32), x.clone().reinterpret(kQInt32)));
  EXPECT_ERROR(Unsupported, "raw codes", equal(x, x.reinterpret(kQInt32)));
}

TEST_P(Tensors, AllcloseBroadcastsAndTreatsNanAndInfinityAsPyTorchDoes) {
  const auto value = [](double v) { return full({}, v, on_device(kFloat64)); };
  EXPECT_TRUE(allclose(full({2, 3}, 1.000001, on_device()), value(1)));
  EXPECT_FALSE(allclose(value(1.001), value(1)));
  EXPECT_TRUE(value(1).allclose(value(2), 0.5, 0));
  EXPECT_FALSE(value(2).allclose(value(1), 0.5, 0));
  EXPECT_TRUE(allclose(value(INFINITY), value(INFINITY)));
  EXPECT_FALSE(allclose(value(1), value(INFINITY)));
  EXPECT_FALSE(allclose(value(NAN), value(NAN)));
  EXPECT_TRUE(allclose(value(NAN), value(NAN), 0, 0, true));
  EXPECT_FALSE(allclose(full({}, ComplexFloat(1, 1), on_device(kComplex64)), value(1)));
  EXPECT_ERROR(InvalidArgument, "broadcast", allclose(counting({2}), counting({3})));
  EXPECT_ERROR(InvalidArgument, "rtol", allclose(value(1), value(1), -1));
}

TEST(Tensor, RefusesSizesThatCannotExist) {
  EXPECT_ERROR(InvalidArgument, "negative", empty({2, -1}));
  EXPECT_ERROR(InvalidArgument, "limit of 16", empty(Dims::filled(17, 1)));
  EXPECT_ERROR(InvalidArgument, "does not fit", empty({1 << 30, 1 << 30, 2}));
  EXPECT_ERROR(OutOfMemory, "bytes", empty({1 << 30, 1 << 28}));
  EXPECT_ERROR(Unsupported, "mkldnn", empty({1}, {.layout = Layout::Mkldnn}));
}

TEST(Tensor, UndefinedThrowsWhenUsed) {
  const Tensor none;
  EXPECT_FALSE(none.defined());
  EXPECT_EQ(to_string(none), "undefined");
  EXPECT_ERROR(InvalidArgument, "not defined", none.sizes());
  EXPECT_ERROR(InvalidArgument, "not defined", none.data_ptr());
  EXPECT_ERROR(InvalidArgument, "not defined", none.view({}));
  EXPECT_ERROR(InvalidArgument, "not defined", none.clone());
  EXPECT_ERROR(InvalidArgument, "not defined", none.cpu());
  EXPECT_ERROR(InvalidArgument, "not defined", none.fill_(1));
  EXPECT_ERROR(InvalidArgument, "not defined", zeros_like(none));
}

TEST(FromBlob, SharesMemoryAndKeepsItsOwner) {
  auto owner = std::make_shared<Ints>(Ints{0, 1, 2, 3, 4, 5});
  const std::weak_ptr<Ints> watcher = owner;
  Tensor row =
      from_blob(owner->data() + 3, {2, 3}, {.strides = {-3, 1}, .owner = owner}).select(0, 1);
  row.fill_(9);
  EXPECT_EQ(*owner, (Ints{9, 9, 9, 3, 4, 5}));
  owner.reset();
  EXPECT_FALSE(watcher.expired());
  row = {};
  EXPECT_TRUE(watcher.expired());
}

TEST(FromBlob, ChecksThePointer) {
  float values[4] = {};
  auto* bytes = reinterpret_cast<std::uint8_t*>(values);
  EXPECT_TRUE(from_blob(static_cast<const float*>(values), {4}).is_read_only());
  EXPECT_EQ(from_blob(bytes, {4}, {.dtype = kFloat32}).nbytes(), 16U);
  EXPECT_EQ(from_blob(static_cast<float*>(nullptr), {0}).numel(), 0);
  EXPECT_ERROR(InvalidArgument, "aligned to 4", from_blob(bytes + 1, {1}, {.dtype = kFloat32}));
  EXPECT_ERROR(InvalidArgument, "untyped", from_blob(static_cast<void*>(values), {4}));
  EXPECT_ERROR(InvalidArgument, "pointer is to float32",
               from_blob(values, {2}, {.dtype = kFloat64}));
  EXPECT_ERROR(InvalidArgument, "null", from_blob(static_cast<float*>(nullptr), {1}));
}

template <class T>
concept GivesAccessor = requires {
  std::declval<T>().template accessor<int, 1>();
};

TEST(Accessor, ReadsAndWritesThroughStrides) {
  static_assert(GivesAccessor<const Tensor&> && !GivesAccessor<Tensor>);
  static_assert(std::is_trivially_copyable_v<Accessor<float, 3>>);
  const Tensor x = from_values<int>({1, 2, 3, 4, 5, 6}).view({2, 3}).flip({1});
  x.mutable_accessor<int, 2>()(1, 0U) = 60;
  const auto a = x.accessor<int, 2>();
  EXPECT_EQ(x.to_vector<int>(), (Ints{3, 2, 1, 60, 5, 4}));
  EXPECT_EQ(a.at(0, 2), 1);
  EXPECT_EQ(a.get({1, std::size_t{2}}), &a(1, 2));
  EXPECT_EQ(a.get({2, 0}), nullptr);
  EXPECT_EQ(a.get({0, -1}), nullptr);
  EXPECT_ERROR(OutOfRange, "[0, 3] is outside sizes [2, 3]", a.at(0, 3));
  const Tensor column = x.select(1, 1);
  EXPECT_EQ((column.accessor<int, 1>()[1]), 5);
  const Tensor one = column.select(0, 0);
  EXPECT_EQ((one.accessor<int, 0>()()), 2);
}

TEST(Accessor, NeedsTheRightDtypeRankAndPermission) {
  const Tensor x = zeros({2}).as_read_only();
  EXPECT_ERROR(InvalidArgument, "int32 elements of f32[2]", x.accessor<int, 1>());
  EXPECT_ERROR(InvalidArgument, "rank 2", x.accessor<float, 2>());
  EXPECT_ERROR(ReadOnly, "mutable_accessor", x.mutable_accessor<float, 1>());
  EXPECT_ERROR(InvalidArgument, "data_ptr", x.data_ptr<double>());
  EXPECT_TRUE((x.try_accessor<float, 1>()));
  EXPECT_FALSE((x.try_accessor<float, 2>()));
  EXPECT_FALSE((x.try_mutable_accessor<float, 1>()));
}

TEST(Print, AlignsValuesAndGivesTheSpec) {
  EXPECT_EQ(to_string(from_values<int>({1, -20, 3, 4}).view({2, 2})),
            "[[  1, -20],\n [  3,   4]] i32[2, 2]");
  EXPECT_EQ(to_string(ones({2, 1, 1}, {.dtype = kBool})), "[[[true]],\n\n [[true]]] bool[2, 1, 1]");
  EXPECT_EQ(to_string(from_values<Half>({0.1, NAN, -INFINITY})), "[ 0.1,  nan, -inf] f16[3]");
  EXPECT_EQ(to_string(full({}, ComplexFloat(0.3F, -2), {.dtype = kComplex64})), "0.3-2j c64[]");
  EXPECT_EQ(to_string(empty({2, 0})), "[] f32[2, 0]");
}

TEST(Print, ElidesLargeTensors) {
  EXPECT_EQ(to_string(arange(1001)), "[   0,    1,    2, ...,  998,  999, 1000] f32[1001]");
  EXPECT_EQ(to_string(ones({1}).expand({std::int64_t{1} << 40, 1})),
            "[[1],\n [1],\n [1],\n ...,\n [1],\n [1],\n [1]] f32[1099511627776, 1]");
}

}  // namespace
}  // namespace plait::test
