// Loading in a process that forks, or that is short of memory.

#include <plait/io/npy.h>
#include <plait/io/safetensors.h>
#include <plait/plait.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <thread>

#include "core/src/memory/poison.h"
#include "tests/core/io/scratch_files.h"
#include "tests/support/heap_counter.h"

namespace plait::test {
namespace {

class Loading : public testing::Test, protected ScratchFiles {
 protected:
  static bool holds_in_a_child(const std::function<bool()>& check) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);  // ends a deadlock
      bool holds = false;
      refusal([&] { holds = check(); });
      _exit(holds ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
  }
};

TEST_F(Loading, WorksInAChildForkedWhileOtherThreadsLoad) {
#if defined(PLAIT_ASAN) || defined(PLAIT_TSAN)
  GTEST_SKIP() << "the sanitizer's own locks do not survive such a fork";
#endif
  io::save_safetensors({{"w", ones({})}}, path("a"));
  const io::SafetensorsFile file(path("a"));
  const auto load = [&] { return file.tensor("w").item<float>() == 1; };
  std::jthread threads[3];
  for (std::jthread& thread : threads) {
    thread = std::jthread([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) load();
    });
  }
  for (int i = 0; i < 200; ++i) ASSERT_TRUE(holds_in_a_child(load)) << "at fork " << i;
}

TEST_F(Loading, MapsIntoTheRoomThatTheCacheHeld) {
  constexpr std::int64_t kBytes = 64 << 20;
  write("a", safetensors_bytes('{' + member("w", "U8", std::to_string(kBytes), 0, kBytes) + '}'));
  std::filesystem::resize_file(path("a"), std::filesystem::file_size(path("a")) + kBytes);
  EXPECT_TRUE(holds_in_a_child([&] {
    cpu_allocator()->set_cache_limit(4 * kBytes);
    empty({2 * kBytes}, {.dtype = kUInt8});
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlimit limit = {pages * getpagesize() + kBytes / 2, RLIM_INFINITY};
    setrlimit(RLIMIT_AS, &limit);
    return io::SafetensorsFile(path("a")).tensor("w").numel() == kBytes;
  }));
}

TEST_F(Loading, ReleasesTheCacheAndTriesAgainWhenTheHeapFails) {
  const std::filesystem::path named = write("a", file_of_one_float("w", 1));
  const std::filesystem::path array = path("b");
  io::save_npy(ones({}), array);
  const std::function<Tensor()> loads[] = {[&] { return io::load_safetensors(named).at("w"); },
                                           [&] { return io::load_npy(array); }};
  for (const auto& load : loads) {
    empty({1 << 20});
    ASSERT_GT(cpu_allocator()->stats().cached_bytes, 0U);
    Tensor loaded;
    {
      const FailingAllocations failing(0, 0);
      loaded = load();
    }
    EXPECT_EQ(cpu_allocator()->stats().cached_bytes, 0U);
    EXPECT_EQ(loaded.item<float>(), 1);
  }
}

}  // namespace
}  // namespace plait::test
