#pragma once

// What each view means, in terms of indices alone.

#include <plait/dims.h>
#include <plait/scalar_type.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace plait::test::fuzz {

/// Each operation gives nothing where the library must refuse, or the result is too large to hold.
struct ViewModel {
  using Result = std::optional<ViewModel>;
  using Bound = std::optional<std::int64_t>;

  static constexpr std::int64_t kMaxElements = 20'000;
  static bool can_hold(const Dims& sizes);
  static ViewModel strided(ScalarType dtype, const Dims& sizes, const Dims& strides,
                           std::int64_t offset);

  Result slice(std::int64_t dim, Bound start, Bound stop, std::int64_t step) const;
  Result narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const;
  Result select(std::int64_t dim, std::int64_t index) const;
  Result permute(const Dims& order) const;
  Result unsqueeze(std::int64_t dim) const;
  Result expand(Dims wanted) const;
  Result reinterpret(ScalarType other) const;

  /// Whether two elements have the same place.
  bool repeats() const;

  ScalarType dtype = kFloat32;
  Dims sizes = {};
  /// The first byte of each element in the buffer, in row-major order.
  std::vector<std::int64_t> places = {};

 private:
  std::optional<std::size_t> axis(std::int64_t dim) const;
  /// `source` gives, for an index of the result and an axis of this view, the index on that axis.
  Result remap(const Dims& new_sizes,
               const std::function<std::int64_t(const Dims&, std::size_t)>& source) const;
};

}  // namespace plait::test::fuzz
