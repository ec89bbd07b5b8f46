#pragma once

// The subcommands. Each prints its result, and throws one line when it cannot do its job.

#include <plait/io/convert.h>
#include <plait/plait.h>

#include <filesystem>
#include <optional>
#include <vector>

#include "tools/cli/view_step.h"

namespace plait::cli {

void info();

void inspect(const std::filesystem::path& path, bool as_json, bool with_statistics);

struct DiffOptions {
  /// The tolerances. With either, dtypes may differ too.
  std::optional<double> absolute = {}, relative = {};
  bool as_json = false;
};

/// Whether the two checkpoints are the same.
bool diff(const std::filesystem::path& a, const std::filesystem::path& b,
          const DiffOptions& options);

void convert(const std::filesystem::path& input, const std::filesystem::path& output,
             io::ConvertOptions options);

/// A copy from a view of a contiguous tensor into another contiguous tensor.
struct Workload {
  TensorSpec source = {};
  std::vector<ViewStep> steps = {};
  /// The destination's; unset means the source's.
  std::optional<ScalarType> dtype = {};
};

/// The dtype of the copy's destination. Throws if no copy can convert to it.
ScalarType destination_dtype(const Workload& workload);

void explain(const Workload& workload);

/// With no workload, times a few that are typical.
void bench(const std::optional<Workload>& workload, Device device);

}  // namespace plait::cli
