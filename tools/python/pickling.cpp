// Tensors in pickles, and how `copy` treats them.
//
// A strided tensor's state is (spec, device, bytes), with the elements in row-major order. Protocol
// 5 has (spec, device, buffer, axes, whether the buffer was read-only), where the spec describes
// the buffer, and permuting it by the axes gives the tensor.

#include <plait/factories.h>
#include <plait/message.h>
#include <plait/sparse.h>

#include <array>

#include "tools/python/binding.h"

namespace plait::python {
namespace {

constexpr int kFirstProtocolWithBuffers = 5;

/// Lends the memory of a row-major tensor on the CPU by Python's buffer protocol.
struct Memory {
  Tensor tensor;
};

int lend(PyObject* self, Py_buffer* view, int flags) {
  static char no_elements = 0;
  const Tensor& tensor = nb::inst_ptr<Memory>(self)->tensor;
  void* const data = tensor.numel() > 0 ? const_cast<void*>(tensor.data_ptr()) : &no_elements;
  return PyBuffer_FillInfo(view, self, data, static_cast<Py_ssize_t>(tensor.nbytes()),
                           static_cast<int>(tensor.is_read_only()), flags);
}

Tensor row_major_on_host(const Tensor& tensor) {
  return without_gil([&] { return tensor.cpu().contiguous(); });
}

nb::object state_with_bytes(const Tensor& self) {
  if (self.is_sparse())
    return nb::make_tuple(self.indices(), self.values(), to_tuple(self.sizes()));
  const Tensor host = row_major_on_host(self);
  return nb::make_tuple(to_string(self.spec()), to_string(self.device()),
                        nb::bytes(host.data_ptr(), host.nbytes()));
}

nb::object state_with_buffer(const Tensor& self) {
  const Dims order = self.dim_order();
  Dims axes = order;
  for (std::int64_t d = 0; d < self.dim(); ++d) axes[order[d]] = d;
  const Tensor host = row_major_on_host(self.permute(order));
  return nb::make_tuple(to_string(host.spec()), to_string(self.device()),
                        nb::module_::import_("pickle").attr("PickleBuffer")(Memory{host}),
                        to_tuple(axes), host.is_read_only());
}

Reduced reduced(nb::pointer_and_handle<Tensor> self, int protocol) {
  const bool lends = protocol >= kFirstProtocolWithBuffers && !self.p->is_sparse();
  return nb::make_tuple(nb::module_::import_("copyreg").attr("__newobj__"),
                        nb::make_tuple(self.h.type()),
                        lends ? state_with_buffer(*self.p) : state_with_bytes(*self.p));
}

/// uint8, and read-only if the buffer is. It keeps the buffer alive, and from being resized.
Tensor bytes_of(nb::handle buffer) {
  nb::object view = nb::steal(PyMemoryView_FromObject(buffer.ptr()));
  if (!view) throw nb::python_error();
  const Py_buffer& memory = *PyMemoryView_GET_BUFFER(view.ptr());
  if (PyBuffer_IsContiguous(&memory, 'C') == 0) {
    fail(ErrorCode::InvalidArgument, "pickle", "a tensor's buffer must be contiguous");
  }
  const std::shared_ptr<PyObject> owner(view.release().ptr(), [](PyObject* object) {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire held;
    Py_DECREF(object);
  });
  const Tensor bytes = from_blob(memory.buf, {memory.len}, {.dtype = kUInt8, .owner = owner});
  return memory.readonly != 0 ? bytes.as_read_only() : bytes;
}

Tensor elements_of(const Tensor& bytes, const TensorSpec& spec, bool must_copy) {
  if (bytes.nbytes() != spec.nbytes()) {
    fail(ErrorCode::InvalidArgument, "pickle", spec, " needs ", spec.nbytes(), " bytes, not ",
         bytes.nbytes());
  }
  const auto address = reinterpret_cast<std::uintptr_t>(bytes.data_ptr());
  const bool shares = !must_copy && address % element_alignment(spec.dtype) == 0;
  const auto held =
      std::make_shared<Tensor>(shares ? bytes : without_gil([&] { return bytes.clone(); }));
  const Tensor elements = from_blob(const_cast<void*>(held->data_ptr()), spec.sizes,
                                    {.dtype = spec.dtype, .owner = held});
  return bytes.is_read_only() && !must_copy ? elements.as_read_only() : elements;
}

Tensor restored(nb::handle state) {
  if (Tensor indices; nb::try_cast(state[0], indices)) {
    return sparse_coo(indices, nb::cast<Tensor>(state[1]), read(Like<Dims>{nb::object(state[2])}));
  }
  const TensorSpec spec = parse_tensor_spec(nb::cast<std::string>(state[0]));
  const Device device = parse_device(nb::cast<std::string>(state[1]));
  const nb::object buffer = state[2];
  const bool was_lent = nb::len(state) > 3;
  // pickle turns a read-only buffer that it holds itself into `bytes`. Copying those gives what the
  // older protocols give: a tensor that may be written.
  const bool must_copy =
      !was_lent || (nb::cast<bool>(state[4]) && PyBytes_CheckExact(buffer.ptr()));
  Tensor host = elements_of(bytes_of(buffer), spec, must_copy && device.is_cpu());
  if (was_lent) host = host.permute(read(Like<Dims>{nb::object(state[3])}));
  return without_gil([&] { return host.to(device); });
}

}  // namespace

void bind_pickling(nb::module_& module, TensorClass& tensor) {
  static const std::array<PyType_Slot, 2> kSlots = {
      {{Py_bf_getbuffer, reinterpret_cast<void*>(lend)}}};
  const nb::class_<Memory> memory(module, "_Memory", nb::type_slots(kSlots.data()));
  tensor.def("__copy__", [](const Tensor& self) { return self; })
      .def("__deepcopy__",
           [](const Tensor& self, nb::handle /*memo*/) {
             return without_gil([&] { return self.clone(); });
           })
      .def("__getstate__", state_with_bytes)
      .def("__setstate__",
           [](Tensor* self, nb::handle state) { new (self) Tensor(restored(state)); })
      .def("__reduce_ex__", reduced,
           nb::sig("def __reduce_ex__(self, protocol: typing.SupportsIndex, /) -> "
                   "tuple[typing.Any, ...]"));
}

}  // namespace plait::python
