#pragma once

#include <sched.h>

#include <optional>
#include <string>
#include <thread>

namespace plait::cpu {

class CpuSet {
 public:
  /// The CPUs that this process may use, even if the calling thread is pinned to one of them.
  static CpuSet of_process() noexcept;

  int count() const;
  /// Lets `thread` run on any of them.
  void bind(std::thread& thread) const noexcept;

#ifdef __linux__
 private:
  cpu_set_t mask_ = {};  // empty if the machine has more CPUs than it holds
#endif
};

/// How many those are, less what the cgroup's quota rules out.
int usable_cpus();

/// The tightest CPU quota, rounded up to whole CPUs, of the cgroups (v1 or v2) that the file
/// `membership` lists and of their parents, which are mounted under `root`.
std::optional<int> cgroup_cpu_quota(const std::string& membership, const std::string& root);

}  // namespace plait::cpu
