#include <plait/io/safetensors.h>

#include <set>

#include "core/src/io/commit_lock.h"
#include "core/src/io/output_file.h"
#include "core/src/io/safetensors/format.h"
#include "core/src/io/sorting.h"
#include "core/src/tensor/tensor_access.h"

namespace plait::io {

using detail::fail;
using detail::quote;

namespace {

/// In order of name, and checked.
std::vector<SafetensorsEntry> prepare(std::vector<SafetensorsEntry> entries) {
  if (entries.size() > detail::kMaxTensors) {
    fail(ErrorCode::Unsupported, "save", entries.size(), " tensors are past the limit of ",
         detail::kMaxTensors, "; stack the small ones");
  }
  detail::sort_by(entries, [](const auto& entry) -> std::string_view { return entry.name; });
  std::int64_t total = 0;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const SafetensorsEntry& entry = entries[i];
    std::string fault = detail::find_fault(entry);
    if (entry.name == detail::kMetadataKey) fault = "has a name that the format reserves";
    if (i > 0 && entry.name == entries[i - 1].name) fault = "is listed twice";
    if (__builtin_add_overflow(total, entry.nbytes, &total)) fault = "is too large for a file";
    if (!fault.empty()) {
      fail(ErrorCode::InvalidArgument, "save", "tensor ", quote(entry.name), " ", fault);
    }
  }
  return entries;
}

void check_shard_paths(const std::filesystem::path& path, const SafetensorsIndex& index) {
  std::set<std::filesystem::path> taken = {path.filename()};
  for (const SafetensorsShard& shard : index.shards) {
    if (detail::is_shard_path(shard.path.native()) &&
        taken.insert(shard.path.lexically_normal()).second) {
      continue;
    }
    fail(ErrorCode::InvalidArgument, "save", "cannot write a shard at ",
         detail::quote_path(shard.path), "; give each its own relative path without ..");
  }
}

}  // namespace

struct SafetensorsWriter::State {
  explicit State(std::vector<SafetensorsEntry> all)
      : entries(prepare(std::move(all))), extents(entries.size()) {}

  /// `tensors` point into `entries`, in order of name.
  void add_file(const std::filesystem::path& path, std::vector<const SafetensorsEntry*> tensors,
                const Metadata& metadata) {
    detail::sort_by(tensors, [](const auto* entry) -> std::uint64_t {
      return detail::file_order(entry->dtype);
    });
    std::int64_t data_bytes = 0;
    for (const SafetensorsEntry* entry : tensors) data_bytes += entry->nbytes;
    const std::string header = detail::format_header(tensors, metadata);
    files.emplace_back(path, header, data_bytes);
    auto offset = static_cast<std::int64_t>(header.size());
    for (const SafetensorsEntry* entry : tensors) {
      extents[entry - entries.data()] = {offset, offset + entry->nbytes};
      offset += entry->nbytes;
    }
  }

  /// Several files cannot be replaced in one step, and a reader or a kill between two would find a
  /// mixture that loads without complaint. So the old index first gives way to one that finds the
  /// new shards under second names, or where there are no hard links, to none. Returns those names,
  /// which nothing needs once every file is in place.
  std::vector<detail::TemporaryName> bridge_index() {
    std::vector<detail::TemporaryName> names;
    SafetensorsIndex bridge = index;
    for (std::size_t i = 0; i < bridge.shards.size(); ++i) {
      names.push_back(files[i].second_name());
      if (names.back().path.empty()) {
        unlink(files.back().target().c_str());
        return {};
      }
      bridge.shards[i].path.replace_filename(names.back().path.filename());
    }
    detail::OutputFile(files.back().absolute_path(), detail::format_index(entries, bridge), 0)
        .commit();
    return names;
  }

  void commit() {
    if (files.size() == 1) return files[0].commit();
    for (detail::OutputFile& file : files) file.prepare();
    const std::filesystem::path& index_file = files.back().target();
    const detail::CommitLock lock(index_file.parent_path());
    std::vector<detail::TemporaryName> bridge;
    if (access(index_file.c_str(), F_OK) == 0) bridge = bridge_index();
    try {
      for (detail::OutputFile& file : files) file.commit();
    } catch (...) {
      for (detail::TemporaryName& name : bridge) name.path.clear();  // the index still needs them
      throw;
    }
  }

  std::vector<SafetensorsEntry> entries;
  std::vector<detail::Extent> extents;
  SafetensorsIndex index;
  std::vector<detail::OutputFile> files;  // the shards, then any index
};

SafetensorsWriter::SafetensorsWriter(std::unique_ptr<State> state) : state_(std::move(state)) {}

SafetensorsWriter::SafetensorsWriter(const std::filesystem::path& path,
                                     std::vector<SafetensorsEntry> entries,
                                     const Metadata& metadata) try
    : state_(std::make_unique<State>(std::move(entries))) {
  std::vector<const SafetensorsEntry*> tensors;
  tensors.reserve(state_->entries.size());
  for (SafetensorsEntry& entry : state_->entries) {
    entry.shard = 0;
    tensors.push_back(&entry);
  }
  state_->add_file(path, std::move(tensors), metadata);
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("save");
}

SafetensorsWriter SafetensorsWriter::sharded(const std::filesystem::path& path,
                                             std::vector<SafetensorsEntry> entries,
                                             const SafetensorsIndex& index) try {
  check_shard_paths(path, index);
  auto state = std::make_unique<State>(std::move(entries));
  std::vector<std::vector<const SafetensorsEntry*>> tensors(index.shards.size());
  for (const SafetensorsEntry& entry : state->entries) {
    if (entry.shard >= tensors.size()) {
      fail(ErrorCode::OutOfRange, "save", "tensor ", quote(entry.name), " belongs to shard ",
           entry.shard, ", and the index has ", tensors.size());
    }
    tensors[entry.shard].push_back(&entry);
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const SafetensorsShard& shard = index.shards[i];
    state->add_file(path.parent_path() / shard.path, std::move(tensors[i]), shard.metadata);
  }
  state->files.emplace_back(path, detail::format_index(state->entries, index), 0);
  state->index = index;
  return SafetensorsWriter(std::move(state));
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("save");
}

SafetensorsWriter::SafetensorsWriter(SafetensorsWriter&&) noexcept = default;
SafetensorsWriter& SafetensorsWriter::operator=(SafetensorsWriter&&) noexcept = default;
SafetensorsWriter::~SafetensorsWriter() = default;

SafetensorsWriter::State& SafetensorsWriter::open_state() const {
  if (!state_) fail(ErrorCode::InvalidArgument, "save", "this writer has finished; make another");
  return *state_;
}

void SafetensorsWriter::append(std::string_view name, const Tensor& part,
                               const Context& context) try {
  State& state = open_state();
  const SafetensorsEntry* entry = detail::find_by_name(state.entries, name);
  if (entry == nullptr) {
    fail(ErrorCode::InvalidArgument, "save", "this writer has no entry for ", quote(name));
  }
  state.files[entry->shard].append(state.extents[entry - state.entries.data()],
                                   entry->storage_spec(), quote(name), part, context);
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("save");
}

void SafetensorsWriter::commit() try {
  const State& state = open_state();
  for (std::size_t i = 0; i < state.entries.size(); ++i) {
    const SafetensorsEntry& entry = state.entries[i];
    detail::check_complete(state.extents[i], entry.storage_spec(), quote(entry.name));
  }
  std::exchange(state_, nullptr)->commit();
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("save");
}

void save_safetensors(const TensorMap& tensors, const std::filesystem::path& path,
                      const Metadata& metadata, const Context& context) try {
  std::vector<SafetensorsEntry> entries;
  entries.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) {
    detail::TensorAccess::check_strided(("save: tensor " + quote(name)).c_str(), tensor);
    entries.push_back(SafetensorsEntry::of(name, tensor.spec()));
  }
  SafetensorsWriter writer(path, std::move(entries), metadata);
  for (const auto& [name, tensor] : tensors) writer.append(name, tensor, context);
  writer.commit();
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("save");
}

}  // namespace plait::io
