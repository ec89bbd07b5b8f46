#include "cpu/copy/conversion.h"

#include <algorithm>
#include <cstring>

namespace plait::cpu {
namespace {

// Elements passed down a chain at a time: its two buffers take 8 kB of the first-level cache.
constexpr std::int64_t kChainRun = 256;

template <std::int64_t kWidth>
void take_real_parts(std::byte* dst, const std::byte* src, std::int64_t count) {
  move_kernels().move[width_index(kWidth)]({dst, kWidth, 0}, {src, 2 * kWidth, 0}, count, 1);
}

template <std::int64_t kWidth>
void add_imaginary_zeros(std::byte* __restrict dst, const std::byte* __restrict src,
                         std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(dst + 2 * i * kWidth, src + i * kWidth, kWidth);
    std::memset(dst + (2 * i + 1) * kWidth, 0, kWidth);
  }
}

// By the width of one part.
constexpr CastKernel kTakeRealParts[] = {nullptr, take_real_parts<2>, take_real_parts<4>,
                                         take_real_parts<8>};
constexpr CastKernel kAddImaginaryZeros[] = {nullptr, add_imaginary_zeros<2>,
                                             add_imaginary_zeros<4>, add_imaginary_zeros<8>};

}  // namespace

Conversion::Conversion(ScalarType from, ScalarType to)
    : src_width_(element_size(from)), dst_width_(element_size(to)) {
  if (from == to) return;
  const ScalarType real_from = to_real_type(from);
  const ScalarType real_to = to_real_type(to);
  if (is_complex_type(from) && (is_complex_type(to) || to == kBool)) {
    add_real(real_from, real_to, 2);
    if (to == kBool) add(cast_kernel(kUInt16, kBool));  // two bools, read as one number
    return;
  }
  if (is_complex_type(from)) add(kTakeRealParts[width_index(element_size(real_from))]);
  add_real(real_from, real_to, 1);
  if (is_complex_type(to)) add(kAddImaginaryZeros[width_index(element_size(real_to))]);
}

void Conversion::add_real(ScalarType from, ScalarType to, std::int64_t parts) {
  if (from == to) return;
  if (const CastKernel direct = cast_kernel(from, to)) return add(direct, parts);
  // One side is a small float. float32 holds the source exactly, or rounded to odd.
  const CastKernel to_odd = round_to_odd_kernel(from);
  add(to_odd != nullptr ? to_odd : cast_kernel(from, kFloat32), parts);
  add(cast_kernel(kFloat32, to), parts);
}

void Conversion::run_chain(std::byte* dst, const std::byte* src, std::int64_t count) const {
  alignas(kCacheLine) std::byte buffers[2][kChainRun * sizeof(ComplexDouble)];
  for (std::int64_t done = 0; done < count; done += kChainRun) {
    const std::int64_t run = std::min(kChainRun, count - done);
    const std::byte* from = src + done * src_width_;
    for (int i = 0; i < length_; ++i) {
      std::byte* to = i == length_ - 1 ? dst + done * dst_width_ : buffers[i];
      steps_[i].kernel(to, from, run * steps_[i].parts);
      from = to;
    }
  }
}

}  // namespace plait::cpu
