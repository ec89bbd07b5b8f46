#include "core/src/io/convert/output.h"

#include <cstdio>
#include <set>

#include "core/src/base/message.h"
#include "core/src/io/safetensors/format.h"

namespace plait::detail::conversion {
namespace {

namespace fs = std::filesystem;
using io::FileFormat;

[[noreturn]] void refuse(const fs::path& path, const std::string& why) {
  fail(ErrorCode::InvalidArgument, "convert", quote_path(path), " ", why);
}

/// An index of the same name keeps the shards' names too; any other names them after itself.
io::SafetensorsIndex output_index(const fs::path& path, const Input& input) {
  io::SafetensorsIndex index = {.shards = {{.metadata = input.metadata()}}};
  if (input.index() != nullptr) {
    index = *input.index();
    if (path.filename() == input.path().filename()) return index;
  }
  std::string stem = path.filename();
  stem.resize(stem.size() - kIndexEnding.size());
  if (stem.ends_with(kShardEnding)) stem.resize(stem.size() - kShardEnding.size());
  for (std::size_t i = 0; i < index.shards.size(); ++i) {
    char number[64];
    std::snprintf(number, sizeof number, "-%05zu-of-%05zu", i + 1, index.shards.size());
    index.shards[i].path = (stem + number).append(kShardEnding);
  }
  return index;
}

/// The input may be replaced as a whole, but never in part.
void check_spares_input(const fs::path& path, const io::SafetensorsIndex& index,
                        const Input& input) {
  const auto real = [](const fs::path& file) {
    std::error_code unreachable;  // the writer will say why
    return fs::weakly_canonical(fs::absolute(file), unreachable);
  };
  std::set<fs::path> inputs;
  for (const fs::path& file : input.files()) inputs.insert(real(file));
  std::set<fs::path> outputs = {real(path)};
  for (const io::SafetensorsShard& shard : index.shards) {
    outputs.insert(real(path.parent_path() / shard.path));
  }
  const std::optional<io::NpyFile>& npy = input.npy();
  if (outputs == inputs && npy && npy->has_trailing_data()) {
    refuse(path, "holds more after its first array, which would be lost; name another file");
  }
  if (outputs == inputs) return;
  for (const fs::path& file : outputs) {
    if (!inputs.contains(file)) continue;
    refuse(path, "would overwrite " + quote(file.filename().native()) +
                     ", which is part of the input; choose another name or folder");
  }
}

std::vector<io::SafetensorsEntry> to_entries(std::vector<Item> items) {
  std::vector<io::SafetensorsEntry> entries;
  entries.reserve(items.size());
  for (Item& item : items) {
    if (item.spec.dtype == kComplex128) {
      fail(ErrorCode::Unsupported, "convert", "safetensors has no complex128; write a .npy file");
    }
    entries.push_back(item.foreign != nullptr
                          ? *item.foreign
                          : io::SafetensorsEntry::of(std::move(item.name), item.spec));
    entries.back().shard = item.shard;
  }
  return entries;
}

std::vector<io::GgufEntry> to_gguf_entries(const std::vector<Item>& items) {
  std::vector<io::GgufEntry> entries;
  entries.reserve(items.size());
  for (const Item& item : items) {
    entries.push_back(item.blocks ? *item.blocks : io::GgufEntry::of(item.name, item.spec));
  }
  return entries;
}

/// The input's, with the keys that describe the tensors brought up to date.
io::GgufMetadata gguf_metadata(const Input& input, const io::ConvertOptions& options) {
  constexpr const char* kFileTypeKey = "general.file_type";
  io::GgufMetadata metadata = input.gguf_metadata();
  if (!options.weights && !options.dtype) return metadata;
  const std::optional<std::uint32_t> type = io::gguf_file_type(options);
  if (metadata.erase(kFileTypeKey) > 0 && type) metadata[kFileTypeKey] = *type;
  if (options.weights) metadata["general.quantization_version"] = std::uint32_t{2};
  return metadata;
}

const TensorSpec& only_spec(const fs::path& path, const std::vector<Item>& items) {
  if (items.size() != 1) {
    refuse(path, "can hold one tensor, and there are " + std::to_string(items.size()) +
                     "; write safetensors, or pick one with --tensor NAME and no --scale");
  }
  if (items[0].foreign != nullptr) {
    refuse(path, "cannot hold the dtype " + quote(items[0].foreign->dtype) + "; write safetensors");
  }
  return items[0].spec;
}

}  // namespace

FileFormat output_format(const fs::path& path, const Input& input) {
  if (path.empty()) refuse(path, "is not a file name");
  if (path == "-") refuse(path, "is not a file, and the output must be one; name it");
  const std::optional<FileFormat> named = io::format_from_name(path);
  if (named == FileFormat::Other) {
    refuse(path,
           "names a format that plait does not write; end it in .safetensors, "
           ".safetensors.index.json, .gguf or .npy");
  }
  if (input.gguf()) return named.value_or(FileFormat::Gguf);
  return named.value_or(input.npy() ? FileFormat::Npy : FileFormat::Safetensors);
}

Output::Output(const fs::path& path, std::vector<Item> items, const Input& input,
               const io::ConvertOptions& options) {
  const FileFormat format = output_format(path, input);
  const io::SafetensorsIndex index =
      format == FileFormat::SafetensorsIndex ? output_index(path, input) : io::SafetensorsIndex{};
  check_spares_input(path, index, input);
  if (format == FileFormat::Npy) {
    npy_.emplace(path, only_spec(path, items));
    return;
  }
  if (format == FileFormat::Gguf) {
    gguf_.emplace(path, to_gguf_entries(items), gguf_metadata(input, options));
    return;
  }
  std::vector<io::SafetensorsEntry> entries = to_entries(std::exchange(items, {}));
  safetensors_ = format == FileFormat::SafetensorsIndex
                     ? io::SafetensorsWriter::sharded(path, std::move(entries), index)
                     : io::SafetensorsWriter(path, std::move(entries), input.metadata());
}

void Output::append(const std::string& name, const Tensor& part) {
  if (npy_) npy_->append(part);
  if (gguf_) gguf_->append(name, part);
  if (safetensors_) safetensors_->append(name, part);
}

void Output::commit() {
  if (npy_) npy_->commit();
  if (gguf_) gguf_->commit();
  if (safetensors_) safetensors_->commit();
}

}  // namespace plait::detail::conversion
