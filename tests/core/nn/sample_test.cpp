#include <plait/nn/sample.h>
#include <plait/ops.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

using nn::SampleOptions;

class Sample : public DeviceTest {
 protected:
  static std::int64_t choose(const Tensor& logits, double draw, const SampleOptions& options) {
    const Tensor out = empty({}, {.dtype = kInt64, .device = device()});
    nn::sample(out, logits.to(device()), full({}, draw, {.dtype = kFloat64, .device = device()}),
               options);
    return out.item<std::int64_t>();
  }

  static Tensor probabilities(const Tensor& logits, const SampleOptions& options) {
    const Tensor out = empty(logits.sizes(), {.device = device()});
    nn::sample_probabilities(out, logits.to(device()), options);
    return out.cpu();
  }
};
PLAIT_TEST_ON_EVERY_DEVICE(Sample);

struct Token {
  std::int64_t id;
  double score, weight = 0;
};

/// What the filters leave, in order, by a whole sort in float64.
std::vector<Token> lined_up(const Tensor& logits, const SampleOptions& options) {
  std::vector<Token> line;
  for (std::int64_t id = 0; id < logits.numel(); ++id)
    line.push_back({id, logits[id].item<double>()});
  std::ranges::stable_sort(line, std::greater(), &Token::score);
  const double kth = options.top_k > 0 ? line[options.top_k - 1].score : -INFINITY;
  std::erase_if(line, [&](const Token& token) { return token.score < kth; });
  double all = 0;
  for (Token& token : line) {
    all += token.weight = std::exp((token.score - line[0].score) / options.temperature);
  }
  double total = 0;
  std::size_t kept = 0;
  while (kept < line.size() && total < options.top_p * all && line[kept].weight >= options.min_p) {
    total += line[kept++].weight;
  }
  line.resize(kept);
  for (Token& token : line) token.weight /= total;
  return line;
}

TEST_P(Sample, AgreesWithAWholeSort) {
  Generator generator(5);
  const SampleOptions cases[] = {{.temperature = 1},
                                 {.temperature = 0.7, .top_k = 20, .top_p = 0.8},
                                 {.temperature = 4, .top_k = 70},
                                 {.temperature = 9, .top_p = 0.6},
                                 {.temperature = 2, .top_p = 0.95, .min_p = 0.1}};
  // bfloat16 has many ties, and a step of 2 is not read as vectors.
  for (const Tensor& logits : {randn({300}, generator) * 3,
                               (randn({602}, generator) * 3).to(kBFloat16).slice(0, 0, {}, 2)}) {
    for (const SampleOptions& options : cases) {
      const std::vector<Token> line = lined_up(logits, options);
      const Tensor expected = zeros(logits.sizes());
      for (const Token& token : line) expected[token.id].fill_(token.weight);
      EXPECT_TRUE(probabilities(logits, options).allclose(expected));
      for (const std::size_t place :
           {line.size() / 9, std::min<std::size_t>(line.size() - 1, 80)}) {
        double draw = line[place].weight / 2;
        for (std::size_t i = 0; i < place; ++i) draw += line[i].weight;
        EXPECT_EQ(choose(logits, draw, options), line[place].id) << place;
      }
    }
  }
}

TEST_P(Sample, ReachesTheEndOfARowThatTakesABlockSeveralTurns) {
  const Tensor logits = full({4501}, -INFINITY);
  logits[4500].fill_(0);
  logits[404].fill_(-1);
  EXPECT_EQ(choose(logits, 0.7, {.temperature = 1}), 4500);
  EXPECT_EQ(choose(logits, 0.75, {.temperature = 1, .top_k = 5}), 404);
}

TEST_P(Sample, TiesGoToTheLowerIdAndNoDrawReachesWhatWasDropped) {
  const Tensor logits = from_values<float>({-INFINITY, -0.F, 0, 0, 0, -200});
  EXPECT_EQ(choose(logits, 0.9, {}), 1);
  EXPECT_EQ(choose(logits, 0, {.temperature = 1}), 1);
  for (const double draw : {1.0, 7.0, double{NAN}}) {
    EXPECT_EQ(choose(logits, draw, {.temperature = 1, .top_k = 1}), 4);
    EXPECT_EQ(choose(logits, draw, {.temperature = 1, .top_p = 0.5}), 2);
  }
  EXPECT_TRUE(probabilities(logits, {}).equal(from_values<float>({0, 1, 0, 0, 0, 0})));
}

TEST_P(Sample, EachRowHasItsOwnDrawAndHistoryOrGivesMinusOne) {
  const Tensor logits = from_values<float>({4, -1, 3, 4, 3.5, 3, 1, NAN, 0, 1, INFINITY, 0,
                                            -INFINITY, -INFINITY, -INFINITY})
                            .view({5, 3});
  const Tensor history = zeros({3, 5}, {.dtype = kInt32}).transpose(0, 1);
  history.narrow(0, 0, 2).copy_(from_values<std::int32_t>({1, 1, 0, 3, 0, 1}).view({2, 3}));
  const SampleOptions options = {.temperature = 1,
                                 .repetition_penalty = 2,
                                 .presence_penalty = 1,
                                 .frequency_penalty = 0.25,
                                 .history = history.to(device())};
  const Tensor found = probabilities(logits, options);
  EXPECT_TRUE(found.narrow(0, 0, 2).allclose(
      softmax(from_values<float>({2, -2, 3, 0.5, 3.5, 1.5}).view({2, 3}), 1)));
  EXPECT_TRUE(all(isnan(found.narrow(0, 2, 3))).item<bool>());

  const Tensor out = empty({5}, {.dtype = kInt64, .device = device()});
  nn::sample(out, logits.to(device()), from_values<double>({0.1, 0.99, 0, 0, 0}).to(device()),
             options);
  EXPECT_TRUE(out.cpu().equal(from_values<std::int64_t>({2, 0, -1, -1, -1})));
  history[0][2].fill_(2);
  history[1][0].fill_(4);
  EXPECT_TRUE(options.history.cpu().equal(history));
}

TEST_P(Sample, BadArgumentsAreRefused) {
  const Tensor logits = zeros({3}, {.device = device()});
  const Tensor counts = zeros({3}, {.dtype = kInt32, .device = device()});
  EXPECT_ERROR(InvalidArgument, "min_p is 2", choose(logits, 0, {.min_p = 2}));
  EXPECT_ERROR(InvalidArgument, "needs a history", choose(logits, 0, {.presence_penalty = 1}));
  EXPECT_ERROR(InvalidArgument, "must be int32", choose(logits, 0, {.history = logits}));
  EXPECT_ERROR(InvalidArgument, "the sizes of logits", choose(logits, 0, {.history = counts[0]}));
  EXPECT_ERROR(Overlap, "elements of history",
               choose(logits, 0, {.history = counts[0].expand({3})}));
  EXPECT_ERROR(InvalidArgument, "no token", choose(zeros({0}), 0, {}));
  EXPECT_ERROR(InvalidArgument, "outputs are not resized", choose(zeros({2, 3}), 0, {}));
}

}  // namespace
}  // namespace plait::test
