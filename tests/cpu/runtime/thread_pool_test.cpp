#include <plait/plait.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

#include "core/src/memory/poison.h"
#include "cpu/runtime/cpu_count.h"
#include "tests/support/expect_error.h"
#include "tests/support/view_check.h"

namespace plait::test {
namespace {

namespace fs = std::filesystem;

std::string check_large_transpose(const Context& context = {}) {
  return check_copy(Device::cpu(), dense_view(kFloat32, {401, 397}),
                    dense_view(kFloat32, {397, 401}, {1, 0}), context);
}

/// The exit code of a forked child that runs `body`.
int in_child(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child == 0) _exit(body());
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

int threads_running() {
  return static_cast<int>(std::distance(fs::directory_iterator("/proc/self/task"), {}));
}

class ThreadPool : public ::testing::Test {
 protected:
  ThreadPool() { set_num_threads(3); }
  ~ThreadPool() override { set_num_threads(usual_threads_); }

 private:
  int usual_threads_ = num_threads();
};

TEST_F(ThreadPool, RunsEachTaskOnceEvenFromInsideATask) {
  for (int count = 0; count < 200; ++count) {
    std::vector<std::atomic<int>> runs(count % 9);
    default_executor().run(count % 9, [&](int i) {
      default_executor().run(2, [&](int half) { runs[i] += 1 + half; });
    });
    for (const std::atomic<int>& total : runs) ASSERT_EQ(total, 3);
  }
}

TEST_F(ThreadPool, WakesSleepingWorkersAndWaitsForThem) {
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    std::atomic<int> started = 0;
    std::atomic<int> finished = 0;
    default_executor().run(3, [&](int i) {
      for (++started; started < 3;) std::this_thread::yield();
      std::this_thread::sleep_for(std::chrono::milliseconds(2 * i));
      ++finished;
    });
    EXPECT_EQ(finished, 3);
  }
}

TEST_F(ThreadPool, RunsJobsOfSeveralCallersSideBySide) {
  for (int round = 0; round < 20; ++round) {
    std::atomic<int> started = 0;
    std::atomic<int> met = 0;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    const auto call = [&] {
      default_executor().run(2, [&](int /*task*/) {
        for (++started; started < 4 && std::chrono::steady_clock::now() < deadline;) {
          std::this_thread::yield();
        }
        met += started == 4 ? 1 : 0;
      });
    };
    std::jthread other(call);
    call();
    other.join();
    ASSERT_EQ(met, 4);
  }
}

TEST_F(ThreadPool, RunsJobsPastItsSlotsOnTheCaller) {
  std::atomic<int> leaves = 0;
  const std::function<void(int)> nest = [&](int depth) {
    default_executor().run(2,
                           [&](int i) { i == 0 && depth > 0 ? nest(depth - 1) : void(++leaves); });
  };
  nest(100);
  EXPECT_EQ(leaves, 102);
}

TEST_F(ThreadPool, SplitsEveryKindOfJob) {
  Random random(51);
  for (int i = 0; i < 24; ++i) {
    const Dims sizes = {pick(random, 2, 9), pick(random, 100, 200), pick(random, 100, 200)};
    const View dst = random_view(random, kInt64, sizes, false);
    ASSERT_EQ(check_copy(Device::cpu(), dst, random_view(random, kInt64, sizes, true)), "");
    ASSERT_EQ(check_fill(Device::cpu(), dst), "");
  }
}

TEST_F(ThreadPool, ServesManyCallersWhileItsSizeChanges) {
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([caller] {
      for (int i = 0; i < 5; ++i) {
        set_num_threads(1 + (caller + i) % 4);
        EXPECT_EQ(check_large_transpose(), "");
      }
    });
  }
}

TEST_F(ThreadPool, StartsAfreshInAForkedChildAndOnlyForLargeWork) {
#ifdef PLAIT_TSAN
  GTEST_SKIP() << "ThreadSanitizer starts no threads after a fork";
#endif
  ASSERT_EQ(check_large_transpose(), "");
  EXPECT_EQ(in_child([] {
              const int before = threads_running();
              ones({100, 100}).transpose(0, 1).contiguous().to(kFloat16);
              if (threads_running() != before) return 1;
              return check_large_transpose().empty() && threads_running() == before + 2 ? 0 : 2;
            }),
            0);
}

TEST_F(ThreadPool, AChildForkedWhileOtherThreadsAreInsidePlaitWorks) {
#if defined(PLAIT_ASAN) || defined(PLAIT_TSAN)
  GTEST_SKIP() << "the sanitizer's own locks do not survive such a fork";
#endif
  const TensorCell shared(ones({400, 400}));
  const auto use = [&](bool large) {
    const BorrowGuard guard = shared.borrow();
    const Tensor part = large ? *guard : guard->narrow(0, 0, 1);
    return part.transpose(0, 1)
        .clone(MemoryFormat::Contiguous)
        .select(0, 399)
        .select(0, 0)
        .item<float>();
  };
  std::vector<std::jthread> threads;
  for (const bool large : {true, false, false}) {
    threads.emplace_back([&, large](const std::stop_token& stop) {
      while (!stop.stop_requested()) use(large);
    });
  }
  for (int i = 0; i < 100; ++i) {
    const int code = in_child([&] {
      alarm(20);  // ends a deadlock
      return use(true) == 1 ? 0 : 1;
    });
    ASSERT_EQ(code, 0) << "at fork " << i;
  }
}

TEST_F(ThreadPool, AnotherExecutorTakesItsPlace) {
  struct Backwards : Executor {
    int concurrency() const override { return 4; }
    void run(int count, Task task) override {
      for (tasks += count; count-- > 0;) task(count);
    }
    int tasks = 0;
  } executor;
  EXPECT_EQ(check_large_transpose({.executor = &executor}), "");
  EXPECT_EQ(executor.tasks, 4);
}

TEST_F(ThreadPool, RefusesAnImpossibleSize) {
  EXPECT_ERROR(InvalidArgument, "from 1 to 1024", set_num_threads(0));
  EXPECT_EQ(num_threads(), 3);
}

TEST(ThreadCountDeathTest, ComesFromTheEnvironment) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process, which has not read it yet
  const auto threads_with = [](const char* setting) {
    setenv("PLAIT_NUM_THREADS", setting, 1);
    const bool refused = throws(num_threads, ErrorCode::InvalidArgument, "PLAIT_NUM_THREADS");
    _exit(refused ? 99 : num_threads());
  };
  EXPECT_EXIT(threads_with(" 7 "), ::testing::ExitedWithCode(7), "");
  EXPECT_EXIT(threads_with("7x"), ::testing::ExitedWithCode(99), "");
}

TEST(ThreadCountDeathTest, WithOneCpuNoThreadIsStarted) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto copy_on_one_cpu = [] {
    unsetenv("PLAIT_NUM_THREADS");
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    const int before = threads_running();
    if (sched_setaffinity(0, sizeof(one), &one) != 0 || !check_large_transpose().empty()) _exit(1);
    if (num_threads() != 1 || threads_running() != before) _exit(2);
    set_num_threads(8);  // workers that share one CPU must still finish
    _exit(check_large_transpose().empty() ? 0 : 3);
  };
  EXPECT_EXIT(copy_on_one_cpu(), ::testing::ExitedWithCode(0), "");
}

TEST(ThreadCountDeathTest, APinnedCallerStillGetsTheCpusOfTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto cpus_of_this_thread = [] {
    cpu_set_t mask;
    return sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : -1;
  };
  const int usable = cpu::usable_cpus();
  if (usable < 2) GTEST_SKIP() << "it needs two CPUs";
  const auto pinned_caller = [&, all = cpus_of_this_thread()] {
    unsetenv("PLAIT_NUM_THREADS");
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof(one), &one) != 0 || num_threads() != usable) _exit(1);
    std::atomic<int> of_worker = 0;
    default_executor().run(2, [&](int i) {
      if (i == 1) of_worker = cpus_of_this_thread();
      while (of_worker == 0) std::this_thread::yield();
    });
    _exit(of_worker == all ? 0 : 2);
  };
  EXPECT_EXIT(std::thread(pinned_caller).join(), ::testing::ExitedWithCode(0), "");
}

/// Made before `main`, and so destroyed after whatever plait makes later.
struct StaticUser {
  Tensor tensor;
  std::optional<BorrowGuard> guard;

  ~StaticUser() {
    if (guard && !(*guard)->transpose(0, 1).contiguous().equal(tensor)) _exit(1);
  }
} static_user;

TEST(StaticTensorDeathTest, MayBeUsedAndDroppedAfterMain) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto use_and_exit = [] {
    set_num_threads(3);
    static_user.tensor = ones({600, 600}, {.allocator = std::make_shared<Arena>(2 << 20)});
    static_user.guard = TensorCell(static_user.tensor.clone()).borrow();
    std::exit(0);
  };
  EXPECT_EXIT(use_and_exit(), ::testing::ExitedWithCode(0), "");
}

TEST(CgroupQuota, IsTheTightestOfAGroupAndItsParents) {
  const fs::path root =
      fs::path(::testing::TempDir()) / ("plait-cgroup-" + std::to_string(getpid()));
  const auto write = [&](const char* name, const char* text) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  const auto quota = [&](const char* membership) {
    write("membership", membership);
    return cpu::cgroup_cpu_quota(root / "membership", root);
  };
  write("a/cpu.max", "250000 100000\n");
  write("a/b/cpu.max", "max 100000\n");
  write("cpu/cpu.cfs_quota_us", "50000\n");
  write("cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(quota("0::/a/b\n"), 3);
  EXPECT_EQ(quota("0::/\n"), std::nullopt);
  EXPECT_EQ(quota("5:cpuset:/\n4:cpu,cpuacct:/docker/x\n"), 1);
  fs::rename(root / "cpu", root / "cpu,cpuacct");
  EXPECT_EQ(quota("4:cpu,cpuacct:/docker/x\n"), 1);
  EXPECT_EQ(quota("4:cpuacct,cpu:/\n"), 1);
  fs::remove_all(root);
}

TEST(LargeOffsets, AreReachedByASmallTensor) {
  constexpr std::int64_t kStride = std::int64_t{1} << 31;
  constexpr std::size_t kSpan = 2 * kStride + 4;
  void* mapping = mmap(nullptr, kSpan, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(mapping, MAP_FAILED);
  const Tensor far = from_blob(mapping, {3, 4}, {.dtype = kUInt8, .strides = {kStride, 1}});
  far.copy_(arange(12).view({3, 4}));
  EXPECT_EQ(static_cast<std::uint8_t*>(mapping)[2 * kStride + 3], 11);
  EXPECT_EQ(far.transpose(0, 1).to_vector<int>(),
            (std::vector{0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11}));
  munmap(mapping, kSpan);
}

}  // namespace
}  // namespace plait::test
