// Streams, events and graph capture. Vector clocks say which operations are ordered; all else may
// run in any order, and runs as late as it can.
#include <algorithm>
#include <chrono>
#include <deque>
#include <memory>
#include <set>
#include <utility>

#include "tests/cuda_sim/machine.h"

struct CUgraph_st {
  std::vector<cuda_sim::Work> nodes;
  bool spoiled = false;
};

struct CUgraphExec_st {
  std::vector<cuda_sim::Work> nodes;
};

struct CUstream_st {
  struct Operation {
    cuda_sim::Clock clock;
    cuda_sim::Work work;
  };

  std::uint32_t id = 0;
  int device = 0;
  bool blocking = true;  // Takes turns with the device's legacy stream.
  bool destroyed = false;
  cuda_sim::Clock clock = {};  // Of the last operation enqueued.
  std::uint32_t finished = 0;
  std::deque<Operation> queue = {};
  std::unique_ptr<CUgraph_st> capture = {};
};

struct CUevent_st {
  using Time = std::chrono::steady_clock::time_point;

  int device = 0;
  std::shared_ptr<Time> time = {};  // Null if made with cudaEventDisableTiming.
  cuda_sim::Clock clock = {};
  bool captured = false;
  int polls = 0;
};

namespace cuda_sim {

Running running;

void Clock::tick(std::size_t stream) {
  counts_.resize(std::max(counts_.size(), stream + 1));
  ++counts_[stream];
}

void Clock::join(const Clock& other) {
  counts_.resize(std::max(counts_.size(), other.size()));
  for (std::size_t i = 0; i < other.size(); ++i) counts_[i] = std::max(counts_[i], other[i]);
}

namespace {

// Often enough that code which ignores "not ready" is caught, yet a polling loop ends.
constexpr int kPollsUntilReady = 16;

thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

struct Streams {
  std::deque<CUstream_st> all;  // The first kDeviceCount are the legacy streams.
  Clock host;                   // What the host has waited for.
  std::size_t queued = 0;
  std::set<cudaEvent_t> events;  // Those left at exit are no leak.

  CUstream_st& add(int device, bool blocking) {
    all.push_back({.id = std::uint32_t(all.size()), .device = device, .blocking = blocking});
    return all.back();
  }
};

Streams& streams() {
  static auto* const instance = [] {
    auto* made = new Streams;
    for (int device = 0; device < kDeviceCount; ++device) made->add(device, true);
    return made;
  }();
  return *instance;
}

bool is_legacy(const CUstream_st& stream) { return stream.id < kDeviceCount; }

CUstream_st& resolve(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) return streams().all[current_device()];
  if (handle == cudaStreamPerThread) {
    thread_local CUstream_st* own[kDeviceCount] = {};
    CUstream_st*& stream = own[current_device()];
    if (stream == nullptr) stream = &streams().add(current_device(), true);
    return *stream;
  }
  if (handle->destroyed) fail("use of a destroyed stream");
  return *handle;
}

void run_until(CUstream_st& stream, std::uint32_t count);

void run_all_before(const Clock& clock, const CUstream_st* except) {
  const bool newest_first = machine().order == Order::NewestFirst;
  for (std::size_t i = 0; i < clock.size(); ++i) {
    CUstream_st& stream = streams().all[newest_first ? clock.size() - 1 - i : i];
    if (&stream != except) run_until(stream, clock[stream.id]);
  }
}

void run_until(CUstream_st& stream, std::uint32_t count) {
  while (stream.finished < count) {
    const CUstream_st::Operation operation = std::move(stream.queue.front());
    stream.queue.pop_front();
    run_all_before(operation.clock, &stream);
    running.clock = &operation.clock;
    running.stream = stream.id;
    operation.work();
    running.clock = nullptr;
    ++stream.finished;
    --streams().queued;
  }
}

void run(const Clock& clock) {
  run_all_before(clock, nullptr);
  expose_devices(0);
  if (is_idle()) apply_deferred_marks();
}

cudaError_t host_wait(const Clock& clock) {
  ++machine().counters.host_waits;
  run(clock);
  streams().host.join(clock);
  return cudaSuccess;
}

cudaError_t spoil(CUstream_st& stream, cudaError_t error) {
  stream.capture->spoiled = true;
  return error;
}

// The capturing stream, if any, that work on the legacy stream `stream` would have to wait for.
CUstream_st* implicit_capture(const CUstream_st& stream) {
  if (!is_legacy(stream)) return nullptr;
  for (CUstream_st& other : streams().all) {
    if (other.capture && other.blocking && other.device == stream.device) return &other;
  }
  return nullptr;
}

// Brings the stream's clock up to all that its next operation must follow.
cudaError_t catch_up(CUstream_st& stream) {
  if (CUstream_st* other = implicit_capture(stream)) {
    return spoil(*other, cudaErrorStreamCaptureImplicit);
  }
  stream.clock.join(streams().host);
  if (is_legacy(stream)) {
    for (const CUstream_st& other : streams().all) {
      const bool has_news = other.clock[other.id] > stream.clock[other.id];
      if (has_news && other.blocking && other.device == stream.device) {
        stream.clock.join(other.clock);
      }
    }
  } else if (stream.blocking) {
    stream.clock.join(streams().all[stream.device].clock);
  }
  return cudaSuccess;
}

bool has_finished(const Clock& clock) {
  return std::ranges::all_of(streams().all, [&](auto& s) { return s.finished >= clock[s.id]; });
}

cudaError_t check_host_may_wait(const CUevent_st& event) {
  return event.captured ? cudaErrorCapturedEvent : refuse_during_capture();
}

}  // namespace

cudaError_t enqueue(cudaStream_t handle, Work work) {
  CUstream_st& stream = resolve(handle);
  // CUDA asks this only of kernels; plait has no reason to do otherwise with the rest.
  if (stream.device != current_device()) return cudaErrorInvalidResourceHandle;
  if (stream.capture) {
    if (stream.capture->spoiled) return cudaErrorStreamCaptureInvalidated;
    stream.capture->nodes.push_back(std::move(work));
    return cudaSuccess;
  }
  if (const cudaError_t error = catch_up(stream)) return error;
  stream.clock.tick(stream.id);
  stream.queue.push_back({stream.clock, std::move(work)});
  ++streams().queued;
  if (machine().order == Order::Eager) run(stream.clock);
  return cudaSuccess;
}

void synchronize(int device) {
  Clock everything;
  for (const CUstream_st& stream : streams().all) {
    if (stream.device == device) everything.join(stream.clock);
  }
  host_wait(everything);
}

bool is_idle() { return streams().queued == 0; }

cudaError_t refuse_during_capture() {
  if (capture_mode == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  for (CUstream_st& stream : streams().all) {
    if (stream.capture) return spoil(stream, cudaErrorStreamCaptureUnsupported);
  }
  return cudaSuccess;
}

}  // namespace cuda_sim

using namespace cuda_sim;

cudaError_t cudaDeviceSynchronize() {
  return api_call([] {
    for (CUstream_st& stream : streams().all) {
      if (stream.capture && stream.device == current_device()) {
        return spoil(stream, cudaErrorStreamCaptureUnsupported);
      }
    }
    synchronize(current_device());
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  return api_call([&] {
    if (hook_fails_allocation()) return cudaErrorMemoryAllocation;
    *pStream = &streams().add(current_device(), (flags & cudaStreamNonBlocking) == 0);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return api_call([&] {
    if (is_legacy(resolve(stream))) return cudaErrorInvalidResourceHandle;
    resolve(stream).destroyed = true;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return api_call([&] {
    CUstream_st& target = resolve(stream);
    if (target.capture) return spoil(target, cudaErrorStreamCaptureUnsupported);
    if (const cudaError_t error = refuse_during_capture()) return error;
    return host_wait(target.clock);
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return api_call([&] {
    CUstream_st& target = resolve(stream);
    if (target.capture) return spoil(target, cudaErrorStreamCaptureUnsupported);
    if (const cudaError_t error = refuse_during_capture()) return error;
    if (const cudaError_t error = catch_up(target)) return error;
    if (!has_finished(target.clock)) return cudaErrorNotReady;
    streams().host.join(target.clock);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return api_call([&] {
    CUstream_st& target = resolve(stream);
    if (event->captured) fail("a capture that spans streams is not simulated");
    if (target.capture) return spoil(target, cudaErrorStreamCaptureIsolation);
    if (const cudaError_t error = catch_up(target)) return error;
    target.clock.join(event->clock);
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return api_call([&] {
    if (hook_fails_allocation()) return cudaErrorMemoryAllocation;
    *event = new CUevent_st{.device = current_device()};
    streams().events.insert(*event);
    if ((flags & cudaEventDisableTiming) == 0)
      (*event)->time = std::make_shared<CUevent_st::Time>();
    return cudaSuccess;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const InsideRuntime inside;
  const std::lock_guard lock(machine().mutex);
  if (streams().events.erase(event) == 0) fail("destroying an event that does not exist");
  delete event;
  return api_call([] { return cudaSuccess; });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return api_call([&] {
    CUstream_st& source = resolve(stream);
    if (source.device != event->device) return cudaErrorInvalidResourceHandle;
    ++machine().counters.event_records;
    event->captured = source.capture != nullptr;
    if (event->captured) return cudaSuccess;
    if (const cudaError_t error = catch_up(source)) return error;
    if (event->time) {
      const auto stamp = [time = event->time] { *time = std::chrono::steady_clock::now(); };
      if (const cudaError_t error = enqueue(stream, stamp)) return error;
    }
    event->clock = source.clock;
    event->polls = 0;
    return cudaSuccess;
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return api_call([&] {
    if (const cudaError_t error = check_host_may_wait(*event)) return error;
    if (!has_finished(event->clock)) {
      if (++event->polls < kPollsUntilReady) return cudaErrorNotReady;
      run(event->clock);
    }
    streams().host.join(event->clock);
    return cudaSuccess;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return api_call([&] {
    if (const cudaError_t error = check_host_may_wait(*event)) return error;
    return host_wait(event->clock);
  });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return api_call([&] {
    if (!start->time || !end->time) return cudaErrorInvalidResourceHandle;
    if (!has_finished(start->clock) || !has_finished(end->clock)) return cudaErrorNotReady;
    *ms = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return cudaSuccess;
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  require_context();
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

// Every capture is held to the rules of cudaStreamCaptureModeGlobal, the strictest.
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return api_call([&] {
    CUstream_st& target = resolve(stream);
    if (is_legacy(target)) return cudaErrorStreamCaptureUnsupported;
    if (target.capture) return cudaErrorIllegalState;
    target.capture = std::make_unique<CUgraph_st>();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  return api_call([&] {
    const CUstream_st& target = resolve(stream);
    if (implicit_capture(target) != nullptr) return cudaErrorStreamCaptureImplicit;
    *pCaptureStatus = !target.capture           ? cudaStreamCaptureStatusNone
                      : target.capture->spoiled ? cudaStreamCaptureStatusInvalidated
                                                : cudaStreamCaptureStatusActive;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  return api_call([&] {
    std::unique_ptr<CUgraph_st> graph = std::move(resolve(stream).capture);
    *pGraph = nullptr;
    if (!graph) return cudaErrorIllegalState;
    if (graph->spoiled) return cudaErrorStreamCaptureInvalidated;
    *pGraph = graph.release();
    return cudaSuccess;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                 unsigned long long) {
  return api_call([&] {
    if (hook_fails_allocation()) return cudaErrorMemoryAllocation;
    *pGraphExec = new CUgraphExec_st{graph->nodes};
    return cudaSuccess;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return api_call([&] {
    ++machine().counters.graph_launches;
    for (const Work& node : graphExec->nodes) {
      if (const cudaError_t error = enqueue(stream, node)) return error;
    }
    return cudaSuccess;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  delete graphExec;
  return cudaSuccess;
}
