#include "template/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "template/builtins.h"
#include "template/print.h"

namespace plait::models::jinja {
namespace {

/// Holds an int64 exactly, as a double does not.
long double exact(const Value& number) {
  return number.is_integer() ? static_cast<long double>(number.integer()) : number.real();
}

std::partial_ordering order(const Value& a, const Value& b) {
  if (a.is_number() && b.is_number()) return exact(a) <=> exact(b);
  if (a.is_text() && b.is_text()) return a.text().view() <=> b.text().view();
  if (a.kind() != b.kind() || !(a.is(Kind::List) || a.is(Kind::Tuple))) {
    reject("cannot order ", a.kind(), " and ", b.kind());
  }
  const auto [x, y] = std::ranges::mismatch(a.items(), b.items(), equal);
  if (x == a.items().end() || y == b.items().end()) return a.length() <=> b.length();
  return order(*x, *y);
}

bool contains(const Value& all, const Value& part) {
  if (all.is_text()) return find(all.text().view(), part.text().view()) != kNowhere;
  if (all.is(Kind::Dict)) return find_entry(all.items(), as_key(part)) != nullptr;
  return std::ranges::any_of(all.elements(), [&](const Value& x) { return equal(x, part); });
}

Value on_floats(std::string_view op, double a, double b) {
  if (op == "+") return Value::real(a + b);
  if (op == "-") return Value::real(a - b);
  if (op == "*") return Value::real(a * b);
  if (op == "**") {
    const double power = std::pow(a, b);
    if (!std::isfinite(power)) unsupported("a power that is no finite real number");
    return Value::real(power);
  }
  if (b == 0) reject("division by zero");
  if (op == "/") return Value::real(a / b);
  const double rest = std::fmod(a, b);
  const bool is_past = rest != 0 && (rest < 0) != (b < 0);
  if (op == "%") return Value::real(is_past ? rest + b : std::copysign(rest, b));
  const double quotient = std::round((a - rest) / b - is_past);
  return Value::real(quotient == 0 ? std::copysign(0.0, a / b) : quotient);
}

Value on_integers(std::string_view op, std::int64_t a, std::int64_t b) {
  std::int64_t result = 1;
  bool overflows = false;
  if (op == "+") {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (op == "-") {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (op == "*") {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (op == "**" && b >= 0) {
    // Only 0, 1 and -1 survive 64 factors, and for them it matters only whether `b` is odd.
    for (std::int64_t i = std::min(b, 64 + b % 2); i > 0; --i) {
      overflows |= __builtin_mul_overflow(result, a, &result);
    }
  } else if (op == "**" || op == "/" || b == 0) {
    return on_floats(op, static_cast<double>(a), static_cast<double>(b));
  } else if (b == -1) {  // the lowest int64 would trap
    return on_integers("*", a, op == "%" ? 0 : -1);
  } else {
    const bool is_past = a % b != 0 && (a < 0) != (b < 0);
    result = op == "%" ? a % b + (is_past ? b : 0) : a / b - is_past;
  }
  if (overflows) unsupported("an integer beyond 64 bits");
  return Value::integer(result);
}

bool is_sequence(const Value& x) { return x.is_text() || x.is(Kind::List) || x.is(Kind::Tuple); }

Value repeat(const Value& sequence, std::int64_t count) {
  Text text;
  Values items;
  for (; count > 0 && sequence.is_true(); --count) {
    spend(sequence.is_text() ? 1 : sequence.items().size());
    if (sequence.is_text()) {
      text.append(sequence.text());
    } else {
      items.insert(items.end(), sequence.items().begin(), sequence.items().end());
    }
  }
  return sequence.is_text() ? Value(std::move(text), sequence.kind())
                            : Value(std::move(items), sequence.kind());
}

Value add_texts(const Value& a, const Value& b) {
  const Kind kind = std::max(a.kind(), b.kind());
  Text text;
  for (const Value* part : {&a, &b}) {
    part->is(kind) ? text.append(part->text()) : text.append(escape_html(part->text()));
  }
  return Value(std::move(text), kind);
}

/// Empty if there is none.
std::optional<Value> find_item(const Value& object, const Value& key) {
  if (object.is(Kind::Dict)) {
    if (const Value* found = find_entry(object.items(), key)) return *found;
  } else if (key.is_integer() && (object.is_indexed() || object.is_text())) {
    const std::int64_t length = object.length();
    const std::int64_t index = key.integer() + (key.integer() < 0 ? length : 0);
    if (index < 0 || index >= length) return std::nullopt;
    if (object.is_indexed()) return object.items()[index];
    return get_slice(object, Value::integer(index), Value::integer(index + 1), Value::none());
  }
  return std::nullopt;
}

std::optional<Value> find_attribute(const Value& object, const Value& name) {
  if (object.is(Kind::Undefined)) object.refuse("something with attributes");
  if (!name.is_text() || name.text().view().starts_with('_')) return std::nullopt;
  if (object.is(Kind::Loop)) return Arguments{{name}}.pass_to(object.function());
  if (!object.is(Kind::Namespace)) return find_method(object, name.text().view());
  const Value* found = find_entry(object.members(), name);
  return found ? std::optional(*found) : std::nullopt;
}

Value missing(const Value& key) {
  return key.is_text() ? Value::undefined(key.text().view()) : Value();
}

}  // namespace

bool equal(const Value& a, const Value& b) {
  spend(1);
  if (a.is_number() && b.is_number()) return exact(a) == exact(b);
  if (a.is_text() && b.is_text()) return a.text().view() == b.text().view();
  if (a.kind() != b.kind()) return false;
  if (a.is_indexed()) return std::ranges::equal(a.items(), b.items(), equal);
  if (a.is(Kind::View) || a.is(Kind::Function)) unsupported("comparing ", a.kind());
  if (!a.is(Kind::Dict)) return a.kind() <= Kind::None || a.is_same_object(b);
  for (std::size_t i = 0; i < a.items().size(); i += 2) {
    const Value* other = find_entry(b.items(), a.items()[i]);
    if (!other || !equal(a.items()[i + 1], *other)) return false;
  }
  return a.length() == b.length();
}

bool compare(std::string_view op, const Value& a, const Value& b) {
  if (op == "==" || op == "!=") return equal(a, b) == (op == "==");
  if (op.ends_with("in")) return contains(b, a) == (op == "in");
  const std::partial_ordering found = order(a, b);
  return found == 0 ? op.ends_with('=') : op.starts_with('<') ? found < 0 : found > 0;
}

Value calculate(std::string_view op, const Value& a, const Value& b) {
  if (op == "~") return add_texts(Value(to_text(a)), Value(to_text(b)));
  if (a.is_integer() && b.is_integer()) return on_integers(op, a.integer(), b.integer());
  if (a.is_number() && b.is_number()) return on_floats(op, a.real(), b.real());
  if (op == "+" && a.is_text() && b.is_text()) return add_texts(a, b);
  if (op == "+" && is_sequence(a) && a.kind() == b.kind()) {
    Values items = a.items();
    items.insert(items.end(), b.items().begin(), b.items().end());
    return Value(std::move(items), a.kind());
  }
  if (op == "*" && is_sequence(a) && b.is_integer()) return repeat(a, b.integer());
  if (op == "*" && is_sequence(b) && a.is_integer()) return repeat(b, a.integer());
  if (op == "%" && a.is(Kind::Markup)) unsupported("formatting a safe string");
  if (op == "%" && a.is_text()) return Value(format_percent(a.text(), b));
  if (a.is(Kind::Undefined)) a.refuse("an operand");
  if (b.is(Kind::Undefined)) b.refuse("an operand");
  reject("cannot apply ", op, " to ", a.kind(), " and ", b.kind());
}

Value negate(const Value& number) {
  return number.is_integer() ? on_integers("-", 0, number.integer()) : Value::real(-number.real());
}

Value get_attribute(const Value& object, const Value& name) {
  std::optional<Value> found = find_attribute(object, name);
  if (!found) found = find_item(object, name);
  return found ? *found : missing(name);
}

Value get_item(const Value& object, const Value& key) {
  std::optional<Value> found = find_item(object, key);
  if (!found) found = find_attribute(object, key);
  return found ? *found : missing(key);
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is_indexed() && !object.is_text()) object.refuse("a list or a string");
  const std::int64_t length = object.length();
  const std::int64_t stride =
      step.is(Kind::None) ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) reject("a slice's step is zero");
  const std::int64_t low = stride > 0 ? 0 : -1;
  const auto place = [&](const Value& bound, bool is_low) {
    if (bound.is(Kind::None)) return is_low ? low : low + length;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? length : 0), low, low + length);
  };
  const std::int64_t begin = place(start, stride > 0);
  const std::int64_t end = place(stop, stride < 0);
  if (object.is_text() && stride == 1) {
    const Text& text = object.text();
    return Value(
        text.part(char_offset(text.view(), begin), char_offset(text.view(), std::max(begin, end))),
        object.kind());
  }
  const Values all = object.elements();
  Values chosen;
  for (std::int64_t i = begin; stride > 0 ? i < end : i > end; i += stride) {
    chosen.push_back(all[i]);
  }
  return object.is_text() ? Value(join(chosen, Text()), object.kind())
                          : Value(std::move(chosen), object.kind());
}

}  // namespace plait::models::jinja
