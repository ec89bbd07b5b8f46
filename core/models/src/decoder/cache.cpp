#include "decoder/cache.h"

#include <plait/factories.h>

#include <algorithm>

#include "decoder/decoder.h"

namespace plait::models {
namespace {

// Capacities are odd multiples of this, so that the heads do not share the same cache sets.
constexpr std::int64_t kGrain = 64;

/// `old` may be undefined if `used` is 0.
Tensor moved(const Decoder& decoder, const Tensor& old, std::int64_t used, std::int64_t capacity,
             const Context& context) {
  Tensor layer = empty({2 * decoder.model.groups, capacity, decoder.model.head_size},
                       {.dtype = decoder.precision == Precision::Fast ? kFloat16 : kFloat32,
                        .device = decoder.device,
                        .allocator = context.allocator,
                        .stream = context.stream});
  if (used > 0) layer.narrow(1, 0, used).copy_(old.narrow(1, 0, used), context);
  return layer;
}

std::int64_t capacity_for(const Decoder& decoder, std::int64_t count) {
  return std::min(((count + kGrain - 1) / kGrain | 1) * kGrain, decoder.model.context);
}

}  // namespace

void Cache::reserve(const Decoder& decoder, std::int64_t count, const Context& context) {
  layers.resize(decoder.blocks.size());
  for (Tensor& layer : layers) {  // one at a time, so that only one is there twice
    const std::int64_t capacity = layer.defined() ? layer.size(1) : 0;
    if (capacity >= count) continue;
    layer = moved(decoder, layer, computed,
                  capacity_for(decoder, std::max(count, capacity + capacity / 2)), context);
    ids.reserve(layer.size(1));
  }
}

void Cache::append(TokenIds more) {
  std::vector<TokenId> larger;
  const bool fits = ids.size() + more.size() <= ids.capacity();
  if (!fits) {
    larger.reserve(2 * ids.size() + more.size());
    larger = ids;
  }
  std::ranges::copy(more, std::back_inserter(fits ? ids : larger));
  if (!fits) ids.swap(larger);
}

void Cache::truncate(std::int64_t count) {
  ids.resize(count);
  computed = std::min(computed, count);
}

Cache Cache::copy(const Decoder& decoder, const Context& context) const {
  Cache other = *this;
  for (Tensor& layer : other.layers) {
    layer = moved(decoder, layer, computed, capacity_for(decoder, computed), context);
  }
  return other;
}

}  // namespace plait::models
