#include "core/src/io/sorting.h"

#include <algorithm>

namespace plait::detail {
namespace {

// Text is sorted this many bytes at a time.
constexpr std::size_t kPieceBytes = 7;

struct Keyed {
  bool operator<(const Keyed& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }

  std::uint64_t key;
  std::size_t position;
};

void sort(std::span<Keyed> run) {
  if (!std::is_sorted(run.begin(), run.end())) std::sort(run.begin(), run.end());
}

std::vector<std::size_t> positions_of(const std::vector<Keyed>& all) {
  std::vector<std::size_t> positions(all.size());
  for (std::size_t i = 0; i < all.size(); ++i) positions[i] = all[i].position;
  return positions;
}

/// The piece's bytes, and below them its length, which puts "a" before "a\0".
std::uint64_t piece_key(std::string_view piece) {
  std::uint64_t key = piece.size();
  for (std::size_t i = 0; i < piece.size(); ++i) {
    key |= std::uint64_t{static_cast<unsigned char>(piece[i])} << 8 * (kPieceBytes - i);
  }
  return key;
}

}  // namespace

std::vector<std::size_t> sorted_positions(std::span<const std::uint64_t> keys) {
  std::vector<Keyed> all(keys.size());
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = {keys[i], i};
  sort(all);
  return positions_of(all);
}

std::vector<std::size_t> sorted_positions(std::span<const std::string_view> keys) {
  std::vector<Keyed> all(keys.size());
  for (std::size_t i = 0; i < all.size(); ++i) all[i].position = i;
  // Runs of texts, each with the number of bytes in which they are known to agree.
  std::vector<std::pair<std::span<Keyed>, std::size_t>> ties = {{all, 0}};
  while (!ties.empty()) {
    auto [run, agreed] = ties.back();
    ties.pop_back();
    for (Keyed& item : run) item.key = piece_key(keys[item.position].substr(agreed, kPieceBytes));
    sort(run);
    for (std::size_t count = 0; !run.empty(); run = run.subspan(std::exchange(count, 0))) {
      while (count < run.size() && run[count].key == run[0].key) ++count;
      const bool may_go_on = (run[0].key & 0xff) == kPieceBytes;
      if (count > 1 && may_go_on) ties.emplace_back(run.first(count), agreed + kPieceBytes);
    }
  }
  return positions_of(all);
}

}  // namespace plait::detail
