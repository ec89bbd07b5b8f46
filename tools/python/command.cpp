// The plait command runs inside the module, so that a wheel holds the libraries once.

#include <nanobind/stl/vector.h>

#include "tools/cli/command_line.h"
#include "tools/python/binding.h"

namespace plait::python {

void bind_command(nb::module_& module) {
  module.def("_run_command", [](const std::vector<nb::bytes>& words) {
    std::vector<char*> argv(words.size() + 1);
    for (std::size_t i = 0; i < words.size(); ++i) argv[i] = const_cast<char*>(words[i].c_str());
    return cli::run_command_line(static_cast<int>(words.size()), argv.data());
  });
}

}  // namespace plait::python
