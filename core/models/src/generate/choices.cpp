#include "generate/choices.h"

#include <plait/cu.h>
#include <plait/factories.h>
#include <plait/message.h>
#include <plait/ops/reduce.h>

#include <random>

namespace plait::models {
namespace {

constexpr const char* kSampler = "Sampler";

std::uint64_t fresh_seed() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

[[noreturn]] void refuse(const Tensor& logits, const Context& context) {
  fail(ErrorCode::InvalidArgument, kSampler, "the largest logit is ",
       amax(logits.cpu({.stream = context.stream})).item<float>(),
       ", so no token can be chosen; the model's weights may be damaged");
}

}  // namespace

nn::SampleOptions sample_options(const GenerateOptions& options) {
  nn::SampleOptions result = {.temperature = options.temperature,
                              .top_k = options.top_k.value_or(0),
                              .top_p = options.top_p.value_or(1),
                              .min_p = options.min_p.value_or(0),
                              .repetition_penalty = options.repetition_penalty.value_or(1),
                              .presence_penalty = options.presence_penalty,
                              .frequency_penalty = options.frequency_penalty};
  result.check(kSampler);
  return result;
}

Tensor host_twin(const Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return zeros(tensor.sizes(), {.dtype = tensor.dtype(), .allocator = cu::pinned_allocator()});
}

Choices::Choices(const nn::SampleOptions& options, const Tensor& logits, const Context& context)
    : options_(options), logits_(logits), generators_(logits.size(0), Generator(0)) {
  const auto make = [&](const Dims& sizes, ScalarType dtype) {
    return zeros(sizes, {.dtype = dtype, .device = logits.device(), .stream = context.stream});
  };
  host_draws_ = host_twin(draws_ = make({logits.size(0)}, kFloat64));
  host_ids_ = host_twin(ids_ = make({logits.size(0)}, kInt64));
  if (options.penalizes()) options_.history = make(logits.sizes(), kInt32);
}

void Choices::start(std::int64_t row, TokenIds prompt, std::optional<std::uint64_t> seed,
                    const Context& context) {
  if (options_.temperature > 0) generators_[row] = Generator(seed ? *seed : fresh_seed());
  if (!options_.history.defined()) return;
  const std::int64_t size = logits_.size(1);
  const Tensor history = zeros({size}, {.dtype = kInt32});
  for (const TokenId id : prompt) {
    if (id < 0 || id >= size) {
      fail(ErrorCode::OutOfRange, kSampler, "the prompt has an id outside the ", size, " logits");
    }
    history.mutable_data_ptr<std::int32_t>()[id] = 1;
  }
  options_.history[row].copy_(history, context);
}

void Choices::move(std::int64_t from, std::int64_t to, const Context& context) {
  if (from == to) return;
  generators_[to] = generators_[from];
  if (options_.history.defined()) options_.history[to].copy_(options_.history[from], context);
}

void Choices::draw(std::int64_t rows) {
  for (std::int64_t row = 0; row < rows && options_.temperature > 0; ++row) {
    rand({}, generators_[row], {.out = host_draws_[row]});
  }
}

void Choices::enqueue(std::int64_t rows, const Context& context) const {
  const auto some = [&](const Tensor& tensor) { return tensor.narrow(0, 0, rows); };
  const Context later = {
      .stream = context.stream, .executor = context.executor, .non_blocking = true};
  nn::SampleOptions options = options_;
  if (options.history.defined()) options.history = some(options.history);
  if (options.temperature > 0) some(draws_).copy_(some(host_draws_), later);
  nn::sample(some(ids_), some(logits_), some(draws_), options, later);
  some(host_ids_).copy_(some(ids_), later);
}

void Choices::wait(const Context& context) const {
  if (logits_.is_cpu()) return;
  const CudaDevice device(logits_.device().index().value_or(0));
  (context.stream.device() ? context.stream : Stream::wrap(nullptr, device)).synchronize();
}

TokenId Choices::chosen(std::int64_t row, const Context& context) const {
  const std::int64_t id = host_ids_.data_ptr<std::int64_t>()[row];
  if (id < 0) refuse(logits_[row], context);
  return static_cast<TokenId>(id);
}

Tensor Choices::probabilities(const Context& context) const {
  const Context blocking = {.stream = context.stream, .executor = context.executor};
  const Tensor made =
      empty(logits_.sizes(), {.device = logits_.device(), .stream = context.stream});
  nn::sample_probabilities(made, logits_, options_, blocking);
  Tensor result = made.cpu(blocking);
  if (std::isnan(*result.data_ptr<float>())) refuse(logits_, context);
  return result;
}

}  // namespace plait::models
