#pragma once

#include <plait/attributes.h>

#include <cstdint>

namespace plait::detail {

/// How many groups it takes to cover `count`, which is not negative. It cannot overflow.
PLAIT_HOST_DEVICE constexpr std::int64_t ceil_div(std::int64_t count, std::int64_t group) {
  return count == 0 ? 0 : (count - 1) / group + 1;
}

PLAIT_HOST_DEVICE constexpr std::int64_t round_up(std::int64_t count, std::int64_t group) {
  return ceil_div(count, group) * group;
}

}  // namespace plait::detail

namespace plait::cpu {

using detail::ceil_div;
using detail::round_up;

}  // namespace plait::cpu
