#pragma once

// The element-wise functions of <plait/ops.h>. A result lies in memory as its largest input does.

#include <plait/attributes.h>
#include <plait/ops/operand.h>

#include <optional>

namespace plait {

// Arithmetic

PLAIT_API Tensor add(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor sub(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor mul(const Operand& a, const Operand& b, const OpOptions& options = {});
/// Integers give float32.
PLAIT_API Tensor div(const Operand& a, const Operand& b, const OpOptions& options = {});
/// These two round the quotient down, so a remainder has the sign of `b`.
PLAIT_API Tensor floor_divide(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor remainder(const Operand& a, const Operand& b, const OpOptions& options = {});
/// These two round it towards 0, so a remainder has the sign of `a`.
PLAIT_API Tensor trunc_divide(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor fmod(const Operand& a, const Operand& b, const OpOptions& options = {});
/// An integer to a negative power is refused if that is a number, and else rounded towards 0.
PLAIT_API Tensor pow(const Operand& a, const Operand& b, const OpOptions& options = {});
/// These two give NaN if either is.
PLAIT_API Tensor maximum(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor minimum(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor atan2(const Operand& a, const Operand& b, const OpOptions& options = {});

// Comparisons give bool. Integers compare by value, whatever their types.

PLAIT_API Tensor eq(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor ne(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor lt(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor le(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor gt(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor ge(const Operand& a, const Operand& b, const OpOptions& options = {});

// These take what is not 0 for true.

PLAIT_API Tensor logical_and(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor logical_or(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor logical_xor(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor logical_not(const Tensor& x, const OpOptions& options = {});

// For integers, and except for the shifts bool. A negative count shifts out every bit.

PLAIT_API Tensor bitwise_and(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor bitwise_or(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor bitwise_xor(const Operand& a, const Operand& b, const OpOptions& options = {});
PLAIT_API Tensor bitwise_not(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor bitwise_left_shift(const Operand& a, const Operand& b,
                                    const OpOptions& options = {});
PLAIT_API Tensor bitwise_right_shift(const Operand& a, const Operand& b,
                                     const OpOptions& options = {});

// These keep the dtype.

PLAIT_API Tensor neg(const Tensor& x, const OpOptions& options = {});
/// Real, for a complex number.
PLAIT_API Tensor abs(const Tensor& x, const OpOptions& options = {});
/// 0 for NaN, and `x / abs(x)` for a complex number.
PLAIT_API Tensor sign(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor floor(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor ceil(const Tensor& x, const OpOptions& options = {});
/// Ties go to even.
PLAIT_API Tensor round(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor trunc(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor conj(const Tensor& x, const OpOptions& options = {});
/// Views, unless there is an `out`. A real tensor's `imag` is refused.
PLAIT_API Tensor real(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor imag(const Tensor& x, const OpOptions& options = {});

// These give float32 for integers. docs/arithmetic.md has the bounds of their errors.

PLAIT_API Tensor sqrt(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor rsqrt(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor reciprocal(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor exp(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor expm1(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor log(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor log1p(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor log2(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor sin(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor cos(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor tan(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor asin(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor acos(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor atan(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor sinh(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor cosh(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor tanh(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor erf(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor sigmoid(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor angle(const Tensor& x, const OpOptions& options = {});

// These give bool.

PLAIT_API Tensor isnan(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor isinf(const Tensor& x, const OpOptions& options = {});
PLAIT_API Tensor isfinite(const Tensor& x, const OpOptions& options = {});

// Choosing. A number that the result's integer dtype cannot hold is refused.

/// `a` where `condition`, which is bool, is true, and `b` elsewhere.
PLAIT_API Tensor where(const Tensor& condition, const Operand& a, const Operand& b,
                       const OpOptions& options = {});
/// `minimum(maximum(x, min), max)`. Either bound may be `{}`, and a number that no value of the
/// dtype can pass is no bound.
PLAIT_API Tensor clamp(const Tensor& x, const Operand& min, const Operand& max = {},
                       const OpOptions& options = {});
/// `x`, in its own dtype, with `value` where `mask` is true.
PLAIT_API Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value,
                             const OpOptions& options = {});
/// By default the infinities become the largest and the lowest finite values of the dtype.
PLAIT_API Tensor nan_to_num(const Tensor& x, double nan = 0, std::optional<double> posinf = {},
                            std::optional<double> neginf = {}, const OpOptions& options = {});
/// The matrices in the last two axes, with zeros where column - row is above `diagonal`.
PLAIT_API Tensor tril(const Tensor& x, std::int64_t diagonal = 0, const OpOptions& options = {});
/// The same where it is below.
PLAIT_API Tensor triu(const Tensor& x, std::int64_t diagonal = 0, const OpOptions& options = {});

}  // namespace plait
