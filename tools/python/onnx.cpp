#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <plait/message.h>
#include <plait/onnx/model.h>

#include "tools/python/by_reference.h"

namespace plait::python {
namespace {

using onnx::Model;
using onnx::OperatorCount;
using onnx::Summary;
using onnx::ValueInfo;
using TensorDict = nb::typed<nb::dict, nb::str, Tensor>;
using Shape = std::vector<std::optional<std::variant<std::int64_t, std::string>>>;

Object<Model> load(const std::variant<nb::bytes, nb::bytearray, std::filesystem::path>& source,
                   std::optional<Like<Device>> device, bool optimize) {
  const onnx::LoadOptions options = {read(device).value_or(Device::cpu()), optimize};
  Signals signals;
  const Context context = {.cancellation = &signals};
  if (const auto* const path = std::get_if<std::filesystem::path>(&source)) {
    nb::dict given;
    if (!options.device.is_cpu()) given["device"] = to_string(options.device);
    given["optimize"] = optimize;
    return loaded_from(*path, given, [&] {
      return without_gil([&] { return Model::load(*path, options, context); });
    });
  }
  // Another thread could resize a bytearray.
  const nb::bytes bytes =
      source.index() == 0 ? std::get<0>(source) : nb::bytes(std::get<1>(source));
  const std::span view(static_cast<const std::byte*>(bytes.data()), bytes.size());
  return nb::cast(without_gil([&] { return Model::load(view, options, context); }));
}

onnx::Outputs run(const Model& model, Like<NamedTensors> given, onnx::RunOptions options) {
  if (!nb::hasattr(given.object, "items")) refuse_type("a dict of tensors", given.object);
  std::vector<onnx::NamedTensor> inputs;
  for (const nb::handle item : given.object.attr("items")()) {
    const nb::object name = item[0];
    const nb::object array = item[1];
    if (!nb::isinstance<nb::str>(name)) refuse_type("text as an input's name", name);
    inputs.emplace_back(nb::cast<std::string>(name),
                        read(Like<Tensor>{array}, options.context.stream));
  }
  Signals signals;
  options.context.cancellation = &signals;
  return without_gil([&] { return model.run(inputs, options); });
}

std::optional<Shape> shape_of(const ValueInfo& info) {
  if (!info.shape) return std::nullopt;
  Shape shape;
  for (const onnx::Extent& extent : *info.shape) {
    auto& entry = shape.emplace_back();
    if (!extent.name.empty()) entry = extent.name;
    if (extent.size) entry = *extent.size;
  }
  return shape;
}

void bind_summary(nb::module_& module) {
  nb::class_<ValueInfo>(module, "ValueInfo", "What a graph declares of an input or an output.")
      .def_ro("name", &ValueInfo::name)
      .def_ro("dtype", &ValueInfo::dtype)
      .def_prop_ro("shape", shape_of, "For each axis a size, the name of a free one, or None.")
      .def("__repr__",
           [](const ValueInfo& self) { return join_text(quote(self.name), " ", self); });
  nb::class_<OperatorCount>(module, "OperatorCount")
      .def_ro("name", &OperatorCount::name)
      .def_ro("count", &OperatorCount::count)
      .def_ro("seconds", &OperatorCount::seconds, "Only in a profile.")
      .def("__repr__",
           [](const OperatorCount& self) { return join_text(self.count, " x ", self.name); });
  nb::class_<Summary>(module, "Summary")
      .def_ro("producer", &Summary::producer)
      .def_ro("opset", &Summary::opset)
      .def_ro("inputs", &Summary::inputs)
      .def_ro("outputs", &Summary::outputs)
      .def_ro("metadata", &Summary::metadata)
      .def_ro("operators", &Summary::operators)
      .def_ro("unsupported", &Summary::unsupported, "What keeps it from loading.");
  module.def("inspect", &onnx::inspect, "path"_a, WithoutGil(),
             "Reads no weights, and works on a graph that cannot be loaded.");
  module.def("supported_operators", &onnx::supported_operators);
}

}  // namespace

void bind_onnx(nb::module_& module) {
  nb::module_ graphs = module.def_submodule("onnx", "Loading and running ONNX files.");
  bind_summary(graphs);
  class_by_reference<Model>(graphs, "Model",
                            "A graph with its weights. Threads may run one at once.")
      .def_static("load", load, "source"_a, "device"_a = nb::none(), nb::kw_only(),
                  "optimize"_a = true, "From a path, or from the bytes of a file.")
      .def_prop_ro("summary", &Model::summary)
      .def_prop_ro("inputs", &Model::inputs)
      .def_prop_ro("outputs", &Model::outputs)
      .def_prop_ro("device", &Model::device)
      .def_prop_ro("external_files", &Model::external_files,
                   "The other files that it has weights from, relative to its folder.")
      .def(
          "run",
          [](const Model& self, Like<NamedTensors> inputs, std::optional<std::uint64_t> seed,
             const std::optional<Stream>& stream) {
            TensorDict outputs;
            for (const auto& [name, x] : run(self, inputs, {{stream.value_or(Stream())}, seed})) {
              outputs[nb::cast(name)] = x;
            }
            return outputs;
          },
          "inputs"_a, nb::kw_only(), "seed"_a = nb::none(), "stream"_a = nb::none(),
          "The outputs by name, in the graph's order.")
      .def(
          "profile",
          [](const Model& self, Like<NamedTensors> inputs) {
            std::vector<OperatorCount> times;
            run(self, inputs, {.profile = &times});
            return times;
          },
          "inputs"_a, "Runs it, and gives the time of each operator, the longest first.");
}

}  // namespace plait::python
