// Runs in every build: CPU-only, with CUDA but no driver, and with a GPU.

#include "tests/cuda/cuda_test.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

TEST(CudaAvailability, ThereIsEitherAGpuOrAReason) {
  EXPECT_EQ(cu::device_count() == 0, !cu::unavailable_reason().empty());
}

TEST(CudaAvailability, AskingForAGpuThatIsNotThereIsRefused) {
  const CudaDevice missing(cu::device_count());
  const std::string why = cu::device_count() == 0 ? cu::unavailable_reason() : "there is no cuda:";
  EXPECT_ERROR(DeviceUnavailable, why, zeros({2}, {.device = missing}));
  EXPECT_ERROR(DeviceUnavailable, why, zeros({2}).to(missing));
  EXPECT_ERROR(DeviceUnavailable, why, Stream::create(missing));
  EXPECT_ERROR(DeviceUnavailable, why, Stream::wrap(nullptr, missing));
  EXPECT_ERROR(DeviceUnavailable, why, cu::allocator(missing));
  EXPECT_ERROR(DeviceUnavailable, why, cu::device_properties(missing));
  EXPECT_ERROR(DeviceUnavailable, why, cu::synchronize(missing));
  if (cu::device_count() > 0) return;
  EXPECT_ERROR(DeviceUnavailable, why, cu::current_device());
  EXPECT_ERROR(DeviceUnavailable, why, cu::pinned_allocator());
}

TEST(CudaAvailability, CodeWrittenForStreamsRunsWithoutAGpu) {
  const Stream stream;
  const Tensor x = ones({3}, {.stream = stream}).clone({.stream = stream, .non_blocking = true});
  const Event done = stream.record();
  stream.wait(done);
  stream.wait(Stream());
  stream.synchronize();
  done.synchronize();
  EXPECT_TRUE(done.is_reached());
  EXPECT_EQ(x.to_vector<int>(), std::vector<int>(3, 1));
  EXPECT_FALSE(cu::is_pinned(x));
  EXPECT_ERROR(InvalidArgument, "is on cpu", cu::accessor<float, 1>(x));
  EXPECT_ERROR(InvalidArgument, ".timing = true", done.milliseconds_since(done));
}

}  // namespace
}  // namespace plait::test
