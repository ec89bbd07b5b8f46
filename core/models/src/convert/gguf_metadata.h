#pragma once

#include <plait/io/gguf_value.h>

#include "checkpoint.h"

namespace plait::models {

/// The keys of a folder's tokenizer, end tokens and defaults for sampling.
io::GgufMetadata text_metadata(const std::filesystem::path& folder, const Checkpoint& checkpoint,
                               std::int64_t vocabulary);

}  // namespace plait::models
