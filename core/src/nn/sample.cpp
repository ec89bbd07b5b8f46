#include <plait/nn/sample.h>

#include <algorithm>
#include <span>

#include "core/src/backend/backend.h"
#include "core/src/nn/call.h"
#include "core/src/nn/sample_plan.h"

namespace plait::nn {
namespace {

using detail::DtypeRule;

void check_logits(const detail::Call& call, const Tensor& logits, const SampleOptions& options) {
  call.input("logits", logits);
  call.rank("logits", logits, 1, kMaxRank, "[.., V]");
  call.depth("logits", logits);
  if (logits.size(-1) == 0) call.refuse("logits ", logits, " has no token to choose");
  const Tensor& history = options.history;
  if (history.defined()) {
    call.input("history", history, DtypeRule::Int32);
    if (history.sizes() == logits.sizes()) return;
    call.refuse("history is ", history, " but must have the sizes of logits ", logits);
  }
  if (options.penalizes()) {
    call.refuse("a penalty needs a history; start with int32 zeros in the sizes of logits");
  }
}

/// `out` and `draws` have the rank of `logits`.
void run(const char* operation, const Tensor& out, const Tensor& logits, const Tensor& draws,
         const SampleOptions& options, const Context& context) {
  options.check(operation);
  if (out.numel() == 0) return;
  const double temperature = options.temperature;
  const double coldness =
      temperature == 0 ? 0 : std::clamp<double>(1 / temperature, FLT_MIN, FLT_MAX);
  execute(detail::SamplePlan{detail::RowLoop<4>({&logits, &out, &draws, &options.history}),
                             logits.size(-1), static_cast<float>(coldness),
                             options.top_k < logits.size(-1) ? options.top_k : 0, options.top_p,
                             static_cast<float>(options.min_p), options.repetition_penalty,
                             options.presence_penalty, options.frequency_penalty},
          {operation, {&out, &logits, &draws, &options.history}, context});
}

}  // namespace

void SampleOptions::check(const char* operation) const {
  const auto within = [&](const char* name, double value, double least, double most,
                          const char* range) {
    if (value >= least && value <= most) return;
    detail::fail(ErrorCode::InvalidArgument, operation, name, " is ", value, ", but must be ",
                 range);
  };
  within("temperature", temperature, 0, DBL_MAX, "0 or more");
  within("top_k", static_cast<double>(top_k), 0, DBL_MAX, "0 or more");
  within("top_p", top_p, 0, 1, "from 0 to 1");
  within("min_p", min_p, 0, 1, "from 0 to 1");
  within("repetition_penalty", repetition_penalty, FLT_MIN, FLT_MAX, "positive");
  within("presence_penalty", presence_penalty, -FLT_MAX, FLT_MAX, "finite");
  within("frequency_penalty", frequency_penalty, -FLT_MAX, FLT_MAX, "finite");
}

void sample(const Tensor& out, const Tensor& logits, const Tensor& draws,
            const SampleOptions& options, const Context& context) {
  const detail::Call call("sample", out, DtypeRule::Int64);
  check_logits(call, logits, options);
  const Dims sizes = logits.sizes();
  call.output_sizes(std::span(sizes.data(), sizes.size() - 1));
  call.input("draws", draws, DtypeRule::Float64);
  call.broadcasts("draws", draws, out.sizes());
  if (options.history.defined()) {
    const detail::Call counting("sample", options.history, DtypeRule::Int32, "history");
    counting.input("logits", logits);
    counting.input("draws", draws, DtypeRule::Float64);
  }
  run("sample", out.unsqueeze(-1), logits, draws.unsqueeze(-1), options, context);
}

void sample_probabilities(const Tensor& out, const Tensor& logits, const SampleOptions& options,
                          const Context& context) {
  const detail::Call call("sample_probabilities", out);
  check_logits(call, logits, options);
  call.output_sizes(logits.sizes());
  run("sample_probabilities", out, logits, {}, options, context);
}

}  // namespace plait::nn
