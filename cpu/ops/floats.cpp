#include "cpu/ops/floats.h"

#include <cstring>

#include "cpu/copy/kernels.h"
#include "cpu/ops/regions.h"

namespace plait::cpu {
namespace {

void move(const Row& to, const Row& from, std::int64_t count) {
  if (count == 0) return;
  if (!is_dense(to) || !is_dense(from)) {
    const detail::LoopAxis<2> axis[] = {{count, {to.step, from.step}}};
    copy_box({to.data, to.dtype}, {from.data, from.dtype}, axis, nullptr);
  } else if (to.dtype != from.dtype) {
    cast_kernel(from.dtype, to.dtype)(to.data, from.data, count);
  } else if (to.data != from.data) {
    std::memcpy(to.data, from.data, count * sizeof(float));
  }
}

}  // namespace

void read_floats(float* out, const Row& row, std::int64_t count) {
  move(float_row(out), row, count);
}

void write_floats(const Row& row, const float* values, std::int64_t count) {
  move(row, float_row(const_cast<float*>(values)), count);
}

}  // namespace plait::cpu
