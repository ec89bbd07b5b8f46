// The indexing and rearranging functions. `x[index]` is in indexing.cpp.

#include "tools/python/operations.h"

namespace plait::python {
namespace {

Tensor put(const Tensor& x, const std::vector<std::optional<Tensor>>& indices,
           const Operand& values, bool accumulate, const OpOptions& options) {
  std::vector<Tensor> listed;
  listed.reserve(indices.size());
  for (const std::optional<Tensor>& index : indices) listed.push_back(index.value_or(Tensor()));
  return index_put(x, listed, values, accumulate, options);
}

using Parts = nb::typed<nb::tuple, Tensor, nb::ellipsis>;

Parts as_tuple(const std::vector<Tensor>& parts) {
  return nb::borrow<Parts>(nb::tuple(nb::cast(parts)));
}

template <class Scope, class... First>
void def_views(Scope& scope, const First&... first) {
  scope
      .def(
          "split",
          [](const Tensor& x, std::int64_t size, std::int64_t dim) {
            return as_tuple(split(x, size, dim));
          },
          first..., "split_size"_a, "dim"_a = 0)
      .def(
          "split",
          [](const Tensor& x, const std::vector<std::int64_t>& sizes, std::int64_t dim) {
            return as_tuple(split(x, sizes, dim));
          },
          first..., "split_size"_a, "dim"_a = 0)
      .def(
          "chunk",
          [](const Tensor& x, std::int64_t chunks, std::int64_t dim) {
            return as_tuple(chunk(x, chunks, dim));
          },
          first..., "chunks"_a, "dim"_a = 0)
      .def(
          "unbind", [](const Tensor& x, std::int64_t dim) { return as_tuple(unbind(x, dim)); },
          first..., "dim"_a = 0);
}

}  // namespace

void bind_gathering(nb::module_& module, TensorClass& tensor) {
  Operations ops = {module, tensor};
  const auto input = "input"_a;
  ops.def("index_select", index_select, input, "dim"_a, "index"_a);
  ops.def("gather", gather, input, "dim"_a, "index"_a);
  ops.def("scatter", scatter, input, "dim"_a, "index"_a, "src"_a,
          "With out=input, it works in place.");
  ops.def("scatter_add", scatter_add, input, "dim"_a, "index"_a, "src"_a);
  ops.def("index_put", put, input, "indices"_a, "values"_a, "accumulate"_a = false);
  ops.def("masked_select", masked_select, input, "mask"_a);
  ops.def("nonzero", nonzero, input);
  module.def(
      "where",
      [](const Tensor& x) { return as_tuple(without_gil([&] { return unbind(nonzero(x), 1); })); },
      "condition"_a, "The columns of nonzero(condition).");
  ops.def("roll", roll, input, "shifts"_a, "dims"_a = nb::none());
  ops.def_function("repeat", repeat, input, "repeats"_a);
  def_with_context(
      tensor, "repeat",
      +[](const Context& context, const Tensor& self, const nb::args& counts) {
        const Dims repeats = read(counts);
        return without_gil([&] { return repeat(self, repeats, {context}); });
      },
      "sizes"_a);
  def_views(module, input);
  def_views(tensor);
}

}  // namespace plait::python
