// plait.load, plait.save and plait.io.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <plait/io/file_format.h>
#include <plait/io/npy.h>
#include <plait/io/safetensors.h>
#include <plait/message.h>

#include <algorithm>

#include "tools/python/binding.h"

namespace plait::python {
namespace {

using Path = std::filesystem::path;

nb::any load(const Path& path) {
  using Contents = std::variant<Tensor, io::TensorMap>;
  return nb::borrow<nb::any>(nb::cast(without_gil([&] {
    return io::is_npy(path) ? Contents(io::load_npy(path)) : Contents(io::load_safetensors(path));
  })));
}

std::string read_text(const char* expected, nb::handle text) {
  std::string result;
  if (!nb::try_cast(text, result)) refuse_type(expected, text);
  return result;
}

void save_many(const Context& context, Like<NamedTensors> arrays, const Path& path,
               std::optional<Like<NamedText>> metadata) {
  if (!nb::hasattr(arrays.object, "items")) refuse_type("a dict of tensors", arrays.object);
  io::TensorMap tensors;
  for (const nb::handle item : arrays.object.attr("items")()) {
    const nb::object array = item[1];
    tensors[read_text("Unicode text as a tensor's name", item[0])] =
        read(Like<Tensor>{array}, context.stream);
  }
  io::Metadata text;
  if (metadata) {
    if (!nb::hasattr(metadata->object, "items"))
      refuse_type("a dict as metadata", metadata->object);
    for (const nb::handle item : metadata->object.attr("items")()) {
      text[read_text("Unicode text as a key of metadata", item[0])] =
          read_text("Unicode text as a value of metadata", item[1]);
    }
  }
  without_gil([&] { io::save_safetensors(tensors, path, text, context); });
}

void save_one(const Context& context, Like<Tensor> array, const Path& path) {
  const Tensor tensor = read(array, context.stream);
  without_gil([&] { io::save_npy(tensor, path, context); });
}

/// The object decides the format. A name that promises another is refused, as no other reader would
/// open the file.
void save(const Context& context, Like<Saveable> saved, const Path& path,
          std::optional<Like<NamedText>> metadata) {
  const std::string suffix = path.extension().string();
  const std::optional<io::FileFormat> promised = io::format_from_name(path);
  if (nb::hasattr(saved.object, "items")) {
    if (promised && promised != io::FileFormat::Safetensors) {
      fail(ErrorCode::InvalidArgument, "save", "a dict is written as one safetensors file, not as ",
           suffix, "; name it .safetensors");
    }
    return save_many(context, {saved.object}, path, metadata);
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
      .def("bytes", &SafetensorsFile::bytes, "name"_a, WithoutGil(),
           "The same data as uint8, whatever its dtype.");
  nb::class_<NpyFile>(module, "NpyFile", "An open file; only the header is read.")
      .def(nb::init<const Path&>(), "path"_a, WithoutGil())
      .def("spec", &NpyFile::spec)
      .def("is_fortran_order", &NpyFile::is_fortran_order)
      .def("is_big_endian", &NpyFile::is_big_endian)
      .def("tensor", &NpyFile::tensor, WithoutGil());
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def(
      "load", load, "path"_a,
      "A dict of tensors from a safetensors file or index, or one tensor from a .npy file.\n\n"
      "The contents decide which. The tensors are read-only views of the mapped file.");
  def_with_context(module, "save", save, "obj"_a, "path"_a, "metadata"_a = nb::none(),
                   "Writes a dict as safetensors, or one tensor as .npy, whole or not at all.");

  nb::module_ files = module.def_submodule("io", "The file formats, one by one.");
  bind_readers(files);
  files.def("is_npy", io::is_npy, "path"_a, WithoutGil());
  files.def("load_npy", io::load_npy, "path"_a, WithoutGil());
  files.def("load_safetensors", io::load_safetensors, "path"_a, WithoutGil());
  def_with_context(files, "save_npy", save_one, "tensor"_a, "path"_a);
  def_with_context(files, "save_safetensors", save_many, "tensors"_a, "path"_a,
                   "metadata"_a = nb::none());
}

}  // namespace plait::python
