#pragma once

// What a file of bindings is written with. Each such file defines one `bind_*` function.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/typing.h>
#include <plait/context.h>
#include <plait/tensor.h>

#include <chrono>
#include <optional>
#include <utility>

#include "tools/python/arguments.h"

namespace plait::python {

using namespace nb::literals;
using TensorClass = nb::class_<Tensor>;
/// What `__reduce__` gives.
using Reduced = nb::typed<nb::tuple, nb::any, nb::ellipsis>;

void bind_errors(nb::module_& module);
void bind_vocabulary(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_streams(nb::module_& module);
void bind_tensor(nb::module_& module, TensorClass& tensor);
void bind_indexing(TensorClass& tensor);
void bind_values(TensorClass& tensor);
void bind_pickling(nb::module_& module, TensorClass& tensor);
void bind_factories(nb::module_& module);
void bind_elementwise(nb::module_& module, TensorClass& tensor);
void bind_reductions(nb::module_& module, TensorClass& tensor);
void bind_gathering(nb::module_& module, TensorClass& tensor);
void bind_generate(nb::module_& module, TensorClass& tensor);
void bind_functional(nb::module_& module);
void bind_quantize(nb::module_& module);
void bind_sparse(nb::module_& module, TensorClass& tensor);
void bind_borrow(nb::module_& module);
void bind_files(nb::module_& module);
void bind_models(nb::module_& module);
void bind_onnx(nb::module_& module);
void bind_command(nb::module_& module);
void bind_nn(nb::module_& module);
/// Into the submodule `nn`.
void bind_weight(nb::module_& ops);
void bind_dlpack(nb::module_& module, TensorClass& tensor);

/// Runs `work`, which must touch no Python object, while other Python threads run.
template <class Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release released;
  return work();
}

/// The same for a whole function, given to `def`.
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// Lets Python's signal handlers run during one long call. If one raises, as that of Ctrl-C does,
/// the call is cancelled and that exception stands.
class Signals final : public Cancellation {
 public:
  bool is_requested() override;

 private:
  std::optional<std::chrono::steady_clock::time_point> last_;
};

inline Context context_of(const std::optional<Stream>& stream,
                          std::optional<std::shared_ptr<Allocator>> allocator, bool non_blocking,
                          Signals& signals) {
  return {.stream = stream.value_or(Stream()),
          .allocator = std::move(allocator).value_or(nullptr),
          .non_blocking = non_blocking,
          .cancellation = &signals};
}

/// Defines `function`, and gives it its first parameter from the keywords `stream`, `allocator`
/// and `non_blocking`. `extra` names the other parameters.
template <class Scope, class Result, class... Args, class... Extra>
void def_with_context(Scope& scope, const char* name, Result (*function)(const Context&, Args...),
                      const Extra&... extra) {
  scope.def(
      name,
      [function](Args... args, const std::optional<Stream>& stream,
                 std::optional<std::shared_ptr<Allocator>> allocator, bool non_blocking) {
        Signals signals;
        return function(context_of(stream, std::move(allocator), non_blocking, signals),
                        std::forward<Args>(args)...);
      },
      extra..., nb::kw_only(), "stream"_a = nb::none(), "allocator"_a = nb::none(),
      "non_blocking"_a = false);
}

}  // namespace plait::python
