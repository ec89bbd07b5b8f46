// What one small call costs. libtorch_calls.cpp times the same calls, under the same names.

#include <benchmark/benchmark.h>
#include <plait/ops.h>

namespace plait::bench {
namespace {

template <class Call>
bool add_call(const char* name, Call call) {
  benchmark::RegisterBenchmark(name, [call](benchmark::State& state) {
    const Tensor x = ones({4, 5, 6});
    const Tensor a = ones({16});
    const Tensor b = ones({16});
    for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(call(x, a, b));
  });
  return true;
}

using In = const Tensor&;

constexpr std::int64_t kSide = 64;  // small enough that the loop, not memory, sets the pace

[[gnu::noinline]] void scale_by_accessor(In out, In in) {
  const auto to = out.mutable_accessor<float, 2>();
  const auto from = in.accessor<float, 2>();
  for (std::int64_t i = 0; i < to.size(0); ++i) {
    for (std::int64_t j = 0; j < to.size(1); ++j) to(i, j) = 2 * from(i, j) + 1;
  }
}

[[gnu::noinline]] void scale_by_pointer(In out, In in) {
  auto* to = out.mutable_data_ptr<float>();
  const auto* from = in.data_ptr<float>();
  const std::int64_t rows = out.size(0);
  const std::int64_t columns = out.size(1);
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::int64_t j = 0; j < columns; ++j) to[i * columns + j] = 2 * from[i * columns + j] + 1;
  }
}

bool add_loop(const char* name, void (*loop)(In, In)) {
  benchmark::RegisterBenchmark(name, [loop](benchmark::State& state) {
    const Tensor in = ones({kSide, kSide});
    const Tensor out = ones({kSide, kSide});
    for ([[maybe_unused]] auto _ : state) loop(out, in);
  });
  return true;
}

[[maybe_unused]] const bool kRegistered[] = {
    add_call("calls/slice", [](In x, In, In) { return x.slice(1, 1, 4); }),
    add_call("calls/select", [](In x, In, In) { return x.select(1, 2); }),
    add_call("calls/permute",
             [](In x, In, In) {
               return x.permute({2, 0, 1});
             }),
    add_call("calls/transpose", [](In x, In, In) { return x.transpose(0, 2); }),
    add_call("calls/view",
             [](In x, In, In) {
               return x.view({20, 6});
             }),
    add_call("calls/unsqueeze", [](In x, In, In) { return x.unsqueeze(1); }),
    add_call("calls/expand",
             [](In, In a, In) {
               return a.expand({4, 16});
             }),
    add_call("calls/empty", [](In, In, In) { return empty({16}); }),
    add_call("calls/copy_", [](In, In a, In b) { return a.copy_(b); }),
    add_call("calls/fill_", [](In, In a, In) { return a.fill_(1.5); }),
    add_call("calls/add", [](In, In a, In b) { return a + b; }),
    add_loop("calls/accessor_loop", scale_by_accessor),
    add_loop("calls/pointer_loop", scale_by_pointer),
};

}  // namespace
}  // namespace plait::bench
