// Stands in for the CUDA backend in a CPU-only build.

#include <plait/cu.h>
#include <plait/graph.h>
#include <plait/stream.h>

#include <cstdlib>

#include "core/src/backend/backend.h"
#include "core/src/base/message.h"
#include "core/src/tensor/tensor_access.h"

namespace plait {
namespace {

[[noreturn]] void refuse(const char* operation) {
  detail::fail(ErrorCode::DeviceUnavailable, operation,
               "CUDA is not available: ", cu::unavailable_reason());
}

}  // namespace

// No CUDA tensor can exist, so only `resolve` is ever reached.

template <>
Device detail::CudaBackend::resolve(const char* operation, Device /*device*/) {
  refuse(operation);
}

#define PLAIT_UNREACHED(Result, ...)        \
  template <>                               \
  Result detail::CudaBackend::__VA_ARGS__ { \
    std::abort();                           \
  }
PLAIT_UNREACHED(std::shared_ptr<Allocator>, default_allocator(Device))
PLAIT_UNREACHED(bool, can_wait(const Launch&))
PLAIT_UNREACHED(void, hand_over(const Tensor&, const Stream&))
PLAIT_UNREACHED(void, retire(Storage&) noexcept)
PLAIT_UNREACHED(std::string, describe(const CopyPlan&, const Launch&))
PLAIT_UNREACHED(void, run(const CopyPlan&, const Launch&))
PLAIT_UNREACHED(void, run(const FillPlan&, const Launch&))
PLAIT_UNREACHED(void, run(const ElementwisePlan&, const Launch&))
PLAIT_UNREACHED(void, run(const ReducePlan&, const Launch&))
PLAIT_UNREACHED(void, run(const ScanPlan&, const Launch&))
PLAIT_UNREACHED(void, run(const PositionsPlan&, const Launch&))
PLAIT_UNREACHED(void, run(const SortPlan&, const Launch&))
PLAIT_UNREACHED(void, run(const IndexPlan&, const Launch&))
PLAIT_UNREACHED(void, run(const GeneratePlan&, const Launch&))
PLAIT_UNREACHED(void, run(const MatmulPlan&, const Launch&))
PLAIT_UNREACHED(void, run(const ResamplePlan&, const Launch&))
PLAIT_UNREACHED(void, run(const QuantizePlan&, const Launch&))
PLAIT_UNREACHED(void, run(const RangePlan&, const Launch&))
PLAIT_UNREACHED(void, run(const LinearPlan&, const Launch&))
PLAIT_UNREACHED(void, run(const NormalizePlan&, const Launch&))
PLAIT_UNREACHED(void, run(const RopePlan&, const Launch&))
PLAIT_UNREACHED(void, run(const EmbeddingPlan&, const Launch&))
PLAIT_UNREACHED(void, run(const AttentionPlan&, const Launch&))
PLAIT_UNREACHED(void, run(const SamplePlan&, const Launch&))

int cu::device_count() { return 0; }

std::string cu::unavailable_reason() {
  return "this build of plait is CPU-only; configure it with -DPLAIT_CUDA=ON";
}

CudaDevice cu::current_device() { refuse("cu::current_device"); }

cu::DeviceProperties cu::device_properties(CudaDevice /*device*/) {
  refuse("cu::device_properties");
}

void cu::synchronize(CudaDevice /*device*/) { refuse("cu::synchronize"); }

std::shared_ptr<CachingAllocator> cu::allocator(CudaDevice /*device*/) { refuse("cu::allocator"); }

std::shared_ptr<CachingAllocator> cu::pinned_allocator() { refuse("cu::pinned_allocator"); }

bool cu::is_pinned(const Tensor& tensor) {
  detail::TensorAccess::check_strided("cu::is_pinned", tensor);
  return false;
}

void cu::record_stream(const Tensor& /*tensor*/, const Stream& /*stream*/) {
  refuse("cu::record_stream");
}

Stream Stream::create(CudaDevice /*device*/) { refuse("Stream::create"); }

Stream Stream::wrap(CUstream_st* /*handle*/, CudaDevice /*device*/) { refuse("Stream::wrap"); }

Graph Graph::capture(CudaDevice /*device*/, const std::function<void(const Context&)>& /*work*/,
                     const Stream& /*stream*/) {
  refuse("Graph::capture");
}

void Graph::launch() const {}

// The only stream is the default one, and the only event one that has been reached.

void Stream::synchronize() const {}

Event Stream::record(const EventOptions& /*options*/) const { return {}; }

void Stream::wait(const Event& /*event*/) const {}

void Stream::wait(const Stream& /*other*/) const {}

bool Event::is_reached() const { return true; }

void Event::synchronize() const {}

double Event::milliseconds_since(const Event& /*start*/) const {
  detail::fail(ErrorCode::InvalidArgument, "Event::milliseconds_since",
               "both events must come from record({.timing = true}) on one GPU");
}

}  // namespace plait
