// The calls of calls.cpp in libtorch, in inference mode. footprint.py builds and runs it.

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>
#include <benchmark/benchmark.h>
#include <c10/core/InferenceMode.h>

namespace {

using In = const at::Tensor&;

template <class Call>
void add(const char* name, Call call) {
  benchmark::RegisterBenchmark(name, [call](benchmark::State& state) {
    const c10::InferenceMode inference;
    const at::Tensor x = at::ones({4, 5, 6});
    const at::Tensor a = at::ones({16});
    const at::Tensor b = at::ones({16});
    for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(call(x, a, b));
  });
}

}  // namespace

int main(int argc, char** argv) {
  add("calls/slice", [](In x, In, In) { return x.slice(1, 1, 4); });
  add("calls/select", [](In x, In, In) { return x.select(1, 2); });
  add("calls/permute", [](In x, In, In) { return x.permute({2, 0, 1}); });
  add("calls/transpose", [](In x, In, In) { return x.transpose(0, 2); });
  add("calls/view", [](In x, In, In) { return x.view({20, 6}); });
  add("calls/unsqueeze", [](In x, In, In) { return x.unsqueeze(1); });
  add("calls/expand", [](In, In a, In) { return a.expand({4, 16}); });
  add("calls/empty", [](In, In, In) { return at::empty({16}); });
  add("calls/copy_", [](In, In a, In b) { return &a.copy_(b); });
  add("calls/fill_", [](In, In a, In) { return &a.fill_(1.5); });
  add("calls/add", [](In, In a, In b) { return a + b; });
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
