#pragma once

// The table of operations. Its macros are expanded by core for the checks and the public functions,
// and by each backend for its kernels, so nothing else lists the operations.

#include <cstddef>

#include "core/src/ops/dtypes.h"

/// X(enumerator, name, inputs, typing, compute types, entry, formula)
///
/// The entry is `Public` if `plait::name` is to be defined from the row, and else `Private`.
///
/// The formula gives one result from the inputs `a`, `b`, `c` and `d`, of the compute type `T`. It
/// may use the functions of math/, some of which take the target `m` first. It has no branch that
/// a compiler could not turn into a selection, and so becomes a vector loop on the CPU.
// clang-format off
#define PLAIT_FOR_EACH_ELEMENTWISE_OP(X)                                                           \
  X(Add, add, 2, Wrapping, kEvery, Public, plus(a, b))                                             \
  X(Sub, sub, 2, Wrapping, kSigned, Public, minus(a, b))                                           \
  X(Mul, mul, 2, Wrapping, kEvery, Public, times(a, b))                                            \
  X(Div, div, 2, Floating, kFloat | kComplex, Public, divide(a, b))                                \
  X(FloorDivide, floor_divide, 2, Dividing, kWide | kFloat, Public, floor_divide(m, a, b))         \
  X(TruncDivide, trunc_divide, 2, Dividing, kWide | kFloat, Public, trunc_divide(a, b))            \
  X(Remainder, remainder, 2, Dividing, kWide | kFloat, Public, remainder(m, a, b))                 \
  X(Fmod, fmod, 2, Dividing, kWide | kFloat, Public, fmod(m, a, b))                                \
  X(Pow, pow, 2, ByValue, kWide | kAnalytic, Private, pow(m, a, b))                                \
  X(Maximum, maximum, 2, Choosing, kOrdered, Public, larger(a, b))                                 \
  X(Minimum, minimum, 2, Choosing, kOrdered, Public, smaller(a, b))                                \
  X(Atan2, atan2, 2, Floating, kFloat, Public, atan2(m, a, b))                                     \
  X(Eq, eq, 2, Comparing, kEvery, Public, a == b)                                                  \
  X(Ne, ne, 2, Comparing, kEvery, Public, !(a == b))                                               \
  X(Lt, lt, 2, Comparing, kOrdered, Public, a < b)                                                 \
  X(Le, le, 2, Comparing, kOrdered, Public, a <= b)                                                \
  X(Gt, gt, 2, Comparing, kOrdered, Public, a > b)                                                 \
  X(Ge, ge, 2, Comparing, kOrdered, Public, a >= b)                                                \
  X(LogicalAnd, logical_and, 2, Logical, kBools, Public, (a && b))                                 \
  X(LogicalOr, logical_or, 2, Logical, kBools, Public, a || b)                                     \
  X(LogicalXor, logical_xor, 2, Logical, kBools, Public, a != b)                                   \
  X(LogicalNot, logical_not, 1, Logical, kBools, Public, !a)                                       \
  X(BitwiseAnd, bitwise_and, 2, Wrapping, kBools | kInteger, Public, (a & b))                      \
  X(BitwiseOr, bitwise_or, 2, Wrapping, kBools | kInteger, Public, a | b)                          \
  X(BitwiseXor, bitwise_xor, 2, Wrapping, kBools | kInteger, Public, a ^ b)                        \
  X(BitwiseNot, bitwise_not, 1, Wrapping, kBools | kInteger, Public, inverted(a))                  \
  X(LeftShift, bitwise_left_shift, 2, ByValue, kWide, Public, shifted_left(a, b))                  \
  X(RightShift, bitwise_right_shift, 2, ByValue, kWide, Public, shifted_right(a, b))               \
  X(Neg, neg, 1, Wrapping, kSigned, Public, negated(a))                                            \
  X(Abs, abs, 1, Measuring, kEvery, Public, abs(a))                                                \
  X(Sign, sign, 1, ByValue, kBools | kWide | kAnalytic, Public, sign(a))                           \
  X(Floor, floor, 1, ByValue, kWide | kFloat, Public, floor(a))                                    \
  X(Ceil, ceil, 1, ByValue, kWide | kFloat, Public, ceil(a))                                       \
  X(Round, round, 1, ByValue, kWide | kFloat, Public, round(a))                                    \
  X(Trunc, trunc, 1, ByValue, kWide | kFloat, Public, trunc(a))                                    \
  X(Conj, conj, 1, ByValue, kComplex, Private, T(a.real(), -a.imag()))                             \
  X(Angle, angle, 1, FloatingMeasuring, kFloat | kComplex, Public, angle(m, a))                    \
  X(Sqrt, sqrt, 1, Floating, kAnalytic, Public, sqrt(a))                                           \
  X(Rsqrt, rsqrt, 1, Floating, kAnalytic, Public, divide(T(1), sqrt(a)))                           \
  X(Reciprocal, reciprocal, 1, Floating, kAnalytic, Public, divide(T(1), a))                       \
  X(Exp, exp, 1, Floating, kAnalytic, Public, exp(m, a))                                           \
  X(Expm1, expm1, 1, Floating, kAnalytic, Public, expm1(m, a))                                     \
  X(Log, log, 1, Floating, kAnalytic, Public, log(m, a))                                           \
  X(Log1p, log1p, 1, Floating, kAnalytic, Public, log1p(m, a))                                     \
  X(Log2, log2, 1, Floating, kAnalytic, Public, log2(m, a))                                        \
  X(Sin, sin, 1, Floating, kAnalytic, Public, sin(m, a))                                           \
  X(Cos, cos, 1, Floating, kAnalytic, Public, cos(m, a))                                           \
  X(Tan, tan, 1, Floating, kAnalytic, Public, tan(m, a))                                           \
  X(Asin, asin, 1, Floating, kAnalytic, Public, asin(m, a))                                        \
  X(Acos, acos, 1, Floating, kAnalytic, Public, acos(m, a))                                        \
  X(Atan, atan, 1, Floating, kAnalytic, Public, atan(m, a))                                        \
  X(Sinh, sinh, 1, Floating, kAnalytic, Public, sinh(m, a))                                        \
  X(Cosh, cosh, 1, Floating, kAnalytic, Public, cosh(m, a))                                        \
  X(Tanh, tanh, 1, Floating, kAnalytic, Public, tanh(m, a))                                        \
  X(Erf, erf, 1, Floating, kFloat, Public, erf(m, a))                                              \
  X(Sigmoid, sigmoid, 1, Floating, kAnalytic, Public, sigmoid(m, a))                               \
  X(IsNan, isnan, 1, Testing, kFloat | kComplex, Public, is_nan(a))                                \
  X(IsInf, isinf, 1, Testing, kFloat | kComplex, Public, is_infinite(a))                           \
  X(IsFinite, isfinite, 1, Testing, kFloat | kComplex, Public, !is_nan(a) && !is_infinite(a))      \
  /* Its `a` is bool. */                                                                           \
  X(Where, where, 3, Selecting, kEvery, Private, a ? b : c)                                        \
  X(Clamp, clamp, 3, Choosing, kOrdered, Private, smaller(larger(a, b), c))                        \
  X(NanToNum, nan_to_num, 4, ByValue, kFloat, Private,                                             \
    is_nan(a) ? b : !is_infinite(a) ? a : a > 0 ? c : d)                                           \
  X(LeakyRelu, leaky_relu, 2, Floating, kFloat, Private, a > 0 ? a : a * b)                        \
  X(Silu, silu, 1, Floating, kFloat, Private, gated(m, a, a))                                      \
  X(Gelu, gelu, 1, Floating, kFloat, Private, gelu(m, a))                                          \
  /* (1 + tanh u) / 2 is sigmoid(2 u), which does not cancel where u is negative. */               \
  X(GeluTanh, gelu, 1, Floating, kFloat, Private,                                                  \
    gated(m, a, a * mul_add(m, a * a, T(0.07135481627260025), T(1.5957691216057308))))             \
  /* The rest are steps of other operations. */                                                    \
  X(Cube, pow, 1, ByValue, kFloat, Private, (a * a * a))                                           \
  X(Standardize, standardize, 4, Floating, kFloat, Private, mul_add(m, a - b, c, d))               \
  X(ExpDifference, exp, 2, Floating, kFloat, Private, exp(m, a - b))                               \
  X(IsClose, allclose, 4, Testing, kAnalytic, Private, is_close(a, b, c, d))                       \
  X(AscendingKey, sort, 1, Ranking, kWide | kFloat, Private, sort_key(a))                          \
  X(DescendingKey, sort, 1, Ranking, kWide | kFloat, Private, ~sort_key(a))                        \
  X(Offset, index, 4, ByValue, DtypeSet{kInt64}, Private, offset_of_entry(a, b, c, d))
// clang-format on

/// X(enumerator, compute types, whether floats are totalled in float64)
#define PLAIT_FOR_EACH_REDUCTION(X)            \
  X(Sum, kEvery, false)                        \
  X(WideSum, kFloat, true)                     \
  X(SumOfSquares, kFloat, true)                \
  X(Product, kWide | kFloat | kComplex, false) \
  X(Largest, kOrdered, false)                  \
  X(Smallest, kOrdered, false)                 \
  X(ArgLargest, kInteger | kFloat, false)      \
  X(ArgSmallest, kInteger | kFloat, false)

/// X(enumerator, name). These take and give kernel floats, and need a whole row for each result.
#define PLAIT_FOR_EACH_NORMALIZATION(X) \
  X(LayerNorm, layer_norm)              \
  X(RmsNorm, rms_norm)                  \
  X(L2Normalize, l2_normalize)          \
  X(Softmax, softmax)                   \
  X(LogSoftmax, log_softmax)

namespace plait::detail {

/// How an operation's dtypes follow from the promoted dtype of its inputs.
enum class Typing {
  Wrapping,           // that dtype. Only an integer's low bits matter, so a number is cut to them
  ByValue,            // that dtype, by way of a compute type that holds every input
  Dividing,           // the same; an integer `b` must not be 0
  Choosing,           // the same; the result must be able to hold a number
  Selecting,          // the same, but `a` is bool and takes no part
  Comparing,          // bool, by way of such a type
  Floating,           // that dtype, or float32 for an exact one
  Measuring,          // that dtype, or that of a complex one's parts
  FloatingMeasuring,  // both
  Testing,            // bool, by way of `Floating`
  Logical,            // bool, with the inputs read as bool
  Ranking,            // the signed integer as wide as the compute type
};

#define PLAIT_ROW(enumerator, ...) enumerator,
enum class ElementwiseOp { PLAIT_FOR_EACH_ELEMENTWISE_OP(PLAIT_ROW) };
enum class Reduction { PLAIT_FOR_EACH_REDUCTION(PLAIT_ROW) };
enum class Normalization { PLAIT_FOR_EACH_NORMALIZATION(PLAIT_ROW) };
#undef PLAIT_ROW

struct ElementwiseInfo {
  const char* name;
  int inputs;
  Typing typing;
  /// One that is missing is served by the next wider of its kind.
  DtypeSet types;
};

struct ReductionInfo {
  DtypeSet types;
  bool is_wide;
};

namespace table {

inline constexpr DtypeSet kWide = {kInt32, kInt64, kUInt64};
inline constexpr DtypeSet kInteger = kWide | DtypeSet{kUInt8};
inline constexpr DtypeSet kFloat = {kFloat32, kFloat64};
inline constexpr DtypeSet kComplex = {kComplex64, kComplex128};
inline constexpr DtypeSet kAnalytic = kFloat | DtypeSet{kComplex128};
inline constexpr DtypeSet kSigned = kInteger | kFloat | kComplex;
inline constexpr DtypeSet kOrdered = kBools | kInteger | kFloat;
inline constexpr DtypeSet kEvery = kOrdered | kComplex;

#define PLAIT_ROW(enumerator, name, inputs, typing, types, ...) \
  {#name, inputs, Typing::typing, types},
inline constexpr ElementwiseInfo kElementwise[] = {PLAIT_FOR_EACH_ELEMENTWISE_OP(PLAIT_ROW)};
#undef PLAIT_ROW

#define PLAIT_ROW(enumerator, types, is_wide) {types, is_wide},
inline constexpr ReductionInfo kReductions[] = {PLAIT_FOR_EACH_REDUCTION(PLAIT_ROW)};
#undef PLAIT_ROW

#define PLAIT_ROW(enumerator, name) #name,
inline constexpr const char* kNormalizations[] = {PLAIT_FOR_EACH_NORMALIZATION(PLAIT_ROW)};
#undef PLAIT_ROW

}  // namespace table

constexpr const ElementwiseInfo& op_info(ElementwiseOp op) {
  return table::kElementwise[static_cast<std::size_t>(op)];
}
constexpr const ReductionInfo& op_info(Reduction op) {
  return table::kReductions[static_cast<std::size_t>(op)];
}
constexpr const char* name_of(Normalization op) {
  return table::kNormalizations[static_cast<std::size_t>(op)];
}

/// Of `types`, the narrowest that holds `dtype` and is of its kind, or for bool is an integer.
constexpr ScalarType compute_type(ScalarType dtype, DtypeSet types) {
  const ScalarType type = compute_type(dtype);
  if (types.has(type)) return type;
  if (type == kBool && types.has(kUInt8)) return kUInt8;
  return type == kComplex64 ? kComplex128 : kInt32;
}

/// What a formula gives when it computes as `type`.
constexpr ScalarType formula_type(Typing typing, ScalarType type) {
  if (typing == Typing::Comparing || typing == Typing::Testing) return kBool;
  if (typing == Typing::Ranking) return element_size(type) == 4 ? kInt32 : kInt64;
  const bool measures = typing == Typing::Measuring || typing == Typing::FloatingMeasuring;
  return measures ? to_real_type(type) : type;
}

constexpr bool gives_index(Reduction op) {
  return op == Reduction::ArgLargest || op == Reduction::ArgSmallest;
}

/// What a reduction of terms of `type` gives.
constexpr ScalarType total_type(Reduction op, ScalarType type) {
  if (gives_index(op)) return kInt64;
  if (op == Reduction::Largest || op == Reduction::Smallest) return type;
  if (is_exact(type)) return type == kUInt64 ? kUInt64 : kInt64;
  return op_info(op).is_wide ? kFloat64 : type;
}

}  // namespace plait::detail
