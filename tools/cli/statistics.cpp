#include "tools/cli/statistics.h"

#include <plait/ops/reduce.h>

#include <cmath>

namespace plait::cli {
namespace {

void add_finite(Statistics& all, Exact min, Exact max, Exact total, std::int64_t count) {
  if (all.finite == 0 || min < all.min) all.min = min;
  if (all.finite == 0 || max > all.max) all.max = max;
  all.sum += total;
  all.finite += count;
}

void add(Statistics& all, const Tensor& piece) {
  if (fits_float(piece.dtype())) {
    const Tensor values = piece.to(kFloat32);
    if (const auto total = sum(values).item<float>(); std::isfinite(total)) {  // then each value is
      add_finite(all, amin(values).item<float>(), amax(values).item<float>(), total, piece.numel());
      return;
    }
  }
  for (const Exact value : exact_values(piece)) {
    if (std::isfinite(value)) {
      add_finite(all, value, value, value, 1);
    } else {
      ++(std::isnan(value) ? all.nans : all.infinities);
    }
  }
}

}  // namespace

std::map<std::string, Statistics> gather_statistics(const std::filesystem::path& file) {
  io::ValueReader reader(file);
  std::int64_t total_bytes = 0;
  for (const io::ValueEntry& entry : reader.entries())
    total_bytes += entry.dtype ? entry.nbytes : 0;
  Walk walk(total_bytes);
  std::map<std::string, Statistics> found;
  for (const io::ValueEntry& entry : reader.entries()) {
    if (!entry.dtype) continue;
    Statistics& own = found[entry.name] = {.is_integer = is_integral_type(*entry.dtype),
                                           .is_scaled = entry.is_scaled};
    walk.visit({{&reader, &entry}}, [&](std::span<const Tensor> pieces) {
      add(own, pieces[0]);
      return true;
    });
  }
  return found;
}

}  // namespace plait::cli
