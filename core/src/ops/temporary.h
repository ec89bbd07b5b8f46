#pragma once

#include <plait/tensor.h>

#include <optional>

#include "core/src/memory/scratch.h"

namespace plait::detail {

class Operation;

/// A dense tensor between the steps of an operation. On the CPU it touches no heap, and no view of
/// it may outlive it.
class Temporary {
 public:
  /// Uninitialised. It is row-major, or lies as `like` does.
  Temporary(const Operation& call, ScalarType dtype, const Dims& sizes,
            const Tensor* like = nullptr);
  /// `source` itself if that is row-major and of this dtype, and else a copy that is.
  Temporary(const Operation& call, const Tensor& source, ScalarType dtype);

  const Tensor& operator*() const { return tensor_; }
  const Tensor* operator->() const { return &tensor_; }

 private:
  void allocate(const Operation& call, ScalarType dtype, const Dims& sizes, const Tensor* like);

  std::optional<SmallScratch> memory_;
  std::optional<Storage> storage_;  // it keeps a reference, so that no tensor deletes it
  Tensor tensor_;
};

/// Dense strides for `sizes`, which are checked, with the axes in the order of those of `like`.
/// That may be null, or lack some leading axes.
Dims strides_following(const Dims& sizes, const Tensor* like);

}  // namespace plait::detail
