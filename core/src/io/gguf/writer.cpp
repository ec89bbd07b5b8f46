#include <plait/factories.h>
#include <plait/io/gguf.h>
#include <plait/utf8.h>

#include "core/src/base/rounding.h"
#include "core/src/io/gguf/header.h"
#include "core/src/io/gguf/tensor_types.h"
#include "core/src/io/output_file.h"
#include "core/src/io/sorting.h"
#include "core/src/tensor/tensor_access.h"

namespace plait::io {

namespace gguf = detail::gguf;

namespace {

// llama.cpp opens no file with more.
constexpr std::size_t kMaxAxes = 4;
constexpr std::size_t kMaxNameBytes = 63;

/// Why `entry` cannot be written, as a clause about the tensor; empty if it can.
std::string find_fault(const GgufEntry& entry) {
  if (!is_utf8(entry.name)) return "has a name that is not UTF-8";
  if (entry.name.size() > kMaxNameBytes || entry.sizes.size() > kMaxAxes) {
    return join_text("has ", entry.sizes.size(), " axes and a name of ", entry.name.size(),
                     " bytes, and GGUF allows ", kMaxAxes, " and ", kMaxNameBytes,
                     "; write safetensors");
  }
  const gguf::TensorType* type = gguf::find_type(entry.type);
  if (type == nullptr) return "has the unknown type " + quote(entry.type);
  std::string fault = gguf::find_fault(*type, entry.sizes);
  if (!fault.empty()) return fault;
  const auto nbytes = static_cast<std::int64_t>(entry.storage_spec().nbytes());
  if (nbytes == entry.nbytes) return {};
  return join_text("has ", entry.nbytes, " bytes, but ", entry.type, entry.sizes, " takes ",
                   nbytes);
}

/// Checks entries that are in order of name. Gives the offset of each, and then the end of them
/// all.
std::vector<std::int64_t> lay_out(const std::vector<GgufEntry>& entries,
                                  const GgufMetadata& metadata) {
  const std::int64_t alignment = gguf::alignment_of(metadata);
  if (alignment == 0) fail(ErrorCode::InvalidArgument, "save", gguf::alignment_rule());
  std::vector<std::int64_t> offsets = {0};
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const GgufEntry& entry = entries[i];
    std::string fault = find_fault(entry);
    if (i > 0 && entry.name == entries[i - 1].name) fault = "is listed twice";
    if (entry.nbytes > INT64_MAX - alignment - offsets[i]) fault = "is too large for a file";
    if (!fault.empty()) {
      fail(ErrorCode::InvalidArgument, "save", "tensor ", quote(entry.name), " ", fault);
    }
    offsets.push_back(detail::round_up(offsets[i] + entry.nbytes, alignment));
  }
  return offsets;
}

GgufEntry entry_of(const std::string& name, const Tensor& tensor) {
  detail::TensorAccess::check_strided(("save: tensor " + quote(name)).c_str(), tensor);
  return GgufEntry::of(name, tensor.spec());
}

GgufEntry entry_of(const std::string& name, const nn::Weight& weight) {
  if (!weight.defined()) return entry_of(name, Tensor());
  if (weight.format() == nn::WeightFormat::Dense) return entry_of(name, weight.data());
  return GgufEntry::of(name, weight.format(), weight.sizes());
}

}  // namespace

struct GgufWriter::State {
  State(const std::filesystem::path& path, std::vector<GgufEntry> sorted,
        const std::vector<std::int64_t>& offsets, const std::string& header)
      : entries(std::move(sorted)), file(path, header, offsets.back()) {
    const std::int64_t start = std::ssize(header);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      extents.push_back({start + offsets[i], start + offsets[i] + entries[i].nbytes});
      detail::Extent gap = {extents[i].end, start + offsets[i + 1]};
      if (gap.next == gap.end) continue;
      const Tensor padding = zeros({gap.end - gap.next}, {.dtype = kUInt8});
      file.append(gap, padding.spec(), "padding", padding, {});
    }
  }

  std::vector<GgufEntry> entries;
  std::vector<detail::Extent> extents;
  detail::OutputFile file;
};

GgufWriter::GgufWriter(const std::filesystem::path& path, std::vector<GgufEntry> entries,
                       const GgufMetadata& metadata) try {
  detail::sort_by(entries, [](const auto& entry) -> std::string_view { return entry.name; });
  const std::vector<std::int64_t> offsets = lay_out(entries, metadata);
  const std::string header = gguf::format_header(entries, offsets, metadata);
  state_ = std::make_unique<State>(path, std::move(entries), offsets, header);
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("save");
}

GgufWriter::GgufWriter(GgufWriter&&) noexcept = default;
GgufWriter& GgufWriter::operator=(GgufWriter&&) noexcept = default;
GgufWriter::~GgufWriter() = default;

GgufWriter::State& GgufWriter::open_state() const {
  if (!state_) fail(ErrorCode::InvalidArgument, "save", "this writer has finished; make another");
  return *state_;
}

void GgufWriter::append(std::string_view name, const Tensor& part, const Context& context) try {
  State& state = open_state();
  const GgufEntry* entry = detail::find_by_name(state.entries, name);
  if (entry == nullptr) {
    fail(ErrorCode::InvalidArgument, "save", "this writer has no entry for ", quote(name));
  }
  state.file.append(state.extents[entry - state.entries.data()], entry->storage_spec(), quote(name),
                    part, context);
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("save");
}

void GgufWriter::commit() try {
  const State& state = open_state();
  for (std::size_t i = 0; i < state.entries.size(); ++i) {
    const GgufEntry& entry = state.entries[i];
    detail::check_complete(state.extents[i], entry.storage_spec(), quote(entry.name));
  }
  std::exchange(state_, nullptr)->file.commit();
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("save");
}

void save_gguf(const GgufTensors& tensors, const std::filesystem::path& path,
               const GgufMetadata& metadata, const Context& context) try {
  std::vector<GgufEntry> entries;
  entries.reserve(tensors.size());
  for (const auto& named : tensors) {
    entries.push_back(
        std::visit([&](const auto& held) { return entry_of(named.first, held); }, named.second));
  }
  GgufWriter writer(path, std::move(entries), metadata);
  for (const auto& [name, held] : tensors) {
    const auto* weight = std::get_if<nn::Weight>(&held);
    writer.append(name, weight != nullptr ? weight->data(context) : std::get<Tensor>(held),
                  context);
  }
  writer.commit();
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("save");
}

}  // namespace plait::io
