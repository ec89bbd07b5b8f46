#pragma once

// Sets of dtypes, and the few types that arithmetic is compiled for.

#include <plait/dispatch.h>

#include <cstdint>
#include <initializer_list>

namespace plait::detail {

class DtypeSet {
 public:
  constexpr DtypeSet(std::initializer_list<ScalarType> dtypes) {
    for (const ScalarType dtype : dtypes) bits_ |= bit(dtype);
  }
  constexpr explicit DtypeSet(bool (*includes)(ScalarType)) {
    for (const ScalarType dtype : kScalarTypes) bits_ |= includes(dtype) ? bit(dtype) : 0;
  }

  constexpr bool has(ScalarType dtype) const { return (bits_ & bit(dtype)) != 0; }
  constexpr bool meets(DtypeSet other) const { return (bits_ & other.bits_) != 0; }
  friend constexpr DtypeSet operator|(DtypeSet a, DtypeSet b) {
    a.bits_ |= b.bits_;
    return a;
  }

 private:
  static constexpr std::uint64_t bit(ScalarType dtype) {
    return std::uint64_t{1} << static_cast<int>(dtype);
  }

  std::uint64_t bits_ = 0;
};

inline constexpr DtypeSet kBools = {kBool};
inline constexpr DtypeSet kIntegers(is_integral_type);
inline constexpr DtypeSet kFloats(is_floating_type);
inline constexpr DtypeSet kComplexes(is_complex_type);
inline constexpr DtypeSet kReals = kBools | kIntegers | kFloats;
inline constexpr DtypeSet kNumbers = kReals | kComplexes;
inline constexpr DtypeSet kAnyDtype(is_any_type);
inline constexpr DtypeSet kIndices = {kInt32, kInt64};

/// The narrowest compute type of the same kind that holds every value of a numeric dtype. Kernels
/// exist only for those, and any other dtype is converted to one, a run at a time.
constexpr ScalarType compute_type(ScalarType dtype) {
  if (is_floating_type(dtype)) return dtype == kFloat64 ? kFloat64 : kFloat32;
  if (dtype == kInt8 || dtype == kInt16 || dtype == kUInt16) return kInt32;
  if (dtype == kUInt32) return kInt64;
  return dtype == kComplex32 ? kComplex64 : dtype;
}

constexpr bool is_compute_type(ScalarType dtype) {
  return is_numeric_type(dtype) && compute_type(dtype) == dtype;
}

/// As `dispatch`, for those.
template <class Visitor>
decltype(auto) dispatch_compute(ScalarType dtype, Visitor&& visitor) {
  return dispatch_family<is_compute_type, float>("compute", dtype, visitor);
}

/// The dtypes that the kernels of `plait::nn` read and write in place.
constexpr bool is_kernel_float(ScalarType dtype) {
  return dtype == kFloat32 || dtype == kFloat16 || dtype == kBFloat16;
}

template <class Visitor>
decltype(auto) dispatch_kernel_float(ScalarType dtype, Visitor&& visitor) {
  return dispatch_family<is_kernel_float, float>("16- or 32-bit floating", dtype, visitor);
}

/// Whether its values are those of bool or of an integer.
constexpr bool is_exact(ScalarType dtype) { return (kBools | kIntegers).has(dtype); }

/// The dtype of a function that has no integer results.
constexpr ScalarType floating(ScalarType dtype) { return is_exact(dtype) ? kFloat32 : dtype; }

/// The float to compute a real dtype in: float64 if float32 would round its values.
constexpr ScalarType float_type(ScalarType dtype) {
  return element_size(dtype) >= 4 && dtype != kFloat32 ? kFloat64 : kFloat32;
}

/// bool 0, integers 1, floats 2, complex 3.
constexpr int kind_of(ScalarType dtype) {
  return dtype == kBool ? 0 : kIntegers.has(dtype) ? 1 : kFloats.has(dtype) ? 2 : 3;
}

}  // namespace plait::detail
