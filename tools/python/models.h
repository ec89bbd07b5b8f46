#pragma once

// What the files of the submodule `models` share.

#include <nanobind/stl/filesystem.h>
#include <plait/message.h>
#include <plait/models/load_options.h>
#include <plait/models/tokenizer.h>

#include <string_view>

#include "tools/python/by_reference.h"

namespace plait::python {

/// Raises UnicodeEncodeError for a lone surrogate, where nanobind's caster would blame the type.
inline std::string_view utf8_of(const nb::str& text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw nb::python_error();
  return {bytes, static_cast<std::size_t>(size)};
}

/// A dict, transformers' BatchEncoding or a DataFrame, whose keys would pass for a list of texts.
inline bool has_keys(nb::handle object) {
  return PyType_HasFeature(Py_TYPE(object.ptr()), Py_TPFLAGS_MAPPING) != 0 ||
         nb::hasattr(object, "columns");
}

/// Runs `work(context)` while other threads run, until it ends or a signal's handler raises.
template <class Work>
auto interruptibly(const Work& work) {
  Signals signals;
  return without_gil([&] { return work(Context{.cancellation = &signals}); });
}

template <class Model>
void def_load(nb::class_<Model>& type, const char* summary) {
  type.def_static(
      "load",
      [](const std::filesystem::path& path, Like<Device> device,
         const std::optional<std::string>& weights, const std::optional<std::string>& precision,
         bool ids_only) {
        const models::LoadOptions options = {
            read(device), weights.value_or(""),
            precision ? std::optional(parse_precision(*precision)) : std::nullopt, ids_only};
        nb::dict given;
        if (!options.device.is_cpu()) given["device"] = to_string(options.device);
        if (weights) given["weights"] = *weights;
        if (precision) given["precision"] = *precision;
        given["ids_only"] = ids_only;
        return loaded_from(path, given, [&] {
          return interruptibly([&](const Context& c) { return Model::load(path, options, c); });
        });
      },
      "path"_a, "device"_a = "cpu", "weights"_a = nb::none(), "precision"_a = nb::none(),
      nb::kw_only(), "ids_only"_a = false, summary);
}

/// `get` gives a model's tokenizer, if it has one.
template <class Model, class Get>
void def_tokenizer(nb::class_<Model>& type, Get get) {
  type.def_prop_ro(
      "tokenizer",
      [get](nb::pointer_and_handle<Model> self) {
        std::optional<models::Tokenizer> tokenizer = get(*self.p);
        return Object<decltype(tokenizer)>(origins("tokenizer_of")(self.h, std::move(tokenizer)));
      },
      "None if the model takes only ids.");
}

/// For an object that changes as it is used. `remedy` says what to send in its place.
template <class T>
void refuse_pickling(nb::class_<T>& type, const char* remedy) {
  type.def("__reduce__", [remedy](nb::handle self) -> Reduced {
    throw nb::type_error(join_text("cannot pickle or copy a ", nb::inst_name(self).c_str(),
                                   ", which changes as it is used; ", remedy)
                             .c_str());
  });
}

void bind_encoders(nb::module_& models);
void bind_language_model(nb::module_& models);

}  // namespace plait::python
