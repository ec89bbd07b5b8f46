#include <plait/sparse.h>

#include <cfenv>
#include <cmath>
#include <random>
#include <vector>

#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

using Ints = std::vector<int>;

class Sparse : public DeviceTest {
 protected:
  static TensorOptions sparse(ScalarType dtype = kFloat32) {
    return {.dtype = dtype, .device = device(), .layout = Layout::Sparse};
  }

  /// [[0, 0, 4], [5, 0, 0]], out of order and with a duplicate.
  static Tensor sample(ScalarType dtype = kFloat32) {
    return sparse_coo(from_values({1, 0, 1, 0, 2, 0}).view({2, 3}),
                      from_values({3, 4, 2}, on_device(dtype)), {2, 3});
  }

  /// All of `terms` at one place.
  static Tensor pile(const Tensor& terms) {
    return sparse_coo(zeros({1, terms.numel()}, {kInt64}), terms.to(device()), {1});
  }
};
PLAIT_TEST_ON_EVERY_DEVICE(Sparse);

TEST_P(Sparse, FactoriesMakeNoEntriesAndAllocateNothingForThem) {
  const Tensor huge = zeros({1 << 30, 1 << 30}, sparse(kFloat16));
  for (const Tensor& t : {huge, empty(huge.sizes(), sparse(kFloat16)), zeros_like(huge),
                          empty_like(huge), huge.clone()}) {
    EXPECT_EQ(t.layout(), Layout::Sparse);
    EXPECT_EQ(t.spec(), huge.spec());
    EXPECT_EQ(t.device(), device());
    EXPECT_EQ(t.nnz(), 0);
    EXPECT_EQ(t.indices().spec(), (TensorSpec{kInt64, {2, 0}}));
  }
  EXPECT_TRUE(equal(zeros({2, 3}, sparse()).to_dense(), zeros({2, 3})));
  EXPECT_TRUE(equal(ones_like(sample(), {.layout = Layout::Strided}), ones({2, 3})));
  EXPECT_TRUE(zeros_like(ones({2}), sparse()).is_sparse());
  EXPECT_ERROR(Unsupported, "to_sparse()", ones({2}, sparse()));
  EXPECT_ERROR(Unsupported, "to_sparse()", full_like(huge, 1));
  EXPECT_ERROR(Unsupported, "to_sparse()", from_values({1}, sparse()));
  EXPECT_ERROR(Unsupported, "arange", arange(3, sparse()));
  EXPECT_ERROR(Unsupported, "mkldnn", zeros({2}, {.layout = Layout::Mkldnn}));
}

TEST_P(Sparse, EveryDtypeGoesThereAndBack) {
  for (const ScalarType dtype : kScalarTypes) {
    const Tensor dense = zeros({3, 2}, on_device(dtype)).transpose(0, 1);
    dense.select(1, 2).fill_(1);
    const Tensor t = dense.to_sparse();
    EXPECT_EQ(t.indices().to_vector<int>(), (Ints{0, 1, 2, 2})) << dtype;
    EXPECT_EQ(t.values().device(), device());
    EXPECT_EQ(t.to_dense().device(), device());
    EXPECT_TRUE(equal(t.to_dense(), dense)) << dtype;
  }
}

TEST_P(Sparse, ToSparseKeepsNanAndSubnormalsAndDropsBothZeros) {
  const Tensor t = from_values<float>({0, NAN, -0.F, 1e-45F}, on_device()).to_sparse();
  EXPECT_EQ(t.indices().to_vector<int>(), (Ints{1, 3}));
  EXPECT_EQ(full({}, 3, on_device()).to_sparse().to_dense().item<int>(), 3);
  EXPECT_EQ(zeros({}, on_device()).to_sparse().nnz(), 0);
  EXPECT_EQ(empty({2, 0}, on_device()).to_sparse().to_dense().sizes(), (Dims{2, 0}));
}

TEST_P(Sparse, DuplicatesAddUpInEveryNumericDtype) {
  for (const ScalarType dtype : kScalarTypes) {
    if (!is_numeric_type(dtype)) continue;
    const Tensor expected = from_values({0, 0, 4, 5, 0, 0}, {dtype}).view({2, 3});
    EXPECT_TRUE(equal(sample(dtype).to_dense(), expected)) << dtype;
  }
  EXPECT_EQ(pile(ones({300}, {kBFloat16})).to_dense().item<int>(), 300);  // not stuck at 256
  EXPECT_EQ(pile(full({3}, 100, {kInt8})).to_dense().item<int>(), 44);
  EXPECT_EQ(pile(full({2}, ComplexFloat(1, 2), {kComplex32})).to_dense().item(),
            ComplexFloat(2, 4));
  EXPECT_ERROR(Unsupported, "raw codes do not add", pile(ones({2}, {kQInt8})).to_dense());
}

TEST_P(Sparse, SumsIgnoreTheRoundingMode) {
  const Tensor t = pile(from_values<float>({1, 1e-10F}));
  std::fesetround(FE_UPWARD);
  const Tensor dense = t.to_dense();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(dense.item<float>(), 1);
}

TEST_P(Sparse, RandomEntriesWithDenseRowsMatchAPlainLoop) {
  constexpr int kEntries = 40;
  std::mt19937 random(3);
  Ints indices(2 * kEntries);
  Ints expected(4 * 5 * 3);
  for (int i = 0; i < kEntries; ++i) {
    const int row = indices[2 * i] = static_cast<int>(random() % 4);
    const int column = indices[2 * i + 1] = static_cast<int>(random() % 5);
    for (int k = 0; k < 3; ++k) expected[(row * 5 + column) * 3 + k] += k * kEntries + i;
  }
  const Tensor t =
      sparse_coo(from_values(indices, on_device(kUInt8)).view({-1, 2}).transpose(0, 1),
                 arange(3 * kEntries, on_device(kInt16)).view({3, -1}).transpose(0, 1), {4, 5, 3});
  EXPECT_EQ(t.nnz(), kEntries);
  EXPECT_EQ(t.to_dense().to_vector<int>(), expected);
  EXPECT_EQ(t.to(kFloat64).to_dense().to_vector<int>(), expected);
}

TEST_P(Sparse, CopiesAreIndependentAndMoveBetweenDevices) {
  const Tensor t = sample();
  const Tensor copy = t.clone();
  const Tensor host = t.to(Device::cpu(), kInt32);
  t.values().zero_();
  EXPECT_EQ(t.to_dense().to_vector<int>(), Ints(6));
  EXPECT_EQ(copy.values().to_vector<int>(), (Ints{3, 4, 2}));
  EXPECT_TRUE(host.is_sparse() && host.indices().is_cpu() && host.values().is_cpu());
  EXPECT_EQ(host.to(device()).indices().device(), device());
  EXPECT_TRUE(equal(host.to(device()).to_dense(), copy.cpu().to_dense()));
}

TEST_P(Sparse, ConvertsSumsAndNotTheirTerms) {
  EXPECT_EQ(pile(full({4}, 0.5)).to(kInt32).to_dense().item<int>(), 2);
  EXPECT_FALSE(pile(from_values({1, -1})).to(kBool).to_dense().item<bool>());
  EXPECT_ERROR(Unsupported, "raw codes", sample().to(kQInt8));
}

TEST_P(Sparse, IndicesCannotChangeOnceChecked) {
  const Tensor indices = zeros({1, 1}, on_device(kInt64));
  const Tensor t = sparse_coo(indices, ones({1}, on_device()), {2});
  indices.fill_(99);
  EXPECT_ERROR(ReadOnly, "read-only", t.indices().fill_(99));
  EXPECT_EQ(t.to_dense().to_vector<int>(), (Ints{1, 0}));
}

TEST_P(Sparse, ReadOnlyReachesTheValues) {
  const Tensor t = sample().as_read_only();
  EXPECT_ERROR(ReadOnly, "read-only", t.values().zero_());
  EXPECT_FALSE(t.clone().values().is_read_only());
  EXPECT_TRUE(sparse_coo(t.indices(), t.values(), t.sizes()).is_read_only());
}

TEST_P(Sparse, RefusesBadIndicesAndSizes) {
  const Tensor values = ones({2}, on_device());
  const auto make = [&](const Ints& indices) {
    return sparse_coo(from_values(indices, on_device(kInt32)).view({-1, 2}), values, {2, 3});
  };
  EXPECT_ERROR(OutOfRange, "entry 1 has index 3 in dim 1 of sizes [2, 3]", make({0, 1, 2, 3}));
  EXPECT_ERROR(OutOfRange, "entry 0 has index -1 in dim 0", make({-1, 1, 2, 2}));
  EXPECT_ERROR(InvalidArgument, "need values of sizes [2, 3]", make({0, 1}));
  EXPECT_ERROR(InvalidArgument, "a row for each sparse axis", make({0, 0, 0, 0, 0, 0}));
  EXPECT_ERROR(InvalidArgument, "must be integers", sparse_coo(zeros({1, 2}), values, {2}));
  EXPECT_ERROR(OutOfRange, "18446744073709551615",
               sparse_coo(full({1, 2}, UINT64_MAX, {kUInt64}), values, {2}));
  EXPECT_ERROR(InvalidArgument, "sparse_coo", sparse_coo(zeros({1, 2}, {kInt8}), values, {-2}));
  EXPECT_ERROR(Unsupported, "to_sparse()", values.nnz());
}

TEST_P(Sparse, WhatNeedsStridesSaysToMakeItDense) {
  const Tensor t = zeros({1 << 30, 1 << 30}, sparse());
  EXPECT_ERROR(Unsupported, "to_dense()", t.strides());
  EXPECT_ERROR(Unsupported, "to_dense()", t.transpose(0, 1));
  EXPECT_ERROR(Unsupported, "to_dense()", t.zero_());
  EXPECT_ERROR(Unsupported, "to_dense()", t.to_vector<float>());
  EXPECT_ERROR(Unsupported, "to_dense()", t.clone(MemoryFormat::Contiguous));
  EXPECT_ERROR(Unsupported, "to_dense()", zeros({2, 3}).copy_(sample()));
  EXPECT_ERROR(Unsupported, "to_dense()", equal(t, t));
  EXPECT_ERROR(Unsupported, "to_dense()", cat({t, t}));
  EXPECT_ERROR(Unsupported, "to_dense()", quantize(t, kQInt8, 1));
}

TEST_P(Sparse, PrintsItsParts) {
  EXPECT_EQ(to_string(sample().cpu()),
            "sparse_coo f32[2, 3]\nindices:\n[[1, 0, 1],\n [0, 2, 0]] i64[2, 3]\nvalues:\n"
            "[3, 4, 2] f32[3]");
}

}  // namespace
}  // namespace plait::test
