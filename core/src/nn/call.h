#pragma once

// The checks that the operations of <plait/nn/ops.h> share.

#include <plait/tensor.h>

#include "core/src/base/message.h"
#include "core/src/ops/operation.h"
#include "core/src/quant/weight_state.h"

namespace plait::detail {

/// The dtypes that an operand may have.
enum class DtypeRule {
  Floats,   // float32, float16 or bfloat16, computed as float32
  Indices,  // int32 or int64
  Int32,
  Int64,
  Float64,
  Bools,
  Codes,  // int8 or uint8
};

enum class Aliasing { Refused, MayBeOutput };

/// One call's checks, each of which throws in the name of the operation and of the parameter.
class Call {
 public:
  Call(const char* operation, const Tensor& out, DtypeRule rule = DtypeRule::Floats,
       const char* out_name = "out");

  /// Checks its dtype and device, and how it overlaps the output.
  void input(const char* name, const Tensor& tensor, DtypeRule rule = DtypeRule::Floats,
             Aliasing aliasing = Aliasing::Refused) const;
  /// An input of floats, as a weight.
  WeightState dense(const char* name, const Tensor& tensor) const;
  /// Checks its device, its overlap, and that it has two axes.
  void matrix(const char* name, const WeightState& weight, const char* axes) const;
  /// An input of floats that is [length], or undefined.
  void optional_vector(const char* name, const Tensor& tensor, std::int64_t length) const;
  /// `axes` is how the documentation writes its sizes.
  void rank(const char* name, const Tensor& tensor, std::int64_t least, std::int64_t most,
            const char* axes) const;
  /// An input named `x`, with rows, that has the sizes of the output and may be it.
  void rows_like_output(const Tensor& x) const;
  /// Refuses a last size that a product cannot sum over.
  void depth(const char* name, const Tensor& tensor) const;
  void broadcasts(const char* name, const Tensor& tensor, const Dims& sizes) const;
  void output_sizes(const Dims& sizes) const;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(ErrorCode::InvalidArgument, operation_, parts...);
  }

 private:
  void check_dtype(const char* name, const Tensor& tensor, DtypeRule rule) const;
  void check_place(const char* name, const Tensor& tensor, Aliasing aliasing) const;

  const char* operation_;
  const Tensor& out_;
  const char* out_name_;
};

}  // namespace plait::detail
