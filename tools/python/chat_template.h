#pragma once

#include <plait/models/tokenizer.h>

#include "tools/python/binding.h"

namespace plait::python {

void bind_chat_template(nb::module_& models, nb::class_<models::Tokenizer>& tokenizer);

}  // namespace plait::python
