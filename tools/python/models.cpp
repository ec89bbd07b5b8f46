#include "tools/python/binding.h"

namespace plait::python {

void bind_models(nb::module_& module) {
  module.def_submodule("models", "From a model's own files to token ids and text.");
}

}  // namespace plait::python
