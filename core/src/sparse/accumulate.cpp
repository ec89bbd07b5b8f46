#include "core/src/base/float_environment.h"
#include "core/src/sparse/sparse.h"

namespace plait {
namespace {

// Out of line, to keep it inside the caller's floating-point environment.
template <class T>
[[gnu::noinline]] void add(std::byte* sum, const std::byte* terms, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    reinterpret_cast<T*>(sum)[i] += reinterpret_cast<const T*>(terms)[i];
  }
}

}  // namespace

void detail::accumulate(ScalarType dtype, std::byte* sum, const std::byte* terms,
                        std::int64_t count) {
  const detail::DefaultFloatEnvironment environment;
  if (dtype == kFloat32) return add<float>(sum, terms, count);
  if (dtype == kFloat64) return add<double>(sum, terms, count);
  if (dtype == kUInt64) return add<std::uint64_t>(sum, terms, count);
  for (std::int64_t i = 0; i < count; ++i) {
    sum[i] = (sum[i] | terms[i]) != std::byte{0} ? std::byte{1} : std::byte{0};
  }
}

}  // namespace plait
