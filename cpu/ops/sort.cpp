// A short row is ranked by counting, a long one is sorted by its keys' digits, and the first few of
// a long one are sifted out.

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/src/backend/backend.h"
#include "core/src/ops/plan.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {
namespace {

using detail::SortPlan;

constexpr std::int64_t kLongestCounted = 48;
// From this length on, wider digits repay their longer tables.
constexpr std::int64_t kLongRow = 4096;
constexpr int kWidestDigit = 11;
// Sifting pays if it keeps less than one in so many.
constexpr std::int64_t kSiftedShare = 16;

template <class Key, class Index>
class Sorter {
 public:
  struct Item {
    std::make_unsigned_t<Key> key;
    Index index;

    bool operator<(const Item& other) const {
      return key < other.key || (key == other.key && index < other.index);
    }
  };

  /// How many items a thread needs.
  static std::int64_t room_for(const SortPlan& plan) {
    return 2 * (sifts(plan) ? sieve_size(plan) : plan.length);
  }

  Sorter(const SortPlan& plan, Item* items)
      : plan_(plan), items_(items), spare_(items + room_for(plan) / 2) {}

  void run(std::int64_t* out, const Key* keys) {
    if (sifts(plan_)) return sift(out, keys);
    const std::int64_t length = plan_.length;
    if (length <= kLongestCounted) return rank(out, keys);
    for (std::int64_t i = 0; i < length; ++i) items_[i] = item(keys, i);
    sort_by_digits(out, length);
  }

 private:
  using Bits = std::make_unsigned_t<Key>;
  static constexpr std::int64_t kGroup = 32;

  static bool sifts(const SortPlan& plan) {
    return plan.length > kLongestCounted && plan.count * kSiftedShare <= plan.length;
  }
  static std::int64_t sieve_size(const SortPlan& plan) { return 2 * plan.count + 2 * kGroup; }

  static Item item(const Key* keys, std::int64_t i) {
    return {unsigned_key(keys[i]), static_cast<Index>(i)};
  }
  /// It is its own inverse.
  static Bits unsigned_key(Bits key) {
    return key ^ Bits { 1 } << (8 * sizeof(Key) - 1);
  }

  void rank(std::int64_t* out, const Key* keys) const {
    const auto length = static_cast<std::int32_t>(plan_.length);
    std::int32_t ranks[kLongestCounted] = {};
    for (std::int32_t other = 0; other < length; ++other) {
      const Key key = keys[other];
      for (std::int32_t i = 0; i < length; ++i) {
        ranks[i] += (key < keys[i]) | ((key == keys[i]) & (other < i));
      }
    }
    for (std::int32_t i = 0; i < length; ++i) {
      if (ranks[i] < plan_.count) out[ranks[i]] = i;
    }
  }

  /// Keeps what is below the last of the best so far, and finds that anew whenever the sieve is
  /// full.
  void sift(std::int64_t* out, const Key* keys) {
    const std::int64_t wanted = plan_.count;
    std::int64_t held = 0;
    for (; held < wanted; ++held) items_[held] = item(keys, held);
    const auto keep_best = [&] {
      std::nth_element(items_, items_ + wanted - 1, items_ + std::exchange(held, wanted));
      return static_cast<Key>(unsigned_key(items_[wanted - 1].key));
    };
    Key limit = keep_best();
    for (std::int64_t first = wanted; first < plan_.length; first += kGroup) {
      const std::int64_t count = std::min(kGroup, plan_.length - first);
      if (count == kGroup) {
        Key below = 0;
#pragma GCC unroll 1
        for (std::int64_t i = 0; i < kGroup; ++i) below |= keys[first + i] < limit ? -1 : 0;
        if (below == 0) continue;
      }
      for (std::int64_t i = first; i < first + count; ++i) {
        items_[held] = item(keys, i);
        held += keys[i] < limit ? 1 : 0;
      }
      if (held + kGroup > sieve_size(plan_)) limit = keep_best();
    }
    keep_best();
    std::sort(items_, items_ + wanted);
    for (std::int64_t i = 0; i < wanted; ++i) out[i] = items_[i].index;
  }

  /// From the lowest digit up, over the bits in which the keys' distances from the least differ.
  void sort_by_digits(std::int64_t* out, std::int64_t length) {
    Item* from = items_;
    Item* to = spare_;
    Bits least = from[0].key;
    Bits most = least;
    Bits differing = 0;
    for (std::int64_t i = 0; i < length; ++i) {
      least = std::min(least, from[i].key);
      most = std::max(most, from[i].key);
      differing |= from[i].key ^ from[0].key;
    }
    const auto top = static_cast<int>(std::bit_width<Bits>(most - least));
    const int bottom = std::min(std::countr_zero(differing), top);
    const auto passes =
        static_cast<int>(ceil_div(top - bottom, length < kLongRow ? 8 : kWidestDigit));
    const auto width = static_cast<int>(ceil_div(top - bottom, std::max(passes, 1)));
    const Bits mask = (Bits{1} << width) - 1;
    for (int shift = bottom; shift < top; shift += width, std::swap(from, to)) {
      const auto digit = [=](const Item& item) { return (item.key - least) >> shift & mask; };
      Index starts[1 << kWidestDigit];
      std::fill_n(starts, mask + 1, 0);
      for (std::int64_t i = 0; i < length; ++i) ++starts[digit(from[i])];
      std::exclusive_scan(starts, starts + mask + 1, starts, Index{0});
      for (std::int64_t i = 0; i < length; ++i) to[starts[digit(from[i])]++] = from[i];
    }
    for (std::int64_t i = 0; i < plan_.count; ++i) out[i] = from[i].index;
  }

  const SortPlan& plan_;
  Item* items_;
  Item* spare_;
};

template <class Key, class Index>
void sort_rows(const SortPlan& plan, const Context& context) {
  using Own = Sorter<Key, Index>;
  using Item = typename Own::Item;
  constexpr std::int64_t kGrain = 4096;  // elements
  const BasicWorkers<Item> workers(context, 16 * static_cast<double>(plan.rows * plan.length),
                                   plan.rows, Own::room_for(plan));
  workers.for_each(plan.rows, ceil_div(kGrain, plan.length),
                   [&](Item* items, std::int64_t begin, std::int64_t end) {
                     Own sorter(plan, items);
                     for (std::int64_t row = begin; row < end; ++row) {
                       sorter.run(plan.indices + row * plan.count,
                                  reinterpret_cast<const Key*>(plan.keys) + row * plan.length);
                     }
                   });
}

}  // namespace
}  // namespace plait::cpu

template <>
void plait::detail::CpuBackend::run(const SortPlan& plan, const Launch& launch) {
  if (plan.type == kInt64) return cpu::sort_rows<std::int64_t, std::int64_t>(plan, launch.context);
  if (plan.length > INT32_MAX) {
    return cpu::sort_rows<std::int32_t, std::int64_t>(plan, launch.context);
  }
  cpu::sort_rows<std::int32_t, std::int32_t>(plan, launch.context);
}
