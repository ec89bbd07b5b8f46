#include <plait/message.h>
#include <plait/models/language_model.h>
#include <plait/ops.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "tools/cli/model_commands.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"

namespace plait::cli {
namespace {

using models::TokenId;
using models::TokenIds;

constexpr std::int64_t kUsualWindow = 2048;
// The logits of so many tokens are held at once.
constexpr std::int64_t kRows = 128;

/// The sum of the log-probabilities of the ids from `first` on, which is at least 1.
double score(models::Sequence& sequence, TokenIds ids, std::int64_t first, const Tensor& logits) {
  sequence.reset();
  double total = 0;
  for (std::int64_t at = first; at < std::ssize(ids); at += kRows) {
    const std::int64_t count = std::min(kRows, std::ssize(ids) - at);
    const Tensor rows = logits.narrow(0, 0, count);
    sequence.feed(ids.first(at + count - 1).subspan(sequence.size()), rows);
    const Tensor next =
        from_values(ids.subspan(at, count), {.dtype = kInt64, .device = rows.device()});
    total += sum(gather(log_softmax(rows, 1, {.out = rows}), 1, next.unsqueeze(1))).item<double>();
  }
  return total;
}

}  // namespace

void perplexity(const ModelChoice& choice, const std::string& file,
                const PerplexityRequest& request) {
  const std::string text = read_text(file);
  const auto model = models::LanguageModel::load(locate_model(choice.name), choice.options);
  const std::int64_t window =
      request.window.value_or(std::min(model.context_length(), kUsualWindow));
  const std::int64_t first = request.unscored + 1;
  if (window > model.context_length() || first >= window) {
    throw std::runtime_error(join_text("--window must be from ", first + 1,
                                       " to the model's context of ", model.context_length()));
  }
  std::vector<TokenId> ids = model.tokenizer().encode(text);
  if (std::ssize(ids) <= first) {
    throw std::runtime_error(join_text(cli::quote(file), " has ",
                                       format_count(std::ssize(ids), "token"),
                                       ", which leaves none to score"));
  }
  if (std::ssize(ids) / window >= request.most_windows) ids.resize(request.most_windows * window);
  const bool has_start = ids[0] == model.tokenizer().special_token_id("bos_token");

  Progress progress;
  models::Sequence sequence(model, interruptible());
  const Tensor logits = empty({kRows, model.vocab_size()}, {.device = model.device()});
  double total = 0;
  std::int64_t scored = 0;
  for (std::int64_t at = 0; at + first < std::ssize(ids); at += window) {
    progress.update(at, std::ssize(ids), "tokens");
    const std::int64_t count = std::min(window, std::ssize(ids) - at);
    if (has_start) ids[at] = ids[0];
    total += score(sequence, TokenIds(ids).subspan(at, count), first, logits);
    scored += count - first;
  }
  progress.erase();
  const double result = std::exp(-total / static_cast<double>(scored));
  if (!std::isfinite(result)) throw std::runtime_error("the model's logits are not finite");
  if (request.as_json) {
    std::cout << "{\"perplexity\": " << format_fixed(result, 6) << ", \"tokens\": " << scored
              << "}\n";
  } else {
    std::cout << format_fixed(result, 4) << '\n';
  }
  std::cerr << format_count(scored, "token") << " scored, "
            << format_fixed(static_cast<double>(ids.size()) / progress.seconds(), 1)
            << " tokens/s\n";
}

}  // namespace plait::cli
