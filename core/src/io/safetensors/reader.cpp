#include <plait/io/safetensors.h>

#include <algorithm>
#include <deque>

#include "core/src/io/convert/scale_names.h"
#include "core/src/io/convert/scaled_weight.h"
#include "core/src/io/input_file.h"
#include "core/src/io/safetensors/format.h"
#include "core/src/io/sorting.h"
#include "core/src/ops/dtypes.h"

namespace plait::detail {
namespace {

// Opening starts again each time that a writer replaces the index, which one commit does twice.
constexpr int kMaxAttempts = 16;

void check_json_size(const InputFile& file, std::uint64_t size) {
  if (size > kMaxHeaderBytes) file.refuse(ErrorCode::Unsupported, too_many_bytes(size));
}

/// The tensors must cover the rest of the file exactly, as the format demands.
void check_placement(const InputFile& file, const std::vector<PlacedEntry>& tensors,
                     std::int64_t start) {
  for (const PlacedEntry& tensor : tensors) {
    const std::string fault = find_fault(tensor.entry);
    if (!fault.empty()) file.damaged("tensor ", quote(tensor.entry.name), " ", fault);
  }
  // An empty tensor comes before another at the same offset.
  const auto place = [](const PlacedEntry& tensor) {
    return 2 * static_cast<std::uint64_t>(tensor.offset) + (tensor.entry.nbytes > 0 ? 1 : 0);
  };
  std::int64_t end = 0;
  for (const std::size_t position : sorted_positions(tensors, place)) {
    const auto& [entry, offset] = tensors[position];
    if (offset != end) {
      file.damaged("tensor ", quote(entry.name), " starts at ", offset, " instead of ", end,
                   offset < end ? ", overlapping another" : ", leaving a gap");
    }
    end += entry.nbytes;
  }
  file.check_reaches(static_cast<std::uint64_t>(start) + end);
  if (file.size() > start + end) {
    file.damaged(file.size() - start - end, " bytes follow its last tensor");
  }
}

std::string_view name_of(const PlacedEntry& tensor) { return tensor.entry.name; }

/// The tensors come in order of name, with offsets from the start of the file.
Header read_header(const InputFile& file, std::string_view expected) {
  if (sniff_format(file) != io::FileFormat::Safetensors) refuse_format(file, expected);
  std::uint64_t length = 0;
  file.read(0, &length, kLengthBytes);
  check_json_size(file, length);
  const auto start = static_cast<std::int64_t>(kLengthBytes + length);
  file.check_reaches(start);

  Header header = parse_header(file, file.text(kLengthBytes, start - kLengthBytes));
  std::vector<PlacedEntry>& tensors = header.tensors;
  check_placement(file, tensors, start);
  std::vector<std::size_t> order = sorted_positions(tensors, name_of);
  for (std::size_t i = 1; i < order.size(); ++i) {
    const std::string_view name = name_of(tensors[order[i]]);
    if (name == name_of(tensors[order[i - 1]])) file.damaged("it lists ", quote(name), " twice");
  }
  for (PlacedEntry& tensor : tensors) tensor.offset += start;
  reorder(tensors, std::move(order));
  return header;
}

using NamesByShard = std::map<std::string, std::vector<std::string_view>>;

/// Each list is in order of name. "a" and "./a" are one shard.
NamesByShard group_by_shard(const InputFile& file, IndexContents& index) {
  auto& listed = index.weight_map;
  sort_by(listed, [](const auto& member) -> std::string_view { return member.first; });
  listed.erase(std::unique(listed.begin(), listed.end()), listed.end());
  NamesByShard shards;
  std::map<std::string_view, std::vector<std::string_view>*> by_spelling;
  for (std::size_t i = 0; i < listed.size(); ++i) {
    const auto& [name, shard] = listed[i];
    if (i > 0 && name == listed[i - 1].first) file.damaged("it gives ", quote(name), " two shards");
    auto*& names = by_spelling[shard];
    if (names == nullptr) {
      if (!is_shard_path(shard)) {
        file.refuse(ErrorCode::Parse, "names the shard ", quote(shard),
                    ", which is not a file in its folder; give a relative path without ..");
      }
      names = &shards[std::filesystem::path(shard).lexically_normal()];
    }
    names->push_back(name);
  }
  return shards;
}

}  // namespace
}  // namespace plait::detail

namespace plait::io {

using detail::InputFile;
using detail::load_with_retry;
using detail::PlacedEntry;
using detail::quote;

struct SafetensorsFile::State {
  explicit State(const std::filesystem::path& path) : file(path) {}

  /// A writer replaces the index before it touches a shard. So the shards belong together if the
  /// index that named them is still in place once they are all open.
  bool open_consistently() try {
    open();
    return !index || !file.was_replaced();
  } catch (const Error&) {
    if (!file.was_replaced()) throw;
    return false;
  }

  void open() {
    if (detail::sniff_format(file) == FileFormat::SafetensorsIndex) return open_shards();
    detail::Header header = detail::read_header(file, "a safetensors file or index");
    metadata = std::move(header.metadata);
    adopt(header.tensors);
  }

  void check_count(std::size_t count) const {
    if (count <= detail::kMaxTensors) return;
    file.refuse(ErrorCode::Unsupported, detail::too_many_entries());
  }

  void adopt(std::vector<PlacedEntry>& tensors) {
    check_count(tensors.size());
    entries.reserve(tensors.size());
    offsets.reserve(tensors.size());
    for (PlacedEntry& tensor : tensors) {
      entries.push_back(std::move(tensor.entry));
      offsets.push_back(tensor.offset);
    }
  }

  void open_shards() {
    detail::check_json_size(file, file.size());
    detail::IndexContents contents = detail::parse_index(file, file.text(0, file.size()));
    index = {.metadata = std::move(contents.metadata)};

    std::vector<PlacedEntry> tensors;
    std::vector<PlacedEntry> unlisted;
    tensors.reserve(contents.weight_map.size());
    for (const auto& [shard, names] : detail::group_by_shard(file, contents)) {
      detail::Header header = open_shard(shard);
      auto next = names.begin();
      for (PlacedEntry& tensor : header.tensors) {
        tensor.entry.shard = shard_files.size() - 1;
        const bool listed = next != names.end() && *next == tensor.entry.name;
        (listed ? tensors : unlisted).push_back(std::move(tensor));
        if (listed) ++next;
      }
      if (next != names.end()) {
        file.refuse(ErrorCode::Parse, "places ", quote(*next), " in ", quote(shard),
                    ", which lacks it; fetch the index and its shards from one revision");
      }
      check_count(tensors.size() + unlisted.size());
    }
    contents = {};  // makes room for the sort
    // Other loaders see what the index leaves out, so it is kept, unless a listed one has its name.
    std::move(unlisted.begin(), unlisted.end(), std::back_inserter(tensors));
    detail::sort_by(tensors, detail::name_of);
    const auto same = [](const auto& a, const auto& b) { return a.entry.name == b.entry.name; };
    tensors.erase(std::unique(tensors.begin(), tensors.end(), same), tensors.end());
    adopt(tensors);
  }

  detail::Header open_shard(std::string_view name) {
    // Beside the index as it was named: in a cache, the index is a link into a folder of blobs.
    detail::Header header = detail::read_header(
        shard_files.emplace_back(file.path().parent_path() / name), "a safetensors file");
    metadata.insert(header.metadata.begin(), header.metadata.end());
    index->shards.push_back({name, std::move(header.metadata)});
    return header;
  }

  using Place = detail::Place<SafetensorsEntry>;

  Place locate(std::string_view name) const {
    const SafetensorsEntry* entry = detail::find_by_name(entries, name);
    if (entry == nullptr) {
      file.refuse(ErrorCode::InvalidArgument, "has no tensor ", quote(name), " among its ",
                  entries.size(), "; entries() and `plait inspect` list them");
    }
    return {*entry, index ? shard_files[entry->shard] : file, offsets[entry - entries.data()]};
  }

  InputFile file;
  std::deque<InputFile> shard_files;
  std::vector<SafetensorsEntry> entries;
  std::vector<std::int64_t> offsets;
  Metadata metadata;
  std::optional<SafetensorsIndex> index;
};

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path)
    : state_(load_with_retry([&] {
        for (int attempt = 1;; ++attempt) {
          auto state = std::make_shared<State>(path);
          if (state->open_consistently()) return state;
          if (attempt < detail::kMaxAttempts) continue;
          state->file.refuse(ErrorCode::Io, "keeps being replaced while its shards are opened; ",
                             "try again when nothing else is writing to it");
        }
      })) {}

const std::vector<SafetensorsEntry>& SafetensorsFile::entries() const& { return state_->entries; }

const SafetensorsEntry* SafetensorsFile::find(std::string_view name) const {
  return detail::find_by_name(state_->entries, name);
}

const Metadata& SafetensorsFile::metadata() const& { return state_->metadata; }

const std::optional<SafetensorsIndex>& SafetensorsFile::index() const& { return state_->index; }

Tensor SafetensorsFile::tensor(std::string_view name) const {
  return load_with_retry([&] {
    const auto [entry, file, offset] = state_->locate(name);
    if (!entry.scalar_type()) {
      file.refuse(ErrorCode::Unsupported, "holds ", quote(name), " as ", quote(entry.dtype),
                  ", which plait has no dtype for; SafetensorsFile::bytes gives its data");
    }
    return file.tensor(offset, entry.storage_spec());
  });
}

nn::Weight SafetensorsFile::weight(std::string_view name, bool is_transposed) const try {
  return load_with_retry([&] {
    const Tensor data = tensor(name);
    const bool has_codes = is_float8_type(data.dtype()) || data.dtype() == kInt8;
    if (data.dim() != 2 || !(has_codes || detail::is_kernel_float(data.dtype()))) {
      state_->file.refuse(ErrorCode::InvalidArgument, "holds ", quote(name), " as ", data,
                          ", which is not a matrix of float32, float16, bfloat16, float8 or int8");
    }
    if (has_codes) return detail::conversion::scaled_weight(*this, name, is_transposed);
    return nn::Weight(is_transposed ? data.transpose(0, 1) : data);
  });
} catch (const detail::conversion::ScaleFault& fault) {
  state_->file.refuse(ErrorCode::Unsupported, "holds ", quote(name), " as codes, but ", fault.why);
}

Tensor SafetensorsFile::bytes(std::string_view name) const {
  return load_with_retry([&] { return state_->locate(name).bytes(); });
}

void SafetensorsFile::read(std::string_view name, std::int64_t first, const Tensor& part) const {
  state_->locate(name).read(first, part);
}

TensorMap load_safetensors(const std::filesystem::path& path) {
  return load_with_retry([&] {
    const SafetensorsFile file(path);
    TensorMap tensors;
    for (const SafetensorsEntry& entry : file.entries()) {
      tensors.emplace_hint(tensors.end(), entry.name, file.tensor(entry.name));
    }
    return tensors;
  });
}

}  // namespace plait::io
