#pragma once

// The subcommands that run a model.

#include <plait/models/generation.h>
#include <plait/models/load_options.h>

#include <filesystem>
#include <optional>
#include <string>

namespace plait::cli {

struct ModelChoice {
  /// A path, or a name on Hugging Face.
  std::string name = {};
  models::LoadOptions options = {};
};

/// `name` if it is a path; or else where the `hf` command has fetched it to.
std::filesystem::path locate_model(const std::string& name);

/// The text of a file, or of standard input for `-`, without a byte order mark or carriage returns.
std::string read_text(const std::string& path);

struct GenerateRequest {
  models::GenerateOptions options = {};
  std::optional<std::string> system = {};
  bool is_raw = false;
  bool echoes = false;
  bool as_json = false;
};

void generate(const ModelChoice& choice, const std::string& text, GenerateRequest request);
void chat(const ModelChoice& choice, GenerateRequest request);

void embed(const ModelChoice& choice, const std::string& file,
           const std::optional<std::string>& prompt_name, const std::optional<std::string>& output);

struct PerplexityRequest {
  /// Unset means the model's, up to 2048.
  std::optional<std::int64_t> window = {};
  std::int64_t unscored = 0;
  std::int64_t most_windows = INT64_MAX;
  bool as_json = false;
};

void perplexity(const ModelChoice& choice, const std::string& file,
                const PerplexityRequest& request);

struct ModelBenchRequest {
  std::int64_t prompt_tokens = 512;
  std::int64_t new_tokens = 128;
  std::int64_t batch = 1;
  std::int64_t rounds = 3;
  bool as_json = false;
};

void bench_model(ModelChoice choice, const ModelBenchRequest& request);

}  // namespace plait::cli
