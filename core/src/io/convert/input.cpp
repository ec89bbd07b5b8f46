#include "core/src/io/convert/input.h"

#include <plait/io/file_format.h>
#include <plait/utf8.h>

#include <algorithm>
#include <span>

#include "core/src/io/gguf/header.h"
#include "core/src/io/sorting.h"

namespace plait::detail::conversion {
namespace {

// A chunk is read, converted and written while it is still in the cache.
constexpr std::int64_t kChunkBytes = 8 << 20;
// Rows of a Fortran-order file are scattered all over it, so the more at once, the fewer the reads.
constexpr std::int64_t kFortranChunkBytes = 160 << 20;

Item to_item(const io::GgufEntry& entry) {
  Item item = {entry.name, entry.storage_spec()};
  if (!entry.scalar_type()) item.blocks = std::make_shared<const io::GgufEntry>(entry);
  if (entry.block_format()) item.spec = {kFloat32, entry.sizes};
  return item;
}

}  // namespace

Input::Input(const std::filesystem::path& path) : path_(path) {
  const io::FileFormat format = io::format_from_contents(path);
  if (format == io::FileFormat::Gguf) {
    for (const io::GgufEntry& entry : gguf_.emplace(path).entries())
      items_.push_back(to_item(entry));
    return;
  }
  if (format == io::FileFormat::Npy) {
    items_.push_back({path.stem(), npy_.emplace(path).spec()});
    return;
  }
  add_safetensors(io::SafetensorsFile(path), "");
}

Input::Input(const io::SafetensorsFile& file, std::string_view prefix) {
  add_safetensors(file, prefix);
}

void Input::add_safetensors(const io::SafetensorsFile& file, std::string_view prefix) {
  const auto head = [&](const io::SafetensorsEntry& entry) {
    return std::string_view(entry.name).substr(0, prefix.size());
  };
  const std::vector<io::SafetensorsEntry>& all = safetensors_.emplace(file).entries();
  const std::span entries(std::ranges::lower_bound(all, prefix, {}, head),
                          std::ranges::upper_bound(all, prefix, {}, head));
  items_.reserve(entries.size());
  for (const io::SafetensorsEntry& entry : entries) {
    items_.push_back(
        {entry.name, entry.storage_spec(), entry.scalar_type() ? nullptr : &entry, entry.shard});
  }
}

const io::SafetensorsIndex* Input::index() const {
  if (!safetensors_) return nullptr;
  const std::optional<io::SafetensorsIndex>& index = safetensors_->index();
  return index ? &*index : nullptr;
}

std::vector<std::filesystem::path> Input::files() const {
  if (gguf_) return gguf_->parts();
  std::vector<std::filesystem::path> files = {path_};
  if (index() == nullptr) return files;
  for (const io::SafetensorsShard& shard : index()->shards) {
    files.push_back(path_.parent_path() / shard.path);
  }
  return files;
}

io::Metadata Input::metadata() const {
  if (!gguf_) return safetensors_ ? safetensors_->metadata() : io::Metadata{};
  io::Metadata metadata;
  for (const auto& [key, value] : gguf_->metadata()) {
    std::string text = value.text() != nullptr ? *value.text() : to_string(value);
    if (!value.element_type() && is_utf8(text)) metadata.emplace(key, std::move(text));
  }
  return metadata;
}

io::GgufMetadata Input::gguf_metadata() const {
  if (gguf_) return gguf_->metadata();
  io::Metadata text = metadata();
  text.erase(gguf::kAlignmentKey);  // left from an earlier GGUF file, and no longer a number
  return {text.begin(), text.end()};
}

const Item* Input::find(std::string_view name) const { return find_by_name(items_, name); }

std::int64_t Input::chunk_elements(std::int64_t bytes) const {
  return (npy_ && npy_->is_fortran_order() ? kFortranChunkBytes : kChunkBytes) / bytes;
}

void Input::read(const Item& item, std::int64_t first, const Tensor& part) const {
  if (npy_) npy_->read(first, part);
  if (gguf_) gguf_->read(item.name, first, part);
  if (safetensors_) safetensors_->read(item.name, first, part);
}

}  // namespace plait::detail::conversion
