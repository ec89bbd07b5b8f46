// Enough keys to be split among blocks, and enough queries to share the reads of them.

#include <plait/nn/ops.h>

#include <cmath>
#include <cstdint>

#include "tests/cuda/cuda_test.h"
#include "tests/support/nn_reference.h"

namespace plait::test {
namespace {

class CudaAttention : public CudaTest {
 protected:
  static Tensor random(const Dims& sizes, unsigned seed, ScalarType dtype = kFloat32) {
    return Array::random(sizes, seed, 2).tensor().to(dtype).to(kGpu);
  }

  /// Two heads share one group.
  static void check(std::int64_t queries, const Tensor& keys, const Tensor& values,
                    const nn::AttentionOptions& options) {
    const Tensor query = random({1, 2, queries, keys.size(-1)}, 1);
    const Tensor out = full({1, 2, queries, values.size(-1)}, NAN, on_gpu(kFloat32));
    nn::attention(out, query, keys, values, options);
    EXPECT_TRUE(is_close(
        out, reference::attention(Array::of(query), Array::of(keys), Array::of(values), options),
        1e-5))
        << keys << " and " << values;
  }

  /// Heads, groups, T, S, D, E, for a batch of two, with every option at once. Masked keys and
  /// values are NaN.
  static void check_options(const Dims& s, ScalarType dtype) {
    const Tensor query = random({2, s[2], s[0], s[4]}, 1).transpose(1, 2);
    const Tensor keys = random({2, s[1], s[3], s[4]}, 2, dtype);
    const Tensor values = random({2, s[1], s[3], s[5]}, 3, dtype);
    const Tensor mask = ones({2, s[3]}, on_gpu(kBool));
    for (const auto& [entry, key] : {std::pair(0, s[3] - 1), {1, s[3] / 2}}) {
      mask[entry][key].fill_(false);
      for (const Tensor& hidden : {keys, values}) hidden[entry].select(1, key).fill_(NAN);
    }
    const nn::AttentionOptions options = {
        .causal = true, .key_mask = mask, .sliding_window = s[3] * 2 / 3, .softcap = 3};
    const Tensor out = full({2, s[0], s[2], s[5]}, NAN, on_gpu(kFloat32));
    nn::attention(out, query, keys, values, options);
    EXPECT_TRUE(is_close(
        out, reference::attention(Array::of(query), Array::of(keys), Array::of(values), options),
        1e-5))
        << s;
  }
};

TEST_F(CudaAttention, OneQueryGivesTheSameForEveryDtypeAndHeadSize) {
  check(1, random({1, 1, 301, 64}, 2, kFloat16), random({1, 1, 301, 64}, 3, kFloat16), {});
  check(1, random({1, 1, 37, 256}, 2, kBFloat16), random({1, 1, 37, 8}, 3, kBFloat16), {});
  check(1, random({1, 1, 70, 24}, 2), random({1, 1, 70, 136}, 3), {.scale = 3});
  check(1, random({1, 1, 0, 8}, 2), random({1, 1, 0, 8}, 3), {});
}

TEST_F(CudaAttention, SplitsKeepTheWindowTheBiasAndTheCap) {
  const Tensor keys = random({1, 1, 90, 96}, 2);
  const Tensor values = random({1, 1, 90, 96}, 3);
  check(2, keys, values, {.causal = true, .sliding_window = 50, .softcap = 1.5});
  // Adding log 2 to a score is as if its key were there twice.
  const Tensor bias = zeros({90}, on_gpu(kFloat32));
  bias.slice(0, 50).fill_(std::log(2.0));
  const auto doubled = [](const Tensor& x) { return Array::of(cat({x, x.slice(2, 50)}, 2)); };
  const Tensor query = random({1, 1, 1, 96}, 1);
  const Tensor out = empty_like(query);
  nn::attention(out, query, keys, values, {.bias = bias});
  EXPECT_TRUE(is_close(
      out, reference::attention(Array::of(query), doubled(keys), doubled(values), {}), 1e-5));
}

TEST_F(CudaAttention, MaskedKeysAreNotReadAndMayFillWholeSplits) {
  const Tensor cache = random({1, 1, 150, 128}, 2, kFloat16);
  const Tensor query = random({1, 1, 1, 128}, 1);
  const Tensor out = empty_like(query);
  const Tensor mask = zeros({150}, on_gpu(kBool));
  const Array shown = Array::of(cache.narrow(2, 0, 35));
  cache.slice(2, 35).fill_(NAN);
  nn::attention(out, query, cache, cache, {.key_mask = mask});
  EXPECT_TRUE(out.equal(zeros_like(out)));
  mask.narrow(0, 0, 35).fill_(true);
  nn::attention(out, query, cache, cache, {.key_mask = mask});
  EXPECT_TRUE(is_close(out, reference::attention(Array::of(query), shown, shown, {}), 1e-5));
}

TEST_F(CudaAttention, QueriesThatShareReadsKeepTheirOwnMasks) {
  check_options({6, 2, 1, 90, 64, 64}, kFloat16);
  check_options({5, 1, 1, 40, 128, 16}, kBFloat16);
  check_options({1, 1, 7, 9, 8, 24}, kFloat32);
  check_options({6, 2, 12, 70, 16, 40}, kFloat16);
  check_options({1, 1, 35, 35, 133, 130}, kFloat32);
}

// Enough work to choose, on any GPU, the kernels that the test above reaches in the simulator.
TEST_F(CudaAttention, QueriesThatShareReadsFillAWholeGpu) {
  if (cu::device_properties(kGpu).multiprocessors < 8) GTEST_SKIP() << "too slow in the simulator";
  check_options({24, 8, 1, 2100, 128, 128}, kFloat16);
  check_options({24, 8, 100, 150, 64, 64}, kFloat16);
  check_options({24, 8, 100, 100, 128, 128}, kBFloat16);
}

TEST_F(CudaAttention, QueriesThatShareReadsKeepTheirOwnBiasesAndIgnoreLaterValues) {
  for (const std::int64_t count : {3, 19}) {
    // Row i of the values is all i, so a bias that leaves a query one key gives that key's number.
    const Tensor numbers = arange(count, on_gpu(kFloat32));
    const Tensor values = numbers.view({1, count, 1}).expand({1, count, 8}).contiguous();
    values.select(1, count - 1).fill_(NAN);
    const Tensor bias = full({2, count, count}, -INFINITY, on_gpu(kFloat32));
    Array expected = {{2, count, 8}, std::vector<double>(2 * count * 8)};
    for (std::int64_t row = 0; row < 2 * count; ++row) {
      const std::int64_t key = row % count / (1 + row / count);
      bias[row / count][row % count][key].fill_(1);
      std::fill_n(&expected.at(row, 0), 8, row % count == count - 1 ? NAN : double(key));
    }
    const Tensor query = random({2, count, 8}, 1);
    const Tensor out = empty_like(query);
    nn::attention(out, query, random({1, count, 8}, 2), values, {.causal = true, .bias = bias});
    EXPECT_TRUE(is_close(out, expected, 1e-5)) << count;
  }
}

}  // namespace
}  // namespace plait::test
