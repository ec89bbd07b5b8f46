#pragma once

// Knowing when the GPU has finished with memory. Destructors use all of this, so it throws no CUDA
// error: after a fault no work runs any more, and the next call that can throw reports it.

#include <cuda_runtime_api.h>
#include <plait/stream.h>

#include <functional>
#include <vector>

namespace plait::detail::gpu {

/// The end of the work that a stream held at some moment. It does not need the stream after that.
class Fence {
 public:
  /// With no work before it.
  explicit Fence(CudaDevice device) noexcept : device_(device) {}
  /// At the present end of the stream; blind if `advance` would fail.
  explicit Fence(const Stream& bound) noexcept;
  /// For a stream that could not be marked: only a wait for the whole GPU passes it.
  static Fence blind(CudaDevice device) noexcept;
  Fence(Fence&& other) noexcept;
  Fence& operator=(Fence&&) = delete;
  ~Fence();

  /// Moves to the present end of a stream of its GPU. Returns false, and stays, if that cannot be
  /// marked, as while the stream is being captured.
  bool advance(cudaStream_t stream) noexcept;

  bool is_blind() const noexcept { return blind_; }
  bool is_passed() const noexcept;
  /// Returns false for a blind fence while a graph is being captured, which forbids the wait.
  bool wait() const noexcept;
  /// Makes later work on `bound` wait; where that is not possible the host does.
  void hold_back(const Stream& bound) const noexcept;

  CudaDevice device() const noexcept { return device_; }
  cudaStream_t stream() const noexcept { return stream_; }

 private:
  CudaDevice device_;
  cudaStream_t stream_ = nullptr;  // only to tell streams apart
  cudaEvent_t event_ = nullptr;
  bool blind_ = false;
};

/// Keeps `release` until one of the two functions below finds every fence passed. If it throws
/// `std::bad_alloc`, it has neither kept nor called it.
void release_after(std::vector<Fence> fences, std::function<void()> release);
/// Never blocks, and costs next to nothing when nothing waits. Call these with no lock held.
void release_finished() noexcept;
void wait_and_release_all() noexcept;

}  // namespace plait::detail::gpu
