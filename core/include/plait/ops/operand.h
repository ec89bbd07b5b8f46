#pragma once

// What the functions of <plait/ops.h> take.

#include <plait/attributes.h>
#include <plait/tensor.h>

#include <optional>

namespace plait {

/// The last argument of every function: `sum(x, 0, false, {.out = y})`, or `exp(x, {context})`.
struct OpOptions {
  Context context = {};
  /// Receives the result, and is returned. It has the result's sizes, and a dtype of no lower kind:
  /// bool, integer, float, complex. It may overlap the inputs, which count as read first. On the
  /// CPU, and up to 6 axes, the call then uses no heap after its first time.
  Tensor out = {};
  /// The same for the indices of `sort` and `topk`.
  Tensor indices = {};
};

/// A tensor or a number. It refers to the tensor, so it is only for parameters.
class Operand {
 public:
  /// A bound that is left out.
  Operand(std::nullopt_t /*none*/ = std::nullopt) : Operand(0) { is_given_ = false; }
  Operand(const Tensor& tensor) : tensor_(&tensor), number_(0) {}
  Operand(const Scalar& number) : number_(number) {}
  template <detail::ScalarValue T>
  Operand(T number) : number_(number) {}

  bool is_given() const noexcept { return is_given_; }
  /// Null for a number.
  const Tensor* tensor() const noexcept { return tensor_; }
  const Scalar& number() const noexcept { return number_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar number_;
  bool is_given_ = true;
};

/// The dtype of `add(a, b)`. A number or a tensor of rank 0 counts only if it is of a higher kind.
/// It is `torch.result_type` where that is defined, and else the smallest dtype that holds both.
/// Throws for quantized and bits dtypes, and for uint64 with a signed integer.
PLAIT_API ScalarType result_type(const Operand& a, const Operand& b);

}  // namespace plait
