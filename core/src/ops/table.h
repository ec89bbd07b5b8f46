#pragma once

// The table of operations. Its macros are expanded by core for the checks and the public functions,
// and by each backend for its kernels, so nothing else lists the operations.

#include <cstddef>

/// X(enumerator, name, arity, dtype rule, entry, formula)
///
/// The entry is `Plain` if `nn::name(out, inputs.., context)` is to be defined from the row, and
/// `Options` if the function takes more and is written out in elementwise.cpp.
///
/// The formula gives the result from the inputs `a` and `b`: vectors on the CPU, and floats on a
/// GPU. It may use + - * / and the functions that cpu/simd/math-inl.h and cuda/device/math.cuh
/// share.
#define PLAIT_FOR_EACH_ELEMENTWISE_OP(X)                                             \
  X(Add, add, 2, Floats, Plain, a + b)                                               \
  X(Mul, mul, 2, Floats, Plain, (a * b))                                             \
  X(Silu, silu, 1, Floats, Plain, gate(a, sigmoid(a)))                               \
  X(Gelu, gelu, 1, Floats, Options, gate(a, normal_cdf(a)))                          \
  /* (1 + tanh u) / 2 is sigmoid(2 u), which does not cancel where u is negative. */ \
  X(GeluTanh, gelu, 1, Floats, Options,                                              \
    gate(a, sigmoid(a* mul_add(a* a, constant(0.0713548163F), constant(1.59576912F)))))

/// X(enumerator, name, dtype rule of the input, of the output)
#define PLAIT_FOR_EACH_REDUCTION(X) \
  X(Sum, sum, Floats, Floats)       \
  X(Argmax, argmax, Floats, Int64)

/// X(enumerator, name). These take and give `Floats`, and need a whole row for each result.
#define PLAIT_FOR_EACH_NORMALIZATION(X) \
  X(LayerNorm, layer_norm)              \
  X(RmsNorm, rms_norm)                  \
  X(L2Normalize, l2_normalize)          \
  X(Softmax, softmax)

namespace plait::detail {

/// The dtypes that an operand may have.
enum class DtypeRule {
  Floats,   // float32, float16 or bfloat16, computed as float32
  Indices,  // int32 or int64
  Int64,
  Bools,
};

#define PLAIT_ROW(enumerator, ...) enumerator,
enum class ElementwiseOp { PLAIT_FOR_EACH_ELEMENTWISE_OP(PLAIT_ROW) };
enum class Reduction { PLAIT_FOR_EACH_REDUCTION(PLAIT_ROW) };
enum class Normalization { PLAIT_FOR_EACH_NORMALIZATION(PLAIT_ROW) };
#undef PLAIT_ROW

struct OpInfo {
  const char* name;
  int arity;
  DtypeRule input;
  DtypeRule output;
};

#define PLAIT_ROW(enumerator, name, arity, rule, ...) \
  {#name, arity, DtypeRule::rule, DtypeRule::rule},
inline constexpr OpInfo kElementwiseOps[] = {PLAIT_FOR_EACH_ELEMENTWISE_OP(PLAIT_ROW)};
#undef PLAIT_ROW

#define PLAIT_ROW(enumerator, name, input, output) {#name, 1, DtypeRule::input, DtypeRule::output},
inline constexpr OpInfo kReductions[] = {PLAIT_FOR_EACH_REDUCTION(PLAIT_ROW)};
#undef PLAIT_ROW

#define PLAIT_ROW(enumerator, name) {#name, 1, DtypeRule::Floats, DtypeRule::Floats},
inline constexpr OpInfo kNormalizations[] = {PLAIT_FOR_EACH_NORMALIZATION(PLAIT_ROW)};
#undef PLAIT_ROW

constexpr OpInfo op_info(ElementwiseOp op) { return kElementwiseOps[static_cast<std::size_t>(op)]; }
constexpr OpInfo op_info(Reduction op) { return kReductions[static_cast<std::size_t>(op)]; }
constexpr OpInfo op_info(Normalization op) { return kNormalizations[static_cast<std::size_t>(op)]; }

}  // namespace plait::detail
