#pragma once

// Products whose left side is quantized too.

#include <plait/attributes.h>
#include <plait/nn/weight.h>

#include <cstdint>

namespace plait::nn {

/// int8 or uint8 `codes`, which stand for `(code - zero_point) * scale`.
struct Codes {
  Tensor codes;
  double scale = 1;
  std::int64_t zero_point = 0;
};

/// `linear` of the values that `x` stands for. On the CPU, a packed weight of 8-bit integers with
/// at most a scale for each row is multiplied as integers, which never saturate.
PLAIT_API void linear_of_codes(const Tensor& out, const Codes& x, const Weight& weight,
                               const LinearOptions& options = {}, const Context& context = {});

}  // namespace plait::nn
