#pragma once

// Whether two tokenizers are one, told by what they do, since files spell one step in many ways.

#include "tokenizer/pipeline.h"

namespace plait::models {

/// Of their normalizers and pre-tokenizers.
bool split_alike(const Pipeline& a, const Pipeline& b);

/// Says where `other` encodes otherwise; empty if nowhere. It may lack the tokens from `rows` on.
std::string find_difference(const Pipeline& original, const Pipeline& other, std::int64_t rows,
                            bool is_byte_level);

}  // namespace plait::models
