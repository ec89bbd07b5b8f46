#include <plait/io/gguf.h>

#include <cstdio>
#include <deque>

#include "core/src/io/gguf/header.h"
#include "core/src/io/safetensors/json_limits.h"
#include "core/src/io/sorting.h"
#include "core/src/ops/dtypes.h"

namespace plait::detail::gguf {
namespace {

constexpr const char* kPartKey = "split.no";
constexpr const char* kPartsKey = "split.count";
constexpr const char* kTensorsKey = "split.tensors.count";
constexpr const char* kOneRevision = "; fetch all the parts from one revision";

/// What a header says of the split file that it belongs to. Whatever is missing is -1.
struct Split {
  explicit Split(const io::GgufMetadata& metadata) {
    const auto integer = [&](const char* key) {
      const auto found = metadata.find(key);
      return found != metadata.end() ? found->second.integer().value_or(-1) : -1;
    };
    part = integer(kPartKey);
    parts = integer(kPartsKey);
    tensors = integer(kTensorsKey);
  }

  std::string ending(std::int64_t of_part) const {
    char text[64];
    std::snprintf(text, sizeof text, "-%05jd-of-%05jd.gguf", of_part + 1, parts);
    return text;
  }

  bool operator==(const Split&) const = default;

  std::int64_t part;
  std::int64_t parts;
  std::int64_t tensors;
};

}  // namespace
}  // namespace plait::detail::gguf

namespace plait::io {

namespace gguf = detail::gguf;
using detail::InputFile;
using detail::load_with_retry;

struct GgufFile::State {
  explicit State(const std::filesystem::path& path) {
    gguf::Header header = gguf::read_header(files.emplace_back(path));
    const gguf::Split split(header.metadata);
    if (split.parts > 1) header = open_parts(split);
    metadata = std::move(header.metadata);
    adopt(header.tensors);
  }

  /// Replaces the part that was named with all of them, and joins their headers.
  gguf::Header open_parts(gguf::Split split) {
    const std::string stem = stem_of(files[0], split);
    files.clear();
    gguf::Header whole;
    for (split.part = 0; split.part < split.parts; ++split.part) {
      const InputFile& file = files.emplace_back(stem + split.ending(split.part));
      gguf::Header header = gguf::read_header(file);
      if (gguf::Split(header.metadata) != split) {
        file.refuse(ErrorCode::Parse, "is not part ", split.part + 1, " of the same ", split.parts,
                    " as the others", gguf::kOneRevision);
      }
      if (split.part == 0) whole.metadata = std::move(header.metadata);
      for (gguf::PlacedEntry& tensor : header.tensors) {
        whole.tensors.push_back({std::move(tensor.entry), tensor.offset, files.size() - 1});
      }
      if (whole.tensors.size() > detail::kMaxTensors) {
        file.refuse(ErrorCode::Unsupported, detail::too_many_entries());
      }
    }
    if (split.tensors >= 0 && split.tensors != std::ssize(whole.tensors)) {
      files[0].refuse(ErrorCode::Parse, "promises ", split.tensors, " tensors, and its parts hold ",
                      whole.tensors.size(), gguf::kOneRevision);
    }
    for (const char* key : {gguf::kPartKey, gguf::kPartsKey, gguf::kTensorsKey}) {
      whole.metadata.erase(key);
    }
    return whole;
  }

  /// Of the path as it was named: in a cache, each part is a link into a folder of blobs.
  static std::string stem_of(const InputFile& file, const gguf::Split& split) {
    if (split.part < 0 || split.part >= split.parts) {
      file.damaged(gguf::kPartKey, " must be an integer from 0 to ", split.parts - 1);
    }
    const std::string& path = file.path().native();
    const std::string ending = split.ending(split.part);
    if (!path.ends_with(ending)) {
      file.refuse(ErrorCode::Parse, "is part ", split.part + 1, " of ", split.parts,
                  "; for the others to be found, its name must end in ", ending);
    }
    return path.substr(0, path.size() - ending.size());
  }

  void adopt(std::vector<gguf::PlacedEntry>& tensors) {
    const auto name = [](const auto& tensor) -> std::string_view { return tensor.entry.name; };
    entries.reserve(tensors.size());
    places.reserve(tensors.size());
    for (const std::size_t position : detail::sorted_positions(tensors, name)) {
      auto& [entry, offset, part] = tensors[position];
      if (!entries.empty() && entries.back().name == entry.name) {
        files[part].damaged("it lists ", quote(entry.name), " a second time");
      }
      entries.push_back(std::move(entry));
      places.emplace_back(part, offset);
    }
  }

  using Place = detail::Place<GgufEntry>;

  Place locate(std::string_view name) const {
    const GgufEntry* entry = detail::find_by_name(entries, name);
    if (entry == nullptr) {
      files[0].refuse(ErrorCode::InvalidArgument, "has no tensor ", quote(name), " among its ",
                      entries.size(), "; entries() and `plait inspect` list them");
    }
    const auto [part, offset] = places[entry - entries.data()];
    return {*entry, files[part], offset};
  }

  Place locate_readable(std::string_view name) const {
    const Place place = locate(name);
    if (place.entry.scalar_type() || place.entry.block_format()) return place;
    place.file.refuse(ErrorCode::Unsupported, "holds ", quote(name), " as ", place.entry.type,
                      ", which plait cannot read; get the model in another format, such as "
                      "Q4_K_M, or take the data from GgufFile::bytes");
  }

  std::deque<InputFile> files;
  std::vector<GgufEntry> entries;
  std::vector<std::pair<std::size_t, std::int64_t>> places;  // the part and offset of each entry
  GgufMetadata metadata;
};

GgufFile::GgufFile(const std::filesystem::path& path)
    : state_(load_with_retry([&] { return std::make_shared<const State>(path); })) {}

const std::vector<GgufEntry>& GgufFile::entries() const& { return state_->entries; }

const GgufEntry* GgufFile::find(std::string_view name) const {
  return detail::find_by_name(state_->entries, name);
}

const GgufMetadata& GgufFile::metadata() const& { return state_->metadata; }

std::vector<std::filesystem::path> GgufFile::parts() const {
  std::vector<std::filesystem::path> paths;
  paths.reserve(state_->files.size());
  for (const InputFile& file : state_->files) paths.push_back(file.path());
  return paths;
}

Tensor GgufFile::tensor(std::string_view name) const {
  return load_with_retry([&] {
    const auto [entry, file, offset] = state_->locate_readable(name);
    if (!entry.scalar_type()) {
      file.refuse(ErrorCode::InvalidArgument, "holds ", quote(name), " as ", entry.type,
                  ", which is not a dtype; use weight(), and dequantize() that for a tensor");
    }
    return file.tensor(offset, entry.storage_spec());
  });
}

nn::Weight GgufFile::weight(std::string_view name) const {
  return load_with_retry([&] {
    const auto [entry, file, offset] = state_->locate_readable(name);
    const Tensor data = file.tensor(offset, entry.storage_spec());
    if (const auto format = entry.block_format()) return nn::Weight::from_blocks(data, *format);
    if (data.dim() != 2 || !detail::is_kernel_float(data.dtype())) {
      file.refuse(ErrorCode::InvalidArgument, "holds ", quote(name), " as ", data,
                  ", which is not a matrix of F32, F16 or BF16; use tensor()");
    }
    return nn::Weight(data);
  });
}

Tensor GgufFile::bytes(std::string_view name) const {
  return load_with_retry([&] { return state_->locate(name).bytes(); });
}

void GgufFile::read(std::string_view name, std::int64_t first, const Tensor& part) const {
  state_->locate(name).read(first, part);
}

GgufTensors load_gguf(const std::filesystem::path& path) {
  return load_with_retry([&] {
    const GgufFile file(path);
    GgufTensors tensors;
    for (const GgufEntry& entry : file.entries()) {
      if (entry.scalar_type()) {
        tensors.emplace_hint(tensors.end(), entry.name, file.tensor(entry.name));
      } else {
        tensors.emplace_hint(tensors.end(), entry.name, file.weight(entry.name));
      }
    }
    return tensors;
  });
}

}  // namespace plait::io
