// The loops under element-wise operations and sums, on seeded random layouts. The values are small
// integers, so every dtype holds them and the results exactly.

#include <plait/nn/ops.h>

#include <algorithm>
#include <numeric>

#include "tests/support/device_test.h"
#include "tests/support/heap_counter.h"
#include "tests/support/view_check.h"

namespace plait::test {
namespace {

constexpr ScalarType kFloats[] = {kFloat32, kFloat32, kFloat32, kFloat16, kBFloat16};
constexpr float kGuard = -768;

/// A view into a buffer of guards, with its axes shuffled, and at times flipped, padded or stepped.
struct Operand {
  Operand(Random& random, const Dims& sizes, ScalarType dtype, Device device) {
    Dims order = sizes;
    std::iota(order.begin(), order.end(), 0);
    if (pick(random, 0, 2) > 0) std::shuffle(order.begin(), order.end(), random);
    Dims strides = sizes;
    Dims flipped;
    std::int64_t span = pick(random, 0, 7) == 0 ? 2 : 1;
    for (std::size_t i = sizes.size(); i-- > 0;) {
      strides[order[i]] = span;
      span = span * sizes[order[i]] + (pick(random, 0, 5) == 0 ? 3 : 0);
      if (pick(random, 0, 7) == 0) flipped.push_back(order[i]);
    }
    buffer = full({span + 32}, kGuard, {.dtype = dtype, .device = device});
    view = buffer.as_strided(sizes, strides, pick(random, 15, 16)).flip(flipped);
  }

  Operand& with_values(Random& random) {
    std::vector<float> values(view.numel());
    for (float& value : values) value = static_cast<float>(static_cast<int>(random() % 15) - 7);
    view.copy_(from_blob(values.data(), view.sizes()));
    return *this;
  }

  bool has_its_guards() const {
    view.fill_(kGuard);
    return buffer.equal(full_like(buffer, kGuard));
  }

  Tensor buffer, view;
};

class Loops : public DeviceTest {
 protected:
  // The simulator runs a GPU's threads one by one.
  static int trials() { return device().is_cpu() ? 240 : 48; }
  static std::int64_t most(int trial) {
    return trial % 4 == 0 && device().is_cpu() ? 150'000 : 3000;
  }

  ScalarType any_dtype() { return kFloats[pick(random, 0, 4)]; }

  /// With each axis broadcast at times.
  Tensor input(const Dims& sizes) {
    Dims own = sizes;
    const bool broadcasts = pick(random, 0, 2) == 0;
    for (std::int64_t& size : own) size = broadcasts && pick(random, 0, 1) == 0 ? 1 : size;
    return Operand(random, own, any_dtype(), device()).with_values(random).view.expand(sizes);
  }

  static std::vector<float> summed(const Tensor& x, std::int64_t dim) {
    const std::vector<float> terms = x.unsqueeze(-1).transpose(dim, -1).to_vector<float>();
    std::vector<float> sums(x.numel() / x.size(dim));
    for (std::size_t i = 0; i < terms.size(); ++i) sums[i / x.size(dim)] += terms[i];
    return sums;
  }

  Random random{71};
};
PLAIT_TEST_ON_EVERY_DEVICE(Loops);

TEST_P(Loops, ElementWiseOperationsTakeAnyLayout) {
  for (int trial = 0; trial < trials(); ++trial) {
    const Dims sizes = random_sizes(random, 5, most(trial));
    Operand out(random, sizes, any_dtype(), device());
    const Tensor a = trial % 5 == 0 ? out.with_values(random).view : input(sizes);
    const Tensor b = input(sizes);
    std::vector<float> expected = a.to_vector<float>();
    std::ranges::transform(expected, b.to_vector<float>(), expected.begin(), std::plus());
    nn::add(out.view, a, b);
    ASSERT_TRUE(out.view.to_vector<float>() == expected && out.has_its_guards())
        << sizes << " with strides " << out.view.strides() << a.strides() << b.strides();
  }
}

TEST_P(Loops, SumsTakeAnyAxisOfAnyLayout) {
  for (int trial = 0; trial < trials(); ++trial) {
    const Tensor x = input(random_sizes(random, 5, most(trial)));
    if (x.dim() == 0 || x.numel() == 0) continue;
    const std::int64_t dim = pick(random, 0, x.dim() - 1);
    const Operand out(random, x.select(dim, 0).sizes(), kFloat32, device());
    nn::sum(out.view, x, dim);
    ASSERT_TRUE(out.view.to_vector<float>() == summed(x, dim) && out.has_its_guards())
        << "axis " << dim << " of " << x.spec() << " with strides " << x.strides();
  }
}

TEST_P(Loops, FewLongSumsAndManyWideOnesAreExact) {
  const std::int64_t length = device().is_cpu() ? 200'003 : 2003;
  for (const Dims& sizes :
       {Dims{length, 1}, Dims{length, 3}, Dims{length / 50, 70}, Dims{9, 5000}}) {
    for (const ScalarType dtype : {kFloat32, kBFloat16}) {
      const Tensor x =
          Operand(random, sizes, dtype, device()).with_values(random).view.contiguous();
      const Tensor out = empty({sizes[1]}, on_device());
      nn::sum(out, x, 0);
      EXPECT_EQ(out.to_vector<float>(), summed(x, 0)) << x.spec();
    }
  }
}

TEST(LoopsOnHost, ALongSumIsAccurateAlongEitherAxis) {
  constexpr std::int64_t kLength = 1 << 22;
  const Tensor out = empty({2});
  for (const std::int64_t dim : {0, 1}) {
    nn::sum(out, full(dim == 0 ? Dims{kLength, 2} : Dims{2, kLength}, 0.1F), dim);
    for (const float total : out.to_vector<float>()) EXPECT_NEAR(total / kLength, 0.1F, 2e-7);
  }
}

TEST(LoopsOnHost, AnImagePlusAVectorIsRightInEveryBlock) {
  const Tensor image = zeros({70, 101, 3});
  nn::add(image, image, from_values<float>({1, 2, 3}));
  const std::vector<float> values = image.to_vector<float>();
  for (std::size_t i = 0; i < values.size(); ++i) ASSERT_EQ(values[i], i % 3 + 1) << i;
}

TEST(LoopsOnHost, TouchNoHeapAfterTheirFirstUse) {
  const Tensor x = ones({300, 400}, {.dtype = kBFloat16});
  const Tensor out = empty({400, 300});
  const auto work = [&] {
    nn::add(out, x.transpose(0, 1), x.select(1, 0));
    nn::sum(out.select(1, 0), x, 0);
  };
  work();
  EXPECT_EQ(heap_allocations_in(work), 0);
}

}  // namespace
}  // namespace plait::test
