#pragma once

#include <plait/scalar_type.h>

#include <cstddef>
#include <cstdint>

#include "cpu/copy/kernels.h"

namespace plait::cpu {

/// Converts runs of adjacent elements between two numeric dtypes. A pair with no kernel
/// of its own goes through a chain of them, by way of types that lose nothing that matters.
class Conversion {
 public:
  /// Converts nothing; see `empty`.
  Conversion() = default;
  Conversion(ScalarType from, ScalarType to);

  /// Whether the two dtypes are the same. It must not be called then.
  bool empty() const { return length_ == 0; }

  /// Needs the default floating-point environment.
  void operator()(std::byte* dst, const std::byte* src, std::int64_t count) const {
    if (length_ == 1) return steps_[0].kernel(dst, src, count * steps_[0].parts);
    run_chain(dst, src, count);
  }

 private:
  struct Step {
    CastKernel kernel;
    std::int64_t parts;  // what the kernel counts for each element: 2 for both parts of a complex
  };

  void add(CastKernel kernel, std::int64_t parts = 1) { steps_[length_++] = {kernel, parts}; }
  void add_real(ScalarType from, ScalarType to, std::int64_t parts);
  void run_chain(std::byte* dst, const std::byte* src, std::int64_t count) const;

  Step steps_[3] = {};
  int length_ = 0;
  std::int64_t src_width_ = 0;
  std::int64_t dst_width_ = 0;
};

}  // namespace plait::cpu
