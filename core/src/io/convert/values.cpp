#include <plait/factories.h>
#include <plait/io/values.h>

#include <algorithm>
#include <cctype>

#include "core/src/base/message.h"
#include "core/src/base/rounding.h"
#include "core/src/io/convert/chunk_reader.h"
#include "core/src/io/convert/scale_names.h"

namespace plait::io {
namespace {

using namespace detail::conversion;

ValueEntry describe(const Item& item) {
  ValueEntry entry = {item.name, to_string(item.spec.dtype), item.spec.sizes,
                      static_cast<std::int64_t>(item.stored_spec().nbytes()), item.spec.dtype};
  if (item.foreign != nullptr) {
    entry.type = item.foreign->dtype;
    entry.sizes = item.foreign->sizes;
    entry.dtype.reset();
  } else if (item.blocks) {
    entry.type = item.blocks->type;
    for (char& c : entry.type) c = static_cast<char>(std::tolower(c));
    entry.sizes = item.blocks->sizes;
    if (!item.blocks->block_format()) entry.dtype.reset();
  }
  return entry;
}

const Item* usable_scales(const Input& input, const Item& item) try {
  if (!is_float8_type(item.spec.dtype) && item.spec.dtype != kInt8) return nullptr;
  const Item* scales = find_scales(input, item);
  if (scales == nullptr) return nullptr;
  check_scales_are_known(input, item);
  read_scales(input, item, *scales);
  return scales;
} catch (const ScaleFault&) {
  return nullptr;
}

}  // namespace

struct ValueReader::State {
  explicit State(const std::filesystem::path& path) : input(path) {
    for (const Item& item : input.items()) entries.push_back(describe(item));
    for (const Item& item : input.items()) {
      ValueEntry& entry = entries[place_of(item)];
      steps.push_back(
          {&item, entry.dtype ? Action::Round : Action::Copy, usable_scales(input, item)});
      if (steps.back().scales == nullptr) continue;
      entry.dtype = kFloat32;
      entry.is_scaled = true;
      entries[place_of(*steps.back().scales)].is_scale = true;
    }
  }

  std::size_t place_of(const Item& item) const { return &item - input.items().data(); }

  Tensor piece(const Item& item, std::int64_t first) {
    if (&item != open) {
      open = nullptr;
      reader.emplace(input, steps[place_of(item)], 0);
      chunk = {};
      open = &item;
    }
    if (!chunk.defined() || first < chunk_first || first >= chunk_first + chunk.numel()) {
      // Each read of a Fortran-order file goes all over it, so the fewer the better.
      const bool is_scattered = input.npy() && input.npy()->is_fortran_order();
      const std::int64_t pieces =
          is_scattered ? detail::ceil_div(reader->chunk_elements(), kPieceElements) : 1;
      chunk = {};
      chunk = reader->read(first, std::min(item.spec.numel(), first + pieces * kPieceElements));
      chunk_first = first;
    }
    return chunk.slice(0, first - chunk_first, first - chunk_first + kPieceElements);
  }

  Input input;
  std::vector<ValueEntry> entries;
  std::vector<Step> steps;
  const Item* open = nullptr;
  std::optional<ChunkReader> reader;
  Tensor chunk;  // of whole pieces: 160 MiB holds a whole number of them, in any dtype
  std::int64_t chunk_first = 0;
};

ValueReader::ValueReader(const std::filesystem::path& path)
    : state_(std::make_unique<State>(path)) {}
ValueReader::ValueReader(ValueReader&&) noexcept = default;
ValueReader& ValueReader::operator=(ValueReader&&) noexcept = default;
ValueReader::~ValueReader() = default;

const std::vector<ValueEntry>& ValueReader::entries() const { return state_->entries; }

Tensor ValueReader::piece(std::string_view name, std::int64_t number) {
  const Item* item = state_->input.find(name);
  if (item == nullptr || number < 0) {
    fail(ErrorCode::InvalidArgument, "load", quote(state_->input.path().native()), " has no piece ",
         number, " of a tensor ", quote(name));
  }
  if (number < detail::ceil_div(item->spec.numel(), kPieceElements)) {
    return state_->piece(*item, number * kPieceElements);
  }
  return empty({0}, {.dtype = state_->entries[state_->place_of(*item)].dtype.value_or(kUInt8)});
}

}  // namespace plait::io
