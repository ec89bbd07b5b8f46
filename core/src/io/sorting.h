#pragma once

// One stable sort for every list of tensors. It works on compact keys, since comparing a million
// entries where they lie is seconds of cache misses.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace plait::detail {

/// The position of the smallest key, then of the next, and so on.
std::vector<std::size_t> sorted_positions(std::span<const std::uint64_t> keys);
std::vector<std::size_t> sorted_positions(std::span<const std::string_view> keys);

/// The same for `key(item)`, which is a number or a view of text.
template <class Item, class Key>
std::vector<std::size_t> sorted_positions(const std::vector<Item>& items, const Key& key) {
  std::vector<std::invoke_result_t<const Key&, const Item&>> keys(items.size());
  for (std::size_t i = 0; i < items.size(); ++i) keys[i] = key(items[i]);
  return sorted_positions(keys);
}

/// Moves `items[source[i]]` to `i`, in place, by following each cycle.
template <class Item>
void reorder(std::vector<Item>& items, std::vector<std::size_t> source) {
  for (std::size_t start = 0; start < items.size(); ++start) {
    if (source[start] == start) continue;
    Item first = std::move(items[start]);
    std::size_t at = start;
    for (; source[at] != start; at = std::exchange(source[at], at)) {
      items[at] = std::move(items[source[at]]);
    }
    items[at] = std::move(first);
    source[at] = at;
  }
}

template <class Item, class Key>
void sort_by(std::vector<Item>& items, const Key& key) {
  reorder(items, sorted_positions(items, key));
}

/// Searches items that are in order of their `name`. Null if none has it.
template <class Item>
const Item* find_by_name(const std::vector<Item>& items, std::string_view name) {
  const auto found = std::partition_point(items.begin(), items.end(),
                                          [&](const Item& item) { return item.name < name; });
  return found != items.end() && found->name == name ? &*found : nullptr;
}

}  // namespace plait::detail
