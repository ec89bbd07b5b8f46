#pragma once

#include <cstdint>
#include <functional>

namespace plait::test {

/// How often `action` calls `operator new`, on any thread, or makes the CPU allocator grow.
std::int64_t heap_allocations_in(const std::function<void()>& action);

/// Blocks from `operator new` that have not been deleted.
std::int64_t live_heap_blocks();

/// While one lives, its thread's allocations by `operator new` and `aligned_alloc`, which serves
/// small tensors, are numbered from 0, and those from `first` to `last` fail.
class FailingAllocations {
 public:
  FailingAllocations(int first, int last);
  ~FailingAllocations();
  bool have_struck() const;
};

/// Numbers an allocation of some other kind, and says whether it is to fail.
bool allocation_fails();

/// While this says so, the heap is used by a simulated GPU: nothing fails or counts as live.
extern bool (*is_outside_plait)();

}  // namespace plait::test
