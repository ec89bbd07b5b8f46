#include <plait/io/file_format.h>
#include <plait/io/gguf.h>
#include <plait/io/npy.h>
#include <plait/io/safetensors.h>

#include "cancellation.h"
#include "tensor_map.h"

using namespace plait;
using namespace plait::c;

namespace {

Tensor tensor_in(const io::SafetensorsFile& file, const io::SafetensorsEntry& entry) {
  return file.tensor(entry.name);
}

Tensor tensor_in(const io::GgufFile& file, const io::GgufEntry& entry) {
  return entry.scalar_type() ? file.tensor(entry.name) : file.weight(entry.name).dequantize();
}

template <class File>
TensorMap map_of(const File& file) {
  TensorMap map = {[file](std::size_t index) { return tensor_in(file, file.entries()[index]); }};
  for (const auto& entry : file.entries()) map.add(entry.name);
  return map;
}

TensorMap map_of(const Tensor& tensor) {
  TensorMap map = {[tensor](std::size_t) { return tensor; }};
  map.add("");
  return map;
}

template <class Map>
Map unique(const std::vector<std::pair<std::string, Tensor>>& tensors) {
  Map map;
  for (const auto& [name, tensor] : tensors) {
    if (map.emplace(name, tensor).second) continue;
    refuse(ErrorCode::InvalidArgument, "two tensors are named ", quote(name));
  }
  return map;
}

}  // namespace

plait_status plait_load(const char* path, plait_tensor_map* map) {
  return give(__func__, map, [&] {
    const io::FileFormat format = io::format_from_contents(text_of(path, "path"));
    if (format == io::FileFormat::Npy) return map_of(io::load_npy(path));
    if (format == io::FileFormat::Gguf) return map_of(io::GgufFile(path));
    return map_of(io::SafetensorsFile(path));
  });
}

plait_status plait_save(const char* path, const char* const* names, const plait_tensor* tensors,
                        uint64_t count, const plait_save_options* options) {
  using enum io::FileFormat;
  return guard(__func__, [&] {
    const CallContext context(read_options(options).cancellation);
    const io::FileFormat format = io::format_from_name(text_of(path, "path")).value_or(Safetensors);
    if (format == Safetensors) {
      const auto map = unique<io::TensorMap>(named_tensors(names, tensors, count));
      io::save_safetensors(map, path, {}, context);
    } else if (format == Gguf) {
      const auto map = unique<io::GgufTensors>(named_tensors(names, tensors, count));
      io::save_gguf(map, path, {}, context);
    } else if (format == Npy && count == 1) {
      io::save_npy(*find<Tensor>(required(tensors, "tensors")), path, context);
    } else {
      refuse(ErrorCode::InvalidArgument, quote(path),
             " is the wrong name for these tensors; end it ",
             "with .safetensors or .gguf, or with .npy if there is just one");
    }
  });
}
