#pragma once

// The operations of a transformer's forward pass. What holds for all of them:
//
// - The output comes first and exists already. Nothing is resized or moved to another device, and
//   on the CPU nothing touches the heap after first use.
// - Any view will do, with any strides. Operations along the last axis are fastest if its stride
//   is 1.
// - Values are float32, float16 or bfloat16, in any mix, and are read in place. Arithmetic is
//   float32 (float64 where a norm needs it), and each result is rounded once to the
//   dtype of the output.
// - The output may be exactly one of the inputs where that is said. Other overlap is refused.
// - Results do not depend on the number of threads. Their last bits can depend on the device, the
//   instruction set, the strides and the number of rows.

#include <plait/attributes.h>
#include <plait/context.h>
#include <plait/tensor.h>

#include <cstdint>
#include <optional>

namespace plait::nn {

/// `out[i] = table[ids[i]]`, for `table` [V, D], int32 or int64 `ids` [..] and `out` [.., D].
///
/// An id outside [0, V) is an `ErrorCode::OutOfRange`. Finding one on a GPU means waiting for the
/// stream; with `non_blocking`, and in a graph capture, its row is filled with NaN instead.
PLAIT_API void embedding(const Tensor& out, const Tensor& table, const Tensor& ids,
                         const Context& context = {});

/// `out = x weightᵀ + bias`, for `x` [.., K], `weight` [N, K] and `out` [.., N]. `bias` is [N] or
/// undefined. For a weight stored as [K, N], pass `weight.transpose(0, 1)`: it is as fast.
PLAIT_API void linear(const Tensor& out, const Tensor& x, const Tensor& weight,
                      const Tensor& bias = {}, const Context& context = {});

/// `(x - mean) / sqrt(variance + eps) * weight + bias` along the last axis. `weight` and `bias` are
/// vectors as long as that axis, or undefined. `out` may be `x`.
PLAIT_API void layer_norm(const Tensor& out, const Tensor& x, const Tensor& weight = {},
                          const Tensor& bias = {}, double eps = 1e-5, const Context& context = {});

/// `x / sqrt(mean(x²) + eps) * weight`, otherwise as `layer_norm`.
PLAIT_API void rms_norm(const Tensor& out, const Tensor& x, const Tensor& weight = {},
                        double eps = 1e-6, const Context& context = {});

struct RopeOptions {
  /// Pair i of D / 2 turns by `position * theta^(-2i / D)`.
  double theta = 10000;
  /// Pairs neighbours, as GPT-J does. Otherwise i goes with i + D / 2, as in transformers' Llama.
  bool interleaved = false;
  /// float32 [D / 2], or undefined. Each pair's angle is divided by its own, which is how every
  /// scaling for a longer context works.
  Tensor divisors = {};
  /// Multiplies the result, as YaRN's attention factor does.
  double magnitude = 1;
};

/// Rotary position embedding along the last axis, whose size is even. `positions` is int32 or
/// int64, and broadcasts to the other axes: [T] suits `x` [heads, T, D]. `out` may be `x`.
PLAIT_API void rope(const Tensor& out, const Tensor& x, const Tensor& positions,
                    const RopeOptions& options = {}, const Context& context = {});

struct AttentionOptions {
  /// Query t of T sees the keys up to S - T + t, so the last query sees a whole cache. PyTorch's
  /// `is_causal` counts from the first key instead, which is the same only if S is T.
  bool causal = false;
  /// bool, [S] or [batch, S]. Where it is false, neither the key nor the value is read.
  Tensor key_mask = {};
  /// 1 / sqrt(D) if unset.
  std::optional<double> scale = {};
  /// Added to the scaled scores. It broadcasts to [batch,] H, T, S.
  Tensor bias = {};
  /// With `causal`, a query sees only this many keys, its own included.
  std::optional<std::int64_t> sliding_window = {};
  /// A scaled score s becomes `softcap * tanh(s / softcap)`, before the bias is added.
  std::optional<double> softcap = {};
};

/// `softmax(query keyᵀ * scale) value`, without ever holding all the scores. `query` is [H, T, D],
/// `key` [G, S, D], `value` [G, S, E] and `out` [H, T, E], or all four have a batch axis in front.
/// G divides H, and head h uses group h / (H / G). A query that sees no key gives zeros.
PLAIT_API void attention(const Tensor& out, const Tensor& query, const Tensor& key,
                         const Tensor& value, const AttentionOptions& options = {},
                         const Context& context = {});

/// Along the last axis. `out` may be `x`.
PLAIT_API void softmax(const Tensor& out, const Tensor& x, const Context& context = {});

struct GeluOptions {
  /// The tanh formula, which configs call "gelu_new", in place of the error function.
  bool approximate = false;
};

/// `out` may be `x`.
PLAIT_API void gelu(const Tensor& out, const Tensor& x, const GeluOptions& options = {},
                    const Context& context = {});
PLAIT_API void silu(const Tensor& out, const Tensor& x, const Context& context = {});

/// `a` and `b` broadcast to `out`, which may be either.
PLAIT_API void add(const Tensor& out, const Tensor& a, const Tensor& b,
                   const Context& context = {});
PLAIT_API void mul(const Tensor& out, const Tensor& a, const Tensor& b,
                   const Context& context = {});

/// `out` has the sizes of `x`, with the axis `dim` left out or of size 1.
PLAIT_API void sum(const Tensor& out, const Tensor& x, std::int64_t dim,
                   const Context& context = {});

/// `x / max(‖x‖, eps)` along the last axis. `out` may be `x`.
PLAIT_API void l2_normalize(const Tensor& out, const Tensor& x, double eps = 1e-12,
                            const Context& context = {});

/// The index of the first largest value along the last axis; NaN counts as the largest. `out` is
/// int64, and has the sizes of `x` with that axis left out or of size 1.
PLAIT_API void argmax(const Tensor& out, const Tensor& x, const Context& context = {});

}  // namespace plait::nn
