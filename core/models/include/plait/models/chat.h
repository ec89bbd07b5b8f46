#pragma once

#include <plait/attributes.h>
#include <plait/models/chat_template.h>
#include <plait/models/language_model.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait::models {

struct ChatOptions {
  /// The first message. Unset leaves that to the template.
  std::optional<std::string> system = {};
  /// As in `ChatTemplateOptions`.
  JsonValue tools = {};
  JsonValue::Object variables = {};
};

/// A conversation in the model's own template. A turn computes only what is new, and a special
/// token within a message is plain text. One thread at a time may use it.
class PLAIT_API Chat {
 public:
  /// Throws if the model has no chat template. `context` is kept, as by a `Sequence`.
  explicit Chat(LanguageModel model, ChatOptions options = {}, Context context = {});

  Chat(Chat&&) noexcept;
  Chat& operator=(Chat&&) noexcept;
  ~Chat();

  /// Adds the user's message and the reply, and gives the reply. If it throws, neither is added.
  std::string send(std::string_view text, const GenerateOptions& options = {},
                   const TextCallback& on_text = {});
  /// Adds a message of any role, such as a tool's result, with no reply.
  void add(ChatMessage message);
  /// Adds the reply to the messages so far, and gives it.
  std::string reply(const GenerateOptions& options = {}, const TextCallback& on_text = {});

  const std::vector<ChatMessage>& messages() const;
  /// Of the latest reply.
  const Completion& last_completion() const;
  /// Drops all but the system message.
  void reset();

 private:
  struct State;
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace plait::models
