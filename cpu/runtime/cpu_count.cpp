#include "cpu/runtime/cpu_count.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <thread>

namespace plait::cpu {
namespace {

int cpus_in_affinity_mask() {
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

/// No quota reads as "max" in version 2 and as -1 in version 1.
std::optional<int> quota_of(const std::string& folder, bool version2) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (version2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<std::int64_t>((quota - 1) / period + 1, INT32_MAX));
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const std::string& membership, const std::string& root) {
  std::optional<int> tightest;
  std::ifstream lines(membership);
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    const bool version2 = controllers.empty();
    if (!version2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = version2 ? root : root + "/cpu";
    for (std::size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      const std::optional<int> quota = quota_of(mount + path, version2);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
    }
  }
  return tightest;
}

int usable_cpus() {
  const int cpus = std::max(cpus_in_affinity_mask(), 1);
  return std::min(cpus, cgroup_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(cpus));
}

}  // namespace plait::cpu
