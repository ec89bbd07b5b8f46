#pragma once

#include <plait/device.h>
#include <plait/models/tokenizer.h>
#include <plait/nn/weight.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace examples {

enum class Program { Generate, Embed };

struct Request {
  std::filesystem::path folder;
  std::vector<plait::models::TokenId> ids;
  plait::Device device = plait::Device::cpu();
  std::int64_t max_new_tokens = 32;
  std::vector<plait::models::TokenId> stop_ids;
  std::vector<plait::models::TokenId> scored_ids;
  std::optional<plait::Precision> precision;
};

/// Parses the arguments and calls `run`. Gives the exit status: 2 for a mistake in the arguments,
/// and 1 for any other, each after one line on standard error.
int run_program(Program program, int argc, char** argv, void (*run)(const Request&));

}  // namespace examples
