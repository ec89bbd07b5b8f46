#pragma once

#include <plait/executor.h>

namespace plait::test {

/// Claims any number of threads, and runs their tasks backwards.
class PretendThreads final : public Executor {
 public:
  explicit PretendThreads(int count) : count_(count) {}
  int concurrency() const override { return count_; }
  void run(int count, Task task) override {
    ++jobs;
    while (count-- > 0) task(count);
  }

  int jobs = 0;

 private:
  int count_;
};

}  // namespace plait::test
