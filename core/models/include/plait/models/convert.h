#pragma once

// From a model's Hugging Face folder to another, or to one GGUF file.

#include <plait/attributes.h>
#include <plait/io/convert.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace plait::models {

struct ConvertedFolder {
  /// A subfolder's tensors come after the others, with its name in front: `2_Dense/linear.weight`.
  io::ConvertReport report = {};
  /// What was neither converted nor copied, such as pytorch_model.bin and .git.
  std::vector<std::filesystem::path> left_out = {};
};

/// Converts the weights as `io::convert_checkpoint` does, brings config.json up to date, and copies
/// the other files. With `scale` it converts only what transformers will multiply by its scales.
/// `weights` and `tensors` are refused. `output` may be `folder`, or another that exists: its model
/// is then replaced and its other files stay. After an exception, no file has changed.
PLAIT_API ConvertedFolder convert_folder(const std::filesystem::path& folder,
                                         const std::filesystem::path& output,
                                         const io::ConvertOptions& options = {});

struct ConvertedModel {
  /// With the tensors' names in GGUF.
  io::ConvertReport report = {};
  /// Set if llama.cpp lacks the model's sliding window. The file then gives it this context, within
  /// which the window changes nothing. plait still takes the whole context.
  std::optional<std::int64_t> shortened_context = {};
};

/// Writes a language model's settings, tokenizer, chat templates and weights, for plait and for
/// llama.cpp. `weights` and `dtype` concern the matrices, `keep` matches their names in GGUF, and
/// `scale`, `tensors` and `max_shard_size` are refused.
/// `output` appears whole or not at all, and memory holds one tensor at a time.
///
/// Errors are as for `LanguageModel::load`. A setting or a tokenizer that llama.cpp cannot express
/// is refused by name, with `ErrorCode::Unsupported`.
PLAIT_API ConvertedModel convert_to_gguf(const std::filesystem::path& folder,
                                         const std::filesystem::path& output,
                                         const io::ConvertOptions& options = {});

}  // namespace plait::models
