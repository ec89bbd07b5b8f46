#pragma once

// Telling which format a file has, or is meant to have.

#include <plait/attributes.h>

#include <filesystem>
#include <optional>

namespace plait::io {

enum class FileFormat {
  /// One that plait does not read or write. A later release may give it a value of its own.
  Other,
  Safetensors,
  /// The JSON file that ties shards together.
  SafetensorsIndex,
  Npy,
  Gguf,
};

/// What the ending of `path` promises, in either case: `.safetensors`, `.index.json`, `.npy` or
/// `.gguf`; `Other` for `.pt`, `.npz` and the like, under which a file of plait's would mislead
/// whoever opens it next. Empty if it promises nothing. The file need not exist.
PLAIT_API std::optional<FileFormat> format_from_name(const std::filesystem::path& path);

/// What the file starts as, whatever its name. In place of `Other` it throws `ErrorCode::Parse`,
/// saying what the file is instead.
PLAIT_API FileFormat format_from_contents(const std::filesystem::path& path);

/// A Hugging Face folder's `model.safetensors`, or else its index of shards, as transformers
/// chooses. Empty if it has neither, or is no folder. A link counts even if it dangles.
PLAIT_API std::optional<std::filesystem::path> find_weights(const std::filesystem::path& folder);

}  // namespace plait::io
