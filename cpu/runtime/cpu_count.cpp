#include "cpu/runtime/cpu_count.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>

#include "core/src/base/rounding.h"

namespace plait::cpu {
namespace {

#ifdef __linux__
/// With OMP_PROC_BIND, an OpenMP runtime pins the main thread as it loads. Its places are then the
/// only record of the CPUs that the process started with.
void add_openmp_places(cpu_set_t& mask) {
  const auto find = []<class Function>(Function*& function, const char* name) {
    return (function = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name))) != nullptr;
  };
  int (*binds)() = nullptr;
  int (*places)() = nullptr;
  int (*count_of)(int) = nullptr;
  void (*cpus_of)(int, int*) = nullptr;
  if (!find(binds, "omp_get_proc_bind") || !find(places, "omp_get_num_places") ||
      !find(count_of, "omp_get_place_num_procs") || !find(cpus_of, "omp_get_place_proc_ids") ||
      binds() == 0) {
    return;
  }
  for (int place = places(); place-- > 0;) {
    int cpus[CPU_SETSIZE];
    const int count = count_of(place);
    if (count > CPU_SETSIZE) continue;
    cpus_of(place, cpus);
    for (int i = 0; i < count; ++i) CPU_SET(cpus[i], &mask);
  }
}
#endif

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
  return static_cast<int>(std::min<std::int64_t>(ceil_div(quota, period), INT32_MAX));
}

}  // namespace

#ifdef __linux__
CpuSet CpuSet::of_process() noexcept {
  CpuSet cpus;
  for (const pid_t thread : {getpid(), 0}) {  // the main one, and this one
    cpu_set_t mask;
    if (sched_getaffinity(thread, sizeof(mask), &mask) != 0) return {};
    CPU_OR(&cpus.mask_, &cpus.mask_, &mask);
  }
  add_openmp_places(cpus.mask_);
  return cpus;
}

int CpuSet::count() const {
  const int count = CPU_COUNT(&mask_);
  return count > 0 ? count : static_cast<int>(std::thread::hardware_concurrency());
}

void CpuSet::bind(std::thread& thread) const noexcept {
  pthread_setaffinity_np(thread.native_handle(), sizeof(mask_), &mask_);  // refused if empty
}
#else
CpuSet CpuSet::of_process() noexcept { return {}; }
int CpuSet::count() const { return static_cast<int>(std::thread::hardware_concurrency()); }
void CpuSet::bind(std::thread& /*thread*/) const noexcept {}
#endif

std::optional<int> cgroup_cpu_quota(const std::string& membership, const std::string& root) {
  std::optional<int> tightest;
  std::ifstream lines(membership);
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    const bool version2 = controllers.empty();
    if (!version2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    for (std::size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      // Version 1 names a mount after its controllers, in an order that need not be the list's.
      for (const char* mount : {"", "/cpu", "/cpu,cpuacct", "/cpuacct,cpu"}) {
        if (version2 != (*mount == '\0')) continue;
        const std::optional<int> quota = quota_of((root + mount).append(path), version2);
        if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      }
    }
  }
  return tightest;
}

int usable_cpus() {
  const int cpus = std::max(CpuSet::of_process().count(), 1);
  return std::min(cpus, cgroup_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(cpus));
}

}  // namespace plait::cpu
