#include "core/src/io/convert/output.h"

#include <cstdio>
#include <set>

#include "core/src/base/message.h"
#include "core/src/io/commit_lock.h"
#include "core/src/io/safetensors/format.h"

namespace plait::detail::conversion {
namespace {

namespace fs = std::filesystem;
using io::FileFormat;

[[noreturn]] void refuse(const fs::path& path, const std::string& why) {
  fail(ErrorCode::InvalidArgument, "convert", quote_path(path), " ", why);
}

/// `model-` for `model.safetensors.index.json`.
std::string shard_prefix(const fs::path& index) {
  std::string stem = index.filename();
  stem.resize(stem.size() - kIndexEnding.size());
  if (stem.ends_with(kShardEnding)) stem.resize(stem.size() - kShardEnding.size());
  return stem + '-';
}

/// Fills the shards in the order of the items, and returns their number.
std::size_t assign_shards(std::vector<Item>& items, std::int64_t max_size) {
  std::size_t shard = 0;
  std::int64_t filled = 0;
  for (Item& item : items) {
    const auto size = static_cast<std::int64_t>(item.stored_spec().nbytes());
    if (filled > 0 && size > 0 && size > max_size - filled) {
      ++shard;
      filled = 0;
    }
    item.shard = shard;
    filled += size;
  }
  return shard + 1;
}

/// The same shards under an index of the same name keep their names; any others are named after it.
io::SafetensorsIndex output_index(const fs::path& path, const Input& input,
                                  std::vector<Item>& items, std::optional<std::int64_t> max_size) {
  io::SafetensorsIndex index = {.shards = {{.metadata = input.metadata()}}};
  if (input.index() != nullptr) {
    index = *input.index();
    if (!max_size && path.filename() == input.path().filename()) return index;
  }
  if (max_size) index.shards.assign(assign_shards(items, *max_size), {{}, input.metadata()});
  for (std::size_t i = 0; i < index.shards.size(); ++i) {
    char number[64];
    std::snprintf(number, sizeof number, "%05zu-of-%05zu", i + 1, index.shards.size());
    index.shards[i].path = (shard_prefix(path) + number).append(kShardEnding);
  }
  return index;
}

/// The shards that the index at `path` lists, and that are named after it: no other index is likely
/// to need those. Empty if it does not open.
std::optional<std::set<fs::path>> own_shards(const fs::path& path) try {
  std::set<fs::path> shards;
  const io::SafetensorsIndex index =
      io::SafetensorsFile(path).index().value_or(io::SafetensorsIndex());
  for (const io::SafetensorsShard& shard : index.shards) {
    if (shard.path.native().starts_with(shard_prefix(path))) {
      shards.insert(path.parent_path() / shard.path);
    }
  }
  return shards;
} catch (const Error&) {
  return std::nullopt;
}

fs::path real(const fs::path& file) {
  std::error_code unreachable;  // the writer will say why
  return fs::weakly_canonical(fs::absolute(file), unreachable);
}

std::set<fs::path> real_files(const Input& input) {
  std::set<fs::path> files;
  for (const fs::path& file : input.files()) files.insert(real(file));
  return files;
}

/// The input may be replaced as a whole, but never in part.
void check_spares_input(const fs::path& path, const io::SafetensorsIndex& index,
                        const Input& input) {
  const std::set<fs::path> inputs = real_files(input);
  std::set<fs::path> outputs = {real(path)};
  for (const io::SafetensorsShard& shard : index.shards) {
    outputs.insert(real(path.parent_path() / shard.path));
  }
  const std::optional<io::NpyFile>& npy = input.npy();
  if (outputs == inputs && npy && npy->has_trailing_data()) {
    refuse(path, "holds more after its first array, which would be lost; name another file");
  }
  const bool replaces_index = input.index() != nullptr && real(path) == real(input.path());
  if (outputs == inputs || (replaces_index && !index.shards.empty())) return;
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
  io::SafetensorsIndex index;
  if (format == FileFormat::SafetensorsIndex) {
    index = output_index(path, input, items, options.max_shard_size);
    index_ = fs::absolute(path);
    old_shards_ = own_shards(index_).value_or(old_shards_);
    if (real(path) != real(input.path())) {
      const std::set<fs::path> inputs = real_files(input);
      std::erase_if(old_shards_, [&](const fs::path& old) { return inputs.contains(real(old)); });
    }
  } else if (options.max_shard_size) {
    refuse(path, "is one file, and --max-shard-size needs shards; end it in .index.json");
  }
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
  if (!old_shards_.empty()) remove_stale_shards();
}

void Output::remove_stale_shards() const {
  // Another writer may since have put shards of the old names in place.
  const CommitLock lock(real(index_).parent_path());
  const std::set<fs::path> in_use = own_shards(index_).value_or(old_shards_);
  for (const fs::path& shard : old_shards_) {
    if (!in_use.contains(shard)) unlink(shard.c_str());
  }
}

}  // namespace plait::detail::conversion
