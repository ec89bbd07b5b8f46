#pragma once

#include <plait/models/tokenizer.h>

#include "tools/python/binding.h"

namespace plait::python {

models::JsonValue read_json(nb::handle value, int depth = 0);
nb::object to_python(const models::JsonValue& json);

void bind_chat_template(nb::module_& models, nb::class_<models::Tokenizer>& tokenizer);

}  // namespace plait::python
