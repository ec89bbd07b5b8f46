// The functions that make new tensors.

#include <nanobind/stl/vector.h>
#include <plait/factories.h>
#include <plait/join.h>

#include "tools/python/binding.h"

namespace plait::python {
namespace {

/// Defines `function`, which may be a lambda of the type that `Args` spell, and gives it its first
/// parameter from a keyword for each member of `TensorOptions`.
template <class... Args, class Function, class... Extra>
void def_factory(nb::module_& module, const char* name, Function function, const Extra&... extra) {
  module.def(
      name,
      [function](Args... args, std::optional<Like<ScalarType>> dtype,
                 std::optional<Like<Device>> device, std::optional<Like<Layout>> layout,
                 std::optional<Like<MemoryFormat>> format,
                 std::optional<std::shared_ptr<Allocator>> allocator,
                 const std::optional<Stream>& stream) {
        return function(
            TensorOptions{read(dtype), read(device), read(layout), read(format),
                          std::move(allocator).value_or(nullptr), stream.value_or(Stream())},
            args...);
      },
      extra..., nb::kw_only(), "dtype"_a = nb::none(), "device"_a = nb::none(),
      "layout"_a = nb::none(), "memory_format"_a = nb::none(), "allocator"_a = nb::none(),
      "stream"_a = nb::none());
}

void def_family(nb::module_& module, const std::string& name,
                Tensor (*of_sizes)(const Dims&, const TensorOptions&),
                Tensor (*like)(const Tensor&, const TensorOptions&)) {
  def_factory<const nb::args&>(
      module, name.c_str(),
      [of_sizes](const TensorOptions& options, const nb::args& dims) {
        const Dims sizes = read(dims);
        return without_gil([&] { return of_sizes(sizes, options); });
      },
      "sizes"_a);
  def_factory<const Tensor&>(
      module, (name + "_like").c_str(),
      [like](const TensorOptions& options, const Tensor& source) {
        return without_gil([&] { return like(source, options); });
      },
      "source"_a);
}

Tensor make_full(const TensorOptions& options, Like<Dims> dims, Like<Scalar> value) {
  const Dims sizes = read(dims);
  const Scalar scalar = read(value);
  return without_gil([&] { return full(sizes, scalar, options); });
}

Tensor make_full_like(const TensorOptions& options, const Tensor& source, Like<Scalar> value) {
  const Scalar scalar = read(value);
  return without_gil([&] { return full_like(source, scalar, options); });
}

using MaybeScalar = std::optional<Like<Scalar>>;

Tensor make_range(const TensorOptions& options, Like<Scalar> first, MaybeScalar second,
                  MaybeScalar third) {
  const Scalar start = second ? read(first) : Scalar(0);
  const Scalar end = read(second.value_or(first));
  const Scalar step = read(third).value_or(1);
  return without_gil([&] { return arange(start, end, step, options); });
}

Tensor make_from_values(TensorOptions options, Like<Values> values) {
  const bool is_array = nb::hasattr(values.object, "__dlpack__");
  Tensor source = is_array ? read(Like<Tensor>{values.object}, options.stream)
                           : tensor_of_values(values.object, options.dtype);
  const bool is_placed =
      options.device || options.layout || options.memory_format || options.allocator;
  if (!is_array && !is_placed) return source;
  options.dtype = options.dtype.value_or(source.scalar_type());
  return without_gil(
      [&] { return empty(source.sizes(), options).copy_(source, {.stream = options.stream}); });
}

}  // namespace

void bind_factories(nb::module_& module) {
  def_family(module, "empty", empty, empty_like);
  def_family(module, "zeros", zeros, zeros_like);
  def_family(module, "ones", ones, ones_like);
  def_factory<Like<Dims>, Like<Scalar>>(module, "full", make_full, "sizes"_a, "value"_a);
  def_factory<const Tensor&, Like<Scalar>>(module, "full_like", make_full_like, "source"_a,
                                           "value"_a);
  def_factory<Like<Scalar>, MaybeScalar, MaybeScalar>(
      module, "arange", make_range, "start"_a, "end"_a = nb::none(), "step"_a = nb::none(),
      "As range(). Like every factory it gives float32 unless told otherwise.");
  def_factory<Like<Values>>(
      module, "from_values", make_from_values, "values"_a,
      "A copy of a number, an array or nested sequences of them.\n\n"
      "Python's numbers count as bool, int64, float32 or complex64; others keep their dtype.");

  def_with_context(
      module, "cat",
      +[](const Context& context, const std::vector<Tensor>& tensors, std::int64_t dim) {
        return without_gil([&] { return cat(tensors, dim, context); });
      },
      "tensors"_a, "dim"_a = 0, "Joins tensors along an axis that they have.");
  def_with_context(
      module, "stack",
      +[](const Context& context, const std::vector<Tensor>& tensors, std::int64_t dim) {
        return without_gil([&] { return stack(tensors, dim, context); });
      },
      "tensors"_a, "dim"_a = 0, "Joins tensors of equal sizes along a new axis.");
}

}  // namespace plait::python
