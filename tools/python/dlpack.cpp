// DLPack as the array API standard carries it: capsules, versions, devices and streams.

#include <nanobind/stl/pair.h>
#include <plait/interop/dlpack.h>
#include <plait/interop/dlpack_abi.h>
#include <plait/message.h>

#include "tools/python/binding.h"
#include "tools/python/errors.h"

namespace plait::python {
namespace {

namespace abi = dlpack;
using IntPair = std::pair<std::int64_t, std::int64_t>;

constexpr const char* kExport = "__dlpack__";
constexpr const char* kImport = "from_dlpack";

// The standard's numbers for CUDA streams. Larger ones, and 2, are CUDA's own handles.
constexpr std::intptr_t kNoSynchronisation = -1;
constexpr std::intptr_t kDefaultStream = 1;

/// A consumer renames the capsule when it takes the tensor over.
template <class Managed>
constexpr bool kIsVersioned = std::is_same_v<Managed, abi::Managed>;
template <class Managed>
constexpr const char* kFreshName = kIsVersioned<Managed> ? "dltensor_versioned" : "dltensor";
template <class Managed>
constexpr const char* kUsedName =
    kIsVersioned<Managed> ? "used_dltensor_versioned" : "used_dltensor";

/// Null unless it is a capsule of that kind which nobody has consumed.
template <class Managed>
Managed* contents(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kFreshName<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kFreshName<Managed>));
}

template <class Managed>
nb::object capsule_of(Managed* managed) {
  PyObject* const capsule = PyCapsule_New(managed, kFreshName<Managed>, [](PyObject* self) {
    const nb::error_scope pending;  // the storage's owner may run Python code
    if (Managed* const unused = contents<Managed>(self)) abi::release(unused);
  });
  if (capsule == nullptr) {
    abi::release(managed);
    throw nb::python_error();
  }
  return nb::steal(capsule);
}

IntPair dlpack_device(const Tensor& tensor) {
  const auto kind = tensor.is_cuda() ? abi::DeviceKind::Cuda : abi::DeviceKind::Cpu;
  return {static_cast<int>(kind), tensor.device().index().value_or(0)};
}

Device requested_device(IntPair place) {
  const auto [kind, index] = place;
  if (kind == static_cast<int>(abi::DeviceKind::Cpu)) return Device::cpu();
  if (kind != static_cast<int>(abi::DeviceKind::Cuda) || index < 0 ||
      index > CudaDevice::kMaxIndex) {
    fail(ErrorCode::Unsupported, kExport, "dl_device (", kind, ", ", index,
         ") is neither the CPU nor a CUDA device");
  }
  return Device::cuda(static_cast<int>(index));
}

std::optional<Stream> consumer_stream(std::optional<std::intptr_t> number, Device device) {
  if (number == kNoSynchronisation) return std::nullopt;
  if (!number) return Stream();
  if (device.is_cpu()) {
    fail(ErrorCode::InvalidArgument, kExport, "the CPU has no streams; pass stream=None");
  }
  if (*number < kDefaultStream) {
    fail(ErrorCode::InvalidArgument, kExport, "stream ", *number,
         " has no meaning; pass 1 for CUDA's default stream");
  }
  if (*number == kDefaultStream) return Stream();
  return Stream::wrap(reinterpret_cast<CUstream_st*>(*number), CudaDevice(*device.index()));
}

/// The standard's `copy`: always, never, or if the device demands it.
Tensor placed(const char* operation, const Tensor& tensor, Device device, std::optional<bool> copy,
              const Context& context) {
  const bool moves = device != tensor.device() && !(device == Device::cuda() && tensor.is_cuda());
  if (moves && copy == false) {
    fail(ErrorCode::InvalidArgument, operation, tensor, " is on ", tensor.device(),
         ", and cannot be on ", device, " with copy=False");
  }
  if (!moves && copy != true) return tensor;
  return without_gil([&] { return moves ? tensor.to(device, context) : tensor.clone(context); });
}

nb::object export_capsule(const Tensor& self, std::optional<std::intptr_t> stream,
                          std::optional<IntPair> max_version, std::optional<IntPair> dl_device,
                          std::optional<bool> copy) {
  const Device device = dl_device ? requested_device(*dl_device) : self.device();
  const DLPackOptions options = {.consumer_stream = consumer_stream(stream, device)};
  const bool copies = copy == true || device != self.device();
  // A copy is made on the default stream, which is then the first consumer.
  const Tensor ready = copies && self.is_cuda() ? from_dlpack(to_dlpack(self)) : self;
  const Tensor tensor = placed(kExport, ready, device, copy, {});
  if (!max_version || max_version->first < abi::kVersion.major) {
    return capsule_of(reinterpret_cast<abi::LegacyManaged*>(to_legacy_dlpack(tensor, options)));
  }
  auto* const managed = reinterpret_cast<abi::Managed*>(to_dlpack(tensor, options));
  if (copies) managed->flags |= abi::kCopiedFlag;
  return capsule_of(managed);
}

/// What a producer is asked for, beside the version.
struct Request {
  Stream stream = {};
  std::optional<bool> copy = {};
  bool on_cpu = false;
};

nb::object request_capsule(nb::handle producer, const Request& request) {
  if (!nb::hasattr(producer, "__dlpack__")) refuse_type("an array that has __dlpack__", producer);
  // PyTorch exports such a view as if it were not negated.
  if (nb::hasattr(producer, "is_neg") && nb::bool_(producer.attr("is_neg")())) {
    fail(ErrorCode::Unsupported, kImport,
         "DLPack cannot carry PyTorch's negative bit; call resolve_neg() first");
  }
  nb::dict keywords;
  if (!request.on_cpu && nb::hasattr(producer, "__dlpack_device__")) {
    const auto kind = static_cast<abi::DeviceKind>(
        nb::cast<int>(nb::int_(nb::object(producer.attr("__dlpack_device__")()[0]))));
    if (kind == abi::DeviceKind::Cuda || kind == abi::DeviceKind::CudaManaged) {
      const auto handle = reinterpret_cast<std::intptr_t>(request.stream.handle());
      keywords["stream"] = handle != 0 ? handle : kDefaultStream;
    }
  }
  const nb::object method = producer.attr("__dlpack__");
  nb::dict newer;
  newer["max_version"] = IntPair(abi::kVersion.major, abi::kVersion.minor);
  if (request.copy) newer["copy"] = *request.copy;
  if (request.on_cpu) newer["dl_device"] = IntPair(static_cast<int>(abi::DeviceKind::Cpu), 0);
  try {
    return method(**newer, **keywords);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return method(**keywords);  // a producer from before DLPack 1.0
}

Tensor consume(nb::handle capsule) {
  if (auto* const managed = contents<abi::Managed>(capsule.ptr())) {
    PyCapsule_SetName(capsule.ptr(), kUsedName<abi::Managed>);
    return from_dlpack(reinterpret_cast<DLManagedTensorVersioned*>(managed));
  }
  if (auto* const managed = contents<abi::LegacyManaged>(capsule.ptr())) {
    PyCapsule_SetName(capsule.ptr(), kUsedName<abi::LegacyManaged>);
    return from_legacy_dlpack(reinterpret_cast<DLManagedTensor*>(managed));
  }
  fail(ErrorCode::InvalidArgument, kImport,
       "this is no DLPack capsule, or one that has been used; export the array again");
}

bool is_numpy_array_of_ml_dtypes(nb::handle source) {
  const nb::object dtype = nb::getattr(source, "dtype", nb::none());
  return nb::hasattr(dtype, "type") && is_from(nb::object(dtype.attr("type")), "ml_dtypes") &&
         nb::hasattr(source, "__array_interface__");
}

/// NumPy does not export these dtypes, but it exports their bits.
Tensor import_ml_dtypes(nb::handle array, const Request& request) {
  const std::optional<ScalarType> dtype = dtype_of(array);
  if (!dtype) {
    fail(ErrorCode::Unsupported, kImport, "plait lacks the dtype ",
         nb::str(nb::getattr(array, "dtype")).c_str(),
         "; convert the array with astype(\"float32\")");
  }
  const nb::object bits = array.attr("view")(join_text("u", element_size(*dtype)));
  return consume(request_capsule(bits, request)).reinterpret(*dtype);
}

Tensor import_tensor(nb::handle source, const Request& request) {
  return throwing_as<ExchangeError>([&] {
    if (PyCapsule_CheckExact(source.ptr())) return consume(source);
    if (is_numpy_array_of_ml_dtypes(source)) return import_ml_dtypes(source, request);
    return consume(request_capsule(source, request));
  });
}

/// Empty if either side refuses to share the memory, as when it is misaligned or on another kind of
/// device.
std::optional<Tensor> try_to_share(nb::handle producer, const Stream& stream) {
  try {
    return import_tensor(producer, {stream});
  } catch (const ExchangeError&) {
    return std::nullopt;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_BufferError)) throw;
    return std::nullopt;
  }
}

/// The producer is asked to copy only what cannot be shared, since not all say when they have.
Tensor import_placed(nb::handle source, std::optional<Device> device, std::optional<bool> copy,
                     const Context& context) {
  std::optional<Tensor> tensor;
  if (nb::isinstance<Tensor>(source)) {
    tensor = nb::cast<Tensor>(source);
  } else if (PyCapsule_CheckExact(source.ptr()) || !copy.value_or(device.has_value())) {
    tensor = import_tensor(source, {context.stream, copy});
  } else {
    tensor = try_to_share(source, context.stream);
  }
  if (!tensor) {
    tensor = import_tensor(source, {context.stream, true, device.has_value()});
    // An older producer ignores the request, and is then refused again; so this is a copy.
    copy = std::nullopt;
  }
  return throwing_as<ExchangeError>(
      [&] { return placed(kImport, *tensor, device.value_or(tensor->device()), copy, context); });
}

}  // namespace

Tensor read(Like<Tensor> tensor, const Stream& stream) {
  return nb::isinstance<Tensor>(tensor.object) ? nb::cast<Tensor>(tensor.object)
                                               : import_tensor(tensor.object, {stream});
}

void bind_dlpack(nb::module_& module, TensorClass& tensor) {
  tensor.def("__dlpack_device__", dlpack_device);
  tensor.def(
      "__dlpack__",
      [](const Tensor& self, std::optional<std::intptr_t> stream,
         std::optional<IntPair> max_version, std::optional<IntPair> dl_device,
         std::optional<bool> copy) {
        return nb::borrow<nb::any>(throwing_as<ExchangeError>(
            [&] { return export_capsule(self, stream, max_version, dl_device, copy); }));
      },
      nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
      "dl_device"_a = nb::none(), "copy"_a = nb::none());
  module.def(
      "from_dlpack",
      [](nb::handle source, std::optional<Like<Device>> device, std::optional<bool> copy,
         const std::optional<Stream>& stream) {
        return import_placed(source, read(device), copy, {.stream = stream.value_or(Stream())});
      },
      "x"_a, nb::kw_only(), "device"_a = nb::none(), "copy"_a = nb::none(), "stream"_a = nb::none(),
      "A tensor over the memory of `x`, an array or a DLPack capsule, which it keeps alive.\n\n"
      "The producer of a CUDA array makes `stream` wait for the work that it has enqueued.");
}

}  // namespace plait::python
