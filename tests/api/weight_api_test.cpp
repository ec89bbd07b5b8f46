// The API of weights, used as a program uses it. Programs depend on every line, so later changes
// may only add to this file.

#include <gtest/gtest.h>
#include <plait/functional.h>
#include <plait/nn/weight.h>
#include <plait/plait.h>

#include <sstream>

namespace {

using namespace plait;  // from outside the namespace, as users do

TEST(WeightApi, Names) {
  using enum nn::WeightFormat;
  std::ostringstream text;
  for (const auto format : {Dense, Scaled, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K,
                            Q6_K, IQ4_NL, IQ4_XS, MXFP4}) {
    EXPECT_EQ(nn::parse_weight_format(nn::to_string(format)), format);
    text << format << ' ';
  }
  text << Precision::Exact << ' ' << nn::Weight(ones({2, 3}));
  EXPECT_EQ(text.str(),
            "dense scaled q4_0 q4_1 q5_0 q5_1 q8_0 q2_k q3_k q4_k q5_k q6_k iq4_nl iq4_xs mxfp4 "
            "exact f32[2, 3]");
  EXPECT_EQ(parse_precision("fast"), nn::Precision::Fast);
  EXPECT_EQ(to_string(Precision::Fast), "fast");
  const nn::BlockSize block = nn::block_size(Q4_K).value_or(nn::BlockSize());
  EXPECT_EQ(block.values, 256);
  EXPECT_EQ(block.bytes, 144);
  EXPECT_FALSE(nn::block_size(Dense).has_value());
}

TEST(WeightApi, Weights) {
  const Context context;
  const Tensor values = ones({16, 32});
  const nn::Weight weight = nn::Weight::quantize(values, nn::WeightFormat::Q4_0, context);
  EXPECT_TRUE(weight.defined() && !nn::Weight().defined());
  EXPECT_EQ(nn::to_string(weight), "q4_0[16, 32]");
  EXPECT_EQ(weight.sizes(), values.sizes());
  EXPECT_EQ(weight.size(-1), 32);
  EXPECT_EQ(weight.nbytes(), 16 * 18);
  EXPECT_EQ(weight.to(Device::cpu(), context).device(), Device::cpu());
  EXPECT_TRUE(weight.packed(context).is_packed());
  const nn::Weight again = nn::Weight::from_blocks(weight.data(context), weight.format());
  EXPECT_TRUE(again.dequantize(kFloat32, context).equal(values));
  const nn::Weight scaled(values.to(kInt8), QuantParams{ones({})}, context);
  EXPECT_TRUE(scaled.dequantize().equal(values));
}

TEST(WeightApi, Layers) {
  using enum nn::Activation;
  const Context context;
  const nn::Weight weight(ones({2, 16}));
  const Tensor x = empty({1, 16});
  const Tensor ids = zeros({1}, {.dtype = kInt64});
  nn::embedding(x, weight, ids, context);
  EXPECT_TRUE(functional::embedding(ids, weight, context).equal(x));
  for (const nn::Activation activation : {None, Relu, Gelu, GeluTanh, Silu}) {
    const nn::LinearOptions options = {.bias = full({2}, 4),
                                       .activation = activation,
                                       .multiplier = full({}, 2),
                                       .residual = ones({1, 2}),
                                       .precision = Precision::Exact};
    const Tensor out = empty({1, 2});
    nn::linear(out, x, weight, options, context);
    EXPECT_TRUE(out.allclose(full({1, 2}, 41)));
    EXPECT_TRUE(functional::linear(x, weight, options, context).equal(out));
  }
}

}  // namespace
