#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <plait/message.h>
#include <plait/models/chat.h>

#include <algorithm>

#include "tools/python/chat_template.h"
#include "tools/python/models.h"

namespace plait::python {
namespace {

using models::Completion;
using models::GenerateOptions;
using models::LanguageModel;
using models::TokenId;
using Ids = std::vector<TokenId>;
using Prompts = std::variant<nb::str, Ids, std::vector<nb::str>, std::vector<Ids>>;
using OnText = std::optional<nb::typed<nb::callable, nb::object(nb::str)>>;
using OnToken = std::optional<nb::typed<nb::callable, nb::object(int, int, nb::str)>>;
using Dict = nb::typed<nb::dict, nb::str, nb::any>;
using Count = std::optional<std::int64_t>;
using Share = std::optional<double>;

/// Defines `function`, and gives it its `GenerateOptions` from keywords. `extra` names the rest.
template <class Class, class Result, class Self, class Callback, class... Args, class... Extra>
void def_generating(Class& type, const char* name,
                    Result (*function)(Self, const GenerateOptions&, Callback, Args...),
                    const char* callback, const Extra&... extra) {
  type.def(
      name,
      [function](Self self, Args... args, Count max_new_tokens, double temperature, Count top_k,
                 Share top_p, Share min_p, Share repetition, double presence, double frequency,
                 std::optional<std::uint64_t> seed,
                 std::optional<std::variant<std::string, std::vector<std::string>>> stop,
                 std::optional<Ids> stop_ids, bool ignore_eos, bool skip_special_tokens,
                 Count log_probabilities, Callback on) {
        if (stop && stop->index() == 0) stop = std::vector{std::get<0>(*stop)};
        return function(self,
                        {max_new_tokens, temperature, top_k, top_p, min_p, repetition, presence,
                         frequency, seed, stop ? std::get<1>(*stop) : std::vector<std::string>(),
                         std::move(stop_ids).value_or(Ids()), ignore_eos, skip_special_tokens,
                         log_probabilities},
                        on, args...);
      },
      extra..., "max_new_tokens"_a = nb::none(), "temperature"_a = 0.0, nb::kw_only(),
      "top_k"_a = nb::none(), "top_p"_a = nb::none(), "min_p"_a = nb::none(),
      "repetition_penalty"_a = nb::none(), "presence_penalty"_a = 0.0, "frequency_penalty"_a = 0.0,
      "seed"_a = nb::none(), "stop"_a = nb::none(), "stop_ids"_a = nb::none(),
      "ignore_eos"_a = false, "skip_special_tokens"_a = true, "log_probabilities"_a = nb::none(),
      nb::arg(callback) = nb::none());
}

/// Only False stops, so that `print` will do as a callback.
template <class... Args>
bool goes_on(nb::handle callback, const Args&... args) {
  const nb::gil_scoped_acquire held;
  return !callback(args...).is(Py_False);
}

models::TextCallback callback_of(const OnText& on_text) {
  if (!on_text) return {};
  return [&](std::string_view text) { return goes_on(*on_text, std::string(text)); };
}

models::TokenCallback callback_of(const OnToken& on_token) {
  if (!on_token) return {};
  return [&](const models::NewToken& token) {
    return goes_on(*on_token, token.prompt, token.id, std::string(token.text));
  };
}

Prompts read_prompts(nb::handle given) {
  if (!has_keys(given)) {
    // Rows come first, since a tensor of one id also passes for an integer.
    if (std::vector<Ids> rows; nb::try_cast(given, rows) && !rows.empty()) return rows;
    if (Prompts prompts; nb::try_cast(given, prompts)) return prompts;
  }
  throw nb::type_error(
      "a prompt is a str or a list of ids, and a batch is a list of prompts; for messages, use "
      "Chat or encode_chat");
}

bool is_text(const Prompts& prompts) { return prompts.index() % 2 == 0; }
bool is_batch(const Prompts& prompts) { return prompts.index() >= 2; }

/// What `take` makes of each completion: in a list, if the prompts were.
template <class Take>
nb::any run(const LanguageModel& model, const Prompts& prompts, const GenerateOptions& options,
            const models::TokenCallback& on_token, const Take& take) {
  std::vector<Ids> ids;
  const auto add_text = [&](const nb::str& text) {
    ids.push_back(model.tokenizer().encode(utf8_of(text)));
  };
  if (const auto* text = std::get_if<0>(&prompts)) add_text(*text);
  if (const auto* one = std::get_if<1>(&prompts)) ids = {*one};
  if (const auto* texts = std::get_if<2>(&prompts)) std::ranges::for_each(*texts, add_text);
  if (const auto* many = std::get_if<3>(&prompts)) ids = *many;
  nb::list results;
  for (Completion& completion :
       interruptibly([&](const Context& c) { return model.complete(ids, options, on_token, c); })) {
    results.append(take(std::move(completion)));
  }
  return nb::borrow<nb::any>(is_batch(prompts) ? nb::object(results) : results[0]);
}

nb::any generate(const LanguageModel& model, const GenerateOptions& options, const OnText& on_text,
                 const Object<Prompts>& given) {
  const Prompts prompts = read_prompts(given);
  if (on_text && is_batch(prompts)) {
    fail(ErrorCode::InvalidArgument, "generate",
         "on_text is for one prompt; complete has on_token, which tells them apart");
  }
  const auto on_token = [&](const models::NewToken& token) {
    return !on_text || token.text.empty() || goes_on(*on_text, std::string(token.text));
  };
  return run(model, prompts, options, on_token, [&](const Completion& one) {
    return is_text(prompts) ? nb::cast(one.text) : nb::cast(one.ids);
  });
}

nb::any complete(const LanguageModel& model, const GenerateOptions& options,
                 const OnToken& on_token, const Object<Prompts>& given) {
  return run(model, read_prompts(given), options, callback_of(on_token),
             [](Completion one) { return nb::cast(std::move(one)); });
}

/// An object that one thread at a time may use, and whose calls run without the GIL.
template <class T>
class Exclusive {
 public:
  template <class... Args>
  explicit Exclusive(const LanguageModel& model, Args... args)
      : value_(model, std::move(args)..., {.cancellation = signals_.get()}) {}
  /// For a `value` that has the context of `other`.
  Exclusive(const Exclusive& other, T value) : signals_(other.signals_), value_(std::move(value)) {}

  template <class Work>
  auto use(const Work& work) {
    if (std::exchange(is_busy_, true)) {
      fail(ErrorCode::Borrow, "models",
           "another thread, or a callback's caller, is using this object");
    }
    const std::unique_ptr<bool, void (*)(bool*)> release(&is_busy_,
                                                         [](bool* busy) { *busy = false; });
    return without_gil([&] { return work(value_); });
  }

 private:
  std::shared_ptr<Signals> signals_ = std::make_shared<Signals>();
  T value_;
  bool is_busy_ = false;  // guarded by the GIL
};

using Sequence = Exclusive<models::Sequence>;
using Chat = Exclusive<models::Chat>;

using Alternatives = std::vector<std::vector<std::pair<TokenId, float>>>;
using CompletionState = std::tuple<std::string, Ids, int, std::vector<float>, Alternatives,
                                   std::int64_t, std::int64_t, double, double>;

Alternatives alternatives_of(const Completion& self) {
  Alternatives all;
  for (const auto& step : self.alternatives) {
    all.emplace_back();
    for (const auto& [id, score] : step) all.back().emplace_back(id, score);
  }
  return all;
}

CompletionState state_of(const Completion& self) {
  return {self.text,
          self.ids,
          static_cast<int>(self.stop_reason),
          self.log_probabilities,
          alternatives_of(self),
          self.prompt_tokens,
          self.cached_tokens,
          self.prompt_seconds,
          self.decode_seconds};
}

void restore(Completion* place, CompletionState state) {
  Completion& self = *new (place) Completion();
  int reason = 0;
  Alternatives all;
  std::tie(self.text, self.ids, reason, self.log_probabilities, all, self.prompt_tokens,
           self.cached_tokens, self.prompt_seconds, self.decode_seconds) = std::move(state);
  self.stop_reason = models::StopReason{reason};
  for (const auto& step : all) {
    self.alternatives.emplace_back();
    for (const auto& [id, score] : step) self.alternatives.back().push_back({id, score});
  }
}

void bind_completion(nb::module_& module) {
  nb::class_<Completion>(module, "Completion", "All that is known of a generated text.")
      .def_ro("text", &Completion::text)
      .def_ro("ids", &Completion::ids)
      .def_prop_ro("stop_reason",
                   [](const Completion& self) { return to_string(self.stop_reason); })
      .def_ro("log_probabilities", &Completion::log_probabilities)
      .def_prop_ro("alternatives", alternatives_of)
      .def_ro("prompt_tokens", &Completion::prompt_tokens)
      .def_ro("cached_tokens", &Completion::cached_tokens)
      .def_ro("prompt_seconds", &Completion::prompt_seconds)
      .def_ro("decode_seconds", &Completion::decode_seconds)
      .def("__getstate__", state_of)
      .def("__setstate__", restore);
}

Dict generation_defaults(const LanguageModel& model) {
  const GenerateOptions options = model.generation_defaults();
  Dict keywords;
  const auto add = [&](const char* name, const auto& value) {
    if (value) keywords[name] = *value;
  };
  add("max_new_tokens", options.max_new_tokens);
  keywords["temperature"] = options.temperature;
  add("top_k", options.top_k);
  add("top_p", options.top_p);
  add("min_p", options.min_p);
  add("repetition_penalty", options.repetition_penalty);
  if (!options.stop.empty()) keywords["stop"] = options.stop;
  return keywords;
}

void bind_model(nb::module_& module) {
  auto type = class_by_reference<LanguageModel>(module, "LanguageModel",
                                                "Continues texts. Threads may share one.");
  def_load(type, "From a model's folder or a .gguf. `weights`, such as q8_0, quantizes it.");
  def_tokenizer(type, [](const LanguageModel& self) {
    return self.has_tokenizer() ? std::optional(self.tokenizer()) : std::nullopt;
  });
  type.def_prop_ro("family", &LanguageModel::family)
      .def_prop_ro("vocab_size", &LanguageModel::vocab_size)
      .def_prop_ro("context_length", &LanguageModel::context_length)
      .def_prop_ro("device", &LanguageModel::device)
      .def_prop_ro("precision",
                   [](const LanguageModel& self) { return to_string(self.precision()); })
      .def_prop_ro("end_ids", &LanguageModel::end_ids)
      .def_prop_ro("generation_defaults", generation_defaults,
                   "What the model's settings ask for, as keywords of `generate`.")
      .def(
          "logits",
          [](const LanguageModel& self, const Ids& ids) {
            return interruptibly([&](const Context& c) { return self.logits(ids, c); });
          },
          "ids"_a, "float32 [T, V]. Row t is for the token after `ids[t]`.");
  def_generating(type, "generate", generate, "on_text", "prompt"_a,
                 "The new text of a text, or the new ids of ids; for a list of prompts, a list.");
  def_generating(type, "complete", complete, "on_token", "prompt"_a,
                 "As `generate`, but gives a Completion. `on_token` gets (prompt, id, text).");
}

void bind_sequence(nb::module_& module) {
  using Inner = models::Sequence;
  nb::class_<Sequence> type(module, "Sequence", "Some tokens, with their keys and values.");
  refuse_pickling(type, "send its model and its ids, or call fork() for a copy");
  type.def(nb::init<const LanguageModel&>(), "model"_a)
      .def(
          "feed",
          [](Sequence& self, const Ids& ids) {
            return self.use([&](Inner& s) { return s.feed(ids); });
          },
          "ids"_a, "Appends `ids`, and gives the logits of the next token.")
      .def(
          "rewind",
          [](Sequence& self, std::int64_t size) { self.use([&](Inner& s) { s.rewind(size); }); },
          "size"_a, "Keeps the first `size` tokens.")
      .def("reset", [](Sequence& self) { self.use([](Inner& s) { s.reset(); }); })
      .def("fork",
           [](Sequence& self) {
             return Sequence(self, self.use([](Inner& s) { return s.fork(); }));
           })
      .def("__len__", [](Sequence& self) { return self.use([](Inner& s) { return s.size(); }); })
      .def_prop_ro("ids", [](Sequence& self) {
        return self.use([](Inner& s) { return Ids(s.ids().begin(), s.ids().end()); });
      });
  def_generating(
      type, "complete",
      +[](Sequence& self, const GenerateOptions& options, const OnToken& on_token, const Ids& ids) {
        return self.use([&](Inner& s) { return s.complete(ids, options, callback_of(on_token)); });
      },
      "on_token", "prompt"_a, "Continues `prompt`, computing only what differs from `ids`.");
}

// It keeps the GIL, which is all that guards one that threads share.
void bind_sampler(nb::module_& module) {
  using models::Sampler;
  nb::class_<Sampler> type(module, "Sampler", "Chooses the tokens of one text.");
  refuse_pickling(type, "send its options");
  type.def(
          "__init__",
          [](Sampler* self, double temperature, Count top_k, Share top_p, Share min_p,
             Share repetition, double presence, double frequency, std::optional<std::uint64_t> seed,
             std::optional<Ids> prompt) {
            new (self) Sampler(
                {{}, temperature, top_k, top_p, min_p, repetition, presence, frequency, seed},
                std::move(prompt).value_or(Ids()));
          },
          "temperature"_a = 0.0, nb::kw_only(), "top_k"_a = nb::none(), "top_p"_a = nb::none(),
          "min_p"_a = nb::none(), "repetition_penalty"_a = nb::none(), "presence_penalty"_a = 0.0,
          "frequency_penalty"_a = 0.0, "seed"_a = nb::none(), "prompt"_a = nb::none())
      .def(
          "sample",
          [](Sampler& self, Like<Tensor> logits) { return self.sample(read(logits, {})); },
          "logits"_a, "Draws a token, and counts it for the penalties.")
      .def(
          "probabilities",
          [](Sampler& self, Like<Tensor> logits) { return self.probabilities(read(logits, {})); },
          "logits"_a, "What `sample` would draw from.");
}

void bind_chat(nb::module_& module) {
  using Inner = models::Chat;
  nb::class_<Chat> type(module, "Chat", "A conversation. A turn computes only what is new.");
  refuse_pickling(type, "send its model and its messages");
  type.def(
          "__init__",
          [](Chat* self, const LanguageModel& model, std::optional<std::string> system,
             const std::optional<nb::typed<nb::list, Dict>>& tools,
             const std::optional<Dict>& variables) {
            const models::JsonValue named = read_json(variables.value_or(Dict()));
            new (self) Chat(
                model, models::ChatOptions{std::move(system), tools ? read_json(*tools) : nullptr,
                                           std::get<models::JsonValue::Object>(named.value())});
          },
          "model"_a, "system"_a = nb::none(), "tools"_a = nb::none(), "variables"_a = nb::none())
      .def(
          "add",
          [](Chat& self, const Dict& message) {
            const models::ChatMessage read(read_json(message));
            self.use([&](Inner& chat) { chat.add(read); });
          },
          "message"_a, "Adds a message of any role, with no reply.")
      .def("reset", [](Chat& self) { self.use([](Inner& chat) { chat.reset(); }); })
      .def_prop_ro(
          "messages",
          [](Chat& self) {
            nb::typed<nb::list, Dict> all;
            for (const auto& message : self.use([](Inner& chat) { return chat.messages(); })) {
              all.append(to_python(message.json()));
            }
            return all;
          })
      .def_prop_ro("last_completion", [](Chat& self) {
        return self.use([](Inner& chat) { return chat.last_completion(); });
      });
  def_generating(
      type, "send",
      +[](Chat& self, const GenerateOptions& options, const OnText& on_text, const nb::str& text) {
        const std::string_view bytes = utf8_of(text);
        return self.use(
            [&](Inner& chat) { return chat.send(bytes, options, callback_of(on_text)); });
      },
      "on_text", "text"_a, "Adds the user's message and the reply, and gives the reply.");
  def_generating(
      type, "reply",
      +[](Chat& self, const GenerateOptions& options, const OnText& on_text) {
        return self.use([&](Inner& chat) { return chat.reply(options, callback_of(on_text)); });
      },
      "on_text", "Adds the reply to the messages so far, and gives it.");
}

}  // namespace

void bind_language_model(nb::module_& models) {
  bind_completion(models);
  bind_model(models);
  bind_sequence(models);
  bind_sampler(models);
  bind_chat(models);
}

}  // namespace plait::python
