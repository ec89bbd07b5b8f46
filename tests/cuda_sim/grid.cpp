// Runs a kernel: one block at a time, its threads one after another. Only a thread that waits at a
// barrier or a shuffle keeps a fiber to itself, so a kernel without them never switches stacks.
#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>

#include <array>
#include <boost/context/fiber.hpp>
#include <cfenv>
#include <deque>
#include <utility>

#include "tests/cuda_sim/device_language.h"
#include "tests/cuda_sim/machine.h"

// Null unless AddressSanitizer is linked in.
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

namespace cuda_sim {

Position position;
alignas(16) std::byte dynamic_shared[2 * kMostSharedBytes];
constinit thread_local bool in_kernel = false;

namespace {

namespace context = boost::context;

constexpr int kMaxThreads = 1024;
constexpr std::size_t kStackBytes = 256 << 10;
constexpr std::size_t kGuardBytes = 64 << 10;
// What a shuffle reads from a lane that takes no part in it.
constexpr std::uint64_t kUndefinedValue = 0xCDCDCDCDCDCDCDCD;

std::size_t shared_bytes = 0;
std::uint32_t shared_phases[kMaxThreads][warpSize];
thread_local int allowed_shared_bytes = kUsualSharedBytes;

/// One thread's asynchronous copies, each with the number of its group.
struct Pipeline {
  std::vector<std::pair<AsyncCopy, std::size_t>> copies;
  std::size_t committed = 0;
};

Pipeline& pipeline_of(int thread) {
  static auto* const all = new std::array<Pipeline, kMaxThreads>;
  return (*all)[thread];
}

/// The linker may have picked the kernels' instrumented copies of library code.
struct OutsideKernel {
  OutsideKernel() { in_kernel = false; }
  ~OutsideKernel() { in_kernel = true; }
};

struct Stack {
  const void* bottom = nullptr;
  std::size_t bytes = 0;
};

// Switches to `target`, which runs on `stack`, and returns the stack that later switches back.
Stack switch_to(context::fiber& target, Stack stack) {
  const bool announce = &__sanitizer_start_switch_fiber != nullptr;
  void* saved = nullptr;
  if (announce) __sanitizer_start_switch_fiber(&saved, stack.bottom, stack.bytes);
  target = std::move(target).resume();
  if (announce) __sanitizer_finish_switch_fiber(saved, &stack.bottom, &stack.bytes);
  return stack;
}

enum class Wait { Nothing, Barrier, Shuffle, WarpBarrier };

struct Fiber {
  context::fiber self;
  context::fiber scheduler;
  Stack stack;
  Stack scheduler_stack;
  int thread = 0;
  Wait wait = Wait::Nothing;
  int barrier_line = 0;
  unsigned mask = 0;
  int source_lane = 0;
  std::uint64_t offered = 0;
  std::uint64_t received = 0;
};

class BlockRunner {
 public:
  void run(const Work& thread_body) {
    thread_body_ = &thread_body;
    threads_ = int(blockDim.x * blockDim.y * blockDim.z);
    reversed_ = machine().order == Order::NewestFirst;
    ++running.block;
    running.pass_barrier();
    for (started_ = 0; started_ < threads_;) resume(idle_fiber());
    while (idle_.size() < fibers_.size()) {
      if (!release_shuffles()) release_barrier();
      for (Fiber* fiber : ready_) resume(*fiber);
      ready_.clear();
    }
    for (int thread = 0; thread < threads_; ++thread) {
      if (!pipeline_of(thread).copies.empty()) fail("a thread ends before its asynchronous copies");
    }
    trace_end_of_block();
  }

  Fiber& current() { return *current_; }

  void suspend(Wait wait) {
    Fiber& fiber = *current_;
    fiber.wait = wait;
    fiber.scheduler_stack = switch_to(fiber.scheduler, fiber.scheduler_stack);
  }

  bool owns(const void* pointer) const {
    return std::uintptr_t(pointer) - std::uintptr_t(stacks_) < kMaxThreads * kStackBytes;
  }

 private:
  struct BorrowedStack {
    void deallocate(context::stack_context&) {}
  };

  static void select_thread(int thread) {
    const auto index = static_cast<unsigned>(thread);
    running.thread = thread;
    position.thread = {index % blockDim.x, index / blockDim.x % blockDim.y,
                       index / blockDim.x / blockDim.y};
  }

  int in_order(int i) const { return reversed_ ? threads_ - 1 - i : i; }

  [[noreturn]] void fiber_main(Fiber& fiber) {
    if (&__sanitizer_finish_switch_fiber != nullptr) {
      Stack& from = fiber.scheduler_stack;
      __sanitizer_finish_switch_fiber(nullptr, &from.bottom, &from.bytes);
    }
    for (;;) {
      while (started_ < threads_) {
        fiber.thread = in_order(started_++);
        select_thread(fiber.thread);
        (*thread_body_)();
      }
      suspend(Wait::Nothing);
    }
  }

  Fiber& idle_fiber() {
    if (!idle_.empty()) {
      Fiber& fiber = *idle_.back();
      idle_.pop_back();
      return fiber;
    }
    char* guard = stacks_ + fibers_.size() * kStackBytes;
    // Stacks that all end at one offset in a page would share a few cache sets.
    const std::size_t bytes = kStackBytes - kGuardBytes - fibers_.size() % 64 * 256;
    mprotect(guard + kGuardBytes, kStackBytes - kGuardBytes, PROT_READ | PROT_WRITE);
    Fiber& fiber = fibers_.emplace_back();
    fiber.stack = {guard + kGuardBytes, bytes};
    const context::preallocated stack(guard + kGuardBytes + bytes, bytes, {});
    fiber.self = context::fiber(std::allocator_arg, stack, BorrowedStack{},
                                [this, &fiber](context::fiber&& scheduler) -> context::fiber {
                                  fiber.scheduler = std::move(scheduler);
                                  fiber_main(fiber);
                                });
    return fiber;
  }

  void resume(Fiber& fiber) {
    current_ = &fiber;
    if (fiber.wait != Wait::Nothing) waiting_[fiber.thread] = nullptr;
    select_thread(fiber.thread);
    in_kernel = true;
    switch_to(fiber.self, fiber.stack);
    in_kernel = false;
    if (fiber.wait == Wait::Nothing) {
      idle_.push_back(&fiber);
    } else {
      waiting_[fiber.thread] = &fiber;
    }
  }

  // Lanes that have returned are not waited for, as on a GPU.
  bool shuffle_is_complete(const Fiber& fiber, Fiber* const* warp) const {
    if ((fiber.mask >> fiber.thread % warpSize & 1) == 0) fail("a mask omits its caller's lane");
    for (int lane = 0; lane < warpSize; ++lane) {
      const Fiber* other = (fiber.mask >> lane & 1) != 0 ? warp[lane] : nullptr;
      if (other && (other->wait != fiber.wait || other->mask != fiber.mask)) return false;
    }
    return true;
  }

  bool release_shuffles() {
    ++running.phase;
    for (int i = 0; i < threads_; ++i) {
      Fiber* fiber = waiting_[in_order(i)];
      if (fiber == nullptr || fiber->wait == Wait::Barrier) continue;
      Fiber* const* warp = &waiting_[fiber->thread / warpSize * warpSize];
      if (!shuffle_is_complete(*fiber, warp)) continue;
      const Fiber* source = warp[fiber->source_lane];
      const bool takes_part = source != nullptr && (fiber->mask >> fiber->source_lane & 1) != 0;
      fiber->received = takes_part ? source->offered : kUndefinedValue;
      for (int lane = 0; lane < warpSize && fiber->wait == Wait::WarpBarrier; ++lane) {
        if ((fiber->mask >> lane & 1) != 0) shared_phases[fiber->thread][lane] = running.phase;
      }
      ready_.push_back(fiber);
    }
    return !ready_.empty();
  }

  void release_barrier() {
    for (int i = 0; i < threads_; ++i) {
      Fiber* fiber = waiting_[in_order(i)];
      if (fiber == nullptr) continue;
      if (fiber->wait != Wait::Barrier) {
        fail("a lane in the mask of a shuffle or a __syncwarp never reaches it");
      }
      ready_.push_back(fiber);
      if (fiber->barrier_line != ready_.front()->barrier_line) {
        fail("threads of one block wait at different __syncthreads");
      }
    }
    running.pass_barrier();
  }

  char* const stacks_ =
      static_cast<char*>(mmap(nullptr, kMaxThreads* kStackBytes, PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::deque<Fiber> fibers_;
  std::vector<Fiber*> idle_;
  std::vector<Fiber*> ready_;
  std::array<Fiber*, kMaxThreads> waiting_ = {};
  Fiber* current_ = nullptr;
  const Work* thread_body_ = nullptr;
  int threads_ = 0;
  int started_ = 0;
  bool reversed_ = false;
};

BlockRunner& runner() {
  static auto* const instance = new BlockRunner;
  return *instance;
}

void run_grid(int device, dim3 grid, dim3 block, const Work& thread_body) {
  // A GPU knows nothing of the host thread's rounding and flush-to-zero modes.
  std::fenv_t host_modes;
  std::fegetenv(&host_modes);
  std::fesetenv(FE_DFL_ENV);
  expose_devices(1U << device);
  position.grid_size = grid;
  position.block_size = block;
  const std::uint64_t blocks = std::uint64_t{grid.x} * grid.y * grid.z;
  for (std::uint64_t i = 0; i < blocks; ++i) {
    const std::uint64_t index = machine().order == Order::NewestFirst ? blocks - 1 - i : i;
    position.block = {unsigned(index % grid.x), unsigned(index / grid.x % grid.y),
                      unsigned(index / grid.x / grid.y)};
    runner().run(thread_body);
  }
  std::fesetenv(&host_modes);
}

bool is_within(dim3 size, dim3 limit) {
  return size.x >= 1 && size.y >= 1 && size.z >= 1 && size.x <= limit.x && size.y <= limit.y &&
         size.z <= limit.z;
}

}  // namespace

cudaError_t launch_grid(const cudaLaunchConfig_t& config, std::function<void()> thread_body) {
  return api_call([&] {
    const dim3 grid = config.gridDim;
    const dim3 block = config.blockDim;
    const std::size_t shared = config.dynamicSmemBytes;
    if (std::cmp_greater(shared, std::exchange(allowed_shared_bytes, kUsualSharedBytes))) {
      return cudaErrorInvalidValue;
    }
    if (!is_within(grid, {0x7fffffff, 65535, 65535}) || !is_within(block, {1024, 1024, 64}) ||
        block.x * block.y * block.z > kMaxThreads) {
      return cudaErrorInvalidConfiguration;
    }
    if (const auto error = std::exchange(machine().next_launch_error, cudaSuccess)) return error;
    ++machine().counters.launches;
    return enqueue(config.stream, [=, device = current_device(), body = std::move(thread_body)] {
      shared_bytes = shared;
      run_grid(device, grid, block, body);
    });
  });
}

cudaError_t allow_shared_bytes(int bytes) {
  if (bytes > kMostSharedBytes) return remember(cudaErrorInvalidValue);
  allowed_shared_bytes = bytes;
  return cudaSuccess;
}

bool overruns_shared(const void* last_byte) {
  const std::uintptr_t offset = std::uintptr_t(last_byte) - std::uintptr_t(dynamic_shared);
  return offset >= shared_bytes && offset < sizeof(dynamic_shared);
}

void start_copy(AsyncCopy copy) {
  const OutsideKernel outside;
  if ((std::uintptr_t(copy.to) | std::uintptr_t(copy.from)) % 16 != 0) {
    fail("an asynchronous copy is misaligned");
  }
  Pipeline& pipeline = pipeline_of(running.thread);
  pipeline.copies.emplace_back(copy, pipeline.committed);
}

void commit_copies() {
  const OutsideKernel outside;
  ++pipeline_of(running.thread).committed;
}

AsyncCopy take_copy(std::size_t spared) {
  const OutsideKernel outside;
  auto& [copies, committed] = pipeline_of(running.thread);
  if (copies.empty() || copies.front().second + spared >= committed) return {};
  const AsyncCopy copy = copies.front().first;
  copies.erase(copies.begin());
  return copy;
}

void block_barrier(int line) {
  runner().current().barrier_line = line;
  runner().suspend(Wait::Barrier);
}

std::uint64_t warp_exchange(unsigned mask, std::uint64_t value, int source_lane) {
  Fiber& fiber = runner().current();
  fiber.mask = mask;
  fiber.offered = value;
  fiber.source_lane = source_lane;
  runner().suspend(Wait::Shuffle);
  return fiber.received;
}

void warp_barrier(unsigned mask) {
  runner().current().mask = mask;
  runner().suspend(Wait::WarpBarrier);
}

std::uint32_t phase_shared_with(int lane) { return shared_phases[running.thread][lane]; }

int lane() { return running.thread % warpSize; }

bool is_on_thread_stack(const void* pointer) { return runner().owns(pointer); }

}  // namespace cuda_sim
