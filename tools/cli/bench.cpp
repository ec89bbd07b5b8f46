#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>
#include <iostream>
#include <random>

#include "tools/cli/commands.h"
#include "tools/cli/text.h"

namespace plait::cli {
namespace {

// Each figure is the best of the batches that fit in this time, and of at least three.
constexpr double kSecondsPerFigure = 0.12;
constexpr int kMinBatches = 3;
// Far above the cost of reading the clock or of waiting for a GPU.
constexpr double kMinBatchSeconds = 1e-3;

struct NamedWorkload {
  std::string name;
  Workload workload;
};

std::vector<NamedWorkload> typical_workloads() {
  std::vector<NamedWorkload> all;
  const auto add = [&](const char* name, const char* spec, const char* axes, ScalarType dtype) {
    NamedWorkload& named = all.emplace_back();
    named.name = name;
    named.workload.source = parse_tensor_spec(spec);
    named.workload.steps.push_back({"--permute", axes});
    named.workload.dtype = dtype;
  };
  add("copy", "f32[4096, 4096]", "0,1", kFloat32);
  add("transpose", "f32[4096, 4096]", "1,0", kFloat32);
  add("NCHW to NHWC", "f32[16, 64, 112, 112]", "0,2,3,1", kFloat32);
  add("split heads", "bf16[8, 1024, 32, 128]", "0,2,1,3", kBFloat16);
  add("HWC frame to CHW", "u8[2160, 3840, 3]", "2,0,1", kFloat32);
  add("convert", "f32[4096, 4096]", "0,1", kBFloat16);
  add("convert", "bf16[8192, 4096]", "0,1", kFloat8_e4m3fn);
  return all;
}

/// The seconds that one `work` takes. `wait` returns when all that has been started is done.
double best_seconds(const std::function<void()>& work, const std::function<void()>& wait) {
  const auto time_batch = [&](std::int64_t calls) {
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t i = 0; i < calls; ++i) work();
    wait();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  time_batch(1);  // takes the page faults, and starts the threads
  std::int64_t calls = 1;
  double best = 0;
  while ((best = time_batch(calls)) < kMinBatchSeconds) calls *= 4;
  double spent = best;
  for (int batch = 1; batch < kMinBatches || spent < kSecondsPerFigure; ++batch) {
    const double seconds = time_batch(calls);
    best = std::min(best, seconds);
    spent += seconds;
  }
  return best / static_cast<double>(calls);
}

/// The system would grant the memory, and then kill the process for using it.
void check_fits(double bytes, Device device) {
  const double memory =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (!device.is_cpu() || bytes <= memory) return;
  throw std::runtime_error("bench: this takes at least " + format_bytes(bytes) +
                           ", and the machine has " + format_bytes(memory) +
                           "; time a smaller shape");
}

/// Varied values, so that no branch in a kernel is better predicted than on real data.
void fill_sample(const Tensor& tensor) {
  if (!is_numeric_type(tensor.scalar_type())) {
    tensor.fill_(1);
    return;
  }
  std::vector<float> values(1 << 16);
  std::minstd_rand random;
  std::normal_distribution<float> normal(0, 30);
  for (float& value : values) value = normal(random);
  const Tensor sample = from_values(values, {tensor.scalar_type(), tensor.device()});
  const Tensor flat = tensor.view({-1});
  for (std::int64_t first = 0; first < flat.numel(); first += sample.numel()) {
    const Tensor part = flat.slice(0, first, first + sample.numel());
    part.copy_(sample.narrow(0, 0, part.numel()));
  }
}

class Bench {
 public:
  explicit Bench(Device device) : device_(empty({1}, {.device = device}).device()) {
    if (const std::optional<int> gpu = device_.index()) {
      context_.stream = Stream::create(CudaDevice(*gpu));
    }
  }

  std::string describe() const {
    if (device_.is_cuda()) return to_string(device_);
    return "cpu, " + simd_target() + ", " + format_count(num_threads(), "thread");
  }

  std::vector<std::string> row(const NamedWorkload& named) const {
    const Workload& workload = named.workload;
    const ScalarType dtype = destination_dtype(workload);
    const auto [seconds, bytes] = time_copy(workload, dtype);
    const double memcpy_seconds = time_memcpy(std::max<std::int64_t>(bytes / 2, 1));
    const double gigabytes = static_cast<double>(bytes) / 1e9;
    return {named.name,
            to_string(workload.source),
            std::string(short_name(dtype)),
            format_seconds(seconds),
            format_fixed(gigabytes / seconds, 1),
            format_fixed(gigabytes / memcpy_seconds, 1),
            format_fixed(100 * memcpy_seconds / seconds, 0) + "%"};
  }

 private:
  static std::string format_seconds(double seconds) {
    if (seconds < 1e-6) return format_fixed(seconds * 1e9, 0) + " ns";
    if (seconds < 1e-3) return format_fixed(seconds * 1e6, 1) + " us";
    return format_fixed(seconds * 1e3, 2) + " ms";
  }

  double time(const std::function<void()>& work) const {
    if (device_.is_cpu()) return best_seconds(work, [] {});
    return best_seconds(work, [&] { context_.stream.synchronize(); });
  }

  /// The seconds, and the bytes read plus the bytes written.
  std::pair<double, std::int64_t> time_copy(const Workload& workload, ScalarType dtype) const {
    const auto source_bytes = static_cast<double>(workload.source.nbytes());
    check_fits(source_bytes, device_);
    const Tensor source = empty(workload.source.sizes, {workload.source.dtype, device_});
    Tensor view = source;
    for (const ViewStep& step : workload.steps) view = apply_step(view, step);
    if (view.numel() == 0) {
      throw std::runtime_error("bench: " + to_string(view.spec()) + " has no elements to copy");
    }
    const auto written = static_cast<std::int64_t>(TensorSpec{dtype, view.sizes()}.nbytes());
    check_fits(source_bytes + static_cast<double>(written), device_);
    const Tensor target = empty(view.sizes(), {dtype, device_});
    fill_sample(source);
    source.view({-1}).select(0, -1).item();  // waits for a GPU, which filled it on another stream

    std::int64_t read = view.element_size();
    for (std::int64_t d = 0; d < view.dim(); ++d) read *= view.stride(d) == 0 ? 1 : view.size(d);
    return {time([&] { target.copy_(view, context_); }), read + written};
  }

  /// On the CPU, the better of one thread and all of them.
  double time_memcpy(std::int64_t bytes) const {
    const TensorOptions options = {.dtype = kUInt8, .device = device_, .stream = context_.stream};
    check_fits(2 * static_cast<double>(bytes), device_);
    const Tensor from = ones({bytes}, options);
    const Tensor to = empty({bytes}, options);
    if (device_.is_cuda()) return time([&] { to.copy_(from, context_); });

    const auto* in = from.data_ptr<std::uint8_t>();
    auto* out = to.mutable_data_ptr<std::uint8_t>();
    const int threads = num_threads();
    const auto share = [&](int i) {
      const std::int64_t start = bytes * i / threads;
      std::memcpy(out + start, in + start, bytes * (i + 1) / threads - start);
    };
    const double alone = time([&] { std::memcpy(out, in, bytes); });
    if (threads == 1) return alone;
    return std::min(alone, time([&] { default_executor().run(threads, share); }));
  }

  Device device_;
  Context context_;
};

std::string name_of(const Workload& workload) {
  std::string name;
  for (const ViewStep& step : workload.steps) {
    name.append(name.empty() ? "" : " ").append(format_step(step));
  }
  return name.empty() ? "copy" : name;
}

}  // namespace

void bench(const std::optional<Workload>& workload, Device device) {
  if (device.is_cuda() && cu::device_count() == 0) {
    throw std::runtime_error("bench: cannot use " + to_string(device) + ": " +
                             cu::unavailable_reason());
  }
  const Bench timer(device);
  const std::vector<NamedWorkload> workloads =
      workload ? std::vector{NamedWorkload{name_of(*workload), *workload}} : typical_workloads();
  const std::string title = "plait " + version() + " on " + timer.describe() +
                            ". GB/s counts bytes read plus bytes written.\n\n";
  // The typical ones take seconds, and cannot be refused.
  if (!workload) std::cout << title << std::flush;
  Table rows = {{"workload", "from", "to", "time", "GB/s", "memcpy", "ratio"}};
  for (const NamedWorkload& named : workloads) rows.push_back(timer.row(named));
  if (workload) std::cout << title;
  print_table(rows, "lllrrrr");
}

}  // namespace plait::cli
