#include "tests/support/device_test.h"

#include <cstdlib>
#include <string_view>

namespace plait::test {

void require_cuda() {
  if (cu::device_count() > 0) return;
  const char* required = std::getenv("PLAIT_REQUIRE_CUDA");
  if (required != nullptr && std::string_view(required) == "1") {
    FAIL() << "PLAIT_REQUIRE_CUDA=1, but " << cu::unavailable_reason();
  }
  GTEST_SKIP() << cu::unavailable_reason();
}

void DeviceTest::SetUp() {
  if (device().is_cuda()) require_cuda();
}

void on_every_simd_target(const std::function<void()>& check) {
  const std::string usual = simd_target();
  ASSERT_FALSE(simd_targets().empty());
  for (const std::string& target : simd_targets()) {
    SCOPED_TRACE(target);
    set_simd_target(target);
    EXPECT_EQ(simd_target(), target);
    check();
  }
  set_simd_target(usual);
}

std::string device_name(const ::testing::TestParamInfo<Device>& info) {
  return to_string(info.param.type());
}

}  // namespace plait::test
