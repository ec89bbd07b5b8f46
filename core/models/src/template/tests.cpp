// What may follow `is`.

#include "template/builtins.h"
#include "template/operators.h"

namespace plait::models::jinja {
namespace {

template <Kind... kKinds>
Value is_kind(const Value& self, Arguments&) {
  return Value::boolean((self.is(kKinds) || ...));
}

template <char... kOperator>
Value compares(const Value& self, Arguments& arguments) {
  return Value::boolean(compare(std::string{kOperator...}, self, arguments.take("the operand")));
}

Value leaves(const Value& self, const Value& divisor, int rest) {
  return Value::boolean(equal(calculate("%", self, divisor), Value::integer(rest)));
}

Value is_same(const Value& self, const Value& other) {
  if (self.kind() != other.kind()) return Value::boolean(false);
  // Whether other equal values are one object is up to Python.
  if (!self.is(Kind::None) && !self.is(Kind::Bool)) unsupported("sameas of ", self.kind());
  return Value::boolean(equal(self, other));
}

using enum Kind;

constexpr Builtin kTests[] = {
    {"defined", [](const Value& x, Arguments&) { return Value::boolean(!x.is(Undefined)); }},
    {"undefined", is_kind<Undefined>},
    {"none", is_kind<None>},
    {"string", is_kind<String, Markup>},
    {"mapping", is_kind<Dict>},
    {"iterable",
     is_kind<Undefined, String, Markup, List, Tuple, Range, View, Generator, Dict, Loop>},
    {"sequence", is_kind<Undefined, String, Markup, List, Tuple, Range, Dict>},
    {"boolean", is_kind<Bool>},
    {"integer", is_kind<Int>},
    {"float", is_kind<Float>},
    {"number", is_kind<Bool, Int, Float>},
    {"callable", is_kind<Undefined, Loop, Kind::Function>},
    {"escaped", is_kind<Markup>},
    {"true", [](const Value& x, Arguments&) { return is_same(x, Value::boolean(true)); }},
    {"false", [](const Value& x, Arguments&) { return is_same(x, Value::boolean(false)); }},
    {"sameas", [](const Value& x, Arguments& a) { return is_same(x, a.take("other")); }},
    {"even", [](const Value& x, Arguments&) { return leaves(x, Value::integer(2), 0); }},
    {"odd", [](const Value& x, Arguments&) { return leaves(x, Value::integer(2), 1); }},
    {"divisibleby", [](const Value& x, Arguments& a) { return leaves(x, a.take("num"), 0); }},
    {"== eq equalto", compares<'=', '='>},
    {"!= ne", compares<'!', '='>},
    {"< lt lessthan", compares<'<'>},
    {"<= le", compares<'<', '='>},
    {"> gt greaterthan", compares<'>'>},
    {">= ge", compares<'>', '='>},
    {"in", compares<'i', 'n'>},
};

}  // namespace

const Builtin& test_named(std::string_view name) {
  const Builtin* test = find_builtin(kTests, name);
  if (!test) unsupported("the test ", quote(name));
  return *test;
}

}  // namespace plait::models::jinja
