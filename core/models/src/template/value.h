#pragma once

// Python's values, as far as a template can tell them apart.

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "template/budget.h"
#include "template/text.h"

namespace plait::models::jinja {

enum class Kind : std::uint8_t {
  Undefined,
  None,
  Bool,
  Int,
  Float,
  String,
  /// A string after `safe` or `escape`. It escapes what is added to it.
  Markup,
  List,
  Tuple,
  Range,
  /// What `keys`, `values` and `items` return.
  View,
  /// What `map`, `select` and their like return: always true, of no length, and read once.
  Generator,
  Dict,
  Namespace,
  Loop,
  Function,
};

class Arguments;
class Value;
using Values = std::vector<Value>;
using Function = std::function<Value(Arguments&)>;

/// Immutable and cheap to copy. Values cannot own one another in a circle: a namespace, the only
/// one that changes, is owned by the rendering.
class Value {
 public:
  Value() = default;
  explicit Value(Text text, Kind kind = Kind::String);
  /// A dict's `items` are a key, its value, the next key and so on, with no key repeated.
  explicit Value(Values items, Kind kind = Kind::List);
  /// A loop is a function from an attribute's name to its value. `holds` is what it has captured.
  explicit Value(Function function, Kind kind = Kind::Function, const Value* holds = nullptr);

  static Value undefined(std::string_view name) { return Value(Text(name), Kind::Undefined); }
  static Value none() { return {Kind::None, 0}; }
  static Value boolean(bool flag) { return {Kind::Bool, flag}; }
  static Value integer(std::int64_t number) { return {Kind::Int, number}; }
  static Value real(double number);
  static Value string(std::string_view text) { return Value(Text(text)); }
  /// Refers to `members`, which are laid out as a dict's items.
  static Value name_space(Values& members);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integer() const { return is(Kind::Bool) || is(Kind::Int); }
  bool is_number() const { return is_integer() || is(Kind::Float); }
  bool is_text() const { return is(Kind::String) || is(Kind::Markup); }
  bool is_indexed() const { return kind_ >= Kind::List && kind_ <= Kind::Range; }
  bool has_items() const { return kind_ >= Kind::List && kind_ <= Kind::Dict; }
  bool is_same_object(const Value& other) const { return object_ == other.object_; }

  // Each throws if the value is of another kind.
  std::int64_t integer() const;
  double real() const;
  /// Spends the steps of reading it once.
  const Text& text() const;
  const Values& items() const;
  Values& members() const;
  const Function& function() const;

  bool is_true() const;
  std::int64_t length() const;
  /// What a `for` goes through.
  Values elements() const;
  /// Throws, saying that `wanted` should have been here.
  [[noreturn]] void refuse(std::string_view wanted) const;

 private:
  struct Items;
  Value(Kind kind, std::int64_t bits) : kind_(kind), bits_(bits) {}
  void hold(const Value& part);

  Kind kind_ = Kind::Undefined;
  int depth_ = 0;
  std::int64_t bits_ = 0;
  std::shared_ptr<void> object_;
};

std::string to_string(Kind kind);

/// Throws for what Python cannot hash.
const Value& as_key(const Value& key);
/// In a dict's items or a namespace's members. Null if the key is not there.
const Value* find_entry(const Values& entries, const Value& key);
void set_entry(Values& entries, const Value& key, Value value);
/// A tuple for each key and its value.
Values pairs_of(const Value& dict);

/// Those of a call. The callee takes its parameters in order.
class Arguments {
 public:
  Values positional = {};
  /// Laid out as a dict's items.
  Values named = {};

  std::optional<Value> take_if_given(std::string_view name);
  Value take(std::string_view name);
  Value take(std::string_view name, const Value& otherwise);
  bool take_flag(std::string_view name) { return take(name, Value()).is_true(); }
  /// Empty if it is absent or none.
  std::optional<Value> take_unless_none(std::string_view name);
  Arguments take_rest() { return std::exchange(*this, {}); }

  /// Calls `callee`, and throws if it leaves an argument.
  Value pass_to(const Function& callee);
};

}  // namespace plait::models::jinja
