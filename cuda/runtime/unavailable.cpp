// Stands in for the CUDA backend in a CPU-only build.

#include <plait/cu.h>
#include <plait/stream.h>

#include "core/src/backend/backend.h"
#include "core/src/base/message.h"
#include "core/src/tensor/tensor_access.h"

namespace plait {
namespace {

[[noreturn]] void refuse(const char* operation) {
  detail::fail(ErrorCode::DeviceUnavailable, operation,
               "CUDA is not available: ", cu::unavailable_reason());
}

// No CUDA tensor can exist, so only `resolve` is ever reached.
class UnavailableBackend final : public detail::Backend {
 public:
  Device resolve(const char* operation, Device /*device*/) override { refuse(operation); }
  std::shared_ptr<Allocator> default_allocator(Device /*device*/) override { refuse("allocate"); }
  void copy(const detail::CopyPlan& /*plan*/, const Tensor& /*dst*/, const Tensor& /*src*/,
            const Context& /*context*/) override {
    refuse("copy_");
  }
  void fill(const detail::FillPlan& /*plan*/, const Tensor& /*dst*/,
            const Context& /*context*/) override {
    refuse("fill_");
  }
  void quantize(const detail::QuantizePlan& /*plan*/, const detail::QuantizeTensors& /*tensors*/,
                const Context& /*context*/) override {
    refuse("quantize");
  }
  void dequantize(const detail::QuantizePlan& /*plan*/, const detail::QuantizeTensors& /*tensors*/,
                  const Context& /*context*/) override {
    refuse("dequantize");
  }
  void find_ranges(const detail::RangePlan& /*plan*/, const Tensor& /*values*/,
                   const Tensor& /*ranges*/, const Context& /*context*/) override {
    refuse("choose_quant_params");
  }
};

}  // namespace

detail::Backend& detail::cuda_backend() {
  static UnavailableBackend backend;
  return backend;
}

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
