// Streams, events and plait.cu.

#include <plait/cu.h>
#include <plait/message.h>

#include "tools/python/binding.h"

namespace plait::python {
namespace {

using MaybeDevice = std::optional<Like<Device>>;

/// None and a bare `cuda` mean the current GPU.
CudaDevice read_gpu(const char* operation, const MaybeDevice& argument) {
  const Device device = read(argument).value_or(Device::cuda());
  if (!device.is_cuda()) {
    fail(ErrorCode::InvalidArgument, operation, "it needs a CUDA device, not ", device);
  }
  return device.index() ? CudaDevice(*device.index()) : cu::current_device();
}

std::uintptr_t handle_of(const Stream& stream) {
  return reinterpret_cast<std::uintptr_t>(stream.handle());
}

void bind_stream_and_event(nb::module_& module) {
  nb::class_<Event>(module, "Event", "A point in a stream, made by Stream.record.")
      .def("is_reached", &Event::is_reached,
           "Whether the work before it has finished. Never blocks.")
      .def("synchronize", &Event::synchronize, WithoutGil())
      .def("milliseconds_since", &Event::milliseconds_since, "start"_a, WithoutGil(),
           "Waits for both events, which must have been recorded with timing=True.");

  nb::class_<Stream>(module, "Stream", "A queue of work on a GPU. Work on the CPU ignores it.")
      .def(nb::init<>(), "CUDA's default stream; Stream.create makes a new one.")
      .def_static(
          "create",
          [](MaybeDevice device) { return Stream::create(read_gpu("Stream.create", device)); },
          "device"_a = nb::none())
      .def_static(
          "wrap",
          [](std::uintptr_t handle, MaybeDevice device) {
            return Stream::wrap(reinterpret_cast<CUstream_st*>(handle),
                                read_gpu("Stream.wrap", device));
          },
          "handle"_a, "device"_a = nb::none(),
          "Another library's cudaStream_t, which must outlive the tensors used on it.")
      .def_prop_ro("handle", handle_of, "The cudaStream_t; 0 for the default stream.")
      .def_prop_ro("device",
                   [](const Stream& self) { return std::optional<Device>(self.device()); })
      .def("synchronize", &Stream::synchronize, WithoutGil())
      .def(
          "record", [](const Stream& self, bool timing) { return self.record({.timing = timing}); },
          nb::kw_only(), "timing"_a = false, "Marks the end of the work enqueued so far.")
      .def("wait", nb::overload_cast<const Event&>(&Stream::wait, nb::const_), "event"_a,
           "Makes work enqueued from now on wait. The host does not block.")
      .def("wait", nb::overload_cast<const Stream&>(&Stream::wait, nb::const_), "other"_a)
      .def(
          "__eq__", [](const Stream& a, const Stream& b) { return a == b; }, nb::is_operator(),
          nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", handle_of);
}

void bind_cu(nb::module_& module) {
  using cu::DeviceProperties;
  nb::class_<DeviceProperties>(module, "DeviceProperties")
      .def_ro("name", &DeviceProperties::name)
      .def_ro("compute_capability", &DeviceProperties::compute_capability, "90 for 9.0.")
      .def_ro("multiprocessors", &DeviceProperties::multiprocessors)
      .def_ro("memory_bytes", &DeviceProperties::memory_bytes)
      .def_ro("l2_cache_bytes", &DeviceProperties::l2_cache_bytes);

  const auto def_for_gpu = [&](const char* name, auto function) {
    module.def(
        name,
        [name, function](MaybeDevice device) {
          const CudaDevice gpu = read_gpu(name, device);
          return without_gil([&] { return function(gpu); });
        },
        "device"_a = nb::none());
  };
  def_for_gpu("device_properties", cu::device_properties);
  def_for_gpu("synchronize", cu::synchronize);
  def_for_gpu("allocator", cu::allocator);
  module.def("device_count", cu::device_count, "0 in a CPU-only build, and with no driver or GPU.")
      .def("unavailable_reason", cu::unavailable_reason, "Why device_count() is 0.")
      .def("current_device", [] { return Device(cu::current_device()); })
      .def("pinned_allocator", cu::pinned_allocator, "Page-locked host memory.")
      .def("is_pinned", cu::is_pinned, "tensor"_a)
      .def("record_stream", cu::record_stream, "tensor"_a, "stream"_a,
           "Keeps the tensor's memory from being reused while `stream` may still be using it.");
}

}  // namespace

void bind_streams(nb::module_& module) {
  bind_stream_and_event(module);
  nb::module_ cuda_only = module.def_submodule("cu", "What only makes sense for CUDA.");
  bind_cu(cuda_only);
}

}  // namespace plait::python
