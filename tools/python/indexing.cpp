// NumPy's basic indexing: integers, slices, None and `...`. Every result is a view.

#include <plait/message.h>

#include <algorithm>

#include "tools/python/binding.h"
#include "tools/python/errors.h"

namespace plait::python {
namespace {

constexpr const char* kOperation = "indexing";

/// The rank of an array of one element; empty for anything else.
std::optional<std::size_t> rank_of_single(nb::handle object) {
  if (PyLong_CheckExact(object.ptr()) || !nb::hasattr(object, "shape")) return std::nullopt;
  const nb::object shape = object.attr("shape");
  for (const nb::handle size : shape) {
    if (!size.equal(nb::int_(1))) return std::nullopt;
  }
  return nb::len(shape);
}

/// Clamped to int64, as Python's own sequences do.
std::int64_t read_position(nb::handle object) {
  const nb::object number = rank_of_single(object) ? object.attr("item")() : nb::borrow(object);
  // To NumPy and PyTorch, a bool is a mask.
  const bool is_integer = PyLong_CheckExact(number.ptr()) ||
                          (PyIndex_Check(number.ptr()) && !PyBool_Check(number.ptr()) &&
                           !nb::hasattr(number, "__len__"));
  if (!is_integer) {
    fail(ErrorCode::Unsupported, kOperation, nb::inst_name(object).c_str(),
         " is not an integer, an array of one integer, a slice, None or ...; "
         "to gather, stack() the entries or use NumPy");
  }
  const Py_ssize_t position = PyNumber_AsSsize_t(number.ptr(), nullptr);
  if (position == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return position;
}

std::optional<std::int64_t> read_bound(nb::handle slice, const char* name) {
  const nb::object bound = slice.attr(name);
  return bound.is_none() ? std::nullopt : std::optional(read_position(bound));
}

/// How many axes the `...` stands for, be it written or implied at the end.
std::int64_t axes_left_whole(const Tensor& tensor, const nb::tuple& items) {
  std::int64_t named = 0;
  int ellipses = 0;
  for (const nb::handle item : items) {
    if (item.is(Py_Ellipsis)) {
      ++ellipses;
    } else if (!item.is_none()) {
      ++named;
    }
  }
  if (ellipses > 1) fail(ErrorCode::InvalidArgument, kOperation, "an index can hold only one ...");
  if (named > tensor.dim()) {
    fail(ErrorCode::OutOfRange, kOperation, named, " indices are too many for ", tensor);
  }
  return tensor.dim() - named;
}

Tensor apply(const Tensor& tensor, const nb::tuple& items) {
  const std::int64_t whole = axes_left_whole(tensor, items);
  Tensor view = tensor;
  std::int64_t dim = 0;
  std::int64_t added = 0;  // axes, less those that were dropped
  // As in PyTorch, arrays broadcast to axes that stand in their place, or first if they are apart.
  std::size_t array_rank = 0;
  std::int64_t array_dim = 0;
  for (const nb::handle item : items) {
    if (item.is_none()) {
      view = view.unsqueeze(dim++);
      ++added;
    } else if (item.is(Py_Ellipsis)) {
      dim += whole;
    } else if (PySlice_Check(item.ptr())) {
      view = view.slice(dim++, read_bound(item, "start"), read_bound(item, "stop"),
                        read_bound(item, "step").value_or(1));
    } else {
      const std::int64_t position = read_position(item);
      if (position < -view.size(dim) || position >= view.size(dim)) {
        fail(ErrorCode::OutOfRange, kOperation, "index ", position, " is outside dim ", dim - added,
             " of ", tensor);
      }
      view = view.select(dim, position);
      --added;
      if (const std::size_t rank = rank_of_single(item).value_or(0); rank > 0) {
        array_dim = array_rank == 0 || array_dim == dim ? dim : 0;
        array_rank = std::max(array_rank, rank);
      }
    }
  }
  for (; array_rank > 0; --array_rank) view = view.unsqueeze(array_dim);
  return view;
}

Tensor get_item(const Tensor& self, Like<Index> index) {
  const nb::tuple items = nb::isinstance<nb::tuple>(index.object)
                              ? nb::borrow<nb::tuple>(index.object)
                              : nb::make_tuple(index.object);
  return throwing_as<IndexingError>([&] { return apply(self, items); });
}

void set_item(const Tensor& self, Like<Index> index, Like<Values> values) {
  const nb::handle value = values.object;
  const Tensor target = get_item(self, index);
  // NumPy's scalars have no length, and count as numbers.
  if (!nb::hasattr(value, "__len__")) {
    const Scalar scalar = read(Like<Scalar>{value});
    without_gil([&] { target.fill_(scalar); });
    return;
  }
  Tensor source = nb::hasattr(value, "__dlpack__") ? read(Like<Tensor>{value}, Stream())
                                                   : tensor_of_values(value, target.scalar_type());
  // Assignment, unlike copy_, drops leading axes of size 1 in both NumPy and PyTorch.
  while (source.dim() > target.dim() && source.size(0) == 1) source = source.select(0, 0);
  without_gil([&] { target.copy_(source); });
}

std::int64_t length(const Tensor& self) {
  if (self.dim() == 0) throw nb::type_error("a tensor of rank 0 has no length; use item()");
  return self.size(0);
}

}  // namespace

void bind_indexing(TensorClass& tensor) {
  tensor.def("__getitem__", get_item, "index"_a.none())
      .def("__setitem__", set_item, "index"_a.none(), "value"_a)
      .def("__len__", length)
      .def("__iter__", [](nb::pointer_and_handle<Tensor> self) {
        length(*self.p);
        self.p->strides();  // a sparse tensor's refusal would otherwise end the loop in silence
        return nb::steal<nb::typed<nb::iterator, Tensor>>(PySeqIter_New(self.h.ptr()));
      });
}

}  // namespace plait::python
