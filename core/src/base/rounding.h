#pragma once

#include <cstdint>

namespace plait::cpu {

constexpr std::int64_t ceil_div(std::int64_t count, std::int64_t group) {
  return (count + group - 1) / group;
}

constexpr std::int64_t round_up(std::int64_t count, std::int64_t group) {
  return ceil_div(count, group) * group;
}

}  // namespace plait::cpu
