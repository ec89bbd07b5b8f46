#pragma once

// When a model goes without a tokenizer, and takes only ids.

#include <plait/models/tokenizer.h>

#include <variant>

#include "checkpoint.h"

namespace plait::models {

/// A tokenizer, or why there is none.
using ModelTokenizer = std::variant<Error, Tokenizer>;

/// One that is damaged throws. One that is absent, that plait lacks, or that the options leave
/// unread gives the reason.
ModelTokenizer load_tokenizer(const char* operation, const std::filesystem::path& path,
                              const Checkpoint& checkpoint, const LoadOptions& options);

}  // namespace plait::models
