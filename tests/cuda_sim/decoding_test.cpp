// What a token costs.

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
    kernels_per_token = after[2].launches - after[1].launches;
    EXPECT_EQ(after[4].host_waits - after[2].host_waits, 2);
    bytes_per_token = (after[4].bus_bytes - after[2].bus_bytes) / 2;
  }

  std::int64_t bytes_per_token = 0;
  std::int64_t kernels_per_token = 0;
};

TEST_F(CudaDecoding, AGreedyTokenIsOneLaunchAndOneWaitAndLeavesTheLogitsOnTheGpu) {
  check(Architecture::Gemma2, Precision::Exact, {});
  EXPECT_EQ(bytes_per_token, 16 + 8)
      << "room for two ids and positions goes up, and an id comes down";
  EXPECT_EQ(kernels_per_token, 10 + 2 * 14 + 6) << "before, in and after the two layers";
}

TEST_F(CudaDecoding, ADrawnTokenWithPenaltiesCostsOnlyItsRandomNumberMore) {
  check(Architecture::Llama, Precision::Fast,
        {.temperature = 2, .top_k = 9, .top_p = 0.9, .repetition_penalty = 3, .seed = 1});
  EXPECT_EQ(bytes_per_token, 16 + 8 + 8);
  EXPECT_EQ(kernels_per_token, 4 + 2 * 11 + 3) << "a layer has 2 norms, 5 products, a rope, a cast "
                                                  "and a scatter into the cache, and attention";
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

TEST_F(CudaDecoding, AStepIsCapturedAgainWhenItOutgrowsItsGraph) {
  TinyDecoder tiny(Architecture::Gemma2, kFloat32);
  tiny.save(path(""));
  std::vector<models::TokenId> ids(258);
  for (int i = 0; i < 258; ++i) ids[i] = i * i % 41;
  const Tensor expected = tiny.forward(ids).tensor();
  models::Sequence sequence(LanguageModel::load(path(""), {.device = kGpu}));
  sequence.reserve(TinyDecoder::kContext);
  sequence.feed(std::span(ids).first(254));
  for (const int replays : {0, 1, 0, 1}) {
    const std::int64_t before = cuda_sim::counters().graph_launches;
    const Tensor logits = sequence.feed({ids[sequence.size()]});
    EXPECT_TRUE(is_close(logits, Array::of(expected[sequence.size() - 1]), 5e-5));
    EXPECT_EQ(cuda_sim::counters().graph_launches - before, replays) << sequence.size();
  }
}

TEST_F(CudaDecoding, AStepCostsTheSameHoweverMuchIsReserved) {
  if (!cuda_sim::checks_races()) GTEST_SKIP() << "needs kernels built for the race checker";
  TinyDecoder tiny(Architecture::Llama, kFloat32);
  tiny.config["max_position_embeddings"] = "5000";
  tiny.save(path(""));
  const auto bytes_moved = [&](std::int64_t reserved) {
    models::Sequence sequence(LanguageModel::load(path(""), {.device = kGpu}));
    sequence.reserve(reserved);
    sequence.feed({1}).cpu();
    return cuda_sim::measure_traffic([&] { sequence.feed({2}); }).bytes;
  };
  const std::int64_t bytes = bytes_moved(300);
  EXPECT_GT(bytes, 0);
  EXPECT_EQ(bytes_moved(5000), bytes);
}

TEST_F(CudaDecoding, QueriesKeysAndValuesAreOneProductWhereTheirFormatsAgree) {
  // Rows of whole blocks, heads that move as vectors, and biases.
  TinyDecoder tiny(Architecture::Llama, kFloat32);
  tiny.config["hidden_size"] = "32";
  tiny.config["head_dim"] = "8";
  tiny.config["attention_bias"] = "true";
  unsigned seed = 0;
  for (const auto& [name, weight] : io::TensorMap(tiny.weights)) {
    Dims sizes;
    for (const std::int64_t size : weight.sizes()) sizes.push_back(size % 3 ? size : size / 3 * 4);
    tiny.weights[name] = Array::random(sizes, ++seed, 0.5).tensor().to(kFloat32);
    if (name.find("self_attn") == std::string::npos) continue;
    tiny.weights[name.substr(0, name.rfind('.')) + ".bias"] =
        Array::random({sizes[0]}, ++seed).tensor().to(kFloat32);
  }
  const auto kernels = [&](const char* weights) {
    tiny.save(path(""));
    const auto load = [&](Device device) {
      return LanguageModel::load(
          path(""), {.device = device, .weights = weights, .precision = Precision::Exact});
    };
    const std::vector<models::TokenId> ids = {4, 9};
    models::Sequence sequence(load(kGpu));
    sequence.feed({ids[0]});
    const std::int64_t before = cuda_sim::counters().launches;
    const Tensor logits = sequence.feed({ids[1]});
    const std::int64_t count = cuda_sim::counters().launches - before;
    EXPECT_TRUE(is_close(logits, Array::of(load(Device::cpu()).logits(ids)[1]), 5e-5));
    return count;
  };
  const std::int64_t joined = kernels("");
  Tensor& values = tiny.weights.at("model.layers.1.self_attn.v_proj.weight");
  values = values.to(kFloat16);
  EXPECT_EQ(kernels(""), joined + 1);
  EXPECT_EQ(kernels("q8_0"), joined);
}

}  // namespace
}  // namespace plait::test
