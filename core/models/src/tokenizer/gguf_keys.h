#pragma once

// A tokenizer as the metadata of a GGUF file, both ways.

#include <plait/io/gguf_value.h>

#include "tokenizer/pipeline.h"

namespace plait::models {

namespace gguf_keys {

inline constexpr std::string_view kSpace = "▁";

// Types of token.
inline constexpr std::int32_t kNormal = 1, kUnknown = 2, kControl = 3, kUserDefined = 4,
                              kUnused = 5, kByte = 6;

/// Begins the tokens that stand for a model's spare rows.
inline constexpr std::string_view kFiller = "[PAD";

/// GGUF's names, then transformers'. "seperator" is the format's spelling.
inline constexpr std::pair<const char*, const char*> kRoles[] = {
    {"bos", "bos_token"},     {"eos", "eos_token"},     {"eot", "eot_token"},
    {"eom", "eom_token"},     {"unknown", "unk_token"}, {"seperator", "sep_token"},
    {"padding", "pad_token"}, {"cls", "cls_token"},     {"mask", "mask_token"}};

inline constexpr const char* kTemplate = "tokenizer.chat_template";
/// Whether white space is dropped after the marks of a turn, as Phi-3's own tokenizer does.
inline constexpr const char* kStripsSpaces = "plait.tokenizer.strips_spaces";

inline std::string full_key(std::string_view key) { return "tokenizer.ggml." + std::string(key); }

}  // namespace gguf_keys

/// For use within `reading`.
void read_gguf_tokenizer(const io::GgufMetadata& metadata, Pipeline& pipeline);

/// The tokenizer of `folder`, with a token for each of a model's `rows`. Throws
/// `ErrorCode::Unsupported` if no keys describe it.
io::GgufMetadata tokenizer_as_gguf(const char* operation, const std::filesystem::path& folder,
                                   std::int64_t rows);

}  // namespace plait::models
