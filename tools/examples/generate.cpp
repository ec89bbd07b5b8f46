// plait-generate: prints each new token's id as soon as it is known.

#include <plait/ops.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iostream>

#include "command_line.h"
#include "decoder.h"

namespace examples {
namespace {

using Clock = std::chrono::steady_clock;

double per_second(std::int64_t tokens, Clock::duration time) {
  return static_cast<double>(tokens) / std::chrono::duration<double>(time).count();
}

void score(const Request& request, const ModelFolder& folder, const Tensor& prompt) {
  const Tensor ids = plait::from_values(request.scored_ids, {.device = request.device});
  Decoder decoder(folder, prompt.size(0) + ids.size(0) - 1, request.precision);
  for (std::int64_t i = 0; i < ids.size(0); ++i) {
    const Tensor logits = decoder.feed(i == 0 ? prompt : ids.narrow(0, i - 1, 1));
    const Tensor chosen = gather(log_softmax(logits, 0), 0, ids.narrow(0, i, 1));
    std::cout << (i > 0 ? "," : "") << chosen.item<float>();
  }
  std::cout << '\n';
}

void generate(const Request& request) {
  const ModelFolder folder(request.folder, request.device);
  const Tensor prompt = plait::from_values(request.ids, {.device = request.device});
  if (!request.scored_ids.empty()) return score(request, folder, prompt);
  // The last new token is never fed back.
  Decoder decoder(folder, prompt.size(0) + std::max<std::int64_t>(request.max_new_tokens - 1, 0),
                  request.precision);
  const Tensor next = folder.buffer({1}, plait::kInt64);

  const Clock::time_point started = Clock::now();
  nn::argmax(next, decoder.feed(prompt));
  auto id = next.item<std::int64_t>();
  const Clock::time_point prompt_read = Clock::now();
  std::int64_t printed = 0;
  while (printed < request.max_new_tokens && std::cout) {
    std::cout << (printed++ > 0 ? "," : "") << id << std::flush;
    const bool stop = std::count(request.stop_ids.begin(), request.stop_ids.end(), id) > 0;
    if (stop || printed == request.max_new_tokens) break;
    nn::argmax(next, decoder.feed(next));
    id = next.item<std::int64_t>();
  }
  std::cout << std::endl;

  if (printed > 1) {
    std::fprintf(stderr, "%.1f tokens/s decoding, ",
                 per_second(printed - 1, Clock::now() - prompt_read));
  }
  std::fprintf(stderr, "%.1f tokens/s reading the prompt\n",
               per_second(prompt.size(0), prompt_read - started));
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::run_program(examples::Program::Generate, argc, argv, examples::generate);
}
