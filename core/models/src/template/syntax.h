#pragma once

// A template's tree: how it is made, and how it is run.

#include <map>

#include "template/value.h"

namespace plait::models::jinja {

/// Each with the children that it has. A target is a `Store`, a `StoreMember` or a `Tuple` of them.
enum class Form : std::uint8_t {
  Constant,
  Load,
  List,
  Tuple,
  Dict,         // a key, its value, and so on
  Attribute,    // object, name
  Item,         // object, key
  Slice,        // object, start, stop, step
  Call,         // callee, arguments
  Filter,       // subject, arguments
  Test,         // subject, arguments
  Keyword,      // value
  Spread,       // what `*` or `**` unpacks
  Unary,        // operand
  Binary,       // left, right
  Comparison,   // the first operand, then a `Keyword` for each operator with the next one
  Conditional,  // test, value, otherwise
  Capture,      // a `Scope`, whose output is the value

  Store,
  StoreMember,  // namespace

  Block,   // statements
  Scope,   // statements, whose variables end with them
  Output,  // value
  If,      // a test, its `Block`, and so on; last, perhaps a `Block` for else
  For,     // items, target, a `Scope` of the filter, that of the body, that of else
  Set,     // value, target
  With,    // a `Tuple` of values, one of targets, a `Scope`
  Macro,   // a `Keyword` for each parameter, with its default if any; a `Scope`
  Break,
  Continue,
};

struct Node {
  Form form;
  int line = 0;
  int height = 0;
  /// Of a variable, a filter, a test, a keyword, a macro or an operator.
  std::string name = {};
  /// That of a constant, or the name as a value.
  Value value = {};
  std::vector<Node> children = {};
  /// For a `Scope`: names that it will set, and that until then hide the caller's variables.
  std::vector<std::string> hidden = {};
};

/// Gives a `Scope`.
Node parse(std::string_view source);
/// Does what Jinja does as it compiles: fills in `hidden`, and looks up filters and tests.
void resolve(Node& root);

using Variables = std::map<std::string, Value, std::less<>>;
Text evaluate(const Node& root, const Variables& variables);

}  // namespace plait::models::jinja
