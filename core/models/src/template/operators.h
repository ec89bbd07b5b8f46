#pragma once

// Python's operators, with Jinja's rules for what is missing.

#include "template/value.h"

namespace plait::models::jinja {

bool equal(const Value& a, const Value& b);
/// `op` is one of `==`, `!=`, `<`, `<=`, `>`, `>=`, `in` and `not in`.
bool compare(std::string_view op, const Value& a, const Value& b);
/// `op` is one of `+`, `-`, `*`, `/`, `//`, `%`, `**` and `~`.
Value calculate(std::string_view op, const Value& a, const Value& b);
Value negate(const Value& number);

/// `object.name`, which prefers a method to a dict's key.
Value get_attribute(const Value& object, const Value& name);
/// `object[key]`, which prefers the key.
Value get_item(const Value& object, const Value& key);
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace plait::models::jinja
