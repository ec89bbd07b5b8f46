#pragma once

#include <gtest/gtest.h>
#include <plait/plait.h>

#include <functional>
#include <string>

namespace plait::test {

/// A suite that runs on each device. With no GPU its CUDA tests skip and say why, or fail if
/// PLAIT_REQUIRE_CUDA=1.
class DeviceTest : public ::testing::TestWithParam<Device> {
 protected:
  void SetUp() override;

  static Device device() { return GetParam(); }
  static TensorOptions on_device(ScalarType dtype = kFloat32) {
    return {.dtype = dtype, .device = device()};
  }
};

/// Call from `SetUp`: skips or fails the test when there is no GPU.
void require_cuda();

/// Runs `check` with each of the CPU's instruction sets in turn.
void on_every_simd_target(const std::function<void()>& check);

std::string device_name(const ::testing::TestParamInfo<Device>& info);

#define PLAIT_TEST_ON_EVERY_DEVICE(Suite)                                                \
  INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::Values(Device::cpu(), Device::cuda(0)), \
                           ::plait::test::device_name)

}  // namespace plait::test
