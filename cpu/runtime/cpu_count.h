#pragma once

#include <optional>
#include <string>

namespace plait::cpu {

/// The CPUs that this process may use: its affinity mask, less what its cgroup's quota rules out.
int usable_cpus();

/// The tightest CPU quota, rounded up to whole CPUs, of the cgroups (v1 or v2) that the file
/// `membership` lists and of their parents, which are mounted under `root`.
std::optional<int> cgroup_cpu_quota(const std::string& membership, const std::string& root);

}  // namespace plait::cpu
