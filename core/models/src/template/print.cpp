#include "template/print.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include <plait/utf8.h>
#include "template/operators.h"

namespace plait::models::jinja {
namespace {

/// The shortest that reads back the same.
std::string float_text(double number, bool is_json) {
  if (std::isnan(number)) return is_json ? "NaN" : "nan";
  if (std::isinf(number)) return join_text(number < 0 ? "-" : "", is_json ? "Infinity" : "inf");
  const bool is_fixed = number == 0 || (std::abs(number) >= 1e-4 && std::abs(number) < 1e16);
  char digits[32];
  const auto format = is_fixed ? std::chars_format::fixed : std::chars_format::scientific;
  const std::string text(digits, std::to_chars(digits, std::end(digits), number, format).ptr);
  return is_fixed && text.find('.') == kNowhere ? text + ".0" : text;
}

std::string hex_escape(char letter, char32_t code, int digits) {
  std::string text = {'\\', letter};
  while (digits-- > 0) text += "0123456789abcdef"[code >> (4 * digits) & 15];
  return text;
}

/// Writes `repr` by default, and JSON with other settings.
struct Printer {
  bool is_json = false;
  bool is_ascii = false;
  bool sorts_keys = false;
  std::optional<Text> indent = {};
  Text comma = Text(", ");
  Text colon = Text(": ");
  Text out = {};

  /// Empty for a character that stands for itself.
  std::string escape(char32_t code, char mark) const {
    if (code == '\\' || code == static_cast<char32_t>(mark)) return {'\\', static_cast<char>(code)};
    if (code >= ' ' && code < 0x7F) return {};
    const std::size_t known = std::u32string_view(U"\n\r\t\b\f", is_json ? 5 : 3).find(code);
    if (known != kNowhere) return {'\\', "nrtbf"[known]};
    if (is_json) {
      if (code >= ' ' && !is_ascii) return {};
      if (code <= 0xFFFF) return hex_escape('u', code, 4);
      return hex_escape('u', 0xD7C0 + (code >> 10), 4) + hex_escape('u', 0xDC00 + code % 1024, 4);
    }
    const char category = utf8proc_category_string(code)[0];
    if (category != 'C' && category != 'Z') return {};
    if (code <= 0xFF) return hex_escape('x', code, 2);
    return code <= 0xFFFF ? hex_escape('u', code, 4) : hex_escape('U', code, 8);
  }

  void write_string(const Text& text) {
    const std::string_view bytes = text.view();
    const bool is_double = is_json || (bytes.find('\'') != kNowhere && bytes.find('"') == kNowhere);
    const std::string_view mark = is_double ? "\"" : "'";
    out.append(mark);
    std::size_t done = 0;
    for (std::size_t at = 0, begin = 0; at < bytes.size(); begin = at) {
      const std::string escaped = escape(next_char(bytes, at), mark[0]);
      if (escaped.empty()) continue;
      spend(1);
      out.append(text, std::exchange(done, at), begin);
      out.append(escaped, text.is_data(begin));
    }
    out.append(text, done);
    out.append(mark);
  }

  void write_key(const Value& key) {
    if (!is_json || key.is_text()) return write(key);
    if (!key.is_number() && !key.is(Kind::None)) key.refuse("a key that JSON has");
    out.append("\"");
    write(key);
    out.append("\"");
  }

  void start_line(int level) {
    if (!indent) return;
    out.append("\n");
    while (level-- > 0) out.append(*indent);
  }

  void write_items(const Value& value, int level) {
    const bool is_dict = value.is(Kind::Dict);
    const bool is_tuple = value.is(Kind::Tuple) && !is_json;
    Values items = is_dict ? pairs_of(value) : value.elements();
    if (is_dict && sorts_keys) {
      std::ranges::stable_sort(items, [](auto& a, auto& b) { return compare("<", a, b); });
    }
    out.append(is_dict ? "{" : is_tuple ? "(" : "[");
    for (const Value& item : items) {
      if (&item != items.data()) out.append(comma);
      start_line(level + 1);
      if (is_dict) {
        write_key(item.items()[0]);
        out.append(colon);
      }
      write(is_dict ? item.items()[1] : item, level + 1);
    }
    if (!items.empty()) start_line(level);
    out.append(is_dict ? "}" : !is_tuple ? "]" : items.size() == 1 ? ",)" : ")");
  }

  void write(const Value& value, int level = 0) {
    if (value.is(Kind::None)) return out.append(is_json ? "null" : "None");
    if (value.is(Kind::Bool) && is_json) return out.append(value.is_true() ? "true" : "false");
    if (value.is(Kind::Bool)) return out.append(value.is_true() ? "True" : "False");
    if (value.is(Kind::Int)) return out.append(std::to_string(value.integer()));
    if (value.is(Kind::Float)) return out.append(float_text(value.real(), is_json));
    if (value.is(Kind::String) || (value.is_text() && is_json)) return write_string(value.text());
    if (value.is(Kind::List) || value.is(Kind::Tuple) || value.is(Kind::Dict)) {
      return write_items(value, level);
    }
    if (is_json) value.refuse("a value that JSON has");
    if (!value.is(Kind::Undefined)) unsupported("printing ", value.kind());
    out.append("Undefined");
  }
};

Text represent(const Value& value) {
  Printer printer;
  printer.write(value);
  return std::move(printer.out);
}

}  // namespace

Text to_text(const Value& value) {
  if (value.is_text()) return value.text().part(0);
  return value.is(Kind::Undefined) ? Text() : represent(value);
}

Text join(const Values& values, const Text& separator) {
  Text out;
  for (const Value& value : values) {
    if (&value != values.data()) out.append(separator);
    out.append(to_text(value));
  }
  return out;
}

Text to_json(const Value& value, Arguments& arguments) {
  Printer printer = {.is_json = true, .is_ascii = arguments.take_flag("ensure_ascii")};
  const std::optional<Value> indent = arguments.take_unless_none("indent");
  const auto plain = [](const Value& part) {
    if (part.is(Kind::Markup)) unsupported("a safe string as an argument of tojson");
    return part.text();
  };
  if (indent && !value.is_text()) {
    printer.indent =
        plain(indent->is_text() ? *indent : calculate("*", Value::string(" "), *indent));
    printer.comma = Text(",");
  }
  if (const std::optional<Value> separators = arguments.take_unless_none("separators")) {
    const Values both = separators->elements();
    if (both.size() != 2) reject("tojson takes two separators");
    printer.comma = plain(both[0]);
    printer.colon = plain(both[1]);
  }
  printer.sorts_keys = arguments.take_flag("sort_keys");
  printer.write(value);
  return std::move(printer.out);
}

Text format_percent(const Text& pattern, const Value& values) {
  Arguments arguments = {values.is(Kind::Tuple) ? values.items() : Values{values}};
  Text out;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = pattern.view().find('%', done)) != kNowhere; done = at + 2) {
    out.append(pattern, done, at);
    const std::string_view field = pattern.view().substr(at, 2);
    if (field == "%%") {
      out.append(pattern, at, at + 1);
    } else if (field == "%s" || field == "%r" || field == "%d") {
      const Value value = arguments.take(field);
      if (field == "%d" && value.is(Kind::Float)) unsupported("%d of a float");
      out.append(field == "%s"   ? to_text(value)
                 : field == "%r" ? represent(value)
                                 : represent(Value::integer(value.integer())));
    } else {
      unsupported("the format ", quote(pattern.view().substr(at)));
    }
  }
  // Python takes whatever can be subscripted for a mapping, which need not be used.
  const bool may_be_unused = values.is(Kind::Dict) || values.is(Kind::List) ||
                             values.is(Kind::Range) || values.is(Kind::Undefined);
  if (!arguments.positional.empty() && !may_be_unused) reject("too many values for the format");
  out.append(pattern, done);
  return out;
}

Text format_braces(const Text& pattern, const Arguments& arguments) {
  const std::string_view bytes = pattern.view();
  Text out;
  std::size_t done = 0;
  std::size_t next = 0;
  bool is_numbered = false;
  for (std::size_t at = 0; (at = bytes.find_first_of("{}", done)) != kNowhere;) {
    out.append(pattern, done, at);
    if (at + 1 < bytes.size() && bytes[at + 1] == bytes[at]) {
      out.append(pattern, at, at + 1);
      done = at + 2;
      continue;
    }
    done = bytes.find('}', at) + 1;
    if (done <= at + 1) reject("a format has a single brace");
    const std::string_view field = bytes.substr(at + 1, done - at - 2);
    if (field.find_first_of(":!.[{") != kNowhere) unsupported("the format field ", quote(field));
    const Value* value = find_entry(arguments.named, Value::string(field));
    if (std::ranges::all_of(field, is_digit)) {
      std::size_t index = field.empty() ? next++ : kNowhere;
      std::from_chars(field.data(), field.data() + field.size(), index);
      is_numbered |= !field.empty();
      if (is_numbered && next > 0) reject("a format numbers only some of its fields");
      if (index < arguments.positional.size()) value = &arguments.positional[index];
    }
    if (!value) reject("no value for the format field ", quote(field));
    out.append(to_text(*value));
  }
  out.append(pattern, done);
  return out;
}

}  // namespace plait::models::jinja
