// What a token costs the host.

#include <plait/models/language_model.h>

#include "tests/core/io/scratch_files.h"
#include "tests/core/models/tiny_decoder.h"
#include "tests/cuda/cuda_test.h"
#include "tests/cuda_sim/simulator.h"

namespace plait::test {
namespace {

using models::LanguageModel;

class CudaDecoding : public CudaTest, protected ScratchFiles {
 protected:
  void check(Architecture architecture, Precision precision, models::GenerateOptions options) {
    TinyDecoder(architecture, kFloat32).save(path(""));
    options.max_new_tokens = 5;
    const std::vector<std::vector<models::TokenId>> prompt = {{3, 1}};
    std::vector<cuda_sim::Counters> after;
    const auto count = [&](const models::NewToken&) {
      after.push_back(cuda_sim::counters());
      return true;
    };
    const auto load = [&](Device device) {
      return LanguageModel::load(path(""), {.device = device, .precision = precision});
    };
    const models::Completion found = load(kGpu).complete(prompt, options, count)[0];
    const models::Completion expected = load(Device::cpu()).complete(prompt, options)[0];
    EXPECT_EQ(found.ids, expected.ids);
    for (std::size_t i = 0; i < expected.log_probabilities.size(); ++i) {
      EXPECT_NEAR(found.log_probabilities.at(i), expected.log_probabilities[i], 1e-4);
    }
    // The prompt gives a token, the first step goes call by call, and the second is captured.
    ASSERT_EQ(after.size(), 5);
    EXPECT_EQ(after[4].graph_launches - after[2].graph_launches, 2);
    EXPECT_EQ(after[4].launches, after[2].launches);
    EXPECT_EQ(after[4].host_waits - after[2].host_waits, 2);
    bytes_per_token = (after[4].bus_bytes - after[2].bus_bytes) / 2;
  }

  std::int64_t bytes_per_token = 0;
};

TEST_F(CudaDecoding, AGreedyTokenIsOneLaunchAndOneWaitAndLeavesTheLogitsOnTheGpu) {
  check(Architecture::Gemma2, Precision::Exact, {});
  EXPECT_EQ(bytes_per_token, 16 + 8)
      << "room for two ids and positions goes up, and an id comes down";
}

TEST_F(CudaDecoding, ADrawnTokenWithPenaltiesCostsOnlyItsRandomNumberMore) {
  check(Architecture::Llama, Precision::Fast,
        {.temperature = 2, .top_k = 9, .top_p = 0.9, .repetition_penalty = 3, .seed = 1});
  EXPECT_EQ(bytes_per_token, 16 + 8 + 8);
}

TEST_F(CudaDecoding, LogProbabilitiesComeWithTheSameLaunch) {
  check(Architecture::Gpt2, Precision::Exact, {.log_probabilities = 2});
}

TEST_F(CudaDecoding, AReplayedStepFollowsARewindAndACacheThatGrows) {
  TinyDecoder tiny(Architecture::Gpt2, kFloat32);
  tiny.save(path(""));
  models::Sequence sequence(LanguageModel::load(path(""), {.device = kGpu}),
                            {.stream = Stream::create(kGpu)});
  const auto step = [&](models::TokenId id) {
    const std::int64_t before = cuda_sim::counters().graph_launches;
    const Tensor logits = sequence.feed({id});
    const Array expected = tiny.forward({sequence.ids().begin(), sequence.ids().end()});
    EXPECT_TRUE(is_close(logits, Array::of(expected.tensor()[-1]), 5e-5));
    return cuda_sim::counters().graph_launches > before;
  };
  EXPECT_FALSE(step(3));
  EXPECT_TRUE(step(5));
  sequence.rewind(1);
  EXPECT_TRUE(step(8));
  sequence.reserve(200);
  EXPECT_FALSE(step(2));
  EXPECT_TRUE(step(7));
}

}  // namespace
}  // namespace plait::test
