#include <plait/graph.h>

#include <array>
#include <mutex>

#include "core/src/base/message.h"
#include "cuda/runtime/recording.h"
#include "cuda/runtime/runtime.h"

namespace plait {

using namespace detail::gpu;

namespace {

constexpr const char* kCapture = "Graph::capture";

thread_local Recording* under_way = nullptr;

/// One capture at a time uses a GPU's stream.
constinit std::mutex capture_mutex;

/// For the current GPU. It does not take turns with the default stream, which other threads could
/// not use during a capture if it did. Tensors made in a capture name it, so it is never destroyed.
Stream capture_stream(CudaDevice device) {
  static std::array<cudaStream_t, CudaDevice::kMaxIndex + 1> streams = {};
  cudaStream_t stream = streams[device.index()];
  if (stream == nullptr) check(kCapture, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return Stream::wrap(streams[device.index()] = stream, device);
}

/// Makes `recording` this thread's, and captures its stream, until `end` or the end of the scope.
class Capture {
 public:
  explicit Capture(Recording& recording) : stream_(recording.captured.handle()) {
    // Other threads may go on allocating and waiting meanwhile.
    check(kCapture, cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
    under_way = &recording;
  }
  ~Capture() {
    if (under_way != nullptr) succeeded(end());
    if (graph_ != nullptr) succeeded(cudaGraphDestroy(graph_));
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  cudaError_t end() {
    under_way = nullptr;
    return cudaStreamEndCapture(stream_, &graph_);
  }
  cudaGraph_t graph() const { return graph_; }

 private:
  cudaStream_t stream_;
  cudaGraph_t graph_ = nullptr;
};

}  // namespace

Recording* Recording::of(const Stream& stream) noexcept {
  return under_way != nullptr && under_way->captured == stream ? under_way : nullptr;
}

struct detail::GraphState {
  explicit GraphState(const Stream& home) : recording{{}, home} {}
  ~GraphState() {
    if (runtime_is_gone()) return;
    const DeviceGuard guard(device_of(recording.home));
    // CUDA lets a destroyed graph finish its work.
    if (runnable != nullptr) succeeded(cudaGraphExecDestroy(runnable));
  }
  GraphState(const GraphState&) = delete;
  GraphState& operator=(const GraphState&) = delete;

  Recording recording;
  cudaGraphExec_t runnable = nullptr;
};

Graph Graph::capture(CudaDevice device, const std::function<void(const Context&)>& work,
                     const Stream& stream) try {
  const CudaDevice gpu = require_device(kCapture, device);
  if (under_way != nullptr) {
    detail::fail(ErrorCode::Unsupported, kCapture, "this thread is capturing a graph already");
  }
  const auto state = std::make_shared<detail::GraphState>(bind(kCapture, stream, gpu));
  const DeviceGuard guard(kCapture, gpu);
  const std::lock_guard lock(capture_mutex);
  state->recording.captured = capture_stream(gpu);
  Capture capture(state->recording);
  work({.stream = state->recording.captured, .non_blocking = true});
  check(kCapture, capture.end());
  check(kCapture, cudaGraphInstantiate(&state->runnable, capture.graph(), 0));
  Graph graph;
  graph.state_ = state;
  return graph;
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted(kCapture);
}

void Graph::launch() const {
  if (!state_) return;
  const Stream& stream = state_->recording.home;
  const DeviceGuard guard("Graph::launch", device_of(stream));
  check("Graph::launch", cudaGraphLaunch(state_->runnable, handle_of(stream)));
}

}  // namespace plait
