#pragma once

#include <plait/attributes.h>
#include <plait/models/generation.h>
#include <plait/models/load_options.h>
#include <plait/models/tokenizer.h>
#include <plait/tensor.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace plait::models {

/// Immutable. Copies share the weights, and any number of threads may use one.
///
/// An empty prompt is an `ErrorCode::InvalidArgument`. An id outside the vocabulary, or a prompt
/// longer than the context, is `OutOfRange`. A text that reaches the context's end stops there.
class PLAIT_API LanguageModel {
 public:
  /// From a Hugging Face folder or a GGUF file, which must stay as they are while it is in use.
  /// Throws `ErrorCode::Io` if a file cannot be read, `Parse` if it is damaged, and `Unsupported`
  /// if it asks for something that plait lacks.
  static LanguageModel load(const std::filesystem::path& path, const LoadOptions& options = {},
                            const Context& context = {});

  /// A model with no tokenizer, or one that plait lacks, takes only ids.
  bool has_tokenizer() const;
  /// Throws if there is none, and says why.
  const Tokenizer& tokenizer() const;
  /// transformers' `model_type`: `llama`, `qwen3`.
  std::string family() const;
  std::int64_t vocab_size() const;
  /// The most tokens that a sequence may hold.
  std::int64_t context_length() const;
  Device device() const;
  Precision precision() const;
  /// The model's own end tokens: those of its settings and of its tokenizer.
  const std::vector<TokenId>& end_ids() const;
  /// What its generation_config.json asks for, with its temperature if it samples.
  GenerateOptions generation_defaults() const;

  /// float32 [T, V] on the model's device. Row t is for the token after `ids[t]`.
  Tensor logits(TokenIds ids, const Context& context = {}) const;

  /// The text that follows `prompt`, with no chat template; <plait/models/chat.h> has that.
  std::string generate(std::string_view prompt, const GenerateOptions& options = {},
                       const TextCallback& on_text = {}, const Context& context = {}) const;
  /// The new ids, with the one that ended them.
  std::vector<TokenId> generate(const std::vector<TokenId>& prompt,
                                const GenerateOptions& options = {},
                                const TokenCallback& on_token = {},
                                const Context& context = {}) const;
  /// A text for each prompt, as one batch.
  std::vector<std::string> generate(const std::vector<std::string>& prompts,
                                    const GenerateOptions& options = {},
                                    const TokenCallback& on_token = {},
                                    const Context& context = {}) const;
  /// So that `{1, 2}` means ids, and `{"a", "b"}` two texts.
  template <class T,
            class Element = std::conditional_t<std::is_same_v<T, TokenId>, TokenId, std::string>>
  std::vector<Element> generate(std::initializer_list<T> list, const GenerateOptions& options = {},
                                const TokenCallback& on_token = {},
                                const Context& context = {}) const {
    return generate(std::vector<Element>(list.begin(), list.end()), options, on_token, context);
  }

  /// All that is known of each text. Up to 32 decode at once, and the next starts when one ends.
  std::vector<Completion> complete(const std::vector<std::vector<TokenId>>& prompts,
                                   const GenerateOptions& options = {},
                                   const TokenCallback& on_token = {},
                                   const Context& context = {}) const;

 private:
  friend struct ModelAccess;
  struct State;
  explicit LanguageModel(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

/// Some tokens, with their keys and values. Its memory grows with them, and a step otherwise
/// allocates nothing. It keeps its model alive. One thread at a time may use it. A call that throws
/// leaves it fit for use, and `feed` leaves it as it was.
class PLAIT_API Sequence {
 public:
  /// The executor and the cancellation of `context` must outlive it.
  explicit Sequence(LanguageModel model, Context context = {});

  Sequence(Sequence&&) noexcept;
  Sequence& operator=(Sequence&&) noexcept;
  ~Sequence();

  const LanguageModel& model() const;
  /// They last until the next call that changes them.
  std::span<const TokenId> ids() const;
  std::int64_t size() const;

  /// Appends `ids`. Gives the logits of the next token, float32 [V] on the model's device.
  Tensor feed(TokenIds ids);
  /// Writes them into `logits`. If that is [n, V], it gets those after each of the last n ids.
  void feed(TokenIds ids, const Tensor& logits);
  /// Appends `ids[i]` to `sequences[i]` in one pass over the weights, with the context of the
  /// first. They are different sequences of one model, and `logits` has a row for each.
  static void feed(std::span<Sequence* const> sequences, std::span<const TokenIds> ids,
                   const Tensor& logits);

  /// Makes this `prompt` and its continuation, but for the last new token. Only what follows the
  /// start that the two have in common is computed. The text stands alone, as a reply does.
  Completion complete(TokenIds prompt, const GenerateOptions& options = {},
                      const TokenCallback& on_token = {});

  /// Keeps the first `size` tokens, and its memory.
  void rewind(std::int64_t size);
  void reset() { rewind(0); }
  /// Takes the memory for so many tokens now.
  void reserve(std::int64_t size);
  /// A copy that shares nothing but the model.
  Sequence fork() const;

 private:
  struct State;
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace plait::models
