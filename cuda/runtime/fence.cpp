#include "cuda/runtime/fence.h"

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "cuda/runtime/runtime.h"

namespace plait::detail::gpu {

Fence::Fence(const Stream& bound) noexcept : device_(device_of(bound)) {
  blind_ = !advance(handle_of(bound));
}

Fence Fence::blind(CudaDevice device) noexcept {
  Fence fence(device);
  fence.blind_ = true;
  return fence;
}

Fence::Fence(Fence&& other) noexcept
    : device_(other.device_),
      stream_(other.stream_),
      event_(std::exchange(other.event_, nullptr)),
      blind_(other.blind_) {}

Fence::~Fence() {
  if (event_ == nullptr || runtime_is_gone()) return;
  const DeviceGuard guard(device_);
  succeeded(cudaEventDestroy(event_));
}

bool Fence::advance(cudaStream_t stream) noexcept {
  // This may not be the thread whose stream it was; the default stream waits for those of all.
  if (stream == cudaStreamPerThread) stream = cudaStreamLegacy;
  const DeviceGuard guard(device_);
  if (is_capturing(stream)) return false;
  if (event_ == nullptr && !succeeded(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming))) {
    event_ = nullptr;
    return false;
  }
  if (!succeeded(cudaEventRecord(event_, stream))) return false;
  stream_ = stream;
  return true;
}

bool Fence::is_passed() const noexcept {
  if (blind_ || event_ == nullptr) return !blind_;
  const DeviceGuard guard(device_);
  const RelaxedCapture relaxed;
  return succeeded(cudaEventQuery(event_));
}

bool Fence::wait() const noexcept {
  if (!blind_ && event_ == nullptr) return true;
  const DeviceGuard guard(device_);
  const RelaxedCapture relaxed;
  // Waiting for the whole GPU spoils a capture. Only one on a blocking stream can be seen coming.
  if (blind_ && is_capturing(cudaStreamLegacy)) return false;
  const cudaError_t result = blind_ ? cudaDeviceSynchronize() : cudaEventSynchronize(event_);
  return succeeded(result) || result != cudaErrorStreamCaptureUnsupported;
}

void Fence::hold_back(const Stream& bound) const noexcept {
  if (!blind_ && event_ == nullptr) return;
  const DeviceGuard guard(device_of(bound));
  // A graph cannot depend on work outside it.
  if (blind_ || is_capturing(handle_of(bound)) ||
      !succeeded(cudaStreamWaitEvent(handle_of(bound), event_, 0))) {
    wait();
  }
}

namespace {

/// Shared by the fences that it waits for; the last to go runs it.
struct Release {
  std::function<void()> run;

  ~Release() {
    if (run) run();
  }
};

struct Waiting {
  Fence fence;
  std::shared_ptr<Release> release;
};

// A list, so that entries change lines without touching the heap.
using Line = std::list<Waiting>;

void move_front(Line& from, Line& to) { to.splice(to.end(), from, from.begin()); }

struct WaitingRoom {
  std::mutex mutex;
  // One line for each stream, since its fences pass in order.
  std::map<std::pair<int, cudaStream_t>, Line> lines;
  Line blind;
  std::atomic<bool> has_lines = false;

  Line& line_for(const Fence& fence) {
    return fence.is_blind() ? blind : lines[{fence.device().index(), fence.stream()}];
  }
};

WaitingRoom& waiting_room() {
  alignas(WaitingRoom) static std::byte memory[sizeof(WaitingRoom)];
  static auto* const instance = new (memory) WaitingRoom;
  return *instance;
}

}  // namespace

void release_after(std::vector<Fence> fences, std::function<void()> release) {
  const auto shared = std::make_shared<Release>();
  Line arrivals;
  for (Fence& fence : fences) arrivals.push_back({std::move(fence), shared});
  WaitingRoom& room = waiting_room();
  const std::lock_guard lock(room.mutex);
  room.has_lines = true;
  for (const Waiting& waiting : arrivals) room.line_for(waiting.fence);
  // Nothing below can fail.
  shared->run.swap(release);
  while (!arrivals.empty()) move_front(arrivals, room.line_for(arrivals.front().fence));
}

void release_finished() noexcept {
  WaitingRoom& room = waiting_room();
  if (!room.has_lines || runtime_is_gone()) return;
  Line finished;  // outlives the lock, as releasing takes others
  const std::lock_guard lock(room.mutex);
  for (auto& [stream, line] : room.lines) {
    while (!line.empty() && line.front().fence.is_passed()) move_front(line, finished);
  }
  std::erase_if(room.lines, [](const auto& entry) { return entry.second.empty(); });
  room.has_lines = !room.lines.empty();
}

void wait_and_release_all() noexcept {
  WaitingRoom& room = waiting_room();
  Line all;
  std::unique_lock lock(room.mutex);
  all.swap(room.blind);
  for (auto& [stream, line] : room.lines) all.splice(all.end(), line);
  room.lines.clear();
  lock.unlock();
  all.remove_if([](const Waiting& waiting) { return waiting.fence.wait(); });
  lock.lock();
  room.blind.splice(room.blind.begin(), all);
}

}  // namespace plait::detail::gpu
