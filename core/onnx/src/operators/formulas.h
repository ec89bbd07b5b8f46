#pragma once

// Steps that operators of several kinds have.

#include "table.h"

namespace plait::onnx {

/// As Cast does. A float8 that does not saturate overflows to NaN, or to infinity if it has one.
Term cast(const Term& x, ScalarType dtype, bool saturates);

Term activated(const Term& x, nn::Activation activation);
Term softplus(const Term& x);
Term elu(const Term& x, double alpha);
Term hard_sigmoid(const Term& x, double alpha, double beta);

/// Along the node's `axis`, which before opset 13 means that axis and all after it as one.
Term along_softmax_axis(const Call& c, const Term& x,
                        Tensor (*function)(const Tensor&, std::int64_t, const OpOptions&));

/// `codes - zero_point` as `dtype`. A vector of zero points lies along `axis`, and they may be
/// undefined.
Term centred(const Term& codes, const Term& zero_point, std::int64_t axis, ScalarType dtype);
/// From values that have been divided by their scale, which it may overwrite.
Term quantized(const Term& x, const Term& zero_point, ScalarType dtype, bool saturates = true);

/// The float32 values of input `i`, whose scale and zero point are the next two.
Term decoded(const Call& c, std::size_t i);
/// With the scale in input `i` and the zero point in the next.
Term encoded(const Call& c, const Term& values, std::size_t i, ScalarType dtype);

}  // namespace plait::onnx
