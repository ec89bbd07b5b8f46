#include "generate/readback.h"

#include <plait/cu.h>
#include <plait/factories.h>
#include <plait/ops/reduce.h>

#include <cmath>

namespace plait::models {
namespace {

// A GPU gives each stretch a block, so a usual vocabulary fills it.
constexpr std::int64_t kStretch = 256;

bool needs_only_likeliest(const GenerateOptions& options) {
  return options.temperature == 0 && options.repetition_penalty.value_or(1) == 1 &&
         options.presence_penalty == 0 && options.frequency_penalty == 0 &&
         !options.log_probabilities;
}

}  // namespace

TokenId Shortlist::id_of(TokenId chosen) const {
  return places != nullptr ? static_cast<TokenId>(chosen * kStretch + places[chosen]) : chosen;
}

Readback::Readback(const LoadedModel& model, std::int64_t rows, const GenerateOptions& options,
                   const Context& context)
    : context_(context) {
  const Decoder& decoder = model.decoder;
  if (decoder.device.is_cpu()) {
    on_host_ = logits_ = model.make_logits(rows, context);
    return;
  }
  std::int64_t sent = decoder.model.vocabulary;
  if (needs_only_likeliest(options)) {
    sent = (sent + kStretch - 1) / kStretch;
    stretches_ = full({rows, sent, kStretch}, -INFINITY,
                      {.dtype = kFloat32,
                       .device = decoder.device,
                       .allocator = context.allocator,
                       .stream = context.stream});
    logits_ = stretches_.view({rows, -1}).narrow(1, 0, decoder.model.vocabulary);
    places_ = empty({rows, sent}, {.dtype = kInt64, .allocator = cu::pinned_allocator()});
  } else {
    logits_ = model.make_logits(rows, context);
  }
  on_host_ = empty({rows, sent}, {.allocator = cu::pinned_allocator()});
}

void Readback::run(ForwardPass& pass, std::span<const ForwardPass::Job> jobs,
                   const Progress& progress) {
  const std::int64_t rows = std::ssize(jobs);
  if (logits_.is_cpu()) return pass.run(jobs, logits_.narrow(0, 0, rows), progress);
  pass.run(jobs, logits_.narrow(0, 0, rows), progress,
           [&](const Context& context) { send(rows, context); });
  const Stream& stream = context_.stream;
  (stream.device() ? stream
                   : Stream::wrap(nullptr, CudaDevice(logits_.device().index().value_or(0))))
      .synchronize();
}

void Readback::send(std::int64_t rows, const Context& context) const {
  const Context later = {.stream = context.stream, .non_blocking = true};
  if (!stretches_.defined()) {
    on_host_.narrow(0, 0, rows).copy_(logits_.narrow(0, 0, rows), later);
    return;
  }
  const Tensor stretches = stretches_.narrow(0, 0, rows);
  on_host_.narrow(0, 0, rows).copy_(amax(stretches, {2}, false, {later}), later);
  places_.narrow(0, 0, rows).copy_(argmax(stretches, {2}, false, {later}), later);
}

Shortlist Readback::operator[](std::int64_t job) const {
  return {on_host_[job], places_.defined() ? places_[job].data_ptr<std::int64_t>() : nullptr};
}

}  // namespace plait::models
