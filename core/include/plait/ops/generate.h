#pragma once

// The factories of <plait/ops.h>. Each takes `TensorOptions`, as the others do, or `{.out = y}`.

#include <plait/attributes.h>
#include <plait/factories.h>
#include <plait/ops/operand.h>

#include <cstdint>
#include <optional>

namespace plait {

/// Ones on the diagonal, and zeros elsewhere. Square unless `columns` is given.
PLAIT_API Tensor eye(std::int64_t rows, const TensorOptions& options = {});
PLAIT_API Tensor eye(std::int64_t rows, std::int64_t columns, const TensorOptions& options = {});
PLAIT_API Tensor eye(std::int64_t rows, std::int64_t columns, const OpOptions& options);

/// Evenly spaced values, with both ends exact.
PLAIT_API Tensor linspace(double start, double end, std::int64_t steps,
                          const TensorOptions& options = {});
PLAIT_API Tensor linspace(double start, double end, std::int64_t steps, const OpOptions& options);

/// A place in a stream of random numbers. Element i of a result, in row-major order, is made from
/// Philox4x32-10 of the counter `offset() + i` under the key `seed()`. So neither the threads nor
/// the strides matter, and two draws give what one of their joint size would. Threads may share
/// one.
class Generator {
 public:
  explicit Generator(std::uint64_t seed, std::uint64_t offset = 0) : seed_(seed), offset_(offset) {}

  std::uint64_t seed() const noexcept { return seed_; }
  std::uint64_t offset() const noexcept { return __atomic_load_n(&offset_, __ATOMIC_RELAXED); }

  /// Passes `count` counters, and returns the first.
  std::uint64_t advance(std::uint64_t count) noexcept {
    return __atomic_fetch_add(&offset_, count, __ATOMIC_RELAXED);
  }

 private:
  std::uint64_t seed_;
  std::uint64_t offset_;
};

/// Uniform in [0, 1), in steps of half the dtype's epsilon.
PLAIT_API Tensor rand(const Dims& sizes, Generator& generator, const TensorOptions& options = {});
PLAIT_API Tensor rand(const Dims& sizes, Generator& generator, const OpOptions& options);

/// Standard normal. The last bit can depend on the device and the instruction set.
PLAIT_API Tensor randn(const Dims& sizes, Generator& generator, const TensorOptions& options = {});
PLAIT_API Tensor randn(const Dims& sizes, Generator& generator, const OpOptions& options);

/// Uniform in [low, high), which the dtype must hold. That is int64 unless given.
PLAIT_API Tensor randint(std::int64_t low, std::int64_t high, const Dims& sizes,
                         Generator& generator, const TensorOptions& options = {});
PLAIT_API Tensor randint(std::int64_t low, std::int64_t high, const Dims& sizes,
                         Generator& generator, const OpOptions& options);

/// int64 [.., samples]: indices along the last axis of `weights`, drawn in proportion to them. They
/// must be finite and not negative, and each row must have enough above 0.
PLAIT_API Tensor multinomial(const Tensor& weights, std::int64_t samples, bool replacement,
                             Generator& generator, const OpOptions& options = {});

}  // namespace plait
