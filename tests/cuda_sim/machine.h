// What the parts of the simulator share. One lock covers all of it, kernels included.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "tests/cuda_sim/simulator.h"

namespace cuda_sim {

[[noreturn]] void fail(const char* mistake);

// devices.cpp

struct Machine {
  std::recursive_mutex mutex;
  Order order = Order::OldestFirst;
  int failing_allocations = 0;
  bool (*allocation_hook)() = nullptr;
  cudaError_t next_launch_error = cudaSuccess;
  cudaError_t permanent_error = cudaSuccess;
  Counters counters;
};

Machine& machine();
int current_device();
/// Like most calls of the runtime, starts a context on the first device if the thread has none.
void require_context();
bool hook_fails_allocation();
/// Keeps a failure for cudaGetLastError, as the runtime does.
cudaError_t remember(cudaError_t error);

/// Runs the body of a runtime function.
template <class Body>
cudaError_t api_call(Body body) {
  const InsideRuntime inside;
  const std::lock_guard lock(machine().mutex);
  require_context();
  const cudaError_t permanent = machine().permanent_error;
  return remember(permanent != cudaSuccess ? permanent : body());
}

// streams.cpp

/// For each stream, how many of its operations are known to come earlier.
class Clock {
 public:
  std::uint32_t operator[](std::size_t stream) const {
    return stream < counts_.size() ? counts_[stream] : 0;
  }
  std::size_t size() const { return counts_.size(); }
  void tick(std::size_t stream);
  void join(const Clock& other);

 private:
  std::vector<std::uint32_t> counts_;
};

using Work = std::function<void()>;

cudaError_t enqueue(cudaStream_t handle, Work work);
/// Waits for every stream of `device`.
void synchronize(int device);
bool is_idle();
/// For calls that a graph capture forbids: fails, and spoils the capture, if one is under way.
cudaError_t refuse_during_capture();

/// The operation that is running, and within a kernel the thread.
struct Running {
  const Clock* clock = nullptr;
  std::uint32_t stream = 0;
  std::uint32_t block = 0;  ///< Counts all blocks ever run.
  std::uint32_t phase = 0;  ///< Rises with each block, and at each barrier of it or of a warp.
  std::uint32_t block_phase = 0;  ///< The phase that began with the block or its latest barrier.
  int thread = 0;

  void pass_barrier() { block_phase = ++phase; }
};
extern Running running;
extern constinit thread_local bool in_kernel;

// memory.cpp

/// Makes the memory of the devices in the bit mask addressable, and that of the others not.
void expose_devices(unsigned mask);
/// The device in whose address range `pointer` lies, or -1.
int device_of(const void* pointer);
void apply_deferred_marks();
void hide_pinned_memory();

// grid.cpp

bool is_on_thread_stack(const void* pointer);
/// The phase that began when the running thread last passed a `__syncwarp` that named `lane`.
std::uint32_t phase_shared_with(int lane);
/// Whether it is in dynamic shared memory, but past what the launch asked for.
bool overruns_shared(const void* last_byte);

// race_checker.cpp

void trace_copy(const void* pointer, std::size_t bytes, bool write);
void trace_free(const void* pointer, std::size_t bytes);
void trace_end_of_block();

// traffic.cpp

void count_access(const void* pointer, std::size_t bytes, bool shared, const void* instruction);
void count_block();

}  // namespace cuda_sim
