#include "tools/cli/checkpoint.h"

#include <plait/error.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <fstream>
#include <set>
#include <stdexcept>

#include "tools/cli/text.h"

#include "core/src/io/other_endings.h"

namespace plait::cli {
namespace {

namespace fs = std::filesystem;

// A chunk is read, converted and written while it is still in the cache.
constexpr std::int64_t kChunkBytes = 8 << 20;
// Rows of a Fortran-order file are scattered all over it, so the more at once, the fewer the reads.
constexpr std::int64_t kFortranChunkBytes = 160 << 20;

constexpr std::string_view kIndexEnding = ".index.json";
constexpr std::string_view kShardEnding = ".safetensors";

[[noreturn]] void refuse(const fs::path& path, const std::string& why) {
  throw std::runtime_error("convert: " + quote(path.native()) + " " + why);
}

std::variant<io::SafetensorsFile, io::NpyFile> open_either(const fs::path& path) {
  if (io::is_npy(path)) return io::NpyFile(path);
  try {
    return io::SafetensorsFile(path);
  } catch (const Error&) {
    if (path.extension() != ".npy") throw;
    return io::NpyFile(path);  // throws too, about the format that the user expects
  }
}

enum class Format { Safetensors, Index, Npy };

Format output_format(const fs::path& path, const Input& input) {
  std::string name = path.filename();
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (name.ends_with(kShardEnding)) return Format::Safetensors;
  if (name.ends_with(kIndexEnding)) return Format::Index;
  if (name.ends_with(".npy")) return Format::Npy;
  if (path == "-") refuse(path, "is not a file, and the output must be one; name it");
  for (const std::string_view ending : detail::kOtherEndings) {
    if (!name.ends_with(ending)) continue;
    refuse(path,
           "names a format that plait does not write; end it in .safetensors, "
           ".safetensors.index.json or .npy");
  }
  return input.npy() != nullptr ? Format::Npy : Format::Safetensors;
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

/// numpy.save can add arrays to an open file, of which NpyFile shows only the first.
bool has_further_arrays(const Input& input) {
  if (input.npy() == nullptr) return false;
  struct {
    char magic[6];
    char version[2];
    std::uint32_t length;  // of the rest of the header; only 16 bits of it in version 1
  } start = {};
  std::ifstream(input.path(), std::ios::binary).read(reinterpret_cast<char*>(&start), sizeof start);
  const std::size_t header =
      start.version[0] == 1 ? 10 + (start.length & 0xffff) : 12 + start.length;
  return fs::file_size(input.path()) > header + input.npy()->spec().nbytes();
}

/// The input may be replaced as a whole, but never in part.
void check_spares_input(const fs::path& path, const io::SafetensorsIndex& index,
                        const Input& input) {
  const auto real = [](const fs::path& file) {
    std::error_code unreachable;  // the writer will say why
    return fs::weakly_canonical(fs::absolute(file), unreachable);
  };
  std::set<fs::path> inputs = {real(input.path())};
  if (input.index() != nullptr) {
    for (const io::SafetensorsShard& shard : input.index()->shards) {
      inputs.insert(real(input.path().parent_path() / shard.path));
    }
  }
  std::set<fs::path> outputs = {real(path)};
  for (const io::SafetensorsShard& shard : index.shards) {
    outputs.insert(real(path.parent_path() / shard.path));
  }
  if (outputs == inputs && has_further_arrays(input)) {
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
      throw std::runtime_error("convert: safetensors has no complex128; write a .npy file");
    }
    entries.push_back(item.foreign != nullptr
                          ? *item.foreign
                          : io::SafetensorsEntry::of(std::move(item.name), item.spec));
    entries.back().shard = item.shard;
  }
  return entries;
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

Input::Input(const fs::path& path) : path_(path), file_(open_either(path)) {}

std::size_t Input::size() const { return npy() != nullptr ? 1 : safetensors()->entries().size(); }

Item Input::item(std::size_t position) const {
  if (npy() != nullptr) return {path_.stem(), npy()->spec()};
  const io::SafetensorsEntry& entry = safetensors()->entries()[position];
  return {entry.name, entry.storage_spec(), entry.scalar_type() ? nullptr : &entry, entry.shard};
}

bool Input::contains(const std::string& name) const {
  return npy() != nullptr ? name == path_.stem() : safetensors()->find(name) != nullptr;
}

const io::Metadata& Input::metadata() const {
  static const io::Metadata none;
  return npy() != nullptr ? none : safetensors()->metadata();
}

const io::SafetensorsIndex* Input::index() const {
  if (npy() != nullptr) return nullptr;
  const std::optional<io::SafetensorsIndex>& index = safetensors()->index();
  return index ? &*index : nullptr;
}

std::int64_t Input::chunk_elements(std::int64_t bytes) const {
  return (npy() != nullptr && npy()->is_fortran_order() ? kFortranChunkBytes : kChunkBytes) / bytes;
}

void Input::read(const Item& item, std::int64_t first, const Tensor& part) const {
  if (npy() != nullptr) return npy()->read(first, part);
  safetensors()->read(item.name, first, part);
}

Output::Output(const fs::path& path, std::vector<Item> items, const Input& input) {
  if (path.empty()) refuse(path, "is not a file name");
  const Format format = output_format(path, input);
  const io::SafetensorsIndex index =
      format == Format::Index ? output_index(path, input) : io::SafetensorsIndex{};
  check_spares_input(path, index, input);
  if (format == Format::Npy) {
    npy_.emplace(path, only_spec(path, items));
    return;
  }
  std::vector<io::SafetensorsEntry> entries = to_entries(std::exchange(items, {}));
  safetensors_ = format == Format::Index
                     ? io::SafetensorsWriter::sharded(path, std::move(entries), index)
                     : io::SafetensorsWriter(path, std::move(entries), input.metadata());
}

void Output::append(const std::string& name, const Tensor& part) {
  if (npy_) npy_->append(part);
  if (safetensors_) safetensors_->append(name, part);
}

void Output::commit() {
  if (npy_) npy_->commit();
  if (safetensors_) safetensors_->commit();
}

}  // namespace plait::cli
