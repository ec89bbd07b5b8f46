// Heads that move as vectors, with enough keys to be split among blocks.

#include <plait/nn/ops.h>

#include <cmath>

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

}  // namespace
}  // namespace plait::test
