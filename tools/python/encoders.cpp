#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/vector.h>
#include <plait/models/classifier.h>
#include <plait/models/embedder.h>
#include <plait/models/reranker.h>

#include "tools/python/binding.h"
#include "tools/python/models.h"

namespace plait::python {
namespace {

using models::Classifier;
using models::Embedder;
using models::EncodedPair;
using models::Reranker;
using Ids = std::vector<std::vector<models::TokenId>>;
using Strings = nb::typed<nb::iterable, nb::str>;

/// Holds the strings, which another thread may take out of their list meanwhile.
class HeldTexts {
 public:
  explicit HeldTexts(nb::handle texts) {
    if (nb::isinstance<nb::str>(texts) || has_keys(texts)) refuse_type("a list of texts", texts);
    for (const nb::handle text : texts) {
      if (!nb::isinstance<nb::str>(text)) refuse_type("a str for each text", text);
      held_.append(text);
      views.push_back(utf8_of(nb::borrow<nb::str>(text)));
    }
  }

  std::vector<std::string_view> views;

 private:
  nb::list held_;
};

std::vector<EncodedPair> inputs_of(Ids ids, std::optional<Ids> type_ids) {
  if (type_ids && type_ids->size() != ids.size()) {
    throw nb::value_error("type_ids must have a list for each list of ids");
  }
  std::vector<EncodedPair> inputs(ids.size());
  for (std::size_t i = 0; i < ids.size(); ++i) {
    inputs[i].ids = std::move(ids[i]);
    if (type_ids) inputs[i].type_ids = std::move((*type_ids)[i]);
  }
  return inputs;
}

template <class Model>
nb::class_<Model> bind_model(nb::module_& module, const char* name, const char* summary) {
  auto type = class_by_reference<Model>(module, name, summary);
  def_load(type, "From a model's folder. `weights`, such as q8_0, quantizes it.");
  def_tokenizer(type, [](const Model& self) { return self.tokenizer(); });
  return type.def_prop_ro("max_length", &Model::max_length, "The tokens that a text is cut to.");
}

void bind_embedder(nb::module_& module) {
  bind_model<Embedder>(module, "Embedder", "From texts to vectors. Threads may share one.")
      .def(
          "embed",
          [](const Embedder& self, const Strings& texts, std::optional<std::string> prompt,
             std::optional<std::string> prompt_name, bool normalize) {
            const HeldTexts held(texts);
            const models::EmbedOptions options = {std::move(prompt), std::move(prompt_name),
                                                  normalize};
            return interruptibly(
                [&](const Context& c) { return self.embed(held.views, options, c); });
          },
          "texts"_a, nb::kw_only(), "prompt"_a = nb::none(), "prompt_name"_a = nb::none(),
          "normalize"_a = false, "float32 [texts, dimension], on the CPU.")
      .def(
          "embed_ids",
          [](const Embedder& self, const Ids& ids, bool normalize) {
            return interruptibly(
                [&](const Context& c) { return self.embed_ids(ids, {.normalize = normalize}, c); });
          },
          "ids"_a, nb::kw_only(), "normalize"_a = false,
          "Each list is a whole input: it gets no prompt, and is never cut.")
      .def_prop_ro("dimension", &Embedder::dimension)
      .def_prop_ro("prompts", &Embedder::prompts, "By name, such as `query`.");
}

void bind_reranker(nb::module_& module) {
  bind_model<Reranker>(module, "Reranker", "How well texts answer a query. Threads may share one.")
      .def(
          "score",
          [](const Reranker& self, const nb::str& query, const Strings& texts) {
            const std::string_view bytes = utf8_of(query);
            const HeldTexts held(texts);
            return interruptibly(
                [&](const Context& c) { return self.score(bytes, held.views, c); });
          },
          "query"_a, "texts"_a, "Raw logits, float32 [texts], on the CPU.")
      .def(
          "score_ids",
          [](const Reranker& self, Ids ids, std::optional<Ids> type_ids) {
            const auto inputs = inputs_of(std::move(ids), std::move(type_ids));
            return interruptibly([&](const Context& c) { return self.score_ids(inputs, c); });
          },
          "ids"_a, "type_ids"_a = nb::none(), "Each list is a whole input, and is never cut.");
}

void bind_classifier(nb::module_& module) {
  bind_model<Classifier>(module, "Classifier", "A score for each label. Threads may share one.")
      .def(
          "classify",
          [](const Classifier& self, const Strings& texts) {
            const HeldTexts held(texts);
            return interruptibly([&](const Context& c) { return self.classify(held.views, c); });
          },
          "texts"_a, "Raw logits, float32 [texts, labels], on the CPU.")
      .def(
          "classify_pairs",
          [](const Classifier& self, const Strings& firsts, const Strings& seconds) {
            const HeldTexts left(firsts);
            const HeldTexts right(seconds);
            return interruptibly(
                [&](const Context& c) { return self.classify_pairs(left.views, right.views, c); });
          },
          "firsts"_a, "seconds"_a)
      .def(
          "classify_ids",
          [](const Classifier& self, Ids ids, std::optional<Ids> type_ids) {
            const auto inputs = inputs_of(std::move(ids), std::move(type_ids));
            return interruptibly([&](const Context& c) { return self.classify_ids(inputs, c); });
          },
          "ids"_a, "type_ids"_a = nb::none(), "Each list is a whole input, and is never cut.")
      .def_prop_ro("labels", &Classifier::labels, "One for each column.");
}

}  // namespace

void bind_encoders(nb::module_& models) {
  bind_embedder(models);
  bind_reranker(models);
  bind_classifier(models);
}

}  // namespace plait::python
