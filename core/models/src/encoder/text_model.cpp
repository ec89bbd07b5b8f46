#include "encoder/text_model.h"

#include <plait/factories.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <thread>

namespace plait::models {
namespace {

// Inputs are sorted by length a window at a time, so that equal ones attend in one call. A window
// is cut into chunks. Neither depends on the number of threads, so that the results do not.
constexpr std::size_t kWindowTokens = 256 << 10;
// Enough rows to repay reading the weights, and few enough for their states to stay in the cache.
constexpr std::size_t kCpuChunkTokens = 384;
constexpr std::size_t kGpuChunkTokens = 16 << 10;

class OneThread final : public Executor {
 public:
  int concurrency() const override { return 1; }
  void run(int count, Task task) override {
    for (int i = 0; i < count; ++i) task(i);
  }
};

/// Calls that run side by side, each on one thread. The first to throw cancels the others.
class Jobs final : public Cancellation {
 public:
  explicit Jobs(const Context& context) : context_(context) {}

  void run(Executor& executor, int count, const std::function<void(int, const Context&)>& job) {
    executor.run(count, [&](int index) {
      if (has_failed_) return;
      try {
        OneThread alone;
        Context context = context_;
        context.executor = &alone;
        context.cancellation = this;
        job(index, context);
      } catch (...) {
        if (!has_failed_.exchange(true)) failure_ = std::current_exception();
      }
    });
    if (failure_) std::rethrow_exception(failure_);
  }

  bool is_requested() override {
    // The caller's own may be asked only on its thread.
    return has_failed_ ||
           (context_.cancellation != nullptr && std::this_thread::get_id() == caller_ &&
            context_.cancellation->is_requested());
  }

 private:
  const Context& context_;
  std::thread::id caller_ = std::this_thread::get_id();
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
};

struct Chunk {
  std::vector<EncodedPair> inputs;
  /// Of the result.
  std::vector<std::int64_t> rows;
};

/// The longest inputs come first, and each chunk has as many as fit, or one.
std::vector<Chunk> cut_into_chunks(std::vector<EncodedPair> window, std::size_t first_row,
                                   std::size_t chunk_tokens) {
  std::vector<std::size_t> order(window.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](auto i) { return window[i].ids.size(); });
  std::vector<Chunk> chunks;
  std::size_t tokens = chunk_tokens;
  for (const std::size_t i : order) {
    tokens += window[i].ids.size();
    if (tokens > chunk_tokens) {
      chunks.emplace_back();
      tokens = window[i].ids.size();
    }
    chunks.back().inputs.push_back(std::move(window[i]));
    chunks.back().rows.push_back(static_cast<std::int64_t>(first_row + i));
  }
  return chunks;
}

/// On the CPU a thread takes a whole chunk, and so never waits for another. Those that would leave
/// half the threads idle are each shared among all the threads.
void for_each_chunk(int count, Device device, const Context& context,
                    const std::function<void(int, const Context&)>& run) {
  Executor& executor = context.executor != nullptr ? *context.executor : default_executor();
  // An arena never gets its space back from chunks whose lives overlap.
  const int threads = device.is_cpu() && !context.allocator ? executor.concurrency() : 1;
  const int full = count - 1;  // the last may be nearly empty
  const int left_over = full % threads;
  const int apart = threads == 1 ? 0 : 2 * left_over > threads ? count : full - left_over;
  if (apart > 0) Jobs(context).run(executor, apart, run);
  for (int i = apart; i < count; ++i) run(i, context);
}

}  // namespace

void TextModel::check_takes_text(const char* operation) const {
  if (text.tokenizer) return;
  fail(ErrorCode::InvalidArgument, operation, "the model takes only ids: ", text.no_tokenizer);
}

EncodedPair TextModel::encode(std::string_view prompt, std::string_view first,
                              std::optional<std::string_view> second) const {
  const EncodeOptions options = {.max_length = text.max_length, .lowercase = text.lowers_case};
  const std::string start = std::string(prompt).append(first);
  if (!second) return {text.tokenizer->encode(start, options)};
  EncodedPair pair = text.tokenizer->encode_pair(start, *second, options);
  if (!text.has_type_ids) pair.type_ids.clear();
  return pair;
}

std::int64_t TextModel::skipped_for(std::string_view prompt) const {
  if (prompt.empty() || head.pools_prompt()) return 0;
  const std::vector<TokenId> ids = encode(prompt, "").ids;
  return std::ssize(ids) - (!ids.empty() && text.tokenizer->is_special(ids.back()) ? 1 : 0);
}

Tensor TextModel::run(const char* operation, std::size_t count,
                      const std::function<EncodedPair(std::size_t)>& input, const Context& given,
                      std::int64_t skipped) const {
  Context context = given;
  context.non_blocking = false;  // each chunk's results are read at once
  const auto checked = [&](std::size_t index) {
    context.throw_if_cancelled();
    try {
      EncodedPair made = input(index);
      encoder.check(made);
      if (std::ssize(made.ids) > skipped) return made;
      throw Error(ErrorCode::InvalidArgument, "it has no tokens past those of the prompt");
    } catch (const Error& error) {
      fail(error.code(), operation, "input ", index, ": ", error.what());
    }
  };
  const Device device = encoder.device();
  const auto allocator_for = [&](Device place) {
    return given.allocator && given.allocator->device() == place ? given.allocator : nullptr;
  };
  context.allocator = allocator_for(device);
  Tensor result = empty({static_cast<std::int64_t>(count), head.width()},
                        {.allocator = allocator_for(Device::cpu())});
  const bool only_first = head.needs_only_first_token() && skipped == 0;

  for (std::size_t next = 0; next < count;) {
    const std::size_t first = next;
    std::vector<EncodedPair> window;
    for (std::size_t tokens = 0; next < count && tokens < kWindowTokens; ++next) {
      tokens += window.emplace_back(checked(next)).ids.size();
    }
    const std::vector<Chunk> chunks = cut_into_chunks(
        std::move(window), first, device.is_cpu() ? kCpuChunkTokens : kGpuChunkTokens);
    for_each_chunk(std::ssize(chunks), device, context, [&](int index, const Context& its) {
      const Chunk& chunk = chunks[index];
      const Tensor rows = head(encoder.run(chunk.inputs, only_first, its), skipped, its);
      const Tensor here = rows.to(Device::cpu(), {.stream = its.stream});
      for (std::int64_t i = 0; i < here.size(0); ++i) result[chunk.rows[i]].copy_(here[i]);
    });
  }
  return result;
}

}  // namespace plait::models
