#include "tests/support/heap_counter.h"

#include <plait/allocator.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<std::int64_t> calls{0};
std::atomic<std::int64_t> live{0};

struct Countdown {
  int next = 0;
  int first = 0;
  int last = -1;
};
constinit thread_local Countdown countdown;

bool is_plaits() {
  return plait::test::is_outside_plait == nullptr || !plait::test::is_outside_plait();
}

void release(void* block) {
  if (block != nullptr && is_plaits()) live.fetch_sub(1, std::memory_order_relaxed);
  std::free(block);
}

}  // namespace

// The sanitizers replace every form, so each one that could pair with these must be here too.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  calls.fetch_add(1, std::memory_order_relaxed);
  if (is_plaits()) {
    if (plait::test::allocation_fails()) return nullptr;
    live.fetch_add(1, std::memory_order_relaxed);
  }
  return std::malloc(bytes == 0 ? 1 : bytes);
}
void* operator new(std::size_t bytes) {
  if (void* block = operator new(bytes, std::nothrow)) return block;
  throw std::bad_alloc();
}
void* operator new[](std::size_t bytes) { return operator new(bytes); }
void* operator new[](std::size_t bytes, const std::nothrow_t& tag) noexcept {
  return operator new(bytes, tag);
}
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { release(block); }
void operator delete[](void* block) noexcept { release(block); }
void operator delete[](void* block, std::size_t /*bytes*/) noexcept { release(block); }

extern "C" void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  void* block = nullptr;
  if (is_plaits() && plait::test::allocation_fails()) return nullptr;
  return posix_memalign(&block, std::max(alignment, sizeof(void*)), size) == 0 ? block : nullptr;
}

namespace plait::test {

bool (*is_outside_plait)() = nullptr;

std::int64_t live_heap_blocks() { return live.load(); }

FailingAllocations::FailingAllocations(int first, int last) { countdown = {0, first, last}; }
FailingAllocations::~FailingAllocations() { countdown = {}; }
bool FailingAllocations::have_struck() const { return countdown.next > countdown.first; }

bool allocation_fails() {
  return countdown.next <= countdown.last && countdown.next++ >= countdown.first;
}

std::int64_t heap_allocations_in(const std::function<void()>& action) {
  const auto count = [] {
    return calls.load() + static_cast<std::int64_t>(cpu_allocator()->stats().system_allocations);
  };
  const std::int64_t before = count();
  action();
  return count() - before;
}

}  // namespace plait::test
