// The default executor. It runs one job at a time, and the caller never waits for a worker that has
// not started: whatever is unclaimed when the caller runs out of work, the caller does itself.

#include <hwy/cache_control.h>
#include <plait/executor.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "core/src/base/message.h"
#include "cpu/runtime/cpu_count.h"

namespace plait {
namespace {

constexpr int kMaxThreads = 1024;

// Waking a thread takes 25 to 60 us. Spinning for a few times that keeps the workers at hand
// through a series of short jobs, and costs little after the last.
constexpr std::chrono::microseconds kSpinTime{200};

std::atomic<int> thread_limit{0};  // 0 until first needed

template <class Condition>
bool spin_until(const Condition& done) {
  constexpr int kPausesPerClockRead = 32;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < kPausesPerClockRead; ++i) {
      if (done()) return true;
      hwy::Pause();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// Threads started in its scope leave asynchronous signals to the host program's threads.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous_);
  }
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_;
};

class Pool {
 public:
  /// Returns false, having run nothing, if another job has the pool.
  bool try_run(int count, int threads, Task task) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    start_workers(threads - 1);
    task_ = &task;
    count_ = count;
    helpers_.store(threads - 1, std::memory_order_relaxed);
    unfinished_.store(count - 1, std::memory_order_relaxed);
    unclaimed_.store(count - 1);
    if (sleepers_.load() > 0) notify(work_posted_);

    task(0);
    run_unclaimed();
    const auto finished = [&] { return unfinished_.load() == 0; };
    if (!spin_until(finished)) sleep_until(work_finished_, joiners_, finished);
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  void start_workers(int wanted) noexcept {
    if (workers_ >= wanted) return;
    const BlockedSignals blocked;
    try {
      for (; workers_ < wanted; ++workers_) std::thread(&Pool::work, this, workers_).detach();
    } catch (const std::exception&) {
      return;  // the job runs on the threads that there are
    }
  }

  void work(int id) {
    const auto wanted = [&] { return id < helpers_.load() && unclaimed_.load() > 0; };
    for (;;) {
      if (!spin_until(wanted)) sleep_until(work_posted_, sleepers_, wanted);
      run_unclaimed();
    }
  }

  // A claim keeps the job from ending, so `task_` and `count_` are read only after one.
  void run_unclaimed() {
    for (int left = unclaimed_.load(); left > 0;) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
      (*task_)(count_ - left);
      if (unfinished_.fetch_sub(1) == 1 && joiners_.load() > 0) notify(work_finished_);
      left = unclaimed_.load();
    }
  }

  template <class Condition>
  void sleep_until(std::condition_variable& event, std::atomic<int>& asleep, Condition done) {
    std::unique_lock lock(mutex_);
    ++asleep;
    event.wait(lock, done);
    --asleep;
  }

  void notify(std::condition_variable& event) {
    { const std::lock_guard between_its_check_and_its_wait(mutex_); }
    event.notify_all();
  }

  std::atomic<bool> busy_{false};
  int workers_ = 0;

  const Task* task_ = nullptr;
  int count_ = 0;
  std::atomic<int> helpers_{0};
  std::atomic<int> unclaimed_{0};
  std::atomic<int> unfinished_{0};

  std::mutex mutex_;
  std::condition_variable work_posted_;
  std::condition_variable work_finished_;
  std::atomic<int> sleepers_{0};
  std::atomic<int> joiners_{0};
};

// Never destroyed: the workers outlive `main`. A forked child has none of them, so it starts over.
Pool& pool() {
  alignas(64) static std::byte memory[sizeof(Pool)];
  static Pool* const instance = [] {
    pthread_atfork(nullptr, nullptr, [] { new (memory) Pool; });
    return new (memory) Pool;
  }();
  return *instance;
}

class DefaultExecutor final : public Executor {
 public:
  int concurrency() const override { return num_threads(); }

  void run(int count, Task task) override {
    const int threads = std::min(count, num_threads());
    if (threads > 1 && pool().try_run(count, threads, task)) return;
    for (int i = 0; i < count; ++i) task(i);
  }
};

int initial_thread_count() try {
  const char* setting = std::getenv("PLAIT_NUM_THREADS");
  std::string_view text = setting == nullptr ? "" : setting;
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  if (text.empty()) return std::min(cpu::usable_cpus(), kMaxThreads);
  int count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > kMaxThreads) {
    detail::fail(ErrorCode::InvalidArgument, "PLAIT_NUM_THREADS", detail::quote(text),
                 " is not a number from 1 to ", kMaxThreads);
  }
  return count;
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("num_threads");
}

}  // namespace

Executor& default_executor() {
  static auto* const executor = new DefaultExecutor;
  return *executor;
}

namespace {

// A child forked while another thread made these would wait for that thread for ever.
[[maybe_unused]] const bool made_before_any_fork = (pool(), default_executor(), true);

}  // namespace

int num_threads() {
  int count = thread_limit.load(std::memory_order_relaxed);
  if (count != 0) return count;
  thread_limit.compare_exchange_strong(count, initial_thread_count());
  return thread_limit.load();
}

void set_num_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    detail::fail(ErrorCode::InvalidArgument, "set_num_threads", "the count must be from 1 to ",
                 kMaxThreads, ", not ", count);
  }
  thread_limit.store(count);
}

}  // namespace plait
