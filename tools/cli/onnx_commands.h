#pragma once

// The subcommands that take an ONNX file.

#include <plait/device.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace plait::cli {

/// By its name, or else by how it starts.
bool is_graph(const std::filesystem::path& path);

void inspect_graph(const std::filesystem::path& path, bool as_json);

struct GraphRun {
  std::filesystem::path model;
  /// Each is `NAME=FILE.npy`, or a file of named tensors.
  std::vector<std::string> inputs;
  /// With none, the outputs are printed.
  std::optional<std::filesystem::path> output;
  /// The outputs that are wanted; empty means all.
  std::vector<std::string> tensors;
  Device device;
  std::optional<std::uint64_t> seed;
  bool profiles;
};

void run_graph(const GraphRun& job);

}  // namespace plait::cli
