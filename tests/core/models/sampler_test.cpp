#include <plait/models/generation.h>
#include <plait/ops.h>

#include <algorithm>
#include <cmath>

#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

using models::GenerateOptions;
using models::Sampler;

Tensor logits_of(std::initializer_list<float> probabilities) {
  return log(from_values(probabilities));
}

testing::AssertionResult keeps(const GenerateOptions& options,
                               std::initializer_list<float> weights) {
  const Tensor actual = Sampler(options).probabilities(logits_of({0.6, 0.3, 0.1}));
  if (actual.allclose(from_values(weights) / sum(from_values(weights))))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << actual;
}

TEST(Sampler, FiltersKeepWhatTransformersKeeps) {
  EXPECT_TRUE(keeps({.temperature = 1, .top_p = 0}, {1, 0, 0}));
  EXPECT_TRUE(keeps({.temperature = 1, .top_p = 0.1}, {1, 0, 0}));
  EXPECT_TRUE(keeps({.temperature = 1, .top_p = 0.7}, {6, 3, 0}));
  EXPECT_TRUE(keeps({.temperature = 1, .top_k = 50}, {6, 3, 1}));
  EXPECT_TRUE(keeps({.temperature = 1, .top_k = 2}, {6, 3, 0}));
  EXPECT_TRUE(keeps({.temperature = 1, .top_k = 2, .top_p = 0.65}, {1, 0, 0}));
  EXPECT_TRUE(keeps({.temperature = 1, .min_p = 0.4}, {6, 3, 0}));
}

TEST(Sampler, TemperatureComesBeforeTheFiltersAndNeverOverflows) {
  EXPECT_TRUE(keeps({.temperature = 0.5}, {36, 9, 1}));
  EXPECT_TRUE(keeps({.temperature = 0.5, .top_p = 0.7}, {1, 0, 0}));
  EXPECT_TRUE(keeps({.temperature = 0.5, .min_p = 0.4}, {1, 0, 0}));
  for (const double temperature : {0.0, 1e-38, 1e-320})
    EXPECT_TRUE(keeps({.temperature = temperature}, {1, 0, 0}));
  EXPECT_TRUE(keeps({.temperature = 1e300}, {1, 1, 1}));
  EXPECT_TRUE(keeps({.temperature = 1e300, .top_k = 1}, {1, 0, 0}));
}

TEST(Sampler, ARepetitionPenaltyCountsOnceAndMultipliesANegativeLogit) {
  Sampler sampler({.temperature = 1, .repetition_penalty = 2}, {0, 0, 0, 1});
  EXPECT_TRUE(sampler.probabilities(from_values<float>({4, -1, 3}))
                  .allclose(softmax(from_values<float>({2, -2, 3}), 0)));
}

TEST(Sampler, PresenceAndFrequencyCountOnlyNewTokens) {
  Sampler sampler({.temperature = 1, .presence_penalty = 1, .frequency_penalty = 0.25}, {1, 1});
  for (int i = 0; i < 2; ++i) EXPECT_EQ(sampler.sample(logits_of({1, 0, 0})), 0);
  EXPECT_TRUE(
      sampler.probabilities(zeros({3})).allclose(softmax(from_values<float>({-1.5, 0, 0}), 0)));
}

TEST(Sampler, DrawsInProportionAndASeedRepeats) {
  const auto draws = [](std::optional<std::uint64_t> seed) {
    Sampler sampler({.temperature = 1, .seed = seed});
    std::vector<int> ids(4000);
    for (int& id : ids) id = sampler.sample(logits_of({0.1, 0, 0.6, 0.3}));
    return ids;
  };
  const std::vector<int> ids = draws(7);
  EXPECT_NEAR(std::ranges::count(ids, 0), 400, 80);
  EXPECT_EQ(std::ranges::count(ids, 1), 0);
  EXPECT_NEAR(std::ranges::count(ids, 2), 2400, 120);
  EXPECT_EQ(ids, draws(7));
  EXPECT_NE(draws({}), draws({}));
}

TEST(Sampler, BadOptionsAndLogitsAreRefused) {
  EXPECT_ERROR(InvalidArgument, "temperature is -1", Sampler({.temperature = -1}));
  EXPECT_ERROR(InvalidArgument, "temperature is nan", Sampler({.temperature = NAN}));
  EXPECT_ERROR(InvalidArgument, "top_k is -1", Sampler({.top_k = -1}));
  EXPECT_ERROR(InvalidArgument, "top_p is 1.5", Sampler({.top_p = 1.5}));
  EXPECT_ERROR(InvalidArgument, "repetition_penalty is 0", Sampler({.repetition_penalty = 0}));
  EXPECT_ERROR(InvalidArgument, "largest logit is nan",
               Sampler().sample(from_values<float>({1, NAN})));
  EXPECT_ERROR(InvalidArgument, "largest logit is -inf", Sampler().sample(logits_of({0, 0})));
  EXPECT_ERROR(InvalidArgument, "must be [V]", Sampler().sample(zeros({1, 3})));
  EXPECT_ERROR(OutOfRange, "outside the 3 logits",
               Sampler({.repetition_penalty = 2}, {3}).sample(zeros({3})));
}

}  // namespace
}  // namespace plait::test
