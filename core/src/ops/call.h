#pragma once

// The checks that the operations of <plait/nn/ops.h> share, and the way from tensors to plans.

#include <plait/tensor.h>

#include <initializer_list>

#include "core/src/base/message.h"
#include "core/src/nn/plan.h"

namespace plait::detail {

enum class Holds { Floats, Indices, Int64, Bools };
enum class Aliasing { Refused, MayBeOutput };

/// One call's checks, each of which throws in the name of the operation and of the parameter.
class Call {
 public:
  Call(const char* operation, const Tensor& out, Holds holds = Holds::Floats);

  /// Checks its dtype and device, and how it overlaps the output.
  void input(const char* name, const Tensor& tensor, Holds holds = Holds::Floats,
             Aliasing aliasing = Aliasing::Refused) const;
  /// An input of floats that is [length], or undefined.
  void optional_vector(const char* name, const Tensor& tensor, std::int64_t length) const;
  /// `axes` is how the documentation writes its sizes.
  void rank(const char* name, const Tensor& tensor, std::int64_t least, std::int64_t most,
            const char* axes) const;
  void broadcasts(const char* name, const Tensor& tensor, const Dims& sizes) const;
  void output_sizes(const Dims& sizes) const;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(ErrorCode::InvalidArgument, operation_, parts...);
  }

 private:
  void check_dtype(const char* name, const Tensor& tensor, Holds holds) const;

  const char* operation_;
  const Tensor& out_;
};

Dims without_last(const Dims& sizes);
Dims with_last(Dims sizes, std::int64_t last);

/// The last axis of a tensor, or the last two, at index 0 of the others. It may be undefined.
Row first_row(const Tensor& tensor);
Matrix first_matrix(const Tensor& tensor);

struct RowSource {
  const Tensor& tensor;
  /// Otherwise it has one number for each row.
  bool has_row_axis = true;
};

/// A row for each index of `sizes`, to which the sources broadcast. If `slowest` names an operand,
/// rows that share one of its rows come one after another.
RowSet plan_rows(const Dims& sizes, std::initializer_list<RowSource> sources, int slowest = -1);

}  // namespace plait::detail
