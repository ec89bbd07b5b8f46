#include <clocale>
#include <ctime>

#include "template/builtins.h"
#include "template/print.h"

namespace plait::models::jinja {
namespace {

constexpr std::size_t kMaxRange = 100'000;  // that of Jinja's sandbox

Value range(Arguments& arguments) {
  std::int64_t at = 0;
  std::int64_t end = arguments.take("the end").integer();
  if (!arguments.positional.empty()) at = std::exchange(end, arguments.take("").integer());
  const std::int64_t step = arguments.take("", Value::integer(1)).integer();
  if (step == 0) reject("a range's step is zero");
  Values numbers;
  while (step > 0 ? at < end : at > end) {
    if (numbers.size() == kMaxRange) {
      stop(ErrorCode::OutOfRange, "a range has over ", kMaxRange, " numbers");
    }
    numbers.push_back(Value::integer(at));
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return Value(std::move(numbers), Kind::Range);
}

Values entries_from(Arguments& arguments) {
  Values entries;
  if (const std::optional<Value> first = arguments.take_if_given("")) {
    if (first->is(Kind::Undefined)) first->refuse("a dict");
    for (const Value& pair : first->is(Kind::Dict) ? pairs_of(*first) : first->elements()) {
      const Values both = pair.elements();
      if (both.size() != 2) reject("a dict is made of pairs");
      set_entry(entries, both[0], both[1]);
    }
  }
  const Values named = std::exchange(arguments.named, {});
  for (std::size_t i = 0; i < named.size(); i += 2) set_entry(entries, named[i], named[i + 1]);
  return entries;
}

Value strftime_now(Arguments& arguments) {
  const std::string format(arguments.take("format").text().view());
  const std::time_t now = std::time(nullptr);
  std::tm local = {};
  localtime_r(&now, &local);
  Text out;
  for (std::size_t at = 0; at < format.size(); ++at) {
    if (format[at] != '%') {
      out.append(format.substr(at, 1));
      continue;
    }
    const std::string field = format.substr(at, format[at + 1] == '-' ? 3 : 2);
    at += field.size() - 1;
    if (field == "%z" || field == "%Z") continue;  // Python's `now` has no zone
    if (!is_among(field.substr(field.size() - 1), "a A b B d D e F H I j m M p R S T u w y Y %")) {
      unsupported("the time format ", quote(field));
    }
    // The names are English in Python, whatever locale the program has set.
    static const locale_t kEnglish = newlocale(LC_ALL_MASK, "C", nullptr);
    char text[32];
    spend(1);
    out.append(std::string(text, strftime_l(text, sizeof text, field.c_str(), &local, kEnglish)));
  }
  return Value(std::move(out));
}

}  // namespace

std::optional<Value> find_global(std::string_view name, std::deque<Values>& namespaces) {
  if (name == "range") return Value(range);
  if (name == "strftime_now") return Value(strftime_now);
  if (name == "dict") return Value([](Arguments& a) { return Value(entries_from(a), Kind::Dict); });
  if (name == "namespace") {
    return Value([&namespaces](Arguments& arguments) {
      return Value::name_space(namespaces.emplace_back(entries_from(arguments)));
    });
  }
  if (name == "raise_exception") {
    return Value([](Arguments& arguments) -> Value {
      reject("the template raised ", quote(to_text(arguments.take("message")).view()));
    });
  }
  if (is_among(name, "cycler joiner lipsum self")) unsupported(quote(name));
  return std::nullopt;
}

}  // namespace plait::models::jinja
