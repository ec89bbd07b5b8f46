// Checks every load and store of a kernel. The .cu files are compiled with -fsanitize=thread, but
// linked to the hooks below in place of ThreadSanitizer, which knows nothing of blocks or streams.
#include <array>
#include <cstring>
#include <memory>
#include <unordered_map>

#include "tests/cuda_sim/device_language.h"
#include "tests/cuda_sim/machine.h"

// The linker's bounds of zero-initialised statics, which is where __shared__ variables end up.
extern "C" char __bss_start[], _end[];

namespace cuda_sim {
namespace {

// In place of a thread: several of one warp, whose first thread is added; and several warps.
constexpr std::int16_t kManyLanes = 1024;
constexpr std::int16_t kManyWarps = 2047;
constexpr std::size_t kPageBytes = 1024;

bool instrumented = false;

struct Access {
  std::uint32_t operation = 0;  // Its number within its stream; 0 if there was no access.
  std::uint32_t block = 0;
  std::uint32_t phase = 0;
  std::uint16_t stream = 0;
  std::int16_t thread = 0;

  bool operator==(const Access&) const = default;
};

// Only the last read is kept, so a write that races with an earlier one alone goes unnoticed.
struct History {
  Access write;
  Access read;

  bool operator==(const History&) const = default;
};

using Page = std::array<History, kPageBytes>;

// Two threads may store the same value, as a fill of overlapping elements does. The hook comes
// before the store, so the comparison has to wait until the next hook.
struct Rewrite {
  const char* pointer = nullptr;
  std::size_t bytes = 0;
  std::array<char, 16> before = {};
  std::array<bool, 16> contested = {};
};
Rewrite rewrite;

std::unordered_map<std::uintptr_t, std::unique_ptr<Page>>& pages() {
  static auto* const instance = new std::unordered_map<std::uintptr_t, std::unique_ptr<Page>>;
  return *instance;
}

History* history_of(std::uintptr_t address) {
  std::unique_ptr<Page>& page = pages()[address / kPageBytes];
  if (!page) page = std::make_unique<Page>();
  return &(*page)[address % kPageBytes];
}

void check_rewrite() {
  for (std::size_t i = 0; i < rewrite.bytes; ++i) {
    if (rewrite.contested[i] && rewrite.pointer[i] != rewrite.before[i]) {
      fail("race in global memory: two threads of one kernel store different values");
    }
  }
  rewrite.bytes = 0;
}

void contest(const char* pointer, std::size_t bytes, std::size_t index) {
  if (bytes > rewrite.before.size()) fail("race in global memory between two stores");
  if (rewrite.bytes == 0) {
    rewrite = {.pointer = pointer, .bytes = bytes};
    std::memcpy(rewrite.before.data(), pointer, bytes);
  }
  rewrite.contested[index] = true;
}

bool is_in_warp(const Access& earlier, const Access& now) {
  return earlier.thread != kManyWarps &&
         earlier.thread % kManyLanes / warpSize == now.thread / warpSize;
}

bool is_concurrent_in_block(const Access& earlier, const Access& now) {
  if (earlier.phase < running.block_phase || earlier.thread == now.thread) return false;
  if (!is_in_warp(earlier, now)) return true;
  const auto is_unordered = [&](int lane) { return phase_shared_with(lane) <= earlier.phase; };
  if (earlier.thread < kManyLanes) return is_unordered(earlier.thread % warpSize);
  for (int lane = 0; lane < warpSize; ++lane) {
    if (is_unordered(lane)) return true;
  }
  return false;
}

std::int16_t readers_of(const Access& earlier, const Access& now) {
  if (!is_concurrent_in_block(earlier, now)) return now.thread;
  return is_in_warp(earlier, now) ? std::int16_t(kManyLanes + now.thread / warpSize * warpSize)
                                  : kManyWarps;
}

// Whether another thread of this kernel made the earlier access, with no barrier since.
bool is_concurrent(const Access& earlier, const Access& now) {
  if (earlier.operation > (*running.clock)[earlier.stream]) {
    fail("race between streams: nothing orders two uses of the same device memory");
  }
  if (earlier.stream != now.stream || earlier.operation != now.operation) return false;
  return earlier.block != now.block || is_concurrent_in_block(earlier, now);
}

void check_shared(const History& history, const Access& now, bool write) {
  if (is_concurrent_in_block(history.write, now) ||
      (write && is_concurrent_in_block(history.read, now))) {
    fail("race in shared memory: a __syncthreads is missing");
  }
  if (!write && history.write.block != now.block) {
    fail("read of shared memory that nothing has written: is a __syncthreads missing?");
  }
}

// Returns whether this is a store that races with another store.
bool check_global(const History& history, const Access& now, bool write) {
  const bool after_write = is_concurrent(history.write, now);
  if (write ? is_concurrent(history.read, now) : after_write) {
    fail("race in global memory between a load and a store of one kernel");
  }
  return after_write;
}

void trace(const char* pointer, std::size_t bytes, bool write, bool shared) {
  const Access now = {(*running.clock)[running.stream], running.block, running.phase,
                      std::uint16_t(running.stream), std::int16_t(running.thread)};
  History* history = nullptr;
  History before;
  History after;
  bool contested = false;
  for (std::size_t i = 0; i < bytes; ++i, ++history) {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer + i);
    if (i == 0 || address % kPageBytes == 0) history = history_of(address);
    // Neighbouring bytes nearly always share their history, and so their verdict.
    if (i == 0 || *history != before) {
      after = before = *history;
      if (shared) check_shared(before, now, write);
      contested = !shared && check_global(before, now, write);
      (write ? after.write : after.read) = now;
      if (!write) after.read.thread = readers_of(before.read, now);
    }
    if (contested) contest(pointer, bytes, i);
    *history = after;
  }
}

bool is_inside(const void* pointer, const void* first, const void* last) {
  return std::less_equal<>()(first, pointer) && std::less<>()(pointer, last);
}

void on_access(const char* pointer, std::size_t bytes, bool write, const void* instruction) {
  if (!in_kernel || is_on_thread_stack(pointer) || is_inside(pointer, &position, &position + 1)) {
    return;
  }
  const bool shared = is_inside(pointer, __bss_start, _end);
  if (!shared && device_of(pointer) < 0) {
    // Loads from elsewhere are of constants and of the kernel's arguments.
    if (write) fail("a kernel stores to host memory");
    return;
  }
  // The linker may have picked instrumented copies of the library code that runs below.
  in_kernel = false;
  if (shared && overruns_shared(pointer + bytes - 1)) fail("overrun of dynamic shared memory");
  check_rewrite();
  trace(pointer, bytes, write, shared);
  count_access(pointer, bytes, shared, instruction);
  in_kernel = true;
}

}  // namespace

bool checks_races() { return instrumented; }

void trace_copy(const void* pointer, std::size_t bytes, bool write) {
  if (!instrumented) return;
  ++running.block;
  running.pass_barrier();
  trace(static_cast<const char*>(pointer), bytes, write, false);
}

void trace_free(const void* pointer, std::size_t bytes) {
  const auto first = reinterpret_cast<std::uintptr_t>(pointer);
  std::erase_if(pages(), [&](const auto& entry) {
    return entry.first >= first / kPageBytes && entry.first <= (first + bytes) / kPageBytes;
  });
}

void trace_end_of_block() {
  check_rewrite();
  count_block();
}

}  // namespace cuda_sim

#define PLAIT_ACCESS_HOOKS(BYTES)                                            \
  void __tsan_read##BYTES(char* pointer) {                                   \
    cuda_sim::on_access(pointer, BYTES, false, __builtin_return_address(0)); \
  }                                                                          \
  void __tsan_write##BYTES(char* pointer) {                                  \
    cuda_sim::on_access(pointer, BYTES, true, __builtin_return_address(0));  \
  }

extern "C" {

PLAIT_ACCESS_HOOKS(1)
PLAIT_ACCESS_HOOKS(2)
PLAIT_ACCESS_HOOKS(4)
PLAIT_ACCESS_HOOKS(8)
PLAIT_ACCESS_HOOKS(16)

void __tsan_read_range(char* pointer, std::size_t bytes) {
  cuda_sim::on_access(pointer, bytes, false, __builtin_return_address(0));
}

void __tsan_write_range(char* pointer, std::size_t bytes) {
  cuda_sim::on_access(pointer, bytes, true, __builtin_return_address(0));
}

void __tsan_init() { cuda_sim::instrumented = true; }
void __tsan_vptr_update(void*, void*) {}

// The host code in a .cu file needs these for static variables, tensors and std::shared_ptr.
char __tsan_atomic8_load(const char* at, int) { return __atomic_load_n(at, __ATOMIC_SEQ_CST); }
int __tsan_atomic32_load(const int* at, int) { return __atomic_load_n(at, __ATOMIC_SEQ_CST); }
long __tsan_atomic64_load(const long* at, int) { return __atomic_load_n(at, __ATOMIC_SEQ_CST); }
int __tsan_atomic32_fetch_add(int* at, int amount, int) {
  return __atomic_fetch_add(at, amount, __ATOMIC_SEQ_CST);
}
long __tsan_atomic64_fetch_add(long* at, long amount, int) {
  return __atomic_fetch_add(at, amount, __ATOMIC_SEQ_CST);
}
long __tsan_atomic64_fetch_sub(long* at, long amount, int) {
  return __atomic_fetch_sub(at, amount, __ATOMIC_SEQ_CST);
}

}  // extern "C"
