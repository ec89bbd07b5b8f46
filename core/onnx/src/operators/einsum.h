#pragma once

#include "call.h"

namespace plait::onnx {

Tensor einsum(Call& c);

}  // namespace plait::onnx
