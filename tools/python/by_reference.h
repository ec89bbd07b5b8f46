#pragma once

// Models pickle as where they came from, which plait/_origins.py keeps.

#include <nanobind/stl/filesystem.h>

#include "tools/python/binding.h"

namespace plait::python {

/// A `T` that is a Python object already.
template <class T>
using Object = nb::typed<nb::object, T>;

inline nb::object origins(const char* function) {
  return nb::module_::import_("plait._origins").attr(function);
}

/// What `load` gives, which must be what the class's own `load(path, **options)` would.
template <class Load, class Model = std::invoke_result_t<Load>>
Object<Model> loaded_from(const std::filesystem::path& path, const nb::dict& options, Load load) {
  return origins("load")(path, options, nb::cpp_function(std::move(load)));
}

/// The class of an immutable model.
template <class Model>
nb::class_<Model> class_by_reference(nb::module_& module, const char* name, const char* summary) {
  using Self = nb::handle_t<Model>;
  return nb::class_<Model>(module, name, summary, nb::is_weak_referenceable())
      .def("__reduce__", [](Self self) { return Reduced(origins("reduce")(self)); })
      .def("__copy__", [](Self self) { return nb::borrow<Object<Model>>(self); })
      .def("__deepcopy__",
           [](Self self, nb::handle /*memo*/) { return nb::borrow<Object<Model>>(self); });
}

}  // namespace plait::python
