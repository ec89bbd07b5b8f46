#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <plait/message.h>
#include <plait/models/convert.h>
#include <plait/models/tokenizer.h>

#include "tools/python/binding.h"
#include "tools/python/chat_template.h"
#include "tools/python/models.h"

namespace plait::python {
namespace {

using models::DecodeStream;
using models::TokenId;
using models::Tokenizer;

void bind_tokenizer(nb::module_& module) {
  auto type = class_by_reference<Tokenizer>(module, "Tokenizer",
                                            "Between text and token ids. Threads may share one.");
  bind_chat_template(module, type);
  type.def_static(
          "load",
          [](const std::filesystem::path& path) {
            return loaded_from(path, {},
                               [&] { return without_gil([&] { return Tokenizer::load(path); }); });
          },
          "path"_a, "From a model's folder, a tokenizer.json or a .gguf.")
      .def(
          "encode",
          [](const Tokenizer& self, const nb::str& text, bool add, bool split,
             std::optional<std::int64_t> max_length) {
            const std::string_view bytes = utf8_of(text);
            return without_gil([&] { return self.encode(bytes, {add, split, max_length}); });
          },
          "text"_a, "add_special_tokens"_a = true, nb::kw_only(), "split_special_tokens"_a = false,
          "max_length"_a = nb::none(),
          "With `split_special_tokens`, a special token in the text is plain text.")
      .def(
          "encode_pair",
          [](const Tokenizer& self, const nb::str& first, const nb::str& second, bool add,
             bool split, std::optional<std::int64_t> max_length) {
            const std::string_view texts[] = {utf8_of(first), utf8_of(second)};
            auto input = without_gil([&] {
              return self.encode_pair(texts[0], texts[1], {add, split, max_length});
            });
            return std::pair(std::move(input.ids), std::move(input.type_ids));
          },
          "first"_a, "second"_a, "add_special_tokens"_a = true, nb::kw_only(),
          "split_special_tokens"_a = false, "max_length"_a = nb::none(),
          "The ids of two texts as one input, and their type ids.")
      .def(
          "decode",
          [](const Tokenizer& self, const std::vector<TokenId>& ids, bool skip) {
            return self.decode(ids, {skip});
          },
          "ids"_a, "skip_special_tokens"_a = false, WithoutGil())
      .def("token_to_id", &Tokenizer::token_to_id, "token"_a)
      .def("id_to_token", &Tokenizer::id_to_token, "id"_a)
      .def("is_special", &Tokenizer::is_special, "id"_a)
      .def("special_token_id", &Tokenizer::special_token_id, "role"_a)
      .def_prop_ro("vocab_size", &Tokenizer::vocab_size, "One more than the largest id.")
      .def_prop_ro("special_tokens", &Tokenizer::special_tokens, "By role, such as `eos_token`.")
      .def_prop_ro("chat_templates", &Tokenizer::chat_templates, "Their sources, by name.");
}

// These keep the GIL, which is all that guards a stream that threads share.
void bind_decode_stream(nb::module_& module) {
  nb::class_<DecodeStream> type(module, "DecodeStream", "Decodes ids as they are generated.");
  refuse_pickling(type, "send its tokenizer and the ids");
  type.def(
          "__init__",
          [](DecodeStream* self, const Tokenizer& tokenizer, bool skip) {
            new (self) DecodeStream(tokenizer, {skip});
          },
          "tokenizer"_a, "skip_special_tokens"_a = false)
      .def("step", &DecodeStream::step, "id"_a, "The text that no later id can change.")
      .def("finish", &DecodeStream::finish, "The text that was held back.");
}

std::optional<std::int64_t> convert_to_gguf(const std::filesystem::path& folder,
                                            const std::filesystem::path& output,
                                            const std::optional<std::string>& weights,
                                            std::optional<Like<ScalarType>> dtype,
                                            std::optional<std::vector<std::string>> keep) {
  io::ConvertOptions options;
  if (dtype) options.dtype = read(*dtype);
  if (keep) options.keep = std::move(*keep);
  if (weights) options.weights = io::parse_quantizable_format(*weights);
  return interruptibly([&](const Context& context) {
    options.progress = [&](const io::ConvertProgress&) { context.throw_if_cancelled(); };
    return models::convert_to_gguf(folder, output, options).shortened_context;
  });
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::module_ models =
      module.def_submodule("models", "From a model's own files to text or vectors.");
  bind_tokenizer(models);
  bind_decode_stream(models);
  models.def("convert_to_gguf", convert_to_gguf, "folder"_a, "output"_a, "weights"_a = nb::none(),
             "dtype"_a = nb::none(), "keep"_a = nb::none(),
             "Writes a language model as a GGUF file. Gives None, or the context that llama.cpp is "
             "limited to because it lacks the model's sliding window.");
  bind_encoders(models);
  bind_language_model(models);
}

}  // namespace plait::python
