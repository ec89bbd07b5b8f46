#include <plait/compare.h>
#include <plait/factories.h>
#include <plait/geometry.h>

#include <algorithm>
#include <cmath>
#include <complex>

#include "core/src/base/float_environment.h"
#include "core/src/base/message.h"
#include "core/src/tensor/make_tensor.h"
#include "core/src/tensor/raw_codes.h"
#include "core/src/tensor/tensor_access.h"

namespace plait {
namespace {

using detail::as_numbers;
using detail::fail;

// Elements compared at a time, so that the temporaries stay in the cache whatever the tensors'
// size.
constexpr std::int64_t kChunk = 1 << 14;

/// Whether `test` holds for all the pieces of two tensors of equal sizes, cut alike.
template <class Test>
bool all_chunks(const Tensor& a, const Tensor& b, const Test& test) {
  if (a.numel() <= kChunk) return a.numel() == 0 || test(a, b);
  const Dims order = a.dim_order();
  const std::int64_t d =
      *std::find_if(order.begin(), order.end(), [&](std::int64_t i) { return a.size(i) > 1; });
  const std::int64_t half = a.size(d) / 2;
  return all_chunks(a.slice(d, 0, half), b.slice(d, 0, half), test) &&
         all_chunks(a.slice(d, half), b.slice(d, half), test);
}

/// Whether `same` holds for each pair of elements, those of `a` converted to A and of `b` to B.
template <class A, class B, class Same>
bool all_pairs(const Tensor& a, const Tensor& b, const Context& context, const Same& same) {
  const Context host = detail::host_context(context);
  const detail::DefaultFloatEnvironment environment;
  return all_chunks(a, b, [&](const Tensor& x, const Tensor& y) {
    const auto widened = [&](const Tensor& t, ScalarType dtype) {
      return empty(t.sizes(), {.dtype = dtype, .allocator = host.allocator}).copy_(t, host);
    };
    const Tensor wide_x = widened(x, scalar_type_of<A>);
    const Tensor wide_y = widened(y, scalar_type_of<B>);
    const A* first = wide_x.data_ptr<A>();
    return std::equal(first, first + x.numel(), wide_y.data_ptr<B>(), same);
  });
}

/// Calls `visitor` with a type that holds every value of a numeric dtype exactly.
template <class Visitor>
bool with_exact_type(ScalarType dtype, const Visitor& visitor) {
  if (dtype == kInt64) return visitor(std::int64_t{});
  if (dtype == kUInt64) return visitor(std::uint64_t{});
  return is_complex_type(dtype) ? visitor(ComplexDouble{}) : visitor(double{});
}

bool is_nan(std::complex<double> z) { return std::isnan(z.real()) || std::isnan(z.imag()); }

void check_comparable(const char* operation, const Tensor& a, const Tensor& b) {
  detail::TensorAccess::check_strided(operation, a);
  detail::TensorAccess::check_strided(operation, b);
  if (!can_convert(a.scalar_type(), b.scalar_type())) {
    fail(ErrorCode::Unsupported, operation, "cannot compare ", a, " with ", b,
         ": raw codes compare only within one dtype");
  }
}

}  // namespace

bool equal(const Tensor& a, const Tensor& b, const Context& context) {
  check_comparable("equal", a, b);
  if (a.sizes() != b.sizes()) return false;
  return with_exact_type(a.scalar_type(), [&]<class A>(A) {
    return with_exact_type(b.scalar_type(), [&]<class B>(B) {
      using Common = std::conditional_t<std::is_same_v<A, B>, A, Scalar>;
      return all_pairs<A, B>(as_numbers(a), as_numbers(b), context,
                             [](A x, B y) { return Common(x) == Common(y); });
    });
  });
}

bool allclose(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan,
              const Context& context) {
  check_comparable("allclose", a, b);
  if (!is_numeric_type(a.scalar_type())) {
    fail(ErrorCode::Unsupported, "allclose", a, " holds raw codes; use equal()");
  }
  if (!(rtol >= 0 && atol >= 0)) {
    fail(ErrorCode::InvalidArgument, "allclose", "rtol and atol must be at least 0, not ", rtol,
         " and ", atol);
  }
  const Dims sizes = broadcast_sizes(a.sizes(), b.sizes());
  const auto compare_as = [&]<class T>(T) {
    return all_pairs<T, T>(a.expand(sizes), b.expand(sizes), context, [&](T x, T y) {
      if (x == y) return true;
      if (is_nan(x) || is_nan(y)) return equal_nan && is_nan(x) && is_nan(y);
      const double distance = std::abs(x - y);
      return std::isfinite(distance) && distance <= atol + rtol * std::abs(y);
    });
  };
  const bool complex = is_complex_type(a.scalar_type()) || is_complex_type(b.scalar_type());
  return complex ? compare_as(std::complex<double>{}) : compare_as(double{});
}

bool Tensor::equal(const Tensor& other, const Context& context) const {
  return plait::equal(*this, other, context);
}

bool Tensor::allclose(const Tensor& other, double rtol, double atol, bool equal_nan,
                      const Context& context) const {
  return plait::allclose(*this, other, rtol, atol, equal_nan, context);
}

}  // namespace plait
