#pragma once

// From a conversation to the text that a chat model was trained on, as transformers renders it.

#include <plait/attributes.h>
#include <plait/models/json_value.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plait::models {

class PLAIT_API ChatMessage {
 public:
  /// `content` is text, a list of parts, or null. `more` has any other keys, such as `tool_calls`.
  ChatMessage(std::string role, JsonValue content, JsonValue::Object more = {});
  /// A whole message, which the template gets as it is.
  explicit ChatMessage(JsonValue message) : json_(std::move(message)) {}

  const JsonValue& json() const noexcept { return json_; }

 private:
  JsonValue json_;
};

struct ChatTemplateOptions {
  /// Ends the text with the start of the assistant's turn.
  bool add_generation_prompt = false;
  /// An array with a JSON schema for each tool, or null.
  JsonValue tools = {};
  /// Whatever else the template reads: `bos_token`, `documents`, `enable_thinking`.
  JsonValue::Object variables = {};
  /// Bounds the time and the memory of a rendering. A step is an operation, an element of a list or
  /// 16 bytes of new text.
  std::int64_t max_steps = 10'000'000;
  /// The size of the result, and of any text on the way to it.
  std::int64_t max_bytes = std::int64_t{32} << 20;
};

/// The bytes from `begin` up to `end`.
struct TextRange {
  std::size_t begin = 0;
  std::size_t end = 0;

  friend bool operator==(const TextRange&, const TextRange&) = default;
};

struct RenderedChat {
  std::string text = {};
  /// The parts of `text` that came from the messages, the tools or `documents`, however the
  /// template cut, joined or escaped them; in order, and never adjacent. A special token that
  /// overlaps one was not written by the template. A message's `role` counts as the template's,
  /// since some spell `<|user|>` with it.
  std::vector<TextRange> data_ranges = {};
};

/// A model's Jinja template. Immutable: copies share it, and any number of threads may use one.
/// An error gives the template's line. Its code is `ErrorCode::Unsupported` for a part of Jinja or
/// Python that plait lacks, and `OutOfRange` for a limit.
class PLAIT_API ChatTemplate {
 public:
  /// Throws `ErrorCode::Parse` unless `source` is Jinja.
  explicit ChatTemplate(std::string_view source);

  /// Throws `ErrorCode::InvalidArgument` if the template fails on these messages or refuses them
  /// with `raise_exception`, or if any text is not UTF-8.
  RenderedChat render(const std::vector<ChatMessage>& messages,
                      const ChatTemplateOptions& options = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace plait::models
