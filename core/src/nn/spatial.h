#pragma once

// What convolutions, pooling and resizing share.

#include <plait/functional.h>
#include <plait/nn/resample.h>

#include <span>
#include <vector>

#include "core/src/ops/operation.h"

namespace plait::detail {

/// `given` with an entry for each of `axes` spatial axes. Each must be from `least` to below 2^31.
Dims per_axis(const Operation& call, const char* name, const Dims& given, std::int64_t axes,
              std::int64_t least);

/// `x` if it is channels-last, and else null: what a result is to lie like.
const Tensor* if_channels_last(const Tensor& x);

/// The sizes that `functional::pad` gives, after its checks.
Dims padded_sizes(const Operation& call, const Tensor& x, const Dims& padding,
                  functional::PadMode mode);
void write_padded(const Operation& call, const Tensor& out, const Tensor& x, const Dims& padding,
                  functional::PadMode mode, const Scalar& value);

using nn::Taps;

/// `ResamplePlan` along one axis. An integer sum is rounded to nearest.
void resample(const Operation& call, ScalarType type, const Tensor& out, const Tensor& x,
              std::int64_t dim, const Taps& taps);

/// Calls `step(to, from, dim)` for each of `dims`, in the order that costs least. Between steps,
/// the values are of `dtype`.
template <class Step>
void axis_by_axis(const Operation& call, ScalarType dtype, const Tensor& out, const Tensor& x,
                  Dims dims, const Step& step) {
  if (dims.empty()) return call.copy(out, x);
  // A step along the densest axis is the dearest, so it comes where the tensor is smallest.
  const auto turn = [&](std::int64_t d) {
    const bool grows = out.size(d) > x.size(d);
    return std::pair(grows, grows ? std::abs(x.stride(d)) : -std::abs(x.stride(d)));
  };
  std::ranges::sort(dims, {}, turn);
  if (dims.size() == 1) return step(out, x, dims[0]);
  const Temporary next(call, dtype, with_size(x.sizes(), dims[0], out.size(dims[0])), &x);
  step(*next, x, dims[0]);
  axis_by_axis(call, dtype, out, *next, std::span(dims.data() + 1, dims.size() - 1), step);
}

}  // namespace plait::detail
