#pragma once

#include <cstdint>

namespace plait::cpu {

/// Highway's bits for the targets above the baseline that this machine can run.
///
/// Highway's library would tell, but Debian has no static one, so plait uses only its headers.
std::int64_t targets_of_machine();

}  // namespace plait::cpu
