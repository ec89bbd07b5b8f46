#include <plait/nn/resample.h>

#include <algorithm>

#include "core/src/nn/spatial.h"
#include "core/src/ops/promotion.h"

namespace plait::nn {

Tensor resample(const Tensor& x, std::int64_t dim, const Taps& taps, const Context& context) {
  detail::Operation call("resample", context);
  const detail::DtypeSet integers = {kInt8, kUInt8, kInt16, kUInt16, kInt32, kUInt32};
  call.input("x", x, taps.takes_largest ? detail::kFloats | integers : detail::kFloats);
  call.rank("x", x, 1, kMaxRank, "of rank 1 or more");
  dim = call.axis(x, dim);
  if (taps.starts.empty() || taps.starts[0] != 0 || !std::ranges::is_sorted(taps.starts) ||
      taps.starts.back() != std::ssize(taps.sources) ||
      taps.weights.size() != taps.sources.size()) {
    call.refuse("the starts of the taps must rise from 0 to the count of sources and of weights");
  }
  for (const std::int64_t source : taps.sources) {
    if (source >= 0 && source < x.size(dim)) continue;
    fail(ErrorCode::OutOfRange, call.name(), "dim ", dim, " of ", x, " has no entry ", source);
  }
  const ScalarType type = detail::float_type(x.dtype());
  const Dims sizes = detail::with_size(x.sizes(), dim, std::ssize(taps.starts) - 1);
  return call.produce(detail::no_tensor(), {x.dtype(), sizes, &x},
                      [&](const Tensor& out) { detail::resample(call, type, out, x, dim, taps); });
}

}  // namespace plait::nn
