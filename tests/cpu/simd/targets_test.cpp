// This file is a host program that uses Highway itself, with targets that plait lacks and without
// those that it has. Unoptimised, it gives the linker its own copies of Highway's inline functions.

#define HWY_DISABLED_TARGETS (HWY_AVX2 | HWY_SSE4)
#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <plait/nn/ops.h>
#include <plait/plait.h>

#include <algorithm>
#include <cstdlib>

#include "cpu/simd/machine.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

bool computes() {
  const Tensor x = arange(300).view({20, 15}).transpose(0, 1).contiguous().to(kFloat16);
  nn::add(x, x, x);
  return x.select(0, 14).select(0, 19).item<float>() == 598;
}

class HostsHighway : public ::testing::Test {
 protected:
  ~HostsHighway() override { hwy::SetSupportedTargetsForTest(0); }
};

TEST_F(HostsHighway, NeitherChangesNorIsChangedByTheChoiceOfPlait) {
  const std::string usual = simd_target();
  const std::vector<std::int64_t> own = hwy::SupportedAndGeneratedTargets();
  ASSERT_FALSE(own.empty());
  for (const std::int64_t target : {std::int64_t{HWY_AVX3}, std::int64_t{HWY_SSSE3}, own.back()}) {
    hwy::SetSupportedTargetsForTest(target);
    hwy::GetChosenTarget().Update(target);
    const std::size_t index = hwy::GetChosenTarget().GetIndex();
    EXPECT_EQ(simd_target(), usual);
    EXPECT_TRUE(computes());
    EXPECT_EQ(hwy::GetChosenTarget().GetIndex(), index);
  }
}

TEST(SimdTarget, IsOneThatHighwayFindsToo) {
  const std::int64_t known = HWY_ARCH_X86 ? HWY_AVX2 | HWY_SSE4 : HWY_NEON;
  EXPECT_EQ(cpu::targets_of_machine(), hwy::SupportedTargets() & known);
}

TEST(SimdTargetDeathTest, IsCappedByTheEnvironment) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const std::vector<std::string> targets = simd_targets();
  const auto chosen_with = [&](const std::string& cap) {
    setenv("PLAIT_MAX_ISA", cap.c_str(), 1);
    set_num_threads(3);
    const auto large_fill = [] { ones({1000, 1000}); };
    if (throws(large_fill, ErrorCode::InvalidArgument, "PLAIT_MAX_ISA: \"" + cap)) _exit(99);
    _exit(static_cast<int>(std::ranges::find(targets, simd_target()) - targets.begin()));
  };
  for (std::size_t i = 0; i < targets.size(); ++i) {
    EXPECT_EXIT(chosen_with(targets[i]), ::testing::ExitedWithCode(static_cast<int>(i)), "");
  }
#ifdef __x86_64__
  EXPECT_EXIT(chosen_with("avx512"), ::testing::ExitedWithCode(0), "");
#endif
  EXPECT_EXIT(chosen_with("fast"), ::testing::ExitedWithCode(99), "");
}

TEST(SimdTarget, ThatIsNotHereIsRefusedWithThoseThatAre) {
  EXPECT_ERROR(InvalidArgument, simd_targets().back(), set_simd_target("MMX"));
}

}  // namespace
}  // namespace plait::test
