#include "template/builtins.h"
#include "template/operators.h"
#include "template/print.h"

namespace plait::models::jinja {
namespace {

Value list_of(std::vector<Text> texts) {
  Values values;
  for (Text& text : texts) values.emplace_back(std::move(text));
  return Value(std::move(values));
}

template <Side kSide>
Value strip_method(const Value& self, Arguments& arguments) {
  const std::optional<Value> chars = arguments.take_unless_none("");
  return Value(strip(self.text(), kSide, chars ? &chars->text() : nullptr));
}

template <Side kFrom>
Value split_method(const Value& self, Arguments& arguments) {
  const std::optional<Value> separator = arguments.take_unless_none("sep");
  const std::int64_t limit = arguments.take("maxsplit", Value::integer(-1)).integer();
  return list_of(split(self.text(), separator ? &separator->text() : nullptr, limit, kFrom));
}

template <Case kCase>
Value case_method(const Value& self, Arguments&) {
  return Value(change_case(self.text(), kCase));
}

/// The part of a string that the arguments `start` and `end` leave to a search.
struct Window {
  Window(const Value& self, Arguments& arguments) {
    const std::int64_t length = self.length();
    const auto place = [&](std::int64_t otherwise) {
      const std::optional<Value> bound = arguments.take_unless_none("");
      const std::int64_t index = bound ? bound->integer() : otherwise;
      return index < 0 ? std::max<std::int64_t>(index + length, 0) : index;
    };
    start = place(0);
    const std::int64_t end = std::min(place(length), length);
    exists = start <= end;
    text = get_slice(self, Value::integer(start), Value::integer(end), Value::none());
  }

  std::int64_t start;
  /// If not, even the empty string is not in it.
  bool exists;
  Value text;
};

template <Side kSide>
Value has_end(const Value& self, Arguments& arguments) {
  const Value ends = arguments.take("the affix");
  const Window window(self, arguments);
  const std::string_view text = window.text.text().view();
  return Value::boolean(
      std::ranges::any_of(ends.is(Kind::Tuple) ? ends.items() : Values{ends}, [&](const Value& x) {
        spend(1);
        const std::string_view end = x.text().view();
        return window.exists && (kSide == Side::Left ? text.starts_with(end) : text.ends_with(end));
      }));
}

template <Side kSide>
Value remove_end(const Value& self, Arguments& arguments) {
  const Value affix = arguments.take("the affix");
  const std::string_view end = affix.text().view();
  const Text& text = self.text();
  if (kSide == Side::Left)
    return text.view().starts_with(end) ? Value(text.part(end.size())) : self;
  return text.view().ends_with(end) ? Value(text.part(0, text.size() - end.size())) : self;
}

template <Side kFrom, bool kMustFind>
Value search_method(const Value& self, Arguments& arguments) {
  const Value part = arguments.take("the substring");
  const Window window(self, arguments);
  if (part.text().size() == 0 && window.exists) {
    return Value::integer(window.start + (kFrom == Side::Left ? 0 : window.text.length()));
  }
  if (window.exists) {
    const std::vector<Text> sides = split(window.text.text(), &part.text(), 1, kFrom);
    if (sides.size() == 2) return Value::integer(window.start + count_chars(sides[0].view()));
  }
  if (kMustFind) reject(quote(part.text().view()), " is not in the string");
  return Value::integer(-1);
}

Value count_parts(const Value& self, Arguments& arguments) {
  const Value part = arguments.take("the substring");
  const Window window(self, arguments);
  if (part.text().size() == 0) return Value::integer(window.exists ? window.text.length() + 1 : 0);
  return Value::integer(std::ssize(split(window.text.text(), &part.text(), -1, Side::Left)) - 1);
}

constexpr Builtin kStringMethods[] = {
    {"capitalize", case_method<Case::Capitalized>},
    {"count", count_parts},
    {"endswith", has_end<Side::Right>},
    {"find", search_method<Side::Left, false>},
    {"format", [](const Value& self,
                  Arguments& a) { return Value(format_braces(self.text(), a.take_rest())); }},
    {"index", search_method<Side::Left, true>},
    {"isspace",
     [](const Value& self, Arguments&) {
       return Value::boolean(self.is_true() && strip(self.text().view(), Side::Left).empty());
     }},
    {"join",
     [](const Value& self, Arguments& a) {
       const Values parts = a.take("the strings").elements();
       for (const Value& part : parts) {
         if (!part.is_text()) part.refuse("a string");
       }
       return Value(join(parts, self.text()));
     }},
    {"lower", case_method<Case::Lower>},
    {"lstrip", strip_method<Side::Left>},
    {"removeprefix", remove_end<Side::Left>},
    {"removesuffix", remove_end<Side::Right>},
    {"replace",
     [](const Value& self, Arguments& a) {
       const Value old = a.take("the substring");
       const Value with = a.take("its replacement");
       const std::int64_t limit = a.take("", Value::integer(-1)).integer();
       return Value(replace(self.text(), old.text(), with.text(), limit));
     }},
    {"rfind", search_method<Side::Right, false>},
    {"rindex", search_method<Side::Right, true>},
    {"rsplit", split_method<Side::Right>},
    {"rstrip", strip_method<Side::Right>},
    {"split", split_method<Side::Left>},
    {"splitlines",
     [](const Value& self, Arguments& a) {
       return list_of(split_lines(self.text(), a.take_flag("keepends")));
     }},
    {"startswith", has_end<Side::Left>},
    {"strip", strip_method<Side::Both>},
    {"title", case_method<Case::Title>},
    {"upper", case_method<Case::Upper>},
    // Templates ask whether an attribute is defined, so those that cannot be called are here too.
    {"casefold center encode expandtabs format_map isalnum isalpha isascii isdecimal isdigit "
     "isidentifier islower isnumeric isprintable istitle isupper ljust maketrans partition rjust "
     "rpartition swapcase translate zfill",
     nullptr},
};

constexpr Builtin kListMethods[] = {
    {"count",
     [](const Value& self, Arguments& a) {
       const auto matches = std::bind_front(equal, a.take("the value"));
       return Value::integer(std::ranges::count_if(self.items(), matches));
     }},
    {"index",
     [](const Value& self, Arguments& a) {
       const auto matches = std::bind_front(equal, a.take("the value"));
       if (!a.positional.empty()) unsupported("index() with bounds, on a list,");
       const auto found = std::ranges::find_if(self.items(), matches);
       if (found == self.items().end()) reject("the value is not in the list");
       return Value::integer(found - self.items().begin());
     }},
};

constexpr Builtin kDictMethods[] = {
    {"fromkeys", nullptr},
    {"get",
     [](const Value& self, Arguments& a) {
       const Value* found = find_entry(self.items(), as_key(a.take("the key")));
       const Value otherwise = a.take("", Value::none());
       return found ? *found : otherwise;
     }},
    {"items", [](const Value& self, Arguments&) { return Value(pairs_of(self), Kind::View); }},
    {"keys", [](const Value& self, Arguments&) { return Value(self.elements(), Kind::View); }},
    {"values",
     [](const Value& self, Arguments&) {
       Values values;
       for (const Value& pair : pairs_of(self)) values.push_back(pair.items()[1]);
       return Value(std::move(values), Kind::View);
     }},
};

constexpr Builtin kCopy = {"copy", [](const Value& self, Arguments&) { return self; }};

}  // namespace

std::optional<Value> find_method(const Value& self, std::string_view name) {
  const Builtin* method = nullptr;
  if (name == "copy" && (self.is(Kind::List) || self.is(Kind::Dict))) {
    method = &kCopy;
  } else if (self.is(Kind::Dict)) {
    // The sandbox hides what would change a dict, and with it any key of that name.
    if (is_among(name, "clear pop popitem setdefault update")) return Value::undefined(name);
    method = find_builtin(kDictMethods, name);
  } else if (self.is(Kind::Function) || (self.is_number() && is_among(name, "real imag")) ||
             (self.is(Kind::Range) && is_among(name, "start stop step"))) {
    unsupported("the attribute ", quote(name), " of ", self.kind());
  } else if (self.is_text()) {
    method = find_builtin(kStringMethods, name);
  } else if (self.is_indexed()) {
    method = find_builtin(kListMethods, name);
  }
  if (!method) return std::nullopt;
  const auto bound = [self, method, name = std::string(name)](Arguments& arguments) {
    if (!method->call || self.is(Kind::Markup)) {
      unsupported("the method ", quote(name), " of ", self.kind());
    }
    return method->call(self, arguments);
  };
  return Value(bound, Kind::Function, &self);
}

}  // namespace plait::models::jinja
