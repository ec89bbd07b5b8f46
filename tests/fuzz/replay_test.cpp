#include <gtest/gtest.h>

#include <random>

#include "tests/fuzz/target.h"

namespace plait::test::fuzz {
namespace {

TEST(FuzzTargets, HoldOnTheirSeedsAndOnDamagedCopies) {
  std::mt19937 random(1);
  for (const Target* target : kTargets) {
    for (std::string input : target->seeds()) {
      for (int round = 0; round < 4; ++round) {
        Choices choices(input);
        EXPECT_NO_THROW(target->run(choices))
            << target->name << " on " << testing::PrintToString(input);
        const char other = input[random() % input.size()];
        input[random() % input.size()] = other;
      }
    }
  }
}

}  // namespace
}  // namespace plait::test::fuzz
