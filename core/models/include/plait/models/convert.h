#pragma once

// From a language model's Hugging Face folder to one GGUF file, which plait and llama.cpp both run.

#include <plait/attributes.h>
#include <plait/io/convert.h>

#include <cstdint>
#include <filesystem>
#include <optional>

namespace plait::models {

struct ConvertedModel {
  /// With the tensors' names in GGUF.
  io::ConvertReport report = {};
  /// Set if llama.cpp lacks the model's sliding window. The file then gives it this context, within
  /// which the window changes nothing. plait still takes the whole context.
  std::optional<std::int64_t> shortened_context = {};
};

/// Writes the settings, the tokenizer, the chat templates and the weights. `weights` and `dtype`
/// concern the matrices, `keep` matches their names in GGUF, and `scale` and `tensors` are refused.
/// `output` appears whole or not at all, and memory holds one tensor at a time.
///
/// Errors are as for `LanguageModel::load`. A setting or a tokenizer that llama.cpp cannot express
/// is refused by name, with `ErrorCode::Unsupported`.
PLAIT_API ConvertedModel convert_to_gguf(const std::filesystem::path& folder,
                                         const std::filesystem::path& output,
                                         const io::ConvertOptions& options = {});

}  // namespace plait::models
