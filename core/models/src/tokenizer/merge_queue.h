#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

namespace plait::models {

/// The merges that a word may make, lowest rank first and then leftmost. A heap would cost a long
/// word a cache miss at every level, so there the merges wait in a list for each rank.
class MergeQueue {
 public:
  struct Entry {
    std::uint32_t rank;
    std::uint32_t place;
  };

  explicit MergeQueue(std::size_t symbols) : horizon_(symbols < kLongWord ? UINT32_MAX : 0) {
    heap_.reserve(std::min(symbols, kLongWord) * 2);
  }

  void push(Entry entry) {
    if (entry.rank > horizon_) return later_[entry.rank].push_back(entry.place);
    heap_.push_back(key(entry));
    std::ranges::push_heap(heap_, std::greater());
  }

  std::optional<Entry> pop() {
    if (heap_.empty() && taken_ == batch_.size()) {
      if (later_.empty()) return std::nullopt;
      auto list = later_.extract(later_.begin());
      horizon_ = list.key();
      batch_ = std::move(list.mapped());
      taken_ = 0;
      // It is made of a few sorted runs, and most often of one.
      if (!std::ranges::is_sorted(batch_)) std::ranges::stable_sort(batch_);
    }
    if (taken_ < batch_.size() && (heap_.empty() || key({horizon_, batch_[taken_]}) < heap_[0])) {
      return Entry{horizon_, batch_[taken_++]};
    }
    std::ranges::pop_heap(heap_, std::greater());
    const std::uint64_t least = heap_.back();
    heap_.pop_back();
    return Entry{static_cast<std::uint32_t>(least >> 32), static_cast<std::uint32_t>(least)};
  }

 private:
  static constexpr std::size_t kLongWord = 4096;  // a shorter one's heap fits the first cache

  static std::uint64_t key(Entry entry) { return std::uint64_t{entry.rank} << 32 | entry.place; }

  std::uint32_t horizon_;
  std::vector<std::uint64_t> heap_;   // ranks up to the horizon
  std::vector<std::uint32_t> batch_;  // what had waited for the horizon's rank
  std::size_t taken_ = 0;
  std::map<std::uint32_t, std::vector<std::uint32_t>> later_;
};

}  // namespace plait::models
