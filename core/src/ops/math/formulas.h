#pragma once

// The rows of the table as code, for the kernels of both backends.

#include <tuple>

#include "core/src/ops/math/complex.h"
#include "core/src/ops/table.h"

namespace plait::detail::math {

#define PLAIT_ROW(enumerator, constant, T, ...) T,
template <ScalarType kDtype>
using ElementOf = std::tuple_element_t<static_cast<std::size_t>(kDtype),
                                       std::tuple<PLAIT_FOR_EACH_SCALAR_TYPE(PLAIT_ROW) void>>;
#undef PLAIT_ROW

/// What device code may know of an element-wise operation that computes as `T`.
template <ElementwiseOp kOp, class T>
struct Signature {
  static constexpr bool kExists = op_info(kOp).types.has(scalar_type_of<T>);
  static constexpr int kInputs = op_info(kOp).inputs;
  using Result = ElementOf<formula_type(op_info(kOp).typing, scalar_type_of<T>)>;
  using First = std::conditional_t<op_info(kOp).typing == Typing::Selecting, bool, T>;
};

template <ElementwiseOp kOp>
struct Formula;

#define PLAIT_ROW(op, name, inputs, typing, types, entry, ...)                             \
  template <>                                                                              \
  struct Formula<ElementwiseOp::op> {                                                      \
    template <class M, class T, class S = Signature<ElementwiseOp::op, T>>                 \
    static PLAIT_FORMULA typename S::Result of([[maybe_unused]] M m, typename S::First a,  \
                                               [[maybe_unused]] T b, [[maybe_unused]] T c, \
                                               [[maybe_unused]] T d) {                     \
      return static_cast<typename S::Result>(__VA_ARGS__);                                 \
    }                                                                                      \
  };
PLAIT_FOR_EACH_ELEMENTWISE_OP(PLAIT_ROW)
#undef PLAIT_ROW

// In float32, some formulas have a slow way for rare inputs.

constexpr bool takes_angle(ElementwiseOp op) {
  return op == ElementwiseOp::Sin || op == ElementwiseOp::Cos || op == ElementwiseOp::Tan;
}
constexpr bool takes_remainder(ElementwiseOp op) {
  using enum ElementwiseOp;
  return op == FloorDivide || op == Remainder || op == Fmod;
}

template <ElementwiseOp kOp>
PLAIT_FORMULA bool is_tame(float a, float b) {
  return takes_angle(kOp) ? is_tame_angle(a) : has_tame_quotient(a, b);
}

/// A value, and the first place that has it.
template <class T>
struct Candidate {
  T value;
  std::int64_t index;
};

/// A reduction of terms of type `T`: `combine` over `term` of each, from `identity`.
template <Reduction kOp, class T>
struct Reducer {
  static constexpr bool kExists = op_info(kOp).types.has(scalar_type_of<T>);
  static constexpr Reduction kReduction = kOp;
  static constexpr bool kGivesIndex = gives_index(kOp);
  static constexpr bool kLargest = kOp == Reduction::Largest || kOp == Reduction::ArgLargest;
  static constexpr bool kSmallest = kOp == Reduction::Smallest || kOp == Reduction::ArgSmallest;

  /// With `kGivesIndex`, that of the value alone.
  using Total = std::conditional_t<kGivesIndex, T, ElementOf<total_type(kOp, scalar_type_of<T>)>>;

  static PLAIT_FORMULA Total identity() {
    if constexpr (!kLargest && !kSmallest) {
      return Total(kOp == Reduction::Product ? 1 : 0);
    } else if constexpr (Real<T>) {
      return kLargest ? -kInfinity<T> : kInfinity<T>;
    } else {
      return kLargest ? kLowest<T> : kHighest<T>;
    }
  }

  /// Only a sum of squares has a `centre`.
  static PLAIT_FORMULA Total term(T x, [[maybe_unused]] double centre) {
    if constexpr (kOp == Reduction::SumOfSquares) {
      return (x - centre) * (x - centre);
    } else {
      return x;
    }
  }

  static PLAIT_FORMULA Total combine(Total a, Total b) {
    if constexpr (kLargest) {
      return larger(a, b);
    } else if constexpr (kSmallest) {
      return smaller(a, b);
    } else if constexpr (kOp == Reduction::Product) {
      return times(a, b);
    } else {
      return plus(a, b);
    }
  }

  /// Whether `a` wins over `b` though it comes later.
  static PLAIT_FORMULA bool beats(T a, T b) {
    return all_of(!(kLargest ? a <= b : a >= b), !is_nan(b));
  }

  static PLAIT_FORMULA Candidate<T> better(Candidate<T> a, Candidate<T> b) {
    return (a.index < b.index ? !beats(b.value, a.value) : beats(a.value, b.value)) ? a : b;
  }
};

/// Returns `visitor.operator()<Reducer<op, T>, T>()`, for the `T` of `type`.
template <class Visitor>
auto with_reducer(Reduction op, ScalarType type, const Visitor& visitor) {
  using Result = decltype(visitor.template operator()<Reducer<Reduction::Sum, float>, float>());
  return dispatch_compute(type, [&]<class T>() -> Result {
    switch (op) {
#define PLAIT_ROW(name, ...)                                                \
  case Reduction::name:                                                     \
    if constexpr (Reducer<Reduction::name, T>::kExists) {                   \
      return visitor.template operator()<Reducer<Reduction::name, T>, T>(); \
    }                                                                       \
    break;
      PLAIT_FOR_EACH_REDUCTION(PLAIT_ROW)  // NOLINT(bugprone-branch-clone)
#undef PLAIT_ROW
    }
    throw_wrong_family("reduction's", type);
  });
}

}  // namespace plait::detail::math
