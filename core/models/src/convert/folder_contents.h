#pragma once

// Sorting the files of a model's folder by what converting does with them.

#include <filesystem>
#include <vector>

namespace plait::models {

/// How the name of a hidden folder ends while a conversion writes into it.
inline constexpr const char* kUnfinished = ".plait-new";

/// Every path is relative to the folder, and each list is in order of name.
struct FolderContents {
  /// Follows links. `skipped` is a subfolder that is none of the model's.
  FolderContents(const std::filesystem::path& folder, const std::filesystem::path& skipped);

  /// Each before those within it. The first is the folder itself, as an empty path.
  std::vector<std::filesystem::path> folders;
  /// Those that have weights: the model's own, and steps of sentence-transformers.
  std::vector<std::filesystem::path> parts;
  /// All that is neither weights nor left out.
  std::vector<std::filesystem::path> files;
  /// Other copies of the weights, other models, and hidden folders.
  std::vector<std::filesystem::path> left_out;
};

/// The names of what a folder holds, in order.
std::vector<std::filesystem::path> names_in(const std::filesystem::path& folder);

/// The names of a folder's model.safetensors, its index and its shards, be they in use or stale.
/// The shards come last.
std::vector<std::filesystem::path> weight_files(const std::filesystem::path& folder);

/// Whether the name is that of the weights in another format, such as pytorch_model.bin.
bool is_other_copy(const std::filesystem::path& name);

/// Whether it has a config.json of transformers. A step of sentence-transformers has its own kind.
bool has_model_config(const std::filesystem::path& folder);

}  // namespace plait::models
