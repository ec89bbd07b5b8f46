// plait generate and plait chat.

#include <plait/message.h>
#include <plait/models/chat.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "tools/cli/model_commands.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"

namespace plait::cli {
namespace {

using models::Completion;
using models::LanguageModel;
using models::StopReason;
using models::TokenId;

LanguageModel load(const ModelChoice& choice, const GenerateRequest& request) {
  const models::Sampler checked(request.options);  // before a download, which may take minutes
  return LanguageModel::load(locate_model(choice.name), choice.options);
}

std::string format_rate(std::int64_t tokens, double seconds) {
  return format_fixed(static_cast<double>(tokens) / seconds, 1) + " tokens/s";
}

void report(const Completion& completion, const LanguageModel& model) {
  if (completion.ids.empty()) return;
  if (completion.ids.size() > 1) {
    std::cerr << format_rate(std::ssize(completion.ids) - 1, completion.decode_seconds)
              << " decoding, ";
  }
  std::cerr << format_rate(completion.prompt_tokens - completion.cached_tokens,
                           completion.prompt_seconds)
            << " reading the prompt\n";
  if (completion.stop_reason != StopReason::ContextFull) return;
  print_message(join_text("the text has filled the model's context of ", model.context_length(),
                          " tokens, and ends there"));
}

void print_json(const Completion& completion) {
  const auto print_list = [](const char* key, const auto& values) {
    std::cout << ", \"" << key << "\": [";
    const char* separator = "";
    for (const auto value : values) std::cout << std::exchange(separator, ", ") << value;
    std::cout << ']';
  };
  std::cout << "{\"text\": " << cli::quote(completion.text);
  print_list("ids", completion.ids);
  print_list("log_probabilities", completion.log_probabilities);
  std::cout << ", \"stop_reason\": \"" << completion.stop_reason
            << "\", \"prompt_tokens\": " << completion.prompt_tokens << "}";
}

/// Prints a text as it comes, and before that the progress of its prompt.
class Printer {
 public:
  explicit Printer(models::GenerateOptions& options) {
    options.progress = [this](std::int64_t done, std::int64_t total) {
      progress_.update(done, total, "tokens of the prompt");
    };
  }

  bool print(std::string_view text) {
    progress_.erase();
    has_printed_ = has_printed_ || !text.empty();
    return !(std::cout << without_controls(text) << std::flush).fail();
  }

  bool has_printed() const { return has_printed_; }

 private:
  Progress progress_;
  bool has_printed_ = false;
};

}  // namespace

void generate(const ModelChoice& choice, const std::string& text, GenerateRequest request) {
  if (text.empty()) throw std::runtime_error("the text is empty");
  const LanguageModel model = load(choice, request);
  const models::Tokenizer& tokenizer = model.tokenizer();
  const bool is_chat = !request.is_raw && !tokenizer.chat_templates().empty();
  if (request.system && !is_chat) {
    throw std::runtime_error("the model has no chat template, so it takes no --system");
  }
  std::vector<models::ChatMessage> turn = {{"user", text}};
  if (request.system) turn.insert(turn.begin(), {"system", *request.system});
  const std::vector<TokenId> ids =
      is_chat ? tokenizer.encode(tokenizer.apply_chat_template(turn, {true}))
              : tokenizer.encode(text);
  const std::int64_t room = model.context_length() - std::ssize(ids) + 1;
  if (room > 0 && request.options.max_new_tokens > room) {
    throw std::runtime_error(join_text("after the prompt, the model's context of ",
                                       model.context_length(), " tokens has room for ", room,
                                       " new ones; lower --max-new-tokens"));
  }

  if (request.as_json) request.options.log_probabilities = 0;
  Printer printer(request.options);
  std::string lead = request.echoes && !is_chat ? text : "";
  const auto on_token = [&](const models::NewToken& token) {
    return printer.print(request.as_json ? "" : std::exchange(lead, "").append(token.text));
  };
  Completion completion;
  try {
    completion =
        is_chat ? models::Sequence(model, interruptible()).complete(ids, request.options, on_token)
                : model.complete({ids}, request.options, on_token, interruptible())[0];
  } catch (const Error&) {
    if (printer.has_printed()) std::cout << std::endl;
    throw;
  }
  if (request.as_json) print_json(completion);
  std::cout << std::endl;
  report(completion, model);
  if (completion.stop_reason == StopReason::MaxNewTokens && !request.options.max_new_tokens) {
    print_message(join_text("stopped after ", completion.ids.size(),
                            " tokens; --max-new-tokens allows more"));
  }
  throw_if_interrupted();
}

void chat(const ModelChoice& choice, GenerateRequest request) {
  const LanguageModel model = load(choice, request);
  models::Chat conversation(model, {request.system}, interruptible());
  if (!request.options.max_new_tokens) request.options.max_new_tokens = model.context_length();
  const bool is_typed = isatty(STDIN_FILENO) == 1;
  if (is_typed) std::cerr << "Ctrl-C takes back a turn, /reset starts anew, and Ctrl-D ends.\n";
  for (std::string line; std::cerr << (is_typed ? "> " : ""), std::getline(std::cin, line);) {
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
    if (line == "/reset") conversation.reset();
    if (line == "/reset" || line.empty()) continue;
    try {
      Printer printer(request.options);
      conversation.send(line, request.options,
                        [&](std::string_view text) { return printer.print(text); });
      std::cout << std::endl;
      report(conversation.last_completion(), model);
    } catch (const Error& error) {
      if (!is_typed) throw;
      std::cout << std::endl;
      if (!is_interrupted()) print_message(error.what());
    }
    if (is_typed) forget_interrupt(SIGINT);
    throw_if_interrupted();
  }
  if (is_typed) std::cerr << '\n';
}

}  // namespace plait::cli
