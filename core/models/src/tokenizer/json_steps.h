#pragma once

// The parts of a tokenizer.json that are a step or a sequence of steps. Each may be null.

#include "json_file.h"
#include "tokenizer/pipeline.h"

namespace plait::models {

void read_normalizers(JsonView json, std::vector<Normalizer>& steps);
void read_pre_tokenizers(JsonView json, PreTokenizers& steps);
void read_post_processors(JsonView json, Pipeline& pipeline);
void read_decoders(JsonView json, Decoders& steps);

/// An entry of `added_tokens`, or one like it in the settings.
std::vector<BpeMerge> read_merges(JsonView model, const Vocabulary& vocabulary);
void read_added_token(JsonView json, Pipeline& pipeline);

}  // namespace plait::models
