#pragma once

// The parts of a tokenizer.json that are a step or a sequence of steps. Each may be null.

#include "json_file.h"
#include "tokenizer/pipeline.h"

namespace plait::models {

void read_normalizers(Json json, std::vector<Normalizer>& steps);
void read_pre_tokenizers(Json json, PreTokenizers& steps);
void read_post_processors(Json json, Pipeline& pipeline);
void read_decoders(Json json, Decoders& steps);

/// An entry of `added_tokens`, or one like it in the settings.
void read_added_token(Json json, Pipeline& pipeline);

}  // namespace plait::models
