#include "tools/python/errors.h"

#include "tools/python/binding.h"

namespace plait::python {
namespace {

/// Borrowed from the module, which is never unloaded.
struct ErrorTypes {
  nb::handle error;
  nb::handle parse;
  nb::handle indexing;
  nb::handle exchange;
};

nb::handle add_type(nb::module_& module, const std::string& name, nb::handle bases,
                    const char* doc) {
  const nb::object type =
      nb::steal(PyErr_NewExceptionWithDoc(("plait." + name).c_str(), doc, bases.ptr(), nullptr));
  if (!type) throw nb::python_error();
  module.attr(name.c_str()) = type;
  return type.ptr();
}

nb::object decoded(std::string_view text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "backslashreplace");
}

nb::object instance_of(nb::handle type, const Error& error) {
  nb::object instance = type(decoded(error.what()));
  instance.attr("code") = error.code();
  return instance;
}

/// Null if a signal handler has raised an exception already.
nb::object translated(const std::exception_ptr& thrown, const ErrorTypes& types) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ParseError& error) {
    nb::object instance = instance_of(types.parse, error);
    instance.attr("kind") = error.kind();
    instance.attr("found") = decoded(error.found());
    return instance;
  } catch (const IndexingError& error) {
    return instance_of(types.indexing, error);
  } catch (const ExchangeError& error) {
    return instance_of(types.exchange, error);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled && PyErr_Occurred() != nullptr) return {};
    return instance_of(types.error, error);
  }
}

}  // namespace

bool Signals::is_requested() {
  // Taking the GIL can mean waiting several milliseconds for another thread.
  constexpr std::chrono::milliseconds kInterval(100);
  const auto now = std::chrono::steady_clock::now();
  if (!last_) last_ = now;
  if (now - *last_ < kInterval) return false;
  last_ = now;
  const nb::gil_scoped_acquire held;
  return PyErr_CheckSignals() != 0;
}

void bind_errors(nb::module_& module) {
  nb::enum_<ErrorCode> codes(module, "ErrorCode");
  for (int value = 0; value <= static_cast<int>(ErrorCode::Cancelled); ++value) {
    codes.value(to_string(ErrorCode{value}).c_str(), ErrorCode{value});
  }
  nb::enum_<ParseErrorKind>(module, "ParseErrorKind")
      .value("Malformed", ParseErrorKind::Malformed)
      .value("UnknownName", ParseErrorKind::UnknownName)
      .value("BadDimension", ParseErrorKind::BadDimension);

  static ErrorTypes types;
  types.error = add_type(module, "Error", PyExc_RuntimeError,
                         "A refused call, which has written nothing. `code` says what kind.");
  types.parse = add_type(module, "ParseError", types.error,
                         "Text that names no dtype, device, layout, memory format or spec.");
  types.indexing =
      add_type(module, "IndexingError", nb::make_tuple(types.error, nb::handle(PyExc_IndexError)),
               "An index that does not fit the tensor.");
  types.exchange =
      add_type(module, "ExchangeError", nb::make_tuple(types.error, nb::handle(PyExc_BufferError)),
               "A tensor that cannot be shared with, or taken from, another library.");
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    const nb::object instance = translated(thrown, types);
    if (instance) PyErr_SetObject(instance.type().ptr(), instance.ptr());
  });
}

}  // namespace plait::python
