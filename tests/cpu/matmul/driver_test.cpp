// The blocks, tiles and methods of the CPU's products, and attention's.

#include <plait/nn/weight.h>
#include <plait/ops.h>

#include <cmath>

#include "tests/support/device_test.h"
#include "tests/support/nn_reference.h"
#include "tests/support/pretend_threads.h"

namespace plait::test {
namespace {

/// Checks that `compute(out, context)` is close to `expected` on every instruction set, and that
/// its bits do not depend on the threads.
template <class Compute>
void check(const Array& expected, double tolerance, const Compute& compute) {
  on_every_simd_target([&] {
    Tensor first;
    for (const int threads : {1, 7}) {
      PretendThreads executor(threads);
      const Tensor out = full(expected.sizes, NAN);
      compute(out, Context{.executor = &executor});
      if (!first.defined()) first = out;
      EXPECT_TRUE(out.equal(first));
    }
    EXPECT_TRUE(is_close(first, expected, tolerance));
  });
}

Tensor random(const Dims& sizes, unsigned seed, ScalarType dtype = kFloat32) {
  return Array::random(sizes, seed).tensor().to(dtype);
}

/// M, N and K: every height of tile, and each side of every limit of a method or a block.
std::vector<Dims> shapes() {
  std::vector<Dims> all = {{33, 5, 96},   {530, 17, 416}, {100, 310, 64}, {1, 2100, 32},
                           {2, 21, 2112}, {97, 16, 1056}, {1, 16, 17408}, {7, 18, 16416}};
  for (std::int64_t rows = 1; rows <= 14; ++rows) all.push_back({rows, 99 - 5 * rows, 256});
  return all;
}

TEST(Products, OfFloatsAreRightHoweverTheWeightLies) {
  constexpr ScalarType kDtypes[] = {kFloat32, kBFloat16, kFloat16};
  unsigned seed = 0;
  for (const Dims& sizes : shapes()) {
    SCOPED_TRACE(sizes);
    const std::int64_t depth = sizes[2] - ++seed % 5;
    const Tensor x = random({sizes[0], depth}, seed, seed % 4 == 0 ? kFloat16 : kFloat32);
    const Tensor values = random({sizes[1], depth}, ~seed, kDtypes[seed % 3]);
    const Tensor bias = random({sizes[1]}, seed + 100);
    for (const Tensor& added : {Tensor(), bias}) {
      const Array expected = reference::linear(Array::of(x), Array::of(values),
                                               added.defined() ? Array::of(added) : Array());
      const Tensor turned = values.transpose(0, 1).contiguous().transpose(0, 1);
      for (const nn::Weight& weight :
           {nn::Weight(values), nn::Weight(turned), nn::Weight(values).packed()}) {
        check(expected, 3e-6 * std::sqrt(depth), [&](const Tensor& out, const Context& context) {
          nn::linear(out, x, weight, {.bias = added}, context);
        });
      }
    }
  }
}

TEST(Products, OfScaledCodesAreRightWhereverTheirBlocksEnd) {
  const Tensor values = random({85, 2100}, 1);
  for (const ScalarType dtype : {kFloat8_e4m3fn, kQInt8}) {
    for (const Dims& block : {Dims{1, 2100}, Dims{24, 100}}) {
      const QuantParams params =
          choose_quant_params(values, dtype, {.granularity = Granularity::per_block(block)});
      const Tensor codes = quantize(values, dtype, params);
      const nn::Weight weight = nn::Weight(codes, params).packed();
      const Tensor x = random({block[0] == 1 ? 1 : 9, 2100}, 2);
      check(reference::linear(Array::of(x), Array::of(dequantize(codes, params))), 2e-4,
            [&](const Tensor& out, const Context& context) {
              nn::linear(out, x, weight, {}, context);
            });
    }
  }
}

TEST(Products, OfOneRowReadEveryFloat8Exactly) {
  const Tensor codes = arange(256, {.dtype = kInt32}).to(kUInt8).reinterpret(kFloat8_e4m3fn);
  const nn::Weight weight = nn::Weight(codes.view({256, 1}), {.scale = ones({})}).packed();
  const std::vector<float> expected = codes.to_vector<float>();
  on_every_simd_target([&] {
    const Tensor out = zeros({256});
    nn::linear(out, ones({1}), weight);
    EXPECT_TRUE(std::ranges::equal(out.to_vector<float>(), expected, [](float a, float b) {
      return a == b || (std::isnan(a) && std::isnan(b));
    }));
  });
}

// Whole numbers that reach 126 in every block are rounded to themselves.
TEST(Products, OfRoundedRowsAreExactWhereNothingIsLost) {
  unsigned seed = 0;
  for (const Dims& sizes : shapes()) {
    SCOPED_TRACE(sizes);
    const Tensor x = round(random({sizes[0], sizes[2]}, ++seed) * 63);
    x.slice(1, 0, std::nullopt, 32).fill_(126);
    x.slice(1, 1, std::nullopt, 32).fill_(-126);
    using enum nn::WeightFormat;
    const nn::WeightFormat formats[] = {Q8_0, Q4_0, Q4_K, Q6_K};
    const auto weight = nn::Weight::quantize(random({sizes[1], sizes[2]}, ~seed) / 64,
                                             formats[seed % (sizes[2] % 256 == 0 ? 4 : 2)]);
    const Array expected = reference::linear(Array::of(x), Array::of(weight.dequantize()));
    for (const nn::Weight& each : {weight, weight.packed()}) {
      for (const Precision precision : {Precision::Exact, Precision::Fast}) {
        check(expected, 2e-5 * std::sqrt(sizes[2]), [&](const Tensor& out, const Context& context) {
          nn::linear(out, x, each, {.precision = precision}, context);
        });
      }
    }
  }
}

TEST(Products, TheLargestCodesDoNotOverflowSixteenBits) {
  using enum nn::WeightFormat;
  for (const nn::WeightFormat format : {Q4_0, Q5_0, Q8_0, Q5_K, Q6_K, IQ4_NL, MXFP4}) {
    const nn::BlockSize block = *block_size(format);
    for (const int byte : {0x77, 0x7f, 0xff}) {
      const Tensor bytes = full({16, block.bytes}, byte, {.dtype = kUInt8});
      const std::int64_t halves = format == Q5_K ? 2 : 1;
      bytes.narrow(1, format == Q6_K ? -2 : 0, format == MXFP4 ? 1 : 2 * halves).fill_(0x3c);
      const nn::Weight weight = nn::Weight::from_blocks(bytes, format).packed();
      for (const std::int64_t rows : {1, 5}) {
        SCOPED_TRACE(testing::Message() << weight << " of " << byte << ", " << rows << " rows");
        const Tensor x = full({rows, block.values}, -3);
        const Array expected = reference::linear(Array::of(x), Array::of(weight.dequantize()));
        check(expected, 1e-4, [&](const Tensor& out, const Context& context) {
          nn::linear(out, x, weight, {.precision = Precision::Fast}, context);
        });
      }
    }
  }
}

TEST(Products, RowsMayLieAlongSeveralAxes) {
  const Tensor x = random({20, 4, 32}, 1).narrow(1, 0, 2);
  const Tensor weight = random({19, 32}, 2);
  check(
      reference::linear(Array::of(x), Array::of(weight)), 1e-5,
      [&](const Tensor& out, const Context& context) { nn::linear(out, x, weight, {}, context); });
}

TEST(Products, LongSumsKeepTheirAccuracy) {
  for (const auto& [rows, depth] : {std::pair(1, 1 << 20), {40, 1 << 20}, {1, 1 << 25}}) {
    const Tensor x = full({1}, 0.1).expand({rows, depth});
    const Tensor out = empty({rows, 1});
    nn::linear(out, x, ones({1, depth}, {.dtype = kBFloat16}));
    EXPECT_TRUE(is_close(out, {{rows, 1}, std::vector(rows, 0.1 * depth)}, 2e-5)) << depth;
  }
}

TEST(Products, BatchesAreRightInEveryComputeType) {
  for (const Dims& sizes : {Dims{9, 35, 20}, {50, 3, 3}, {2, 40, 400}, {1, 9, 50}, {2, 2, 9001}}) {
    const Tensor a = round(random({3, sizes[0], sizes[2]}, 1) * 9);
    const Tensor b = round(random({3, sizes[1], sizes[2]}, 2) * 9);
    Array expected = {{3, sizes[0], sizes[1]}};
    for (int i = 0; i < 3; ++i) {
      const Array one = reference::linear(Array::of(a[i]), Array::of(b[i]));
      expected.values.insert(expected.values.end(), one.values.begin(), one.values.end());
    }
    for (const ScalarType dtype : {kFloat32, kFloat64, kInt32, kInt64, kComplex64, kComplex128}) {
      const Tensor turned = b.to(dtype).transpose(1, 2);
      for (const Tensor& right : {turned, turned.contiguous()}) {
        check(expected, 0, [&](const Tensor& out, const Context& context) {
          out.copy_(real(matmul(a.to(dtype), right, {context})));
        });
      }
    }
  }
}

TEST(Attention, SplitsKeysAndJoinsHeadsWithoutChangingTheResult) {
  // Heads, groups, T, S, and the size of a head.
  for (const Dims& sizes : {Dims{6, 2, 1, 1100, 32},
                            {1, 1, 1, 5000, 20},
                            {14, 2, 1, 300, 16},
                            {4, 2, 3, 600, 8},
                            {3, 1, 190, 200, 8},
                            {7, 1, 9, 130, 16}}) {
    SCOPED_TRACE(sizes);
    const Tensor query = random({sizes[0], sizes[2], sizes[4]}, 1) * 4;
    for (const ScalarType dtype : {kFloat32, kFloat16}) {
      const Tensor key = random({sizes[1], sizes[3], sizes[4]}, 2, dtype);
      const Tensor value = random({sizes[1], sizes[3], sizes[4]}, 3, dtype);
      // With this mask, whole segments have no key.
      const nn::AttentionOptions options = {
          .causal = true,
          .key_mask = dtype == kFloat16 ? arange(sizes[3]) > sizes[3] / 2 : Tensor()};
      check(reference::attention(Array::of(query), Array::of(key), Array::of(value), options), 2e-6,
            [&](const Tensor& out, const Context& context) {
              nn::attention(out, query, key, value, options, context);
            });
    }
  }
}

}  // namespace
}  // namespace plait::test
