#pragma once

#include <plait/attributes.h>
#include <plait/element_types.h>

#include <array>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <type_traits>

// Xlib defines Bool as a macro.
#pragma push_macro("Bool")
#undef Bool

/// The one table of dtypes: X(enumerator, constant, element type, name, short name, family).
/// A row's position is its value, which is PyTorch's, so rows are only ever appended.
/// The macro is plait's own, and its columns may change; programs use `kScalarTypes` or `dispatch`.
#define PLAIT_FOR_EACH_SCALAR_TYPE(X)                                                            \
  X(Byte, kUInt8, std::uint8_t, "uint8", "u8", Integer)                                          \
  X(Char, kInt8, std::int8_t, "int8", "i8", Integer)                                             \
  X(Short, kInt16, std::int16_t, "int16", "i16", Integer)                                        \
  X(Int, kInt32, std::int32_t, "int32", "i32", Integer)                                          \
  X(Long, kInt64, std::int64_t, "int64", "i64", Integer)                                         \
  X(Half, kFloat16, Half, "float16", "f16", Floating)                                            \
  X(Float, kFloat32, float, "float32", "f32", Floating)                                          \
  X(Double, kFloat64, double, "float64", "f64", Floating)                                        \
  X(ComplexHalf, kComplex32, ComplexHalf, "complex32", "c32", ComplexValued)                     \
  X(ComplexFloat, kComplex64, ComplexFloat, "complex64", "c64", ComplexValued)                   \
  X(ComplexDouble, kComplex128, ComplexDouble, "complex128", "c128", ComplexValued)              \
  X(Bool, kBool, bool, "bool", "bool", Boolean)                                                  \
  X(QInt8, kQInt8, QInt8, "qint8", "qint8", Quantized)                                           \
  X(QUInt8, kQUInt8, QUInt8, "quint8", "quint8", Quantized)                                      \
  X(QInt32, kQInt32, QInt32, "qint32", "qint32", Quantized)                                      \
  X(BFloat16, kBFloat16, BFloat16, "bfloat16", "bf16", Floating)                                 \
  X(QUInt4x2, kQUInt4x2, QUInt4x2, "quint4x2", "quint4x2", Quantized)                            \
  X(QUInt2x4, kQUInt2x4, QUInt2x4, "quint2x4", "quint2x4", Quantized)                            \
  X(Bits1x8, kBits1x8, Bits1x8, "bits1x8", "bits1x8", Bits)                                      \
  X(Bits2x4, kBits2x4, Bits2x4, "bits2x4", "bits2x4", Bits)                                      \
  X(Bits4x2, kBits4x2, Bits4x2, "bits4x2", "bits4x2", Bits)                                      \
  X(Bits8, kBits8, Bits8, "bits8", "bits8", Bits)                                                \
  X(Bits16, kBits16, Bits16, "bits16", "bits16", Bits)                                           \
  X(Float8_e5m2, kFloat8_e5m2, Float8_e5m2, "float8_e5m2", "e5m2", Floating)                     \
  X(Float8_e4m3fn, kFloat8_e4m3fn, Float8_e4m3fn, "float8_e4m3fn", "e4m3fn", Floating)           \
  X(Float8_e5m2fnuz, kFloat8_e5m2fnuz, Float8_e5m2fnuz, "float8_e5m2fnuz", "e5m2fnuz", Floating) \
  X(Float8_e4m3fnuz, kFloat8_e4m3fnuz, Float8_e4m3fnuz, "float8_e4m3fnuz", "e4m3fnuz", Floating) \
  X(UInt16, kUInt16, std::uint16_t, "uint16", "u16", Integer)                                    \
  X(UInt32, kUInt32, std::uint32_t, "uint32", "u32", Integer)                                    \
  X(UInt64, kUInt64, std::uint64_t, "uint64", "u64", Integer)

namespace plait {

// g++ takes an enumerator for a shadow of the element type of the same name.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
enum class ScalarType : std::int8_t {
#define PLAIT_ROW(enumerator, ...) enumerator,
  PLAIT_FOR_EACH_SCALAR_TYPE(PLAIT_ROW)
#undef PLAIT_ROW
};
#pragma GCC diagnostic pop

#define PLAIT_ROW(enumerator, constant, ...) \
  inline constexpr ScalarType constant = ScalarType::enumerator;
PLAIT_FOR_EACH_SCALAR_TYPE(PLAIT_ROW)
#undef PLAIT_ROW

/// Every dtype, in order of value.
#define PLAIT_ROW(enumerator, constant, ...) constant,
inline constexpr std::array kScalarTypes = {PLAIT_FOR_EACH_SCALAR_TYPE(PLAIT_ROW)};
#undef PLAIT_ROW

namespace detail {

enum class Family : std::int8_t { Boolean, Integer, Floating, ComplexValued, Quantized, Bits };

struct ScalarTypeInfo {
  const char* name;
  const char* short_name;
  std::int8_t size;
  std::int8_t alignment;
  Family family;
  bool is_signed;
};

template <class T>
constexpr bool has_sign() {
  if constexpr (CodeElement<T>) {
    return std::is_signed_v<typename T::Code>;
  } else {
    return !std::is_unsigned_v<T>;
  }
}

inline constexpr ScalarTypeInfo kScalarTypeInfo[] = {
#define PLAIT_ROW(enumerator, constant, T, name, short_name, family) \
  {name, short_name, sizeof(T), alignof(T), Family::family, has_sign<T>()},
    PLAIT_FOR_EACH_SCALAR_TYPE(PLAIT_ROW)
#undef PLAIT_ROW
};

[[noreturn]] PLAIT_API void throw_unknown_scalar_type(ScalarType dtype);

constexpr const ScalarTypeInfo& info(ScalarType dtype) {
  const auto index = static_cast<std::uint8_t>(dtype);
  if (index >= kScalarTypes.size()) throw_unknown_scalar_type(dtype);
  return kScalarTypeInfo[index];
}

/// The row of the table for `T`, or -1.
template <class T>
constexpr int row_of() {
#define PLAIT_ROW(enumerator, constant, Element, ...) \
  if (std::is_same_v<T, Element>) return static_cast<int>(constant);
  PLAIT_FOR_EACH_SCALAR_TYPE(PLAIT_ROW)
#undef PLAIT_ROW
  if constexpr (std::is_integral_v<T>) {  // `long long` beside `long`, and the character types
    for (int row = 0; const ScalarTypeInfo& type : kScalarTypeInfo) {
      const bool alike = type.size == sizeof(T) && type.is_signed == std::is_signed_v<T>;
      if (alike && type.family == Family::Integer) return row;
      ++row;
    }
  } else if constexpr (ComplexElement<T>) {  // std::complex
    using Own = ComplexNumber<typename T::value_type>;
    if constexpr (!std::is_same_v<T, Own>) return row_of<Own>();
  }
  return -1;
}

}  // namespace detail

/// A C++ type that has a dtype.
template <class T>
concept Element = !std::is_void_v<T> && detail::row_of<std::remove_cv_t<T>>() >= 0;

/// The dtype whose elements are `T`s.
template <Element T>
inline constexpr auto scalar_type_of =
    static_cast<ScalarType>(detail::row_of<std::remove_cv_t<T>>());

/// Bytes per element.
constexpr std::int64_t element_size(ScalarType dtype) { return detail::info(dtype).size; }

/// What an element's address must be a multiple of: its size, or half that for complex dtypes.
constexpr std::int64_t element_alignment(ScalarType dtype) { return detail::info(dtype).alignment; }

/// Real floats, float8 included.
constexpr bool is_floating_type(ScalarType dtype) {
  return detail::info(dtype).family == detail::Family::Floating;
}
constexpr bool is_float8_type(ScalarType dtype) {
  return is_floating_type(dtype) && element_size(dtype) == 1;
}
/// The eight integer dtypes; not bool.
constexpr bool is_integral_type(ScalarType dtype) {
  return detail::info(dtype).family == detail::Family::Integer;
}
constexpr bool is_complex_type(ScalarType dtype) {
  return detail::info(dtype).family == detail::Family::ComplexValued;
}
constexpr bool is_quantized_type(ScalarType dtype) {
  return detail::info(dtype).family == detail::Family::Quantized;
}
constexpr bool is_bits_type(ScalarType dtype) {
  return detail::info(dtype).family == detail::Family::Bits;
}
/// Holds numbers, not raw codes: neither quantized nor bits.
constexpr bool is_numeric_type(ScalarType dtype) {
  return !is_quantized_type(dtype) && !is_bits_type(dtype);
}
constexpr bool is_signed_type(ScalarType dtype) { return detail::info(dtype).is_signed; }

/// Whether `copy_` accepts the pair.
constexpr bool can_convert(ScalarType from, ScalarType to) {
  return from == to || (is_numeric_type(from) && is_numeric_type(to));
}

/// The dtype of a complex dtype's parts; any other dtype itself.
constexpr ScalarType to_real_type(ScalarType dtype) {
  if (dtype == kComplex32) return kFloat16;
  if (dtype == kComplex64) return kFloat32;
  return dtype == kComplex128 ? kFloat64 : dtype;
}

/// The dtype that `cat` and `stack` give a mix of the two, by PyTorch's rules. Throws where PyTorch
/// has none: for float8, quantized and bits dtypes, and uint16/32/64 with other integers.
PLAIT_API ScalarType promote_types(ScalarType a, ScalarType b);

/// `float32`
PLAIT_API std::string to_string(ScalarType dtype);
/// `f32`; the full name where there is no short one.
constexpr std::string_view short_name(ScalarType dtype) { return detail::info(dtype).short_name; }
PLAIT_API std::ostream& operator<<(std::ostream& out, ScalarType dtype);

/// Takes the name, the short name or one of PyTorch's aliases (`half`, `torch.long`).
PLAIT_API ScalarType parse_scalar_type(std::string_view text);

}  // namespace plait

#pragma pop_macro("Bool")
