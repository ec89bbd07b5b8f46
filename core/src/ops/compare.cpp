#include <plait/compare.h>
#include <plait/geometry.h>

#include <algorithm>

#include "core/src/ops/operation.h"
#include "core/src/tensor/make_tensor.h"
#include "core/src/tensor/raw_codes.h"

namespace plait {
namespace {

using detail::Operation;
using detail::Temporary;
using enum detail::ElementwiseOp;

/// One comparison of two tensors of equal sizes, on a GPU if either is.
class Comparison {
 public:
  Comparison(const char* name, const Tensor& a, const Tensor& b, const Context& context)
      : context_(detail::blocking(context)), call_(name, context_) {
    for (const Tensor* tensor : {&a, &b}) detail::TensorAccess::check_strided(name, *tensor);
    if (!can_convert(a.scalar_type(), b.scalar_type())) {
      fail(ErrorCode::Unsupported, name, "cannot compare ", a, " with ", b,
           ": raw codes compare only within one dtype");
    }
    call_.input("a", a.is_cuda() ? a : b, detail::kAnyDtype);
  }

  const Operation& call() const { return call_; }

  /// Whether `test(answers, part of a, part of b)` leaves only true answers. The parts are so small
  /// that the answers stay in the cache, and that a difference ends the work early.
  template <class Test>
  bool holds(const Tensor& a, const Tensor& b, const Test& test) const {
    if (a.numel() == 0) return true;
    if (a.numel() > (call_.device().is_cpu() ? 512 << 10 : 256 << 20)) {
      const Dims order = a.dim_order();
      const std::int64_t d =
          *std::find_if(order.begin(), order.end(), [&](std::int64_t i) { return a.size(i) > 1; });
      const std::int64_t half = a.size(d) / 2;
      return holds(a.slice(d, 0, half), b.slice(d, 0, half), test) &&
             holds(a.slice(d, half), b.slice(d, half), test);
    }
    std::optional<Temporary> moved;
    const auto here = [&](const Tensor& x) -> const Tensor& {
      return x.device() == call_.device() ? x : *moved.emplace(call_, x, x.scalar_type());
    };
    const Temporary answers(call_, kBool, a.sizes(), &a);
    test(*answers, here(a), here(b));
    return call_.total(detail::Reduction::Smallest, kBool, *answers) == 1;
  }

  /// Whether `op` is true of every pair, read as `type`.
  bool holds(detail::ElementwiseOp op, ScalarType type, const Tensor& a, const Tensor& b) const {
    return holds(a, b, [&](const Tensor& answers, const Tensor& x, const Tensor& y) {
      call_.map(op, type, answers, {x, y});
    });
  }

 private:
  Context context_;
  Operation call_;
};

ScalarType widest_for(const Tensor& a, const Tensor& b) {
  return is_complex_type(a.scalar_type()) || is_complex_type(b.scalar_type()) ? kComplex128
                                                                              : kFloat64;
}

bool equal_numbers(const Comparison& comparison, const Tensor& a, const Tensor& b) {
  const ScalarType dtype = a.scalar_type();
  if (dtype == b.scalar_type()) return comparison.holds(Eq, detail::compute_type(dtype), a, b);
  const auto is_long = [](const Tensor& x) {
    return x.scalar_type() == kInt64 || x.scalar_type() == kUInt64;
  };
  if (!is_long(a) && is_long(b)) return equal_numbers(comparison, b, a);
  if (!comparison.holds(Eq, widest_for(a, b), a, b)) return false;
  if (!is_long(a)) return true;
  // float64 rounds such integers, so they are compared as themselves too. That leaves the float
  // just past their range, which saturates to their maximum.
  const double past = dtype == kInt64 ? 0x1p63 : 0x1p64;
  const auto is_in_range = [&](const Tensor& answers, const Tensor& /*x*/, const Tensor& y) {
    comparison.call().map(Lt, kFloat64, answers, {y, past});
  };
  return comparison.holds(Eq, dtype, a, b) &&
         (detail::is_exact(b.scalar_type()) || comparison.holds(a, b, is_in_range));
}

}  // namespace

bool equal(const Tensor& a, const Tensor& b, const Context& context) {
  const Comparison comparison("equal", a, b, context);
  return a.sizes() == b.sizes() &&
         equal_numbers(comparison, detail::as_numbers(a), detail::as_numbers(b));
}

bool allclose(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan,
              const Context& context) {
  const Comparison comparison("allclose", a, b, context);
  const Operation& call = comparison.call();
  if (!is_numeric_type(a.scalar_type())) {
    fail(ErrorCode::Unsupported, "allclose", a, " holds raw codes; use equal()");
  }
  if (!(rtol >= 0 && atol >= 0))
    call.refuse("rtol and atol must be at least 0, not ", rtol, " and ", atol);
  const Dims sizes = broadcast_sizes(a.sizes(), b.sizes());
  const ScalarType type = widest_for(a, b);
  return comparison.holds(a.expand(sizes), b.expand(sizes),
                          [&](const Tensor& answers, const Tensor& x, const Tensor& y) {
                            call.map(IsClose, type, answers, {x, y, rtol, atol});
                            if (!equal_nan) return;
                            const Temporary first(call, kBool, x.sizes(), &x);
                            const Temporary second(call, kBool, x.sizes(), &x);
                            call.map(IsNan, type, *first, {x});
                            call.map(IsNan, type, *second, {y});
                            call.map(Where, kBool, answers, {*first, *second, answers});
                          });
}

bool Tensor::equal(const Tensor& other, const Context& context) const {
  return plait::equal(*this, other, context);
}

bool Tensor::allclose(const Tensor& other, double rtol, double atol, bool equal_nan,
                      const Context& context) const {
  return plait::allclose(*this, other, rtol, atol, equal_nan, context);
}

}  // namespace plait
