// What a test can ask of the CUDA simulator, which is linked in place of the CUDA runtime.
// A mistake that a GPU would punish with wrong data ends the process with a "cuda-sim:" message.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

namespace cuda_sim {

inline constexpr int kDeviceCount = 2;
inline constexpr std::size_t kDeviceBytes = std::size_t{8} << 30;
/// What a block may have without asking, and with.
inline constexpr int kUsualSharedBytes = 48 << 10;
inline constexpr int kMostSharedBytes = 99 << 10;

/// When enqueued work runs. The deferred orders run nothing until the host waits, and then only
/// what it waits for. The first order comes from PLAIT_SIM_ORDER: oldest, newest or eager.
enum class Order {
  OldestFirst,  ///< Older streams first; blocks and threads count up.
  NewestFirst,  ///< Newer streams first; blocks and threads count down.
  Eager,        ///< As soon as it is enqueued.
};

/// Returns the order that it replaces.
Order set_order(Order order);

/// Makes the next `count` calls of cudaMalloc or cudaHostAlloc run out of memory.
void fail_allocations(int count);
/// From now on `fails` is asked whenever the runtime or cuBLAS needs memory: for a block, an event,
/// a stream, a handle or a product. Null undoes it.
void set_allocation_hook(bool (*fails)());
/// Makes the next kernel launch return `error`.
void fail_next_launch(cudaError_t error);
/// Makes every later call return `error`, as after a kernel has faulted. cudaSuccess undoes it.
void set_permanent_error(cudaError_t error);
/// Unmaps pinned memory, and makes any later call a mistake. It happens by itself at exit.
void shut_down();

/// Totals since the process started.
struct Counters {
  std::int64_t launches = 0;  ///< Of kernels, also into a graph that is being captured.
  std::int64_t graph_launches = 0;
  std::int64_t event_records = 0;
  std::int64_t cublas_products = 0;
  std::int64_t allocations = 0;
  std::int64_t host_waits = 0;
  std::int64_t bus_bytes = 0;     ///< Copied between the host and a device, or between two devices.
  std::int64_t device_bytes = 0;  ///< Allocated now.
  std::int64_t pinned_bytes = 0;  ///< Allocated now.
  unsigned contexts = 0;          ///< A bit for each device on which a context has been started.
};
Counters counters();

/// How well kernels used the memory system. One request is one instruction of one warp.
struct Traffic {
  std::int64_t requests = 0;  ///< To global memory.
  std::int64_t bytes = 0;     ///< That those requests asked for.
  std::int64_t sectors = 0;   ///< Of 32 bytes, that they touched.
  std::int64_t shared_requests = 0;
  std::int64_t bank_conflicts = 0;  ///< Extra passes that the shared requests took.

  double sector_efficiency() const { return double(bytes) / (32.0 * double(sectors)); }
};

/// Whether kernels were compiled for the race checker, which also measures traffic.
bool checks_races();
/// Runs `work`, waits for the current device, and reports on the kernels. Needs checks_races().
Traffic measure_traffic(const std::function<void()>& work);

/// Marks the simulator's own use of the heap, which tests of plait's must leave alone.
class InsideRuntime {
 public:
  InsideRuntime();
  ~InsideRuntime();
  static bool holds();
};

// The calls that plait itself makes in a simulator build.

cudaError_t launch_grid(const cudaLaunchConfig_t& config, std::function<void()> thread_body);
/// Enqueues a grid in which each thread calls `thread_body`.
template <class Body>
cudaError_t launch(const cudaLaunchConfig_t& config, Body thread_body) {
  const InsideRuntime inside;
  return launch_grid(config, std::move(thread_body));
}
/// As cudaFuncSetAttribute, but it holds only for this thread's next launch.
cudaError_t allow_shared_bytes(int bytes);
/// In place of `dlsym` on the driver and cuBLAS.
void* find_function(const char* name);
/// Tells AddressSanitizer which parts of a cudaMalloc block an allocator has handed out. Work that
/// is already enqueued keeps its access.
void mark_in_use(const void* pointer, std::size_t bytes, bool in_use);

}  // namespace cuda_sim
