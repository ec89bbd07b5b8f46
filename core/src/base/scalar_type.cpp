#include <plait/dispatch.h>
#include <plait/scalar_type.h>

#include <utility>

#include "core/src/base/message.h"

namespace plait {
namespace {

bool is_wide_unsigned(ScalarType t) { return t == kUInt16 || t == kUInt32 || t == kUInt64; }

int category(ScalarType t) {
  if (is_complex_type(t)) return 3;
  if (is_floating_type(t)) return 2;
  return t == kBool ? 0 : 1;
}

ScalarType to_complex_type(ScalarType real) {
  if (real == kFloat16) return kComplex32;
  return real == kFloat64 ? kComplex128 : kComplex64;
}

}  // namespace

ScalarType promote_types(ScalarType a, ScalarType b) {
  if (a == b) return a;
  const bool wide_unsigned = is_wide_unsigned(a) || is_wide_unsigned(b);
  if (!can_convert(a, b) || is_float8_type(a) || is_float8_type(b) ||
      (wide_unsigned && !is_floating_type(a) && !is_floating_type(b))) {
    detail::fail(ErrorCode::Unsupported, "promote_types", a, " and ", b,
                 " have no common dtype; convert one of them with to()");
  }
  if (category(a) < category(b)) std::swap(a, b);
  if (is_complex_type(a)) return to_complex_type(promote_types(to_real_type(a), to_real_type(b)));
  if (category(a) != category(b)) return a;
  if (element_size(a) != element_size(b)) return element_size(a) > element_size(b) ? a : b;
  return is_floating_type(a) ? kFloat32 : kInt16;  // float16 with bfloat16; uint8 with int8
}

void detail::throw_unknown_scalar_type(ScalarType dtype) {
  fail(ErrorCode::InvalidArgument, "ScalarType", "no dtype has the value ",
       static_cast<int>(dtype));
}

void detail::throw_wrong_family(const char* family, ScalarType dtype) {
  fail(ErrorCode::Unsupported, "dispatch", dtype, " is not among the ", family, " dtypes");
}

}  // namespace plait
