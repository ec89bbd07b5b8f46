// plait.load, plait.save and plait.io.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <plait/io/file_format.h>
#include <plait/io/gguf.h>
#include <plait/io/npy.h>
#include <plait/io/safetensors.h>
#include <plait/message.h>

#include "tools/python/binding.h"
#include "tools/python/gguf_metadata.h"

namespace plait::python {
namespace {

using Path = std::filesystem::path;

nb::any load(const Path& path) {
  using Contents = std::variant<Tensor, io::TensorMap, io::GgufTensors>;
  return nb::borrow<nb::any>(nb::cast(without_gil([&] {
    const io::FileFormat format = io::format_from_contents(path);
    if (format == io::FileFormat::Npy) return Contents(io::load_npy(path));
    if (format == io::FileFormat::Gguf) return Contents(io::load_gguf(path));
    return Contents(io::load_safetensors(path));
  })));
}

std::string read_text(const char* expected, nb::handle text) {
  std::string result;
  if (!nb::try_cast(text, result)) refuse_type(expected, text);
  return result;
}

/// A dict whose keys are text, with each value as `read_value` reads it.
template <class Map, class Read>
Map read_dict(const char* expected, nb::handle dict, const Read& read_value) {
  if (!nb::hasattr(dict, "items")) refuse_type(expected, dict);
  Map map;
  for (const nb::handle item : dict.attr("items")()) {
    const nb::object value = item[1];
    map[read_text("Unicode text as a name or a key", item[0])] = read_value(value);
  }
  return map;
}

void save_many(const Context& context, Like<NamedTensors> arrays, const Path& path,
               std::optional<Like<NamedText>> metadata) {
  const auto tensors =
      read_dict<io::TensorMap>("a dict of tensors", arrays.object, [&](nb::handle array) {
        if (nb::isinstance<nn::Weight>(array)) {
          fail(ErrorCode::InvalidArgument, "save", "safetensors cannot hold the weight ",
               nb::cast<const nn::Weight&>(array), "; dequantize() it, or write a .gguf");
        }
        return read(Like<Tensor>{array}, context.stream);
      });
  io::Metadata text;
  if (metadata) {
    text = read_dict<io::Metadata>("a dict as metadata", metadata->object, [](nb::handle value) {
      return read_text("Unicode text as a value of metadata", value);
    });
  }
  without_gil([&] { io::save_safetensors(tensors, path, text, context); });
}

void save_gguf(const Context& context, Like<NamedWeights> arrays, const Path& path,
               std::optional<Like<NamedValues>> metadata) {
  const auto tensors = read_dict<io::GgufTensors>(
      "a dict of tensors", arrays.object, [&](nb::handle array) -> io::GgufTensors::mapped_type {
        if (nb::isinstance<nn::Weight>(array)) return nb::cast<nn::Weight>(array);
        return read(Like<Tensor>{array}, context.stream);
      });
  io::GgufMetadata values;
  if (metadata) {
    values = read_dict<io::GgufMetadata>("a dict as metadata", metadata->object, read_gguf_value);
  }
  without_gil([&] { io::save_gguf(tensors, path, values, context); });
}

void save_one(const Context& context, Like<Tensor> array, const Path& path) {
  const Tensor tensor = read(array, context.stream);
  without_gil([&] { io::save_npy(tensor, path, context); });
}

/// The object decides the format, unless the name asks for GGUF. A name that promises another is
/// refused, as no other reader would open the file.
void save(const Context& context, Like<Saveable> saved, const Path& path,
          std::optional<Like<NamedValues>> metadata) {
  const std::string suffix = path.extension().string();
  const std::optional<io::FileFormat> promised = io::format_from_name(path);
  if (nb::hasattr(saved.object, "items")) {
    if (promised == io::FileFormat::Gguf) return save_gguf(context, {saved.object}, path, metadata);
    if (promised && promised != io::FileFormat::Safetensors) {
      fail(ErrorCode::InvalidArgument, "save", "a dict is written as one safetensors file, not as ",
           suffix, "; name it .safetensors or .gguf");
    }
    return save_many(context, {saved.object}, path,
                     metadata ? std::optional(Like<NamedText>{metadata->object}) : std::nullopt);
  }
  if (promised == io::FileFormat::Safetensors || (metadata && nb::bool_(metadata->object))) {
    fail(ErrorCode::InvalidArgument, "save",
         "one tensor is written as .npy, which has no names or metadata; for safetensors pass "
         "{\"name\": tensor}");
  }
  if (promised && promised != io::FileFormat::Npy) {
    fail(ErrorCode::InvalidArgument, "save", "one tensor is written as .npy, not as ", suffix,
         "; name it .npy");
  }
  save_one(context, {saved.object}, path);
}

void bind_readers(nb::module_& module) {
  using io::NpyFile;
  using io::SafetensorsEntry;
  using io::SafetensorsFile;
  nb::class_<SafetensorsEntry>(module, "SafetensorsEntry", "What a file says about one tensor.")
      .def_ro("name", &SafetensorsEntry::name)
      .def_ro("dtype", &SafetensorsEntry::dtype, "As the format spells it: F32, F8_E4M3.")
      .def_prop_ro("sizes", [](const SafetensorsEntry& self) { return to_tuple(self.sizes); })
      .def_ro("nbytes", &SafetensorsEntry::nbytes)
      .def("scalar_type", &SafetensorsEntry::scalar_type, "None for a dtype that plait lacks.");
  nb::class_<SafetensorsFile>(module, "SafetensorsFile",
                              "An open file, or an index with its shards; only headers are read.")
      .def(nb::init<const Path&>(), "path"_a, WithoutGil())
      .def(
          "entries", [](const SafetensorsFile& self) { return self.entries(); },
          "In order of name.")
      .def("metadata", [](const SafetensorsFile& self) { return self.metadata(); })
      .def("tensor", &SafetensorsFile::tensor, "name"_a, WithoutGil(),
           "A read-only view of the mapped file.")
      .def("weight", &SafetensorsFile::weight, "name"_a, "is_transposed"_a = false, WithoutGil(),
           "The same for a matrix of floats, or of float8 or int8 with its scales.")
      .def("bytes", &SafetensorsFile::bytes, "name"_a, WithoutGil(),
           "The same data as uint8, whatever its dtype.");
  nb::class_<NpyFile>(module, "NpyFile", "An open file; only the header is read.")
      .def(nb::init<const Path&>(), "path"_a, WithoutGil())
      .def("spec", &NpyFile::spec)
      .def("is_fortran_order", &NpyFile::is_fortran_order)
      .def("is_big_endian", &NpyFile::is_big_endian)
      .def("tensor", &NpyFile::tensor, WithoutGil());
}

nb::typed<nb::dict, nb::str, nb::any> gguf_metadata(const io::GgufFile& file, bool typed) {
  nb::dict metadata;
  for (const auto& [key, value] : file.metadata()) {
    metadata[nb::cast(key)] = typed ? nb::cast(value, nb::rv_policy::copy) : to_python(value);
  }
  return metadata;
}

void bind_gguf_reader(nb::module_& module) {
  using io::GgufEntry;
  using io::GgufFile;
  nb::class_<GgufEntry>(module, "GgufEntry", "What a file says about one tensor.")
      .def_ro("name", &GgufEntry::name)
      .def_ro("type", &GgufEntry::type, "As the format spells it: F32, Q4_K.")
      .def_prop_ro(
          "sizes", [](const GgufEntry& self) { return to_tuple(self.sizes); }, "Outermost first.")
      .def_ro("nbytes", &GgufEntry::nbytes)
      .def("scalar_type", &GgufEntry::scalar_type, "None for a block format.");
  nb::class_<GgufFile>(module, "GgufFile",
                       "An open file, or all the parts of a split one; only headers are read.")
      .def(nb::init<const Path&>(), "path"_a, WithoutGil())
      .def(
          "entries", [](const GgufFile& self) { return self.entries(); }, "In order of name.")
      .def("metadata", gguf_metadata, nb::kw_only(), "typed"_a = false,
           "Python's values; or if `typed`, GgufValues, which are saved exactly as they were.")
      .def("parts", &GgufFile::parts)
      .def("tensor", &GgufFile::tensor, "name"_a, WithoutGil(),
           "A read-only view of the mapped file, for a plain type.")
      .def("weight", &GgufFile::weight, "name"_a, WithoutGil(),
           "The same for a block format or a matrix of floats.")
      .def("bytes", &GgufFile::bytes, "name"_a, WithoutGil(),
           "The same data as uint8, whatever its type.");
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def(
      "load", load, "path"_a,
      "A dict of tensors from safetensors, an index or GGUF, or one tensor from a .npy file.\n\n"
      "The contents decide which. The tensors are read-only views of the mapped file. GGUF's block "
      "formats come as nn.Weights.");
  def_with_context(
      module, "save", save, "obj"_a, "path"_a, "metadata"_a = nb::none(),
      "Writes a dict as safetensors or .gguf, or one tensor as .npy, whole or not at all.");

  nb::module_ files = module.def_submodule("io", "The file formats, one by one.");
  bind_readers(files);
  bind_gguf_value(files);
  bind_gguf_reader(files);
  files.def("is_npy", io::is_npy, "path"_a, WithoutGil());
  files.def("load_gguf", io::load_gguf, "path"_a, WithoutGil());
  files.def("load_npy", io::load_npy, "path"_a, WithoutGil());
  files.def("load_safetensors", io::load_safetensors, "path"_a, WithoutGil());
  def_with_context(files, "save_gguf", save_gguf, "tensors"_a, "path"_a, "metadata"_a = nb::none());
  def_with_context(files, "save_npy", save_one, "tensor"_a, "path"_a);
  def_with_context(files, "save_safetensors", save_many, "tensors"_a, "path"_a,
                   "metadata"_a = nb::none());
}

}  // namespace plait::python
