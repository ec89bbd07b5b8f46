#pragma once

#include <plait/attributes.h>

#include <concepts>

namespace plait {

/// A reference to a function of a task's index, which must not throw. Cheap to copy; valid until
/// `Executor::run` returns.
class Task {
 public:
  template <std::invocable<int> Function>
  Task(const Function& function) noexcept
      : function_(&function),
        call_([](const void* f, int index) { (*static_cast<const Function*>(f))(index); }) {}

  void operator()(int index) const noexcept { call_(function_, index); }

 private:
  const void* function_;
  void (*call_)(const void*, int);
};

/// Lends plait the host program's own threads, through `Context::executor`. Each thread that passes
/// it to plait may call it, at the same time. Functions that later releases add will have defaults.
class PLAIT_API Executor {
 public:
  virtual ~Executor() = default;

  /// How many tasks can make progress at once, the calling thread included.
  virtual int concurrency() const = 0;

  /// Calls `task(i)` once for each i in [0, count), and returns when all have finished. Tasks never
  /// throw or wait for each other, so any order on any threads will do, one after another too.
  virtual void run(int count, Task task) = 0;
};

/// plait's own pool. Its threads start with the first job that is big enough, sleep when idle, and
/// start afresh in a forked child. Jobs from several threads run side by side and share them.
PLAIT_API Executor& default_executor();

/// The default pool's size, the calling thread included: what `set_num_threads` was last given, or
/// else PLAIT_NUM_THREADS, or else what the process's CPUs and its cgroup quota allow.
PLAIT_API int num_threads();

/// From 1 to 1024, or it throws. May be called at any time; jobs under way keep their threads.
PLAIT_API void set_num_threads(int count);

}  // namespace plait
