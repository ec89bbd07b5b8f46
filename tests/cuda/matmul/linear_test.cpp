// What is particular to the inference operations on a GPU. Their results are checked in tests/core.

#include <cuda_runtime_api.h>

#include <plait/functional.h>
#include <plait/ops.h>

#include <cfloat>
#include <cmath>
#include <cstdlib>

#include "cuda/matmul/cublas.h"
#include "cuda/runtime/runtime.h"
#include "tests/core/nn/cases.h"
#include "tests/cuda/cuda_test.h"
#include "tests/support/nn_reference.h"

namespace plait::test {
namespace {

class CudaNn : public CudaTest {
 protected:
  static Tensor random(const Dims& sizes, ScalarType dtype, const Stream& stream, unsigned seed) {
    return empty(sizes, on_gpu(dtype, stream))
        .copy_(Array::random(sizes, seed).tensor().to(dtype), {.stream = stream});
  }

  /// Products that suit cuBLAS, with each factor lying each way.
  static void check_products(CudaDevice device) {
    const Stream stream = Stream::create(device);
    for (const ScalarType dtype : {kFloat32, kFloat16, kBFloat16}) {
      for (const int way : {0, 1, 2, 3}) {
        const auto factor = [&](std::int64_t rows, bool transposed) {
          const Tensor square = random({33, 33}, dtype, stream, static_cast<unsigned>(rows));
          return (transposed ? square.transpose(0, 1) : square).narrow(0, 1, rows).narrow(1, 1, 21);
        };
        const Tensor x = factor(19, way % 2 == 1);
        const Tensor weight = factor(30, way >= 2);
        const Tensor bias = way == 1 ? Tensor() : random({30}, dtype, stream, 1);
        const Tensor out =
            full({19, 31}, NAN, on_gpu(way == 2 ? kFloat32 : dtype, stream)).narrow(1, 1, 30);
        nn::linear(out, x, weight, bias, {.stream = stream});
        stream.synchronize();
        EXPECT_TRUE(is_close(
            out, reference::linear(Array::of(x), Array::of(weight), Array::of(bias)), 1e-5))
            << dtype << ", way " << way;
      }
    }
  }
};

TEST_F(CudaNn, CublasTakesProductsOfManyRows) {
  if (!detail::gpu::has_cublas()) {
    ASSERT_EQ(std::getenv("PLAIT_REQUIRE_CUBLAS"), nullptr) << "libcublas could not be opened";
    GTEST_SKIP() << "libcublas is not on the library path";
  }
  const std::int64_t before = detail::gpu::cublas_calls();
  check_products(kGpu);
  EXPECT_GE(detail::gpu::cublas_calls() - before, 12);
}

class CudaProducts : public CudaNn {
 protected:
  /// Expects `work` to call cuBLAS, if that is installed.
  static Tensor by_cublas(const std::function<Tensor()>& work) {
    const std::int64_t before = detail::gpu::cublas_calls();
    Tensor result = work();
    EXPECT_EQ(detail::gpu::cublas_calls() > before, detail::gpu::has_cublas());
    return result;
  }
};

TEST_F(CudaProducts, NarrowWeightsTakeEveryBitOfFloat32Inputs) {
  for (int index = 0; index < std::min(cu::device_count(), 2); ++index) {
    const Device device = CudaDevice(index);
    const Tensor x = Array::random({9, 21}, 1).tensor().to(kFloat32);
    x[0][0].fill_(FLT_MAX);
    for (const ScalarType dtype : {kBFloat16, kFloat16}) {
      const Tensor identity = eye(21).to(device, dtype);
      EXPECT_TRUE(by_cublas([&] { return functional::linear(x.to(device), nn::Weight(identity)); })
                      .cpu()
                      .equal(x))
          << dtype << " on " << device;
    }
  }
}

TEST_F(CudaProducts, AnInfiniteFactorGivesInfinity) {
  const Tensor x = ones({9, 8}, on_gpu(kFloat32));
  const Tensor weight = ones({2, 8}, on_gpu(kFloat16));
  x[3][1].fill_(INFINITY);
  weight[1][2].fill_(INFINITY);
  const Tensor expected = full({9, 2}, 8.0);
  expected[3].fill_(INFINITY);
  expected.select(1, 1).fill_(INFINITY);
  EXPECT_TRUE(functional::linear(x, nn::Weight(weight)).cpu().equal(expected));
}

TEST_F(CudaProducts, QuantizedWeightsGoThroughATileAndThenTheEpilogue) {
  const nn::Weight weight =
      nn::Weight::quantize(random({19, 64}, kFloat32, {}, 1), nn::WeightFormat::Q8_0);
  // bfloat16 holds these inputs, so what is left of Fast's error is that of the weight's two terms.
  const Tensor x = random({2, 5, 64}, kBFloat16, {}, 2).to(kFloat32).transpose(0, 1);
  for (const Precision precision : {Precision::Exact, Precision::Fast}) {
    Tensor out = random({5, 2, 19}, kFloat32, {}, 3);
    const Array expected = reference::add(
        reference::silu(reference::linear(Array::of(x), Array::of(weight.dequantize()))),
        Array::of(out));
    by_cublas([&] {
      nn::linear(out, x, weight,
                 {.activation = nn::Activation::Silu, .residual = out, .precision = precision});
      return out;
    });
    EXPECT_TRUE(is_close(out, expected, precision == Precision::Exact ? 1e-5 : 1e-4));
  }
}

TEST_F(CudaProducts, ConvolutionsAndBatchesGoToCublas) {
  const Tensor x = random({2, 4, 5, 6}, kFloat32, {}, 1);
  const Tensor filters = random({6, 2, 3, 3}, kFloat32, {}, 2);
  const auto convolve = [&](Device device) {
    return functional::conv2d(x.to(device), filters.to(device), {}, {.groups = 2});
  };
  EXPECT_TRUE(by_cublas([&] { return convolve(kGpu); })
                  .cpu()
                  .allclose(convolve(Device::cpu()), 1e-5, 1e-5));
  const auto square = [&](Device device) {
    return matmul(x.to(device), x.to(device).transpose(2, 3));
  };
  EXPECT_TRUE(
      by_cublas([&] { return square(kGpu); }).cpu().allclose(square(Device::cpu()), 1e-5, 1e-5));
}

TEST_F(CudaNn, LongSumsAreBlocked) {
  // A running float32 sum of these is off by 6e-5 after 2^13, and by 1e-2 after 2^20.
  const auto check = [](std::int64_t rows, std::int64_t length, const Tensor& weights) {
    const Tensor out = empty({rows, 1}, on_gpu(kFloat32));
    nn::linear(out, full({}, 0.1, on_gpu(kFloat32)).expand({rows, length}),
               weights.expand({1, length}));
    EXPECT_TRUE(out.cpu().allclose(full({rows, 1}, 0.1 * static_cast<double>(length)), 1e-5))
        << out;
  };
  check(1, 1 << 20, ones({}, on_gpu(kFloat32)));
  check(9, 1 << 13, ones({}, on_gpu(kFloat16)));
}

TEST_F(CudaNn, ProductsRunOnAGpuThatIsNotCurrent) {
  if (cu::device_count() < 2) GTEST_SKIP() << "it needs two GPUs";
  check_products(kOtherGpu);
}

TEST_F(CudaNn, WorkGoesToTheStreamThatItIsGiven) {
  const Context context = {.stream = Stream::create(kGpu)};
  check_embedding(kGpu, context);
  check_rope(kGpu, context);
}

TEST_F(CudaNn, InputsMayBeDroppedInFlight) {
  const Stream stream = Stream::create(kGpu);
  const Tensor out = zeros({16, 64}, on_gpu(kFloat32, stream));
  Tensor x = ones({16, 64}, on_gpu(kFloat32));
  Tensor weight = ones({64, 64}, on_gpu(kFloat32));
  stream.wait(Stream());
  nn::linear(out, x, weight, {}, {.stream = stream});
  nn::add(out, out, x, {.stream = stream});
  x = weight = {};
  EXPECT_TRUE(is_all(zeros({16, 64}, on_gpu()), 0));
  EXPECT_TRUE(is_all(zeros({64, 64}, on_gpu()), 0));
  EXPECT_TRUE(is_all(out, 65, stream));
}

TEST_F(CudaNn, AForwardPassIsCapturedAndReplayedWithNewIds) {
  const Stream stream = Stream::create(kGpu);
  const Context context = {.stream = stream};
  const Tensor table = random({8, 8}, kFloat32, stream, 1);
  const Tensor ids = zeros({12}, on_gpu(kInt64, stream));
  const Tensor x = zeros({1, 12, 8}, on_gpu(kFloat32, stream));
  const Tensor y = zeros({1, 12, 8}, on_gpu(kFloat32, stream));

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(stream.handle(), cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_NO_THROW({
    nn::embedding(x.select(0, 0), table, ids, context);
    nn::linear(y, x, table, {}, context);
    nn::attention(x, y, y, y, {.causal = true}, context);
    nn::rms_norm(x, x, {}, 0.1, context);
  });
  ASSERT_EQ(cudaStreamEndCapture(stream.handle(), &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&runnable, graph, 0), cudaSuccess);
  const Array new_ids = {{1, 12}, {3, 1, 4, 1, 5, 7, 2, 6, 5, 3, 5, 0}};
  ids.copy_(new_ids.tensor().select(0, 0), context);
  EXPECT_EQ(cudaGraphLaunch(runnable, stream.handle()), cudaSuccess);
  stream.synchronize();
  cudaGraphExecDestroy(runnable);
  cudaGraphDestroy(graph);

  const Array states =
      reference::linear(reference::embedding(Array::of(table), new_ids), Array::of(table));
  const Array attended = reference::attention(states, states, states, {.causal = true});
  EXPECT_TRUE(is_close(x, reference::rms_norm(attended, {}, 0.1), 1e-5));
}

}  // namespace
}  // namespace plait::test
