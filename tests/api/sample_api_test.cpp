// The released API of sampling. Later changes may only add to this file.

#include <gtest/gtest.h>
#include <plait/nn/sample.h>
#include <plait/plait.h>

namespace {

TEST(Api, SamplingChoosesAndCountsAToken) {
  const plait::Tensor logits = plait::from_values<float>({1, 5});
  const plait::nn::SampleOptions options = {.temperature = 1,
                                            .top_k = 1,
                                            .top_p = 1,
                                            .min_p = 0,
                                            .repetition_penalty = 1,
                                            .presence_penalty = 0,
                                            .frequency_penalty = 0,
                                            .history = plait::zeros({2}, {.dtype = plait::kInt32})};
  options.check("mine");
  EXPECT_FALSE(options.penalizes());
  const plait::Tensor id = plait::empty({}, {.dtype = plait::kInt64});
  plait::nn::sample(id, logits, plait::zeros({}, {.dtype = plait::kFloat64}), options, {});
  EXPECT_EQ(id.item<int>(), 1);
  EXPECT_EQ(options.history[1].item<int>(), 2);
  const plait::Tensor probabilities = plait::empty({2});
  plait::nn::sample_probabilities(probabilities, logits, options, {});
  EXPECT_EQ(probabilities[1].item<float>(), 1);
}

}  // namespace
