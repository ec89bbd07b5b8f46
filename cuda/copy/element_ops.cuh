#pragma once

// What the element-wise kernels do to one element: `load` gives a `Value`, and `store` puts it
// away. Only the width of a load is compiled in, so that a few kernels serve every pair of dtypes.

#include <plait/convert.h>
#include <plait/scalar_type.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/src/copy/plan.h"
#include "cuda/device/elements.cuh"

namespace plait::detail::gpu {

template <class T>
struct Loader {
  using Value = T;

  __device__ static Value load(const std::byte* src) { return load_as<Value>(src); }
};

template <int Width>
struct MoveElement : Loader<Word<Width>> {
  __device__ static void store(std::byte* dst, Word<Width> value) { store_as(dst, value); }
};

template <int Width>
struct FillElement : MoveElement<Width> {
  Word<Width> value;

  __device__ Word<Width> load(const std::byte* /*src*/) const { return value; }
};

/// Converts from the real dtypes of one width.
template <int Width>
struct ConvertReal : Loader<Word<Width>> {
  ScalarType to;
  ScalarType from;

  __device__ void store(std::byte* dst, Word<Width> bits) const { store_from(dst, to, from, bits); }

 private:
  template <class From>
  __device__ static void store_if_source(std::byte* dst, ScalarType to, Word<Width> bits) {
    if constexpr (std::is_same_v<From, bool>) {
      store_widened(dst, to, bits != 0);  // any byte may stand for true
    } else if constexpr (sizeof(From) == Width && !CodeElement<From> && !ComplexElement<From>) {
      store_widened(dst, to, bit_cast<From>(bits));
    }
  }

  __device__ __attribute__((noinline)) static void store_from(std::byte* dst, ScalarType to,
                                                              ScalarType from, Word<Width> bits) {
    switch (from) {
#define PLAIT_ROW(enumerator, constant, T, ...) \
  case constant:                                \
    return store_if_source<T>(dst, to, bits);
      PLAIT_FOR_EACH_SCALAR_TYPE(PLAIT_ROW)
#undef PLAIT_ROW
    }
  }
};

/// Converts from one complex dtype.
template <class Part>
struct ConvertComplex : Loader<ComplexNumber<Part>> {
  ScalarType to_part;  // the destination's dtype, or that of its parts
  int imaginary_at;    // the byte at which the second part lies; 0 if there is none

  __device__ void store(std::byte* dst, ComplexNumber<Part> value) const {
    if (to_part == kBool) return store_as(dst, convert<bool>(value));
    store_widened(dst, to_part, value.real());
    if (imaginary_at != 0) store_widened(dst + imaginary_at, to_part, value.imag());
  }
};

/// Returns `visitor(op)` with the op for the plan's dtypes.
template <class Visitor>
auto with_element_op(const CopyPlan& plan, Visitor visitor) {
  const ScalarType to = plan.dtypes[kDst];
  const ScalarType from = plan.dtypes[kSrc];
  if (to == from) {
    return with_width(element_size(to), [&]<int Width>() { return visitor(MoveElement<Width>{}); });
  }
  const ScalarType part = to_real_type(to);
  const int imaginary_at = part == to ? 0 : static_cast<int>(element_size(part));
  if (from == kComplex32) return visitor(ConvertComplex<Half>{{}, part, imaginary_at});
  if (from == kComplex64) return visitor(ConvertComplex<float>{{}, part, imaginary_at});
  if (from == kComplex128) return visitor(ConvertComplex<double>{{}, part, imaginary_at});
  if (element_size(from) == 1) return visitor(ConvertReal<1>{{}, to, from});
  if (element_size(from) == 2) return visitor(ConvertReal<2>{{}, to, from});
  if (element_size(from) == 4) return visitor(ConvertReal<4>{{}, to, from});
  return visitor(ConvertReal<8>{{}, to, from});
}

}  // namespace plait::detail::gpu
