// plait_cuda_bench [benchmark flags] [CASES.tsv [OPERATIONS.tsv]]: times them on cuda:0, with
// events. plait_cuda_bench --save-model FOLDER WIDTH LAYERS VOCABULARY: makes one for `plait bench
// --model`. `share` is the rate over that of cudaMemcpyAsync, or for a fill of cudaMemsetAsync, on
// as many bytes.

#include <benchmark/benchmark.h>
#include <cuda_runtime_api.h>
#include <plait/cu.h>

#include <algorithm>
#include <functional>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/cuda_timing.h"
#include "bench/workload.h"

namespace plait::bench {
namespace {

using Step = std::function<void(std::size_t set)>;

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorName(error));
}

double seconds_per_step(const Stream& stream, std::int64_t sets, const Step& step) {
  const std::int64_t steps = (kFewestSteps + sets - 1) / sets * sets;
  const Event start = stream.record({.timing = true});
  for (std::int64_t i = 0; i < steps; ++i) step(static_cast<std::size_t>(i % sets));
  return stream.record({.timing = true}).milliseconds_since(start) / 1e3 /
         static_cast<double>(steps);
}

/// Both are given their best batch.
void compare(benchmark::State& state, const Stream& stream, std::int64_t sets, std::int64_t bytes,
             const Step& step, const Step& baseline) {
  double best = seconds_per_step(stream, sets, step);
  for ([[maybe_unused]] auto iteration : state) {
    const double seconds = seconds_per_step(stream, sets, step);
    state.SetIterationTime(seconds);
    best = std::min(best, seconds);
  }
  double limit = seconds_per_step(stream, sets, baseline);
  for (int i = 0; i < kBatches; ++i) {
    limit = std::min(limit, seconds_per_step(stream, sets, baseline));
  }
  state.counters["GB/s"] = static_cast<double>(bytes) / best / 1e9;
  state.counters["share"] = limit / best;
}

void run_workload(benchmark::State& state, const Workload& workload) {
  const Stream stream = Stream::create(kGpu);
  std::vector<Operands> operands = {Operands(workload, kGpu)};
  const std::int64_t traffic = operands[0].traffic();
  const std::int64_t sets = std::min(cold_bytes() / traffic + 1, kMostSets);
  while (std::ssize(operands) < sets) operands.emplace_back(workload, kGpu);

  const std::int64_t half = (traffic / 2 + 255) / 256 * 256;
  const Tensor plain = ones({sets, 2 * half}, {.dtype = kUInt8, .device = kGpu});
  auto* const memory = plain.mutable_data_ptr<std::uint8_t>();
  const Step baseline = [&](std::size_t set) {
    std::uint8_t* first = memory + set * 2 * half;
    check(workload.op == "fill" ? cudaMemsetAsync(first, 3, traffic, stream.handle())
                                : cudaMemcpyAsync(first + half, first, traffic / 2,
                                                  cudaMemcpyDeviceToDevice, stream.handle()));
  };
  const Context context = {.stream = stream};
  compare(
      state, stream, sets, traffic, [&](std::size_t set) { operands[set].run(context); }, baseline);
  operands.clear();
  cu::allocator(kGpu)->trim();
}

/// Here `share` is of a plain copy of the bytes that cross the bus, with pinned memory.
void run_transfer(benchmark::State& state, bool to_gpu, const std::string& host_kind) {
  const Stream stream = Stream::create(kGpu);
  const Dims sizes = {cold_bytes() / 4096, 256};
  const TensorOptions pinned = {.allocator = cu::pinned_allocator()};
  const Tensor plain = ones(sizes, pinned);
  const Tensor device = ones(sizes, {.device = kGpu, .stream = stream});
  const Tensor host = host_kind == "pageable"     ? ones(sizes)
                      : host_kind == "transposed" ? plain.view({sizes[1], sizes[0]}).transpose(0, 1)
                      : host_kind == "strided"    ? ones({sizes[0], 512}).slice(1, 0, 256)
                                                  : plain;
  const Context context = {.stream = stream};
  const Step step = [&](std::size_t) {
    to_gpu ? device.copy_(host, context) : host.copy_(device, context);
  };
  const Step baseline = [&](std::size_t) {
    check(cudaMemcpyAsync((to_gpu ? device : plain).mutable_data_ptr(),
                          (to_gpu ? plain : device).data_ptr(), plain.nbytes(), cudaMemcpyDefault,
                          stream.handle()));
  };
  compare(state, stream, 1, static_cast<std::int64_t>(plain.nbytes()), step, baseline);
}

/// The host's time for one call.
void add_call(const std::string& name, void (*call)(const Tensor&, const Tensor&, const Stream&)) {
  benchmark::RegisterBenchmark(("call/" + name).c_str(), [call](benchmark::State& state) {
    const Stream stream = Stream::create(kGpu);
    const Tensor a = zeros({16}, {.device = kGpu, .stream = stream});
    const Tensor b = a.clone({.stream = stream});
    for ([[maybe_unused]] auto iteration : state) call(a, b, stream);
    stream.synchronize();
  })->UseRealTime();
}

void add_calls() {
  using In = const Tensor&;
  add_call("empty", [](In a, In, const Stream& s) { empty_like(a, {.stream = s}); });
  add_call("copy_", [](In a, In b, const Stream& s) { a.copy_(b, {.stream = s}); });
  add_call("fill_", [](In a, In, const Stream& s) { a.fill_(1, {.stream = s}); });
  add_call("cudaMemcpyAsync", [](In a, In b, const Stream& s) {
    check(cudaMemcpyAsync(a.mutable_data_ptr(), b.data_ptr(), a.nbytes(), cudaMemcpyDeviceToDevice,
                          s.handle()));
  });
  add_call("cudaMalloc_and_cudaFree", [](In a, In, const Stream&) {
    void* block = nullptr;
    check(cudaMalloc(&block, a.nbytes()));
    check(cudaFree(block));
  });
}

void add_benchmarks(const std::string& cases) {
  for (const Workload& workload : read_workloads(cases)) {
    time_with_events(benchmark::RegisterBenchmark(workload.name.c_str(), run_workload, workload));
  }
  for (const std::string kind : {"pinned", "pageable", "transposed", "strided"}) {
    time_with_events(
        benchmark::RegisterBenchmark(("to_gpu/" + kind).c_str(), run_transfer, true, kind));
    time_with_events(
        benchmark::RegisterBenchmark(("to_host/" + kind).c_str(), run_transfer, false, kind));
  }
  add_calls();
}

}  // namespace
}  // namespace plait::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  try {
    if (argc == 6 && argv[1] == std::string("--save-model")) {
      plait::bench::save_random_model(argv[2], std::stoll(argv[3]), std::stoll(argv[4]),
                                      std::stoll(argv[5]));
      return 0;
    }
    benchmark::AddCustomContext("gpu", plait::cu::device_properties(plait::bench::kGpu).name);
    plait::bench::add_benchmarks(argc > 1 ? argv[1] : PLAIT_BENCH_DATA "/cases.tsv");
    plait::bench::add_operations(argc > 2 ? argv[2] : PLAIT_BENCH_DATA "/cuda_ops.tsv");
    benchmark::RunSpecifiedBenchmarks();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
