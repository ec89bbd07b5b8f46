#pragma once

// The operators of <plait/ops.h>. `a += b` writes to the elements of `a`, which keeps its sizes and
// dtype. `%` is `remainder`, and `!` is `logical_not`.

#include <plait/ops/elementwise.h>

namespace plait {
namespace detail {

/// For operators: making options for each call would be a sixth of what a small one costs.
PLAIT_API const OpOptions& no_options();

}  // namespace detail

// One side must be a tensor, or these would compete for `Half + Half`.
#define PLAIT_OPERATOR(symbol, name)                                \
  inline Tensor operator symbol(const Tensor& a, const Tensor& b) { \
    return name(a, b, detail::no_options());                        \
  }                                                                 \
  inline Tensor operator symbol(const Tensor& a, const Scalar& b) { \
    return name(a, b, detail::no_options());                        \
  }                                                                 \
  inline Tensor operator symbol(const Scalar& a, const Tensor& b) { \
    return name(a, b, detail::no_options());                        \
  }
#define PLAIT_OPERATORS(symbol, name)                                   \
  PLAIT_OPERATOR(symbol, name)                                          \
  inline Tensor operator symbol##=(const Tensor& a, const Operand& b) { \
    return name(a, b, {.out = a});                                      \
  }

PLAIT_OPERATORS(+, add)
PLAIT_OPERATORS(-, sub)
PLAIT_OPERATORS(*, mul)
PLAIT_OPERATORS(/, div)
PLAIT_OPERATORS(%, remainder)
PLAIT_OPERATORS(&, bitwise_and)
PLAIT_OPERATORS(|, bitwise_or)
PLAIT_OPERATORS(^, bitwise_xor)
PLAIT_OPERATORS(<<, bitwise_left_shift)
PLAIT_OPERATORS(>>, bitwise_right_shift)
PLAIT_OPERATOR(==, eq)
PLAIT_OPERATOR(!=, ne)
PLAIT_OPERATOR(<, lt)
PLAIT_OPERATOR(<=, le)
PLAIT_OPERATOR(>, gt)
PLAIT_OPERATOR(>=, ge)
#undef PLAIT_OPERATORS
#undef PLAIT_OPERATOR

inline Tensor operator-(const Tensor& x) { return neg(x); }
inline Tensor operator~(const Tensor& x) { return bitwise_not(x); }
inline Tensor operator!(const Tensor& x) { return logical_not(x); }

}  // namespace plait
