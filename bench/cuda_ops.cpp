// Every kernel but the copies. `share` is the rate over that of a large cudaMemcpyAsync.

#include <cuda_runtime_api.h>
#include <plait/functional.h>
#include <plait/graph.h>
#include <plait/nn/sample.h>
#include <plait/ops.h>
#include <plait/plait.h>
#include <plait/quantize.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "bench/cuda_timing.h"

namespace plait::bench {
namespace {

struct Case {
  std::string name, op, type, precision, launch;
  Dims sizes;
};

/// One call, on tensors of its own.
struct Call {
  std::function<void(const Context&)> run;
  /// Read plus written, at the least.
  std::size_t bytes;
};

Tensor random(const Dims& sizes, ScalarType dtype = kFloat32) {
  static Generator generator(1);
  return randn(sizes, generator, {.dtype = dtype, .device = kGpu});
}

nn::Weight random_weight(const std::string& type, const Dims& sizes) {
  if (type.find("float8") == 0) return {random(sizes).to(parse_scalar_type(type)), {ones({})}};
  if (type.find("float") != std::string::npos)
    return nn::Weight(random(sizes, parse_scalar_type(type)));
  const nn::WeightFormat format = nn::parse_weight_format(type);
  const nn::BlockSize block = nn::block_size(format).value_or(nn::BlockSize());
  static Generator generator(2);
  // Any bytes below 60 give finite scales.
  return nn::Weight::from_blocks(randint(1, 60, {sizes[0], sizes[1] / block.values * block.bytes},
                                         generator, {.dtype = kUInt8, .device = kGpu}),
                                 format);
}

Call linear_call(const Case& given) {
  const Dims& s = given.sizes;
  const nn::Weight weight = random_weight(given.type, {s[1], s[2]});
  const Tensor x = random({s[0], s[2]});
  const Tensor out = random({s[0], s[1]});
  const Precision precision = parse_precision(given.precision);
  return {[=](const Context& context) {
            nn::linear(out, x, weight, {.precision = precision}, context);
          },
          weight.nbytes() + x.nbytes() + out.nbytes()};
}

Call attention_call(const Dims& s, ScalarType dtype) {
  const Tensor query = random({s[0], s[2], s[4]});
  const Tensor cache = random({2, s[1], s[3], s[4]}, dtype);
  const Tensor out = empty_like(query);
  return {[=](const Context& context) {
            nn::attention(out, query, cache[0], cache[1], {.causal = true}, context);
          },
          cache.nbytes() + 2 * query.nbytes()};
}

Call call_of(const Case& given) {
  if (given.op == "linear") return linear_call(given);
  const ScalarType dtype = parse_scalar_type(given.type);
  if (given.op == "attention") return attention_call(given.sizes, dtype);
  const Tensor x = random(given.sizes, dtype);
  const Tensor y =
      random(given.op == "conv2d" ? Dims{x.size(1), x.size(1), 3, 3} : given.sizes, dtype);
  const Tensor ids = arange(x.size(0), {.dtype = kInt64, .device = kGpu}).flip({0}).contiguous();
  const Tensor chosen = empty_like(ids);
  const Tensor draw = full({}, 0.5, {.dtype = kFloat64, .device = kGpu});
  const Tensor column = ids.view({-1, 1});
  static Generator generator(3);
  using In = const Context&;
  const struct {
    const char* op;
    double passes;
    std::function<void(In)> run;
  } all[] = {{"add", 3, [=](In c) { add(x, y, {c}); }},
             {"silu", 2, [=](In c) { functional::silu(x, c); }},
             {"sum", 1, [=](In c) { sum(x, {-1}, false, {c}); }},
             {"cumsum", 2, [=](In c) { cumsum(x, -1, {c}); }},
             {"softmax", 2, [=](In c) { softmax(x, -1, {c}); }},
             {"rms_norm", 2, [=](In c) { nn::rms_norm(y, x, {}, 1e-6, c); }},
             {"sort", 2, [=](In c) { sort(x, -1, false, {c}); }},
             {"sample", 1,
              [=](In c) {
                nn::sample(chosen, x, draw, {1, 50}, c);
              }},
             {"index_select", 2, [=](In c) { index_select(x, 0, ids, {c}); }},
             {"embedding", 2, [=](In c) { nn::embedding(y, x, ids, c); }},
             {"scatter", 2,
              [=](In c) {
                scatter(y, 0, column.expand(x.sizes()), x, {c, y});
              }},
             {"rope", 2, [=](In c) { nn::rope(y, x, column, {}, c); }},
             {"randn", 1,
              [=](In c) {
                randn(x.sizes(), generator, OpOptions{c, y});
              }},
             {"quantize", 1.25, [=](In c) { quantize(x, kQInt8, 0.05, 0, c); }},
             {"quant_params", 1, [=](In c) { choose_quant_params(x, kQInt8, {}, c); }},
             {"matmul", 3, [=](In c) { matmul(x, y.transpose(-1, -2), {c}); }},
             {"conv2d", 2, [=](In c) { functional::conv2d(x, y, {}, {}, c); }},
             {"max_pool2d", 1, [=](In c) { functional::max_pool2d(x, {2}, {}, c); }}};
  for (const auto& [op, passes, run] : all) {
    if (given.op == op)
      return {run, static_cast<std::size_t>(passes * static_cast<double>(x.nbytes()))};
  }
  throw std::runtime_error("there is no operation " + given.op);
}

double seconds_for(const Stream& stream, const std::function<void()>& work) {
  const Event start = stream.record({.timing = true});
  work();
  return stream.record({.timing = true}).milliseconds_since(start) / 1e3;
}

/// Read plus written.
double copy_bytes_per_second(const Stream& stream) {
  const Tensor memory = random({2, cold_bytes()});
  const auto copy = [&] {
    const cudaError_t error =
        cudaMemcpyAsync(memory[0].mutable_data_ptr(), memory[1].data_ptr(), memory[1].nbytes(),
                        cudaMemcpyDeviceToDevice, stream.handle());
    if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorName(error));
  };
  double best = INFINITY;
  for (int i = 0; i < kBatches; ++i) best = std::min(best, seconds_for(stream, copy));
  return static_cast<double>(memory.nbytes()) / best;
}

void run_case(benchmark::State& state, const Case& given) {
  const Stream stream = Stream::create(kGpu);
  static const double limit = copy_bytes_per_second(stream);
  std::vector<Call> calls = {call_of(given)};
  const auto bytes = static_cast<std::int64_t>(calls[0].bytes);
  const std::int64_t sets = std::min(cold_bytes() / bytes + 1, kMostSets);
  while (std::ssize(calls) < sets) calls.push_back(call_of(given));
  const std::int64_t steps = (kFewestSteps + sets - 1) / sets * sets;
  const auto work = [&](const Context& context) {
    for (std::int64_t i = 0; i < steps; ++i) calls[i % sets].run(context);
  };
  const Graph graph = given.launch == "graph" ? Graph::capture(kGpu, work, stream) : Graph();
  const auto batch = [&] {
    graph.defined() ? graph.launch() : work({.stream = stream, .non_blocking = true});
  };
  double best = seconds_for(stream, batch) / static_cast<double>(steps);
  for ([[maybe_unused]] auto iteration : state) {
    const double seconds = seconds_for(stream, batch) / static_cast<double>(steps);
    state.SetIterationTime(seconds);
    best = std::min(best, seconds);
  }
  state.counters["GB/s"] = static_cast<double>(bytes) / best / 1e9;
  state.counters["share"] = static_cast<double>(bytes) / best / limit;
  state.counters["us"] = best * 1e6;
}

}  // namespace

void add_operations(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path);
  for (std::string line; std::getline(file, line);) {
    if (line.empty() || line.starts_with('#') || line.starts_with("name\t")) continue;
    std::ranges::replace(line, ',', ' ');
    std::istringstream fields(line);
    Case given;
    fields >> given.name >> given.op >> given.type >> given.precision >> given.launch;
    for (std::int64_t size = 0; fields >> size;) given.sizes.push_back(size);
    time_with_events(benchmark::RegisterBenchmark(given.name.c_str(), run_case, given));
  }
}

}  // namespace plait::bench
