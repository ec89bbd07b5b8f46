#pragma once

// What the files of the submodule `models` share.

#include <nanobind/nanobind.h>

#include <string_view>

namespace plait::python {

/// Raises UnicodeEncodeError for a lone surrogate, where nanobind's caster would blame the type.
inline std::string_view utf8_of(const nanobind::str& text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw nanobind::python_error();
  return {bytes, static_cast<std::size_t>(size)};
}

void bind_encoders(nanobind::module_& models);

}  // namespace plait::python
