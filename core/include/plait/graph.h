#pragma once

#include <plait/attributes.h>
#include <plait/context.h>
#include <plait/device.h>
#include <plait/stream.h>

#include <functional>
#include <memory>

namespace plait {

namespace detail {
struct GraphState;
}  // namespace detail

/// Work on a GPU that is recorded once, and then enqueued again and again by one call: a CUDA
/// graph. Sizes, addresses and numbers are fixed by the recording; what is to vary must be read
/// from a tensor. Copies name the same graph, which one thread at a time may launch.
class PLAIT_API Graph {
 public:
  /// One that holds no work.
  Graph() noexcept = default;

  /// Records, without running it, what `work` does with the context that it is given. That context
  /// is good only during the call, and is `non_blocking`: indices go unchecked, and whatever would
  /// wait for the GPU throws. `work` may make tensors. The graph keeps every tensor that it uses.
  /// It will run on `stream`.
  static Graph capture(CudaDevice device, const std::function<void(const Context&)>& work,
                       const Stream& stream = {});

  bool defined() const noexcept { return state_ != nullptr; }

  /// Enqueues the work. The graph may be dropped while that runs.
  void launch() const;

 private:
  std::shared_ptr<const detail::GraphState> state_;
};

}  // namespace plait
