// What the CPU backend has beside its kernels. Each folder defines `run` for its own plans.

#include "core/src/backend/backend.h"

namespace plait::detail {

template <>
std::shared_ptr<Allocator> CpuBackend::default_allocator(Device /*device*/) {
  return cpu_allocator();
}

template <>
bool CpuBackend::can_wait(const Launch& /*launch*/) {
  return true;
}

template <>
void CpuBackend::hand_over(const Tensor& /*tensor*/, const Stream& /*consumer*/) {}

}  // namespace plait::detail
