#pragma once

// Between Python's values and the typed ones of a GGUF file.

#include <plait/io/gguf_value.h>

#include "tools/python/binding.h"

namespace plait::python {

/// Keeps the type of a `GgufValue` and of NumPy's values, and chooses one for the rest.
io::GgufValue read_gguf_value(nb::handle value);

/// A bool, int, float, str or list.
nb::object to_python(const io::GgufValue& value);

void bind_gguf_value(nb::module_& files);

}  // namespace plait::python
