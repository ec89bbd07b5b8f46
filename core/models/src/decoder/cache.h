#pragma once

#include <plait/models/generation.h>
#include <plait/tensor.h>

#include <vector>

namespace plait::models {

struct Decoder;

/// One sequence's ids, and the keys and values of the first `computed` of them.
struct Cache {
  /// Makes room for so many tokens, and usually for more.
  void reserve(const Decoder& decoder, std::int64_t count, const Context& context);
  /// `more` may be a part of `ids`.
  void append(TokenIds more);
  void truncate(std::int64_t count);
  /// One that shares no memory.
  Cache copy(const Decoder& decoder, const Context& context) const;

  std::vector<TokenId> ids = {};
  std::int64_t computed = 0;
  /// Which of the two ropes made the keys.
  bool is_long = false;
  /// For each, the keys and then the values: [2 * groups, capacity, head size].
  std::vector<Tensor> layers = {};
};

}  // namespace plait::models
