#include "core/src/io/convert/input.h"

#include <plait/io/file_format.h>

#include <algorithm>

namespace plait::detail::conversion {
namespace {

// A chunk is read, converted and written while it is still in the cache.
constexpr std::int64_t kChunkBytes = 8 << 20;
// Rows of a Fortran-order file are scattered all over it, so the more at once, the fewer the reads.
constexpr std::int64_t kFortranChunkBytes = 160 << 20;

}  // namespace

Input::Input(const std::filesystem::path& path) : path_(path) {
  if (io::format_from_contents(path) == io::FileFormat::Npy) {
    items_.push_back({path.stem(), npy_.emplace(path).spec()});
    return;
  }
  const std::vector<io::SafetensorsEntry>& entries = safetensors_.emplace(path).entries();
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

io::Metadata Input::metadata() const {
  return safetensors_ ? safetensors_->metadata() : io::Metadata{};
}

const Item* Input::find(std::string_view name) const {
  const auto found = std::partition_point(items_.begin(), items_.end(),
                                          [&](const Item& item) { return item.name < name; });
  return found != items_.end() && found->name == name ? &*found : nullptr;
}

std::int64_t Input::chunk_elements(std::int64_t bytes) const {
  return (npy_ && npy_->is_fortran_order() ? kFortranChunkBytes : kChunkBytes) / bytes;
}

void Input::read(const Item& item, std::int64_t first, const Tensor& part) const {
  if (npy_) npy_->read(first, part);
  if (safetensors_) safetensors_->read(item.name, first, part);
}

}  // namespace plait::detail::conversion
