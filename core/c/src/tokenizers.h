#pragma once

#include <plait/models/tokenizer.h>

#include "handles.h"

namespace plait::c {

template <>
inline constexpr std::string_view kKind<models::Tokenizer> = "a tokenizer";

/// `conversation` is the JSON that <plait/c.h> describes. It takes PLAIT_ADD_GENERATION_PROMPT.
models::RenderedChat render(const models::Tokenizer& tokenizer, const char* conversation,
                            std::uint32_t flags);

}  // namespace plait::c
