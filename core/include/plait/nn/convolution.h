#pragma once

// Convolutions whose weights are used many times. What <plait/nn/ops.h> says holds here too, except
// that a call may allocate, and that every real dtype will do.

#include <plait/attributes.h>
#include <plait/nn/weight.h>

#include <cstdint>
#include <memory>
#include <optional>

namespace plait {
namespace detail {
struct FiltersState;
}

namespace nn {

struct FilterOptions {
  std::int64_t groups = 1;
  /// Each has an entry for all spatial axes, or one for each.
  Dims stride = 1;
  Dims dilation = 1;
  /// Lets the CPU use Winograd's method where that is faster. The weights then take up to twice the
  /// memory, rounding errors are a few times as large, and an input that is not finite spoils up to
  /// five more outputs on its line.
  bool may_transform = false;
};

/// A convolution's weights, copied into the order in which their device multiplies them fastest.
/// Copies are cheap, and any number of threads may use one.
class PLAIT_API Filters {
 public:
  /// `weight` is [C_out, C_in / groups, kernel..], with one to three axes in the kernel.
  explicit Filters(const Tensor& weight, const FilterOptions& options = {},
                   const Context& context = {});

  /// Those of `weight`.
  Dims sizes() const;

 private:
  friend struct detail::FiltersState;

  std::shared_ptr<const detail::FiltersState> state_;
};

struct ConvolveOptions {
  /// Zeros before the start. After the end there are as many as the sizes of `out` call for.
  Dims padding = 0;
  /// [C_out]
  Tensor bias = {};
  Activation activation = Activation::None;
  /// It has the sizes of `out`, and is added last, or else before the activation.
  Tensor residual = {};
  bool activates_last = false;
  /// Only for `Relu`: the most that it gives, as 6 is for ReLU6.
  std::optional<float> ceiling = {};
};

/// From `x` [N, C_in, spatial..] to `out` [N, C_out, spatial..], which overlaps nothing else. It is
/// fastest if the channels of both are adjacent in memory.
PLAIT_API void convolve(const Tensor& out, const Tensor& x, const Filters& filters,
                        const ConvolveOptions& options = {}, const Context& context = {});

}  // namespace nn
}  // namespace plait
