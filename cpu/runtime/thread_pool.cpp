// The default executor. Each calling thread posts its job in a slot, and the workers serve all the
// slots. A caller never waits for a worker that has not started: whatever is unclaimed when it runs
// out of work, it does itself.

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
  /// Returns false, having run nothing, if every slot is taken.
  bool try_run(int count, int threads, Task task) {
    Job* const job = take_slot(std::min(count, threads) - 1);
    if (job == nullptr) return false;
    start_workers(std::min(helpers_wanted(), threads - 1));
    job->task = &task;
    job->count = count;
    job->unfinished.store(count - 1, std::memory_order_relaxed);
    job->unclaimed.store(count - 1);
    if (sleepers_.load() > 0) notify(work_posted_);

    task(0);
    run_unclaimed(*job);
    const auto finished = [&] { return job->unfinished.load() == 0; };
    if (!spin_until(finished)) sleep_until(work_finished_, joiners_, finished);
    job->helpers.store(0, std::memory_order_release);
    return true;
  }

 private:
  // With more callers than this at once, no core is left for a worker.
  static constexpr int kSlots = 64;

  struct alignas(64) Job {
    std::atomic<int> helpers{0};  // workers that it can use; 0 while the slot is free
    std::atomic<int> unclaimed{0};
    std::atomic<int> unfinished{0};
    int count = 0;
    const Task* task = nullptr;
  };

  Job* take_slot(int helpers) {
    for (int slot = 0; slot < kSlots; ++slot) {
      if (int free = 0; !jobs_[slot].helpers.compare_exchange_strong(free, helpers)) continue;
      for (int used = slots_used_.load(); used <= slot;) {
        if (slots_used_.compare_exchange_weak(used, slot + 1)) break;
      }
      return &jobs_[slot];
    }
    return nullptr;
  }

  int helpers_wanted() const {
    int helpers = 0;
    for (int slot = slots_used_.load(); slot-- > 0;) helpers += jobs_[slot].helpers.load();
    return helpers;
  }

  void start_workers(int wanted) noexcept {
    if (workers_.load() >= wanted) return;
    const cpu::CpuSet cpus = cpu::CpuSet::of_process();  // before ours, it takes the loader's lock
    const std::lock_guard lock(mutex_);
    const BlockedSignals blocked;
    try {
      for (; workers_ < wanted; ++workers_) {
        std::thread worker(&Pool::work, this, workers_.load());
        cpus.bind(worker);  // or it would share the one CPU of a pinned caller
        worker.detach();
      }
    } catch (const std::exception&) {
      return;  // the job runs on the threads that there are
    }
  }

  /// Only as many workers take part as the jobs can use, always the first ones, so that the others
  /// sleep. Each starts its search at another slot, so that they spread over the jobs.
  Job* job_for(int worker) {
    const int used = slots_used_.load();
    for (int i = 0; i < used; ++i) {
      Job& job = jobs_[(worker + i) % used];
      if (job.unclaimed.load() == 0) continue;
      return worker < std::min(helpers_wanted(), thread_limit.load() - 1) ? &job : nullptr;
    }
    return nullptr;
  }

  void work(int worker) {
    for (Job* job = nullptr;; run_unclaimed(*job)) {
      const auto found = [&] { return (job = job_for(worker)) != nullptr; };
      if (!spin_until(found)) sleep_until(work_posted_, sleepers_, found);
    }
  }

  // A claim keeps the job from ending, so `task` and `count` are read only after one.
  void run_unclaimed(Job& job) {
    for (int left = job.unclaimed.load(); left > 0;) {
      if (!job.unclaimed.compare_exchange_weak(left, left - 1)) continue;
      (*job.task)(job.count - left);
      if (job.unfinished.fetch_sub(1) == 1 && joiners_.load() > 0) notify(work_finished_);
      left = job.unclaimed.load();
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

  Job jobs_[kSlots];
  std::atomic<int> slots_used_{0};  // the later ones have never been taken
  std::atomic<int> workers_{0};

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
    const int threads = num_threads();
    if (count > 1 && threads > 1 && pool().try_run(count, threads, task)) return;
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
