#include <cmath>
#include <numeric>

#include "template/builtins.h"
#include "template/operators.h"
#include "template/print.h"

namespace plait::models::jinja {
namespace {

/// A string stays as safe as `self` was.
Value like(const Value& self, Text text) {
  return Value(std::move(text), self.is(Kind::Markup) ? Kind::Markup : Kind::String);
}

template <Case kCase>
Value case_filter(const Value& self, Arguments&) {
  return like(kCase == Case::JinjaTitle ? Value() : self, change_case(to_text(self), kCase));
}

/// Follows a path such as `function.name`; none is the item itself.
Value follow(Value item, const Value& path, const std::optional<Value>& otherwise = {}) {
  if (path.is(Kind::None)) return item;
  const auto descend = [&](const Value& key) {
    item = get_item(item, key);
    if (otherwise && item.is(Kind::Undefined)) item = *otherwise;
  };
  if (!path.is_text()) {
    descend(path);
    return item;
  }
  const Text dot(".");
  for (const Text& step : split(path.text(), &dot, -1, Side::Left)) {
    const bool is_index = std::ranges::all_of(step.view(), is_digit);
    descend((is_index ? parse_number(step.view(), false) : std::nullopt).value_or(Value(step)));
  }
  return item;
}

Value sort_key(const Value& item, const Value& path, bool is_case_sensitive) {
  const Value key = follow(item, path);
  return key.is_text() && !is_case_sensitive ? Value(change_case(key.text(), Case::Lower)) : key;
}

/// Of `items`, by the arguments `case_sensitive` and `attribute`.
Values keys_of(const Values& items, Arguments& arguments) {
  const bool is_case_sensitive = arguments.take_flag("case_sensitive");
  const Value path = arguments.take("attribute", Value::none());
  Values keys;
  for (const Value& item : items) keys.push_back(sort_key(item, path, is_case_sensitive));
  return keys;
}

Value sorted(const Values& items, const std::function<Value(const Value&)>& key, bool is_reversed) {
  std::vector<std::pair<Value, const Value*>> keyed;
  for (const Value& item : items) keyed.emplace_back(key(item), &item);
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    spend(1);
    return compare(is_reversed ? ">" : "<", a.first, b.first);
  });
  Values result;
  for (const auto& entry : keyed) result.push_back(*entry.second);
  return Value(std::move(result));
}

Value sort(const Value& self, Arguments& arguments) {
  const bool is_reversed = arguments.take_flag("reverse");
  const bool is_case_sensitive = arguments.take_flag("case_sensitive");
  Values paths = {arguments.take("attribute", Value::none())};
  if (paths[0].is_text()) {
    const Text comma(",");
    const std::vector<Text> parts = split(paths[0].text(), &comma, -1, Side::Left);
    paths = Values(parts.begin(), parts.end());
  }
  const auto key = [&](const Value& item) {
    Values keys;
    for (const Value& path : paths) keys.push_back(sort_key(item, path, is_case_sensitive));
    return Value(std::move(keys));
  };
  return sorted(self.elements(), key, is_reversed);
}

Value dictsort(const Value& self, Arguments& arguments) {
  const bool is_case_sensitive = arguments.take_flag("case_sensitive");
  const Value by = arguments.take("by", Value::string("key"));
  if (!is_among(by.text().view(), "key value")) reject("dictsort is by key or by value");
  const Value index = Value::integer(by.text().view() == "value");
  const auto key = [&](const Value& pair) { return sort_key(pair, index, is_case_sensitive); };
  return sorted(pairs_of(self), key, arguments.take_flag("reverse"));
}

Value unique(const Value& self, Arguments& arguments) {
  const Values items = self.elements();
  const Values keys = keys_of(items, arguments);
  Values seen;
  Values kept;
  for (std::size_t i = 0; i < items.size(); ++i) {
    set_entry(seen, keys[i], Value());
    if (seen.size() > 2 * kept.size()) kept.push_back(items[i]);
  }
  return Value(std::move(kept), Kind::Generator);
}

template <bool kIsMax>
Value extreme(const Value& self, Arguments& arguments) {
  const Values items = self.elements();
  const Values keys = keys_of(items, arguments);
  const auto best = std::ranges::min_element(keys, std::bind_front(compare, kIsMax ? ">" : "<"));
  return items.empty() ? Value() : items[best - keys.begin()];
}

Values attributes_of(const Value& self, Arguments& arguments) {
  const Value path = arguments.take("attribute", Value::none());
  Values items = self.elements();
  for (Value& item : items) item = follow(item, path);
  return items;
}

Value sum(const Value& self, Arguments& arguments) {
  const Values items = attributes_of(self, arguments);
  const Value start = arguments.take("start", Value::integer(0));
  if (start.is_text()) start.refuse("a number or a list");
  Value total = std::accumulate(items.begin(), items.end(), start, std::bind_front(calculate, "+"));
  // Its rounding depends on the version of Python.
  if (total.is(Kind::Float)) unsupported("the filter \"sum\" of floats");
  return total;
}

Value map(const Value& self, Arguments& arguments) {
  Arguments rest = arguments.take_rest();
  if (!self.is_true()) return Value(Values(), Kind::Generator);
  Values items = self.elements();
  if (rest.positional.empty()) {
    const Value path = rest.take("attribute");
    const std::optional<Value> otherwise = rest.take_unless_none("default");
    for (Value& item : items) item = follow(item, path, otherwise);
    arguments = std::move(rest);
  } else {
    const Builtin& filter = filter_named(rest.take("").text().view());
    for (Value& item : items) item = filter(item, rest);
  }
  return Value(std::move(items), Kind::Generator);
}

template <bool kKeeps, bool kByAttribute>
Value select(const Value& self, Arguments& arguments) {
  Arguments rest = arguments.take_rest();
  if (!self.is_true()) return Value(Values(), Kind::Generator);
  const Value path = kByAttribute ? rest.take("the attribute") : Value::none();
  const Builtin* test =
      rest.positional.empty() ? nullptr : &test_named(rest.take("").text().view());
  Values items = self.elements();
  std::erase_if(items, [&](const Value& item) {
    const Value subject = follow(item, path);
    return (test ? (*test)(subject, rest) : subject).is_true() != kKeeps;
  });
  return Value(std::move(items), Kind::Generator);
}

Value reverse(const Value& self, Arguments&) {
  if (self.is_text()) return get_slice(self, Value::none(), Value::none(), Value::integer(-1));
  Values items = self.elements();
  std::ranges::reverse(items);
  return Value(std::move(items), self.is(Kind::Generator) ? Kind::List : Kind::Generator);
}

Value first(const Value& self, Arguments&) {
  const Values items = self.elements();
  return items.empty() ? Value() : items.front();
}

Value last(const Value& self, Arguments&) {
  if (self.is(Kind::Generator)) self.refuse("a list");
  return get_item(self.is_text() || self.is_indexed() ? self : Value(self.elements()),
                  Value::integer(-1));
}

Value indent(const Value& self, Arguments& arguments) {
  const Value width = arguments.take("width", Value::integer(4));
  const Value margin = width.is_text() ? width : calculate("*", Value::string(" "), width);
  const bool indents_first = arguments.take_flag("first");
  const bool indents_blank = arguments.take_flag("blank");
  if (margin.is(Kind::Markup)) unsupported("indenting by a safe string");
  Text text = self.text();
  text.append("\n");
  Text out;
  const std::vector<Text> lines = split_lines(text, false);
  for (const Text& line : lines) {
    const bool is_first = &line == lines.data();
    if (!is_first) out.append("\n");
    if (is_first ? indents_first : indents_blank || line.size() > 0) out.append(margin.text());
    out.append(line);
  }
  return like(self, std::move(out));
}

std::optional<Value> number_in(const Value& self, bool as_float) {
  if (self.is(Kind::Undefined)) self.refuse("a number");
  if (self.is_text()) return parse_number(strip(self.text().view(), Side::Both), as_float);
  return self.is_number() ? std::optional(self) : std::nullopt;
}

Value to_float(const Value& self, Arguments& arguments) {
  const Value otherwise = arguments.take("default", Value::real(0));
  const std::optional<Value> number = number_in(self, true);
  return number ? Value::real(number->real()) : otherwise;
}

Value to_int(const Value& self, Arguments& arguments) {
  Value otherwise = arguments.take("default", Value::integer(0));
  if (arguments.take_if_given("base")) unsupported("the filter \"int\" with a base");
  const std::optional<Value> number = number_in(self, false);
  if (!number || std::isnan(number->real())) return otherwise;
  if (number->is_integer()) return Value::integer(number->integer());
  if (std::abs(number->real()) >= 0x1p63) unsupported("an integer beyond 64 bits");
  return Value::integer(static_cast<std::int64_t>(number->real()));
}

constexpr Builtin kFilters[] = {
    {"abs",
     [](const Value& self, Arguments&) {
       return std::signbit(self.real()) ? negate(self) : negate(negate(self));
     }},
    {"capitalize", case_filter<Case::Capitalized>},
    {"default d",
     [](const Value& self, Arguments& a) {
       const Value otherwise = a.take("default_value", Value::string(""));
       return (a.take_flag("boolean") ? self.is_true() : !self.is(Kind::Undefined)) ? self
                                                                                    : otherwise;
     }},
    {"dictsort", dictsort},
    {"escape e",
     [](const Value& self, Arguments&) {
       return self.is(Kind::Markup) ? self : Value(escape_html(to_text(self)), Kind::Markup);
     }},
    {"first", first},
    {"float", to_float},
    {"format",
     [](const Value& self, Arguments& a) {
       if (!a.named.empty()) unsupported("the filter \"format\" with names");
       return calculate("%", like(self, to_text(self)),
                        Value(a.take_rest().positional, Kind::Tuple));
     }},
    {"indent", indent},
    {"int", to_int},
    {"items",
     [](const Value& self, Arguments&) {
       return Value(self.is(Kind::Undefined) ? Values() : pairs_of(self), Kind::Generator);
     }},
    {"join",
     [](const Value& self, Arguments& a) {
       const Text separator = to_text(a.take("d", Value()));
       return Value(join(attributes_of(self, a), separator));
     }},
    {"last", last},
    {"length count", [](const Value& self, Arguments&) { return Value::integer(self.length()); }},
    {"list", [](const Value& self, Arguments&) { return Value(self.elements()); }},
    {"lower", case_filter<Case::Lower>},
    {"map", map},
    {"max", extreme<true>},
    {"min", extreme<false>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"replace",
     [](const Value& self, Arguments& a) {
       const Text old = to_text(a.take("old"));
       const Text with = to_text(a.take("new"));
       const std::optional<Value> limit = a.take_unless_none("count");
       return Value(replace(to_text(self), old, with, limit ? limit->integer() : -1));
     }},
    {"reverse", reverse},
    {"safe", [](const Value& self, Arguments&) { return Value(to_text(self), Kind::Markup); }},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"string", [](const Value& self, Arguments&) { return like(self, to_text(self)); }},
    {"sum", sum},
    {"title", case_filter<Case::JinjaTitle>},
    {"tojson", [](const Value& self, Arguments& a) { return Value(to_json(self, a)); }},
    {"trim",
     [](const Value& self, Arguments& a) {
       const std::optional<Value> chars = a.take_unless_none("chars");
       return like(self, strip(to_text(self), Side::Both, chars ? &chars->text() : nullptr));
     }},
    {"unique", unique},
    {"upper", case_filter<Case::Upper>},
};

}  // namespace

const Builtin& filter_named(std::string_view name) {
  const Builtin* filter = find_builtin(kFilters, name);
  if (!filter) unsupported("the filter ", quote(name));
  return *filter;
}

}  // namespace plait::models::jinja
