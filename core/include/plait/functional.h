#pragma once

// torch.nn.functional, for inference. Each function returns a new tensor, in the promoted dtype of
// its inputs, and what <plait/ops.h> says holds here too. An image is [N, C, H, W] or [C, H, W], a
// signal [N, C, L] or [C, L], and channels-last input gives channels-last output.

#include <plait/attributes.h>
#include <plait/nn/ops.h>
#include <plait/nn/weight.h>
#include <plait/ops.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace plait::functional {

// Activations

PLAIT_API Tensor relu(const Tensor& x, const Context& context = {});
PLAIT_API Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01,
                            const Context& context = {});
PLAIT_API Tensor gelu(const Tensor& x, const nn::GeluOptions& options = {},
                      const Context& context = {});
PLAIT_API Tensor silu(const Tensor& x, const Context& context = {});

using plait::add;
using plait::argmax;
using plait::log_softmax;
using plait::mul;
using plait::sigmoid;
using plait::softmax;
using plait::sum;
using plait::tanh;

// Layers. <plait/nn/ops.h> says what each computes.

PLAIT_API Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const Context& context = {});
/// The ids come first, as in PyTorch.
PLAIT_API Tensor embedding(const Tensor& ids, const Tensor& table, const Context& context = {});

/// With a `Weight`, the result has the dtype of `x`, or for `embedding` float32.
PLAIT_API Tensor linear(const Tensor& x, const nn::Weight& weight,
                        const nn::LinearOptions& options = {}, const Context& context = {});
PLAIT_API Tensor embedding(const Tensor& ids, const nn::Weight& table, const Context& context = {});

/// These two take only float32, float16 and bfloat16.
PLAIT_API Tensor rope(const Tensor& x, const Tensor& positions, const nn::RopeOptions& options = {},
                      const Context& context = {});
PLAIT_API Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                           const nn::AttentionOptions& options = {}, const Context& context = {});

// Norms. Each keeps the dtype of `x`, and a weight or a bias may be undefined.

/// Over the last axes, whose sizes are `normalized_shape`, as those of `weight` and `bias` are.
PLAIT_API Tensor layer_norm(const Tensor& x, const Dims& normalized_shape,
                            const Tensor& weight = {}, const Tensor& bias = {}, double eps = 1e-5,
                            const Context& context = {});
PLAIT_API Tensor rms_norm(const Tensor& x, const Dims& normalized_shape, const Tensor& weight = {},
                          double eps = 1e-6, const Context& context = {});
/// `x / max(norm(x, p, dim), eps)`
PLAIT_API Tensor normalize(const Tensor& x, double p = 2, std::int64_t dim = 1, double eps = 1e-12,
                           const Context& context = {});
/// The same with `p` 2, along the last axis.
PLAIT_API Tensor l2_normalize(const Tensor& x, double eps = 1e-12, const Context& context = {});
/// For `x` [N, C, ..] and vectors [C]. The statistics are given, as in evaluation.
PLAIT_API Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                            const Tensor& weight = {}, const Tensor& bias = {}, double eps = 1e-5,
                            const Context& context = {});
PLAIT_API Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight = {},
                            const Tensor& bias = {}, double eps = 1e-5,
                            const Context& context = {});

// Convolutions and pooling. A list of sizes has one for all spatial axes, or one for each.

struct ConvOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims dilation = 1;
  std::int64_t groups = 1;
  /// Only for a transposed convolution: more outputs at the end of each axis.
  Dims output_padding = 0;
};

/// `weight` is [C_out, C_in / groups, kernel..], and `bias` [C_out] or undefined.
PLAIT_API Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvOptions& options = {}, const Context& context = {});
PLAIT_API Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvOptions& options = {}, const Context& context = {});
/// `weight` is [C_in, C_out / groups, kernel..].
PLAIT_API Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                                  const ConvOptions& options = {}, const Context& context = {});
PLAIT_API Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                                  const ConvOptions& options = {}, const Context& context = {});

struct PoolOptions {
  /// The kernel's size if empty.
  Dims stride = {};
  /// At most half the kernel.
  Dims padding = 0;
  /// Only for `max_pool2d`.
  Dims dilation = 1;
  /// Keeps a last window that overhangs, unless it would start in the padding.
  bool ceil_mode = false;
  /// Only for `avg_pool2d`. Overhang never counts.
  bool count_include_pad = true;
};

/// For floats, and integers of up to 32 bits.
PLAIT_API Tensor max_pool2d(const Tensor& x, const Dims& kernel_size,
                            const PoolOptions& options = {}, const Context& context = {});
PLAIT_API Tensor avg_pool2d(const Tensor& x, const Dims& kernel_size,
                            const PoolOptions& options = {}, const Context& context = {});
PLAIT_API Tensor adaptive_avg_pool2d(const Tensor& x, const Dims& output_size,
                                     const Context& context = {});

// Changing sizes

enum class PadMode { Constant, Reflect, Replicate, Circular };

/// `padding` has a pair for each of the last axes, from the last backwards: what is added before
/// and after. A negative number crops.
PLAIT_API Tensor pad(const Tensor& x, const Dims& padding, PadMode mode = PadMode::Constant,
                     const Scalar& value = 0, const Context& context = {});

/// `Bilinear` and `Bicubic` serve any number of axes.
enum class InterpolateMode { Nearest, NearestExact, Bilinear, Bicubic };

struct InterpolateOptions {
  /// Exactly one of these two is given.
  Dims size = {};
  std::vector<double> scale_factor = {};
  InterpolateMode mode = InterpolateMode::Nearest;
  bool align_corners = false;
  /// Widens the filter where the image shrinks, as Pillow does.
  bool antialias = false;
};

/// Resizes every axis of `x` [N, C, ..] after the second. The nearest modes take any dtype, and the
/// others floats, or uint8, which they round to nearest.
PLAIT_API Tensor interpolate(const Tensor& x, const InterpolateOptions& options,
                             const Context& context = {});

struct StftOptions {
  /// `n_fft / 4` if unset.
  std::optional<std::int64_t> hop_length = {};
  /// A vector of up to `n_fft` floats, centred in the frame; all ones if undefined.
  Tensor window = {};
  /// Pads both ends by `n_fft / 2`.
  bool center = true;
  PadMode pad_mode = PadMode::Reflect;
  /// Divides by the square root of `n_fft`.
  bool normalized = false;
  /// Keeps only the first `n_fft / 2 + 1` frequencies.
  bool onesided = true;
};

/// The short-time Fourier transform of real `x` [.., L]: [.., frequencies, frames], complex128 for
/// float64 and else complex64. `n_fft` times its largest prime factor, or 4, is at most 2^22.
PLAIT_API Tensor stft(const Tensor& x, std::int64_t n_fft, const StftOptions& options = {},
                      const Context& context = {});

}  // namespace plait::functional
