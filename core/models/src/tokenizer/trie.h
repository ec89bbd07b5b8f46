#pragma once

#include <string_view>

#include "tokenizer/pair_map.h"

namespace plait::models {

/// Finds the keys that a text begins with.
class Trie {
 public:
  /// An empty key is never found. Of equal keys, the last stands.
  void add(std::string_view key, std::int32_t value) {
    std::int32_t node = 0;
    for (std::size_t i = 0; i < key.size(); ++i) {
      Edge& edge = edges_.at(node, static_cast<unsigned char>(key[i]));
      if (edge.node == 0) edge.node = ++last_node_;
      if (i + 1 == key.size()) edge.value = value;
      node = edge.node;
    }
  }

  /// Calls `found(length, value)` for each, shortest first.
  template <class Found>
  void for_each_prefix(std::string_view text, const Found& found) const {
    std::int32_t node = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
      const Edge* edge = edges_.find(node, static_cast<unsigned char>(text[i]));
      if (edge == nullptr) return;
      if (edge->value >= 0) found(i + 1, edge->value);
      node = edge->node;
    }
  }

 private:
  struct Edge {
    std::int32_t node = 0;
    std::int32_t value = -1;
  };

  PairMap<Edge> edges_;
  std::int32_t last_node_ = 0;
};

}  // namespace plait::models
