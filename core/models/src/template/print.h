#pragma once

// From values to text, as Python writes them.

#include "template/value.h"

namespace plait::models::jinja {

/// Python's `str`.
Text to_text(const Value& value);
Text join(const Values& values, const Text& separator);
/// `json.dumps`, with the arguments of transformers' `tojson`.
Text to_json(const Value& value, Arguments& arguments);
/// `pattern % values`.
Text format_percent(const Text& pattern, const Value& values);
/// `pattern.format(..)`.
Text format_braces(const Text& pattern, const Arguments& arguments);

}  // namespace plait::models::jinja
