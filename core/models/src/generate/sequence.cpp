#include <algorithm>

#include "generate/batch.h"

namespace plait::models {
namespace {

constexpr const char* kFeed = "Sequence::feed";

void check_logits(const LoadedModel& model, const Tensor& logits, std::int64_t least,
                  std::int64_t most) {
  const Decoder& decoder = model.decoder;
  if (logits.defined() && logits.dtype() == kFloat32 && logits.device() == decoder.device &&
      logits.dim() == 2 && logits.size(1) == decoder.model.vocabulary && logits.size(0) >= least &&
      logits.size(0) <= most) {
    return;
  }
  fail(ErrorCode::InvalidArgument, kFeed, "logits must be float32 on ", decoder.device, ", with ",
       least < most ? "at most " : "", most, " rows of ", decoder.model.vocabulary);
}

}  // namespace

struct Sequence::State {
  LanguageModel owner;
  Context context;
  const LoadedModel& model = ModelAccess::of(owner);
  Cache cache = {};
  ForwardPass pass = {model.decoder, context};
  std::vector<ForwardPass::Job> jobs = {};
  /// On a GPU, where a step is replayed only if its logits stay in one place.
  Tensor last_logits = {};

  /// Appends `ids[i]` to the cache of job i.
  void run_jobs(std::span<const TokenIds> ids, const Tensor& logits) {
    std::size_t appended = 0;
    try {
      for (; appended < jobs.size(); ++appended) {
        jobs[appended].cache->append(ids[appended]);
      }
      pass.run(jobs, logits);
    } catch (...) {
      for (std::size_t i = 0; i < appended; ++i) {
        jobs[i].cache->truncate(std::ssize(jobs[i].cache->ids) - std::ssize(ids[i]));
      }
      throw;
    }
  }
};

Sequence::Sequence(LanguageModel model, Context context)
    : state_(new State{std::move(model), std::move(context)}) {}

Sequence::Sequence(Sequence&&) noexcept = default;
Sequence& Sequence::operator=(Sequence&&) noexcept = default;
Sequence::~Sequence() = default;

Sequence::State& Sequence::state() const {
  if (!state_) fail(ErrorCode::InvalidArgument, "Sequence", "it has been moved from");
  return *state_;
}

const LanguageModel& Sequence::model() const { return state().owner; }
std::span<const TokenId> Sequence::ids() const { return state().cache.ids; }
std::int64_t Sequence::size() const { return std::ssize(ids()); }

Tensor Sequence::feed(TokenIds ids) {
  State& own = state();
  const Tensor logits = own.model.make_logits(1, own.context);
  if (logits.is_cpu()) {
    feed(ids, logits);
    return logits[0];
  }
  if (!own.last_logits.defined()) own.last_logits = own.model.make_logits(1, own.context);
  feed(ids, own.last_logits);
  return logits.copy_(own.last_logits, own.context)[0];
}

void Sequence::feed(TokenIds ids, const Tensor& logits) {
  State& own = state();
  own.model.check_ids(kFeed, ids, size());
  const Tensor rows = logits.defined() && logits.dim() == 1 ? logits.unsqueeze(0) : logits;
  check_logits(own.model, rows, 0, std::ssize(ids));
  own.jobs.assign({{&own.cache, rows.size(0)}});
  own.run_jobs({&ids, 1}, rows);
}

void Sequence::feed(std::span<Sequence* const> sequences, std::span<const TokenIds> ids,
                    const Tensor& logits) {
  if (sequences.empty() || sequences.size() != ids.size() ||
      std::ranges::count(sequences, nullptr) > 0) {
    fail(ErrorCode::InvalidArgument, kFeed, "give at least one sequence, and ids for each");
  }
  State& first = sequences[0]->state();
  check_logits(first.model, logits, std::ssize(ids), std::ssize(ids));
  first.jobs.clear();
  for (std::size_t i = 0; i < ids.size(); ++i) {
    State& other = sequences[i]->state();
    if (&other.model != &first.model || std::ranges::count(sequences.first(i), sequences[i]) > 0) {
      fail(ErrorCode::InvalidArgument, kFeed, "sequence ", i,
           " is there twice, or belongs to another model");
    }
    first.model.check_ids(kFeed, ids[i], sequences[i]->size());
    first.jobs.push_back({&other.cache, 1});
  }
  first.run_jobs(ids, logits);
}

Completion Sequence::complete(TokenIds prompt, const GenerateOptions& options,
                              const TokenCallback& on_token) {
  State& own = state();
  const std::vector<TokenId> copy(prompt.begin(), prompt.end());  // it may be `ids()`
  return run_batch({own.model, own.pass, {&own.cache, 1}, own.context}, {TokenIds(copy)}, options,
                   on_token, TextStart::Alone)[0];
}

void Sequence::rewind(std::int64_t size) {
  if (size < 0 || size > this->size()) {
    fail(ErrorCode::OutOfRange, "Sequence::rewind", "cannot keep ", size, " of ", this->size(),
         " tokens");
  }
  state_->cache.truncate(size);
}

void Sequence::reserve(std::int64_t size) {
  State& own = state();
  own.pass.forget_step();
  own.cache.reserve(own.model.decoder, std::min(size, own.model.decoder.model.context),
                    own.context);
}

Sequence Sequence::fork() const {
  Sequence other(state().owner, state_->context);
  other.state_->cache = state_->cache.copy(state_->model.decoder, state_->context);
  return other;
}

}  // namespace plait::models
