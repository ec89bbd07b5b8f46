#include "template/value.h"

#include <plait/models/json_value.h>

#include <algorithm>
#include <bit>

#include <plait/utf8.h>
#include "template/operators.h"

namespace plait::models::jinja {
namespace {

constexpr std::size_t kBytesReadPerStep = 64;
/// Charged for each object on the heap, so that steps bound memory too.
constexpr std::size_t kStepsPerObject = 2;

}  // namespace

struct Value::Items {
  Values values;
  bool was_read = false;
};

Value::Value(Text text, Kind kind) : kind_(kind), object_(std::make_shared<Text>(std::move(text))) {
  spend(kStepsPerObject);
}

Value::Value(Values items, Kind kind) : kind_(kind) {
  spend(kStepsPerObject + items.size());
  for (const Value& item : items) hold(item);
  object_ = std::make_shared<Items>(Items{std::move(items)});
}

Value::Value(Function function, Kind kind, const Value* holds)
    : kind_(kind), object_(std::make_shared<Function>(std::move(function))) {
  spend(kStepsPerObject);
  if (holds) hold(*holds);
}

/// Comparing, printing and freeing all recurse, and are safe because of this one check.
void Value::hold(const Value& part) {
  depth_ = std::max(depth_, part.depth_ + 1);
  if (depth_ > JsonValue::kMaxDepth) refuse_depth(JsonValue::kMaxDepth);
}

Value Value::real(double number) { return {Kind::Float, std::bit_cast<std::int64_t>(number)}; }

Value Value::name_space(Values& members) {
  Value value(Kind::Namespace, 0);
  value.object_ = {std::shared_ptr<void>(), &members};
  return value;
}

std::int64_t Value::integer() const {
  if (!is_integer()) refuse("an integer");
  return bits_;
}

double Value::real() const {
  if (!is_number()) refuse("a number");
  return is(Kind::Float) ? std::bit_cast<double>(bits_) : static_cast<double>(bits_);
}

const Text& Value::text() const {
  if (!is_text()) refuse("a string");
  const Text& text = *static_cast<const Text*>(object_.get());
  spend(text.size() / kBytesReadPerStep);
  return text;
}

const Values& Value::items() const {
  if (!has_items()) refuse("a list");
  return static_cast<const Items*>(object_.get())->values;
}

Values& Value::members() const {
  if (!is(Kind::Namespace)) refuse("a namespace");
  return *static_cast<Values*>(object_.get());
}

const Function& Value::function() const {
  if (!is(Kind::Function) && !is(Kind::Loop)) refuse("a function");
  return *static_cast<const Function*>(object_.get());
}

bool Value::is_true() const {
  if (is_number()) return real() != 0;
  if (is_text()) return static_cast<const Text*>(object_.get())->size() > 0;
  if (has_items() && !is(Kind::Generator)) return !items().empty();
  return kind_ > Kind::None;
}

std::int64_t Value::length() const {
  if (is(Kind::Undefined)) return 0;
  if (is_text()) return count_chars(text().view());
  if (is(Kind::Loop)) unsupported("the length of `loop`, other than as `loop.length`,");
  if (!has_items() || is(Kind::Generator)) refuse("something with a length");
  return std::ssize(items()) / (is(Kind::Dict) ? 2 : 1);
}

Values Value::elements() const {
  Values elements;
  if (is_text()) {
    const Text& all = text();
    for (std::size_t at = 0; at < all.size(); at += char_length(all.view()[at])) {
      elements.emplace_back(all.part(at, at + char_length(all.view()[at])));
    }
  } else if (is(Kind::Loop)) {
    unsupported("iterating over `loop`");
  } else if (!is(Kind::Undefined)) {
    const Values& all = items();
    // Python would give what the first reader has left, and that may have stopped anywhere.
    if (is(Kind::Generator) && std::exchange(static_cast<Items*>(object_.get())->was_read, true)) {
      unsupported("reading a generator twice");
    }
    spend(all.size());
    for (std::size_t i = 0; i < all.size(); i += is(Kind::Dict) ? 2 : 1) elements.push_back(all[i]);
  }
  return elements;
}

void Value::refuse(std::string_view wanted) const {
  if (is(Kind::Undefined) && object_) {
    reject(quote(static_cast<const Text*>(object_.get())->view()), " is undefined");
  }
  reject("expected ", wanted, ", not ", kind_);
}

std::string to_string(Kind kind) {
  constexpr const char* kNames[] = {
      "an undefined value", "none",          "a boolean", "an integer",  "a float",
      "a string",           "a safe string", "a list",    "a tuple",     "a range",
      "a dict's view",      "a generator",   "a dict",    "a namespace", "`loop`",
      "a function"};
  return kNames[static_cast<int>(kind)];
}

const Value& as_key(const Value& key) {
  spend(1);
  if (key.is(Kind::List) || key.is(Kind::Dict) || key.is(Kind::View)) key.refuse("a key");
  if (key.is(Kind::Tuple)) std::ranges::for_each(key.items(), as_key);
  return key;
}

const Value* find_entry(const Values& entries, const Value& key) {
  for (std::size_t i = 0; i < entries.size(); i += 2) {
    if (equal(entries[i], key)) return &entries[i + 1];
  }
  return nullptr;
}

void set_entry(Values& entries, const Value& key, Value value) {
  if (const Value* found = find_entry(entries, as_key(key))) {
    entries[found - entries.data()] = std::move(value);
  } else {
    entries.insert(entries.end(), {key, value});
  }
}

Values pairs_of(const Value& dict) {
  if (!dict.is(Kind::Dict)) dict.refuse("a dict");
  Values pairs;
  for (auto at = dict.items().begin(); at != dict.items().end(); at += 2) {
    pairs.emplace_back(Values(at, at + 2), Kind::Tuple);
  }
  return pairs;
}

std::optional<Value> Arguments::take_if_given(std::string_view name) {
  spend(positional.size() + named.size());
  if (!positional.empty()) {
    Value value = std::move(positional.front());
    positional.erase(positional.begin());
    return value;
  }
  for (auto at = named.begin(); at != named.end(); at += 2) {
    if (at->text().view() != name) continue;
    Value value = std::move(at[1]);
    named.erase(at, at + 2);
    return value;
  }
  return std::nullopt;
}

Value Arguments::take(std::string_view name) {
  std::optional<Value> value = take_if_given(name);
  if (!value) reject("the argument ", quote(name), " is missing");
  return std::move(*value);
}

Value Arguments::take(std::string_view name, const Value& otherwise) {
  return take_if_given(name).value_or(otherwise);
}

std::optional<Value> Arguments::take_unless_none(std::string_view name) {
  std::optional<Value> value = take_if_given(name);
  return value && value->is(Kind::None) ? std::nullopt : value;
}

Value Arguments::pass_to(const Function& callee) {
  const Deeper deeper(kMaxDepth);
  Value result = callee(*this);
  if (!positional.empty()) reject("too many arguments");
  if (!named.empty()) reject("unexpected argument ", quote(named[0].text().view()));
  return result;
}

}  // namespace plait::models::jinja
