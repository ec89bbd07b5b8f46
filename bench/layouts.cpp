// What a layout costs an operation. Each `layouts/` benchmark alternates a call with the same
// operation on as many contiguous elements, and gives the ratio of their fastest runs.

#include <benchmark/benchmark.h>
#include <plait/nn/ops.h>
#include <plait/plait.h>

#include <algorithm>
#include <chrono>
#include <functional>

namespace plait::bench {
namespace {

using Call = std::function<void()>;

struct Calls {
  Call laid_out;
  Call contiguous;
};

void compare(benchmark::State& state, const std::function<Calls()>& prepare) {
  using Clock = std::chrono::steady_clock;
  const Calls calls = prepare();
  const auto time = [](const Call& call, double& best) {
    call();  // brings back to the cache what the other one pushed out
    const Clock::time_point start = Clock::now();
    call();
    best = std::min(best, std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  };
  double laid_out = 1e30;
  double contiguous = 1e30;
  for ([[maybe_unused]] auto _ : state) {
    time(calls.laid_out, laid_out);
    time(calls.contiguous, contiguous);
  }
  state.counters["us"] = laid_out;
  state.counters["contiguous_us"] = contiguous;
  state.counters["ratio"] = laid_out / contiguous;
}

/// `order` lists the axes from the outermost in memory; row-major if it is empty.
Tensor laid_out(const Dims& sizes, const Dims& order) {
  if (order.empty()) return ones(sizes);
  Dims stored;
  Dims inverse = order;
  for (std::size_t d = 0; d < order.size(); ++d) {
    stored.push_back(sizes[order[d]]);
    inverse[order[d]] = static_cast<std::int64_t>(d);
  }
  return ones(stored).permute(inverse);
}

struct AddCase {
  const char* name;
  Dims sizes;
  Dims out, a, b;     // orders
  Dims b_sizes = {};  // if it is broadcast
};

Calls add_calls(const AddCase& test) {
  const Tensor out = laid_out(test.sizes, test.out);
  const Tensor a = laid_out(test.sizes, test.a);
  const Tensor b = test.b_sizes.empty() ? laid_out(test.sizes, test.b) : ones(test.b_sizes);
  const auto flat = [&](const Tensor& t) {
    return t.numel() == out.numel() ? t.as_strided({t.numel()}, {1}) : ones({out.numel()});
  };
  return {[=] { nn::add(out, a, b); },
          [out = flat(out), a = flat(a), b = flat(b)] { nn::add(out, a, b); }};
}

Calls sum_calls(const Dims& sizes, std::int64_t dim) {
  constexpr std::int64_t kRow = 1024;
  const Tensor x = ones(sizes);
  const Tensor out = empty(x.select(dim, 0).sizes());
  const Tensor rows = x.as_strided({x.numel() / kRow, kRow}, {kRow, 1});
  return {[=] { nn::sum(out, x, dim); },
          [rows, out = empty({rows.size(0)})] { nn::sum(out, rows, 1); }};
}

bool register_all() {
  const auto add = [](const std::string& name, const std::function<Calls()>& prepare) {
    benchmark::RegisterBenchmark(("layouts/" + name).c_str(), compare, prepare)->UseRealTime();
  };
  const Dims last = {0, 2, 3, 1};
  const Dims swapped = {1, 0};
  const AddCase adds[] = {
      {"channels_last", {16, 64, 56, 56}, last, last, last},
      {"channels_last_plus_bias", {16, 64, 56, 56}, last, last, {}, {64, 1, 1}},
      {"planar_plus_bias", {16, 64, 56, 56}, {}, {}, {}, {64, 1, 1}},
      {"transposed", {2048, 2048}, swapped, swapped, swapped},
      {"image_plus_3", {1080, 1920, 3}, {}, {}, {}, {3}},
      {"small_image_plus_3", {224, 224, 3}, {}, {}, {}, {3}},
      {"plus_row", {4096, 768}, {}, {}, {}, {768}},
      {"plus_column", {4096, 768}, {}, {}, {}, {4096, 1}},
      {"one_channels_last", {16, 64, 56, 56}, {}, {}, last},
      {"one_planar_image", {1080, 1920, 3}, {}, {}, {2, 0, 1}},
      {"one_transposed", {2048, 2048}, {}, {}, swapped},
      {"one_transposed_odd", {1999, 2101}, {}, {}, swapped},
      {"output_transposed", {2048, 2048}, swapped, {}, {}},
      {"output_transposed_odd", {1999, 2101}, swapped, {}, {}},
  };
  for (const AddCase& test : adds) {
    add(std::string("add/") + test.name, [test] { return add_calls(test); });
  }
  for (const Dims& sizes : {Dims{4096, 4096}, Dims{500, 500}, Dims{64, 256, 256},
                            Dims{32, 64, 56, 56}, Dims{1080, 1920, 3}, Dims{20000, 12, 20}}) {
    for (std::int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
      add("sum/" + to_string(sizes) + "/" + std::to_string(dim),
          [sizes, dim] { return sum_calls(sizes, dim); });
    }
  }
  return true;
}

[[maybe_unused]] const bool kRegistered = register_all();

}  // namespace
}  // namespace plait::bench
