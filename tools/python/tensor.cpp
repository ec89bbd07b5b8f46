// Tensor's queries, views and copies, and the functions that compare tensors.

#include <plait/compare.h>
#include <plait/describe.h>
#include <plait/overlap.h>

#include "tools/python/binding.h"

namespace plait::python {
namespace {

using Format = std::optional<Like<MemoryFormat>>;

void bind_queries(TensorClass& tensor) {
  // What is a property in PyTorch is one here: `if t.is_cuda:` on a method would always be true.
  tensor.def_prop_ro("shape", [](const Tensor& self) { return to_tuple(self.sizes()); })
      .def_prop_ro(
          "strides", [](const Tensor& self) { return to_tuple(self.strides()); },
          "In elements, where NumPy's are in bytes.")
      .def_prop_ro("dtype", &Tensor::scalar_type)
      .def_prop_ro("device", &Tensor::device)
      .def_prop_ro("layout", &Tensor::layout)
      .def_prop_ro("ndim", &Tensor::dim)
      .def_prop_ro("nbytes", &Tensor::nbytes)
      .def_prop_ro("is_cpu", &Tensor::is_cpu)
      .def_prop_ro("is_cuda", &Tensor::is_cuda)
      .def_prop_ro("is_sparse", &Tensor::is_sparse)
      .def("is_read_only", &Tensor::is_read_only)
      .def("scalar_type", &Tensor::scalar_type)
      .def("dim", &Tensor::dim)
      .def("sizes", [](const Tensor& self) { return to_tuple(self.sizes()); })
      .def("size", [](const Tensor& self) { return to_tuple(self.sizes()); })
      .def("size", &Tensor::size, "dim"_a)
      .def("stride", [](const Tensor& self) { return to_tuple(self.strides()); })
      .def("stride", &Tensor::stride, "dim"_a)
      .def("storage_offset", &Tensor::storage_offset)
      .def("numel", &Tensor::numel)
      .def("element_size", &Tensor::element_size)
      .def("spec", &Tensor::spec)
      .def(
          "is_contiguous",
          [](const Tensor& self, Format format) {
            return self.is_contiguous(read(format).value_or(MemoryFormat::Contiguous));
          },
          "memory_format"_a = nb::none())
      .def("suggest_memory_format", &Tensor::suggest_memory_format)
      .def(
          "dim_order", [](const Tensor& self) { return to_tuple(self.dim_order()); },
          "The axes from the outermost in memory to the innermost.")
      .def(
          "data_ptr",
          [](const Tensor& self) { return reinterpret_cast<std::uintptr_t>(self.data_ptr()); },
          "The address of the element at index 0 on every axis.")
      .def(
          "mutable_data_ptr",
          [](const Tensor& self) {
            return reinterpret_cast<std::uintptr_t>(self.mutable_data_ptr());
          },
          "As data_ptr, but a read-only tensor refuses.")
      .def("__repr__",
           [](const Tensor& self) { return without_gil([&] { return to_string(self); }); });
}

void bind_views(TensorClass& tensor) {
  const auto def_listed = [&](const char* name, Tensor (Tensor::*view)(const Dims&) const,
                              const char* parameter, const char* doc) {
    tensor.def(
        name, [view](const Tensor& self, const nb::args& dims) { return (self.*view)(read(dims)); },
        nb::arg(parameter), doc);
  };
  def_listed("view", &Tensor::view, "sizes", "Other sizes, one of which may be -1. Never copies.");
  def_listed("permute", &Tensor::permute, "dims", "The axes in another order.");
  def_listed("flip", &Tensor::flip, "dims", "A view with negative strides, where PyTorch copies.");
  def_listed("expand", &Tensor::expand, "sizes", "Repeats axes of size 1, and new leading ones.");

  tensor
      .def("slice", &Tensor::slice, "dim"_a, "start"_a = nb::none(), "stop"_a = nb::none(),
           "step"_a = 1)
      .def("narrow", &Tensor::narrow, "dim"_a, "start"_a, "length"_a)
      .def("select", &Tensor::select, "dim"_a, "index"_a)
      .def("transpose", &Tensor::transpose, "dim0"_a, "dim1"_a)
      .def(
          "squeeze",
          [](const Tensor& self, std::optional<std::int64_t> dim) {
            return dim ? self.squeeze(*dim) : self.squeeze();
          },
          "dim"_a = nb::none())
      .def_prop_ro(
          "T",
          [](const Tensor& self) {
            Dims reversed;
            for (std::int64_t d = self.dim(); d-- > 0;) reversed.push_back(d);
            return self.permute(reversed);
          },
          "The axes in reverse order.")
      .def_prop_ro("mT", [](const Tensor& self) { return self.transpose(-2, -1); })
      .def("unsqueeze", &Tensor::unsqueeze, "dim"_a)
      .def(
          "as_strided",
          [](const Tensor& self, Like<Dims> sizes, Like<Dims> strides,
             std::optional<std::int64_t> offset) {
            return self.as_strided(read(sizes), read(strides), offset);
          },
          "sizes"_a, "strides"_a, "storage_offset"_a = nb::none(),
          "Any view that stays inside the storage.")
      .def(
          "reinterpret",
          [](const Tensor& self, Like<ScalarType> dtype) { return self.reinterpret(read(dtype)); },
          "dtype"_a, "The same bytes as another dtype: PyTorch's view(dtype).")
      .def("as_read_only", &Tensor::as_read_only, "A view that refuses writes.");

  def_with_context(
      tensor, "reshape",
      +[](const Context& context, const Tensor& self, const nb::args& dims) {
        const Dims sizes = read(dims);
        return without_gil([&] { return self.reshape(sizes, context); });
      },
      "sizes"_a, "As view, but copies where it must.");
  def_with_context(
      tensor, "flatten",
      +[](const Context& context, const Tensor& self, std::int64_t first, std::int64_t last) {
        return without_gil([&] { return self.flatten(first, last, context); });
      },
      "start_dim"_a = 0, "end_dim"_a = -1);
}

/// `to(dtype)`, `to(device)`, `to(device, dtype)`, and the same by keyword.
Tensor converted(const Context& context, const Tensor& self, std::optional<Like<Device>> device,
                 std::optional<Like<ScalarType>> dtype) {
  if (device && !dtype && !names_device(device->object)) {
    dtype = Like<ScalarType>{device->object};
    device.reset();
  }
  const Device to_device = read(device).value_or(self.device());
  const ScalarType to_dtype = read(dtype).value_or(self.scalar_type());
  return without_gil([&] { return self.to(to_device, to_dtype, context); });
}

void bind_copies(TensorClass& tensor) {
  def_with_context(
      tensor, "copy_",
      +[](const Context& context, const Tensor& self, Like<Tensor> src) {
        const Tensor source = read(src, context.stream);
        return without_gil([&] { return self.copy_(source, context); });
      },
      "src"_a, "Broadcasts, converts and crosses devices, as if all of `src` were read first.");
  def_with_context(
      tensor, "fill_",
      +[](const Context& context, const Tensor& self, Like<Scalar> value) {
        const Scalar scalar = read(value);
        return without_gil([&] { return self.fill_(scalar, context); });
      },
      "value"_a, "Refuses a value that an integer dtype cannot hold, or a lost imaginary part.");
  def_with_context(
      tensor, "zero_", +[](const Context& context, const Tensor& self) {
        return without_gil([&] { return self.zero_(context); });
      });
  def_with_context(
      tensor, "cpu", +[](const Context& context, const Tensor& self) {
        return without_gil([&] { return self.cpu(context); });
      });
  def_with_context(
      tensor, "clone",
      +[](const Context& context, const Tensor& self, Format memory_format) {
        const MemoryFormat format = read(memory_format).value_or(MemoryFormat::Preserve);
        return without_gil([&] { return self.clone(format, context); });
      },
      "memory_format"_a = nb::none(), "A dense, writable copy with no negative stride.");
  def_with_context(
      tensor, "contiguous",
      +[](const Context& context, const Tensor& self, Format memory_format) {
        const MemoryFormat format = read(memory_format).value_or(MemoryFormat::Contiguous);
        return without_gil([&] { return self.contiguous(format, context); });
      },
      "memory_format"_a = nb::none(), "Copies only if the tensor is not so already.");
  def_with_context(tensor, "to", converted, "device"_a = nb::none(), "dtype"_a = nb::none(),
                   "to(dtype), to(device) or to(device, dtype). Copies only if something changes.");
}

template <class Scope, class... First>
void def_comparisons(Scope& scope, const char* second, const First&... first) {
  def_with_context(
      scope, "equal",
      +[](const Context& context, const Tensor& a, const Tensor& b) {
        return without_gil([&] { return equal(a, b, context); });
      },
      first..., nb::arg(second), "Whether the sizes and the exact values are the same.");
  def_with_context(
      scope, "allclose",
      +[](const Context& context, const Tensor& a, const Tensor& b, double rtol, double atol,
          bool equal_nan) {
        return without_gil([&] { return allclose(a, b, rtol, atol, equal_nan, context); });
      },
      first..., nb::arg(second), "rtol"_a = 1e-5, "atol"_a = 1e-8, "equal_nan"_a = false);
}

void bind_comparisons(nb::module_& module, TensorClass& tensor) {
  def_comparisons(module, "b", "a"_a);
  def_comparisons(tensor, "other");
}

void bind_overlap(nb::module_& module) {
  nb::enum_<Overlap>(module, "Overlap", "No and Yes are exact; Unknown means the search gave up.")
      .value("No", Overlap::No)
      .value("Yes", Overlap::Yes)
      .value("Unknown", Overlap::Unknown)
      .def("__bool__", [](Overlap answer) { return answer != Overlap::No; });
  module.def("overlap", overlap, "a"_a, "b"_a, "Whether the two share a byte.")
      .def("internal_overlap", nb::overload_cast<const Tensor&>(internal_overlap), "tensor"_a,
           "Whether two elements of one tensor share an address.")
      .def(
          "internal_overlap",
          [](Like<Dims> sizes, Like<Dims> strides) {
            return internal_overlap(read(sizes), read(strides));
          },
          "sizes"_a, "strides"_a)
      .def("may_have_internal_overlap", nb::overload_cast<const Tensor&>(may_have_internal_overlap),
           "tensor"_a)
      .def(
          "may_have_internal_overlap",
          [](Like<Dims> sizes, Like<Dims> strides) {
            return may_have_internal_overlap(read(sizes), read(strides));
          },
          "sizes"_a, "strides"_a);
}

}  // namespace

void bind_tensor(nb::module_& module, TensorClass& tensor) {
  bind_queries(tensor);
  bind_views(tensor);
  bind_copies(tensor);
  bind_comparisons(module, tensor);
  bind_overlap(module);
  module.def("describe_copy", describe_copy, "dst"_a, "src"_a,
             "How dst.copy_(src) would run, for people to read.");
}

}  // namespace plait::python
