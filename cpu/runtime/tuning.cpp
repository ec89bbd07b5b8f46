#include "cpu/runtime/tuning.h"

#include <fstream>

namespace plait::cpu {
namespace {

// A larger cache is shared by dozens of cores, of which one job can expect no more than usual.
constexpr std::int64_t kLargestOwnCache = 48 << 20;
constexpr std::int64_t kUsualShare = 16 << 20;

constexpr std::int64_t most_of(std::int64_t cache) { return cache / 4 * 3; }

[[gnu::constructor]] void measure_cache() {
  std::int64_t kilobytes = 0;  // sysconf would add up all of an AMD processor's caches
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index3/size") >> kilobytes;
  if (kilobytes > 0 && kilobytes <= kLargestOwnCache >> 10) {
    streaming_traffic = most_of(kilobytes << 10);
  }
}

}  // namespace

constinit std::int64_t streaming_traffic = most_of(kUsualShare);

}  // namespace plait::cpu
