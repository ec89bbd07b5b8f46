// Registers TABLE/WORKLOAD/CONTENDER for each table of workloads. The `GB/s` counter is bytes read
// plus written over the fastest run. PLAIT_NUM_THREADS sets the threads of every contender.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <optional>

#include "bench/baselines.h"
#include "bench/workload.h"

namespace plait::bench {
namespace {

/// Only the latest are kept: all of them together would take many gigabytes.
const Operands& operands_of(const Workload& workload) {
  static std::string name;
  static std::optional<Operands> operands;
  if (name != workload.name) operands.emplace(workload);
  name = workload.name;
  return *operands;
}

std::function<void()> contender_for(const std::string& contender, const Workload& workload) {
  const Operands& operands = operands_of(workload);
  if (contender == "plait") return [&] { operands.run(); };
  if (contender == "eigen") return eigen_shuffle(workload, operands);
  if (contender == "hptt") return hptt_transpose(workload, operands);
  return memory_baseline(operands.traffic(), workload.op == "fill", contender == "stream");
}

void measure(benchmark::State& state, const Workload& workload, const std::string& contender) {
  using Clock = std::chrono::steady_clock;
  const std::function<void()> run = contender_for(contender, workload);
  if (!run) return state.SkipWithError("not available for this workload on this machine");

  const Operands& operands = operands_of(workload);
  if (contender == "eigen" || contender == "hptt") {
    operands.dst.zero_();
    run();
    if (!equal(operands.dst, operands.src.to(workload.to))) return state.SkipWithError("wrong");
  }

  const std::int64_t traffic = operands.traffic();
  // Small jobs are timed in batches, which the clock can resolve.
  const std::int64_t batch = std::max<std::int64_t>((64 << 10) / traffic, 1);
  run();
  std::chrono::duration<double> best = std::chrono::hours(1);
  while (state.KeepRunningBatch(batch)) {
    const Clock::time_point start = Clock::now();
    for (std::int64_t i = 0; i < batch; ++i) run();
    best = std::min<decltype(best)>(best, Clock::now() - start);
  }
  state.counters["GB/s"] = static_cast<double>(traffic * batch) / best.count() / 1e9;
  state.counters["bytes"] = static_cast<double>(traffic);
}

void register_table(const std::string& table, const std::vector<Workload>& workloads) {
  for (const Workload& workload : workloads) {
    std::vector<std::string> contenders = {"plait", workload.op == "fill" ? "memset" : "memcpy",
                                           "stream"};
    if (workload.view.starts_with("permute:")) {
      if (table == "cases") contenders.emplace_back("eigen");
      if (table == "cases" || table == "permutations") contenders.emplace_back("hptt");
    }
    for (const std::string& contender : contenders) {
      std::string name = table;
      name.append("/").append(workload.name).append("/").append(contender);
      benchmark::RegisterBenchmark(name.c_str(), measure, workload, contender)
          ->UseRealTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
}

}  // namespace
}  // namespace plait::bench

int main(int argc, char** argv) {
  using namespace plait::bench;
  register_table("cases", read_workloads(PLAIT_BENCH_DATA "/cases.tsv"));
  register_table("neighbours", read_workloads(PLAIT_BENCH_DATA "/neighbours.tsv"));
  register_table("permutations", random_permutations());
  register_table("sweep", size_sweep());
  register_table("huge", read_workloads(PLAIT_BENCH_DATA "/huge.tsv"));

  benchmark::SetBenchmarkFilter("^(cases|calls)/");
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::AddCustomContext("plait_simd_target", plait::simd_target());
  benchmark::AddCustomContext("plait_threads", std::to_string(plait::num_threads()));
  benchmark::RunSpecifiedBenchmarks();
}
