// `x[index]`. Integers, slices, None and `...` make a view, from which lists, masks and arrays
// gather.

#include <plait/message.h>
#include <plait/ops.h>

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

/// Empty unless it is an integer, or an array of one. It is clamped to int64, as Python's own
/// sequences do.
std::optional<std::int64_t> as_position(nb::handle object) {
  const nb::object number = rank_of_single(object) ? object.attr("item")() : nb::borrow(object);
  // To NumPy and PyTorch, a bool is a mask.
  const bool is_integer = PyLong_CheckExact(number.ptr()) ||
                          (PyIndex_Check(number.ptr()) && !PyBool_Check(number.ptr()) &&
                           !nb::hasattr(number, "__len__"));
  if (!is_integer) return std::nullopt;
  const Py_ssize_t position = PyNumber_AsSsize_t(number.ptr(), nullptr);
  if (position == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return position;
}

[[noreturn]] void refuse_index(nb::handle object) {
  fail(ErrorCode::Unsupported, kOperation, nb::inst_name(object).c_str(),
       " is not an integer, a slice, None, ..., or a list or an array of integers or of bools");
}

std::int64_t read_position(nb::handle object) {
  const std::optional<std::int64_t> position = as_position(object);
  if (!position) refuse_index(object);
  return *position;
}

/// A list, a mask or an array, as indices on `device`.
Tensor read_array(nb::handle item, Device device) {
  const bool is_array = nb::hasattr(item, "__dlpack__") && nb::hasattr(item, "__len__");
  const bool is_flag = PyBool_Check(item.ptr()) || dtype_of(item) == kBool;
  if (!is_array && !has_entries(item) && !is_flag) refuse_index(item);
  const Tensor given =
      is_array ? read(Like<Tensor>{item}, Stream()) : tensor_of_values(item, std::nullopt);
  const ScalarType dtype = given.dtype();
  if (dtype != kBool && !is_integral_type(dtype) && (is_array || given.numel() > 0))
    refuse_index(item);
  // As int64, a huge uint64 would count from the end.
  const Tensor limited = dtype == kUInt64 ? clamp(given, {}, INT64_MAX) : given;
  return limited.to(device, dtype == kBool || dtype == kInt32 ? dtype : kInt64);
}

bool is_basic(nb::handle item) {
  return item.is_none() || item.is(Py_Ellipsis) || PySlice_Check(item.ptr()) || as_position(item);
}

/// For each item, its indices if it gathers. Alone, arrays of one integer do not; if none does, the
/// list is empty.
std::vector<Tensor> arrays_among(const nb::tuple& items, Device device) {
  std::vector<Tensor> arrays;
  if (std::all_of(items.begin(), items.end(), is_basic)) return arrays;
  for (const nb::handle item : items) {
    const bool gathers = !is_basic(item) || rank_of_single(item).value_or(0) > 0;
    arrays.push_back(gathers ? read_array(item, device) : Tensor());
  }
  return arrays;
}

std::int64_t axes_named_by(const Tensor& array) { return array.dtype() == kBool ? array.dim() : 1; }

std::optional<std::int64_t> read_bound(nb::handle slice, const char* name) {
  const nb::object bound = slice.attr(name);
  return bound.is_none() ? std::nullopt : std::optional(read_position(bound));
}

/// How many axes the `...` stands for, be it written or implied at the end.
std::int64_t axes_left_whole(const Tensor& tensor, const nb::tuple& items,
                             const std::vector<Tensor>& arrays) {
  std::int64_t named = 0;
  for (const Tensor& array : arrays) named += array.defined() ? axes_named_by(array) - 1 : 0;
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

/// A view, and what to gather from it, as `plait::index` takes that.
struct Selection {
  Tensor view;
  std::vector<Tensor> indices;
};

Selection apply(const Tensor& tensor, const nb::tuple& items) {
  const std::vector<Tensor> arrays = arrays_among(items, tensor.device());
  const std::int64_t whole = axes_left_whole(tensor, items, arrays);
  std::vector<Tensor> indices;
  std::int64_t covered = 0;  // axes that those stand for
  Tensor view = tensor;
  std::int64_t dim = 0;
  std::int64_t added = 0;  // axes, less those that were dropped
  // As in PyTorch, arrays broadcast to axes that stand in their place, or first if they are apart.
  std::size_t array_rank = 0;
  std::int64_t array_dim = 0;
  for (std::size_t i = 0; i < items.size(); ++i) {
    const nb::object item = items[i];
    if (!arrays.empty() && arrays[i].defined()) {
      indices.resize(indices.size() + dim - covered);
      indices.push_back(arrays[i]);
      covered = dim += axes_named_by(arrays[i]);
    } else if (item.is_none()) {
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
  return {std::move(view), std::move(indices)};
}

Selection select(const Tensor& self, Like<Index> index) {
  const nb::tuple items = nb::isinstance<nb::tuple>(index.object)
                              ? nb::borrow<nb::tuple>(index.object)
                              : nb::make_tuple(index.object);
  return throwing_as<IndexingError>([&] { return apply(self, items); });
}

Tensor get_item(const Tensor& self, Like<Index> given) {
  Selection found = select(self, given);
  if (found.indices.empty()) return std::move(found.view);
  return throwing_as<IndexingError>(
      [&] { return without_gil([&] { return index(found.view, found.indices); }); });
}

void put(const Selection& found, const Operand& values) try {
  without_gil([&] { index_put(found.view, found.indices, values, false, {.out = found.view}); });
} catch (const Error& error) {
  if (error.code() == ErrorCode::OutOfRange) throw IndexingError(error);
  throw;
}

void set_item(const Tensor& self, Like<Index> index, Like<Values> values) {
  const nb::handle value = values.object;
  const Selection found = select(self, index);
  const Tensor& target = found.view;
  // NumPy's scalars have no length, and count as numbers.
  if (!nb::hasattr(value, "__len__")) {
    const Scalar scalar = read(Like<Scalar>{value});
    if (!found.indices.empty()) return put(found, scalar);
    without_gil([&] { target.fill_(scalar); });
    return;
  }
  Tensor source = nb::hasattr(value, "__dlpack__") ? read(Like<Tensor>{value}, Stream())
                                                   : tensor_of_values(value, target.scalar_type());
  if (!found.indices.empty()) return put(found, source.to(target.device()));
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
