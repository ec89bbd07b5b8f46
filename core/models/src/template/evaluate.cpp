#include "template/builtins.h"
#include "template/operators.h"
#include "template/print.h"
#include "template/syntax.h"

namespace plait::models::jinja {
namespace {

/// Lives on the stack. The macros and the `loop` that are made in it may be kept for longer, in a
/// namespace, so they reach it by a weak pointer.
template <class T>
class Anchor {
 public:
  explicit Anchor(T& object) : pointer_(std::make_shared<T*>(&object)) {}

  std::function<T&()> reference() const {
    return [weak = std::weak_ptr(pointer_)]() -> T& {
      if (weak.expired()) unsupported("using a macro or `loop` after the end of its block");
      return **weak.lock();
    };
  }

 private:
  std::shared_ptr<T*> pointer_;
};

struct Scope {
  const Scope* outer = nullptr;
  Variables variables = {};
  /// Made with its first macro.
  std::optional<Anchor<Scope>> anchor = {};

  const Value* find(std::string_view name) const {
    const auto found = variables.find(name);
    if (found != variables.end()) return &found->second;
    return outer ? outer->find(name) : nullptr;
  }
};

/// A loop's filter may read what its body sets, so it runs on an item as late as it can.
struct Loop {
  Values items;
  std::function<bool(const Value&)> keeps;
  Values kept = {};
  std::size_t tried = 0;
  std::size_t index = 0;

  bool has(std::size_t at) {
    while (kept.size() <= at && tried < items.size()) {
      const Value& item = items[tried++];
      if (keeps(item)) kept.push_back(item);
    }
    return at < kept.size();
  }

  Value attribute(std::string_view name) {
    if (name == "index0" || name == "index") return Value::integer(index + (name == "index"));
    if (name == "first") return Value::boolean(index == 0);
    if (name == "last") return Value::boolean(!has(index + 1));
    if (name == "previtem" && index > 0) return kept[index - 1];
    if (name == "nextitem" && has(index + 1)) return kept[index + 1];
    if (name == "depth0" || name == "depth") return Value::integer(name == "depth");
    if (is_among(name, "length revindex revindex0")) {
      has(items.size());
      return Value::integer(kept.size() - (name == "length" ? 0 : index + (name == "revindex0")));
    }
    if (is_among(name, "cycle changed")) unsupported("loop.", name);
    return Value::undefined(name);
  }
};

enum class Flow { Next, Break, Continue };

class Evaluator {
 public:
  explicit Evaluator(const Variables& variables) : variables_(variables) {}

  Text capture(const Node& body, Scope scope) {
    Text out;
    run_scope(body, scope, out);
    return out;
  }

 private:
  Value load(const std::string& name, const Scope& scope) {
    if (const Value* found = scope.find(name)) return *found;
    if (const auto found = variables_.find(name); found != variables_.end()) return found->second;
    std::optional<Value> global = find_global(name, namespaces_);
    return global ? std::move(*global) : Value::undefined(name);
  }

  void store(const Node& target, const Value& value, Scope& scope) {
    spend(1);
    if (target.form == Form::Store) {
      scope.variables[target.name] = value;
    } else if (target.form == Form::StoreMember) {
      set_entry(value_of(target.children[0], scope).members(), target.value, value);
    } else {
      const Values parts = value.elements();
      if (parts.size() != target.children.size()) {
        reject("cannot unpack ", parts.size(), " values into ", target.children.size());
      }
      for (std::size_t i = 0; i < parts.size(); ++i) store(target.children[i], parts[i], scope);
    }
  }

  Value compare_all(const Node& node, Scope& scope) {
    Value left = value_of(node.children[0], scope);
    for (const Node& operand : std::span(node.children).subspan(1)) {
      Value right = value_of(operand.children[0], scope);
      if (!compare(operand.name, left, right)) return Value::boolean(false);
      left = std::move(right);
    }
    return Value::boolean(true);
  }

  /// The forms that decide which of their children are evaluated, and how.
  Value value_of(const Node& node, Scope& scope) {
    const Deeper deeper(kMaxDepth);
    line_ = node.line;
    spend(1);
    const std::vector<Node>& children = node.children;
    if (node.form == Form::Constant) return node.value;
    if (node.form == Form::Load) return load(node.name, scope);
    if (node.form == Form::Capture) return Value(capture(children[0], {&scope}));
    if (node.form == Form::Comparison) return compare_all(node, scope);
    if (node.form == Form::Conditional) {
      return value_of(children[value_of(children[0], scope).is_true() ? 1 : 2], scope);
    }
    if (node.form == Form::Binary && (node.name == "and" || node.name == "or")) {
      Value left = value_of(children[0], scope);
      return left.is_true() == (node.name == "or") ? left : value_of(children[1], scope);
    }
    Arguments operands;
    for (const Node& child : children) {
      if (child.form == Form::Keyword || child.form == Form::Spread) {
        add_arguments(child, value_of(child.children[0], scope), operands);
      } else {
        operands.positional.push_back(value_of(child, scope));
      }
    }
    line_ = node.line;
    return apply(node, operands);
  }

  [[gnu::noinline]] static void add_arguments(const Node& node, const Value& value, Arguments& to) {
    const auto add_named = [&](const Value& name, const Value& argument) {
      const std::string_view text = name.text().view();
      if (find_entry(to.named, name)) reject(quote(text), " is repeated");
      to.named.insert(to.named.end(), {name, argument});
    };
    if (node.form == Form::Keyword) return add_named(node.value, value);
    if (node.name == "*") {
      for (Value& element : value.elements()) to.positional.push_back(std::move(element));
    } else {
      for (const Value& pair : pairs_of(value)) add_named(pair.items()[0], pair.items()[1]);
    }
  }

  /// The other forms, on the values of their children.
  [[gnu::noinline]] static Value apply(const Node& node, Arguments& operands) {
    Values& values = operands.positional;
    if (node.form == Form::List) return Value(std::move(values));
    if (node.form == Form::Tuple) return Value(std::move(values), Kind::Tuple);
    if (node.form == Form::Dict) {
      Values entries;
      for (std::size_t i = 0; i < values.size(); i += 2) {
        set_entry(entries, values[i], values[i + 1]);
      }
      return Value(std::move(entries), Kind::Dict);
    }
    if (node.form == Form::Attribute) return get_attribute(values[0], values[1]);
    if (node.form == Form::Item) return get_item(values[0], values[1]);
    if (node.form == Form::Slice) return get_slice(values[0], values[1], values[2], values[3]);
    if (node.form == Form::Binary) return calculate(node.name, values[0], values[1]);
    const Value subject = operands.take("");
    if (node.form == Form::Filter) return filter_named(node.name)(subject, std::move(operands));
    if (node.form == Form::Test) return test_named(node.name)(subject, std::move(operands));
    if (node.form == Form::Call) {
      if (!subject.is(Kind::Function)) subject.refuse("a function");
      return operands.pass_to(subject.function());
    }
    if (node.name == "not") return Value::boolean(!subject.is_true());
    return node.name == "-" ? negate(subject) : negate(negate(subject));
  }

  Value call_macro(const Node& macro, const Scope& home, Arguments& arguments) {
    Scope scope = {&home};
    std::vector<const Node*> defaulted;
    for (const Node& parameter : std::span(macro.children).first(macro.children.size() - 1)) {
      const std::optional<Value> given = arguments.take_if_given(parameter.name);
      scope.variables[parameter.name] = given ? *given : Value::undefined(parameter.name);
      if (!given && !parameter.children.empty()) defaulted.push_back(&parameter);
    }
    for (const Node* parameter : defaulted) {
      scope.variables[parameter->name] = value_of(parameter->children[0], scope);
    }
    const int line = line_;
    Value output(capture(macro.children.back(), std::move(scope)));
    line_ = line;
    return output;
  }

  [[gnu::noinline]] void define_macro(const Node& macro, Scope& scope) {
    if (!scope.anchor) scope.anchor.emplace(scope);
    scope.variables[macro.name] =
        Value([this, &macro, home = scope.anchor->reference()](Arguments& arguments) {
          return call_macro(macro, home(), arguments);
        });
  }

  [[gnu::noinline]] Flow run_loop(const Node& node, Scope& scope, Text& out) {
    const Node& target = node.children[1];
    const auto keeps = [&](const Value& item) {
      if (node.children[2].children.empty()) return true;
      Scope inner = {&scope};
      store(target, item, inner);
      return value_of(node.children[2].children[0], inner).is_true();
    };
    Loop loop = {value_of(node.children[0], scope).elements(), keeps};
    const Anchor anchor(loop);
    const Value handle(
        [loop = anchor.reference()](Arguments& name) {
          return loop().attribute(name.take("").text().view());
        },
        Kind::Loop);
    bool has_finished_one = false;  // Jinja also runs `else` if each turn was cut short
    for (; loop.has(loop.index); ++loop.index) {
      Scope inner = {&scope};
      inner.variables["loop"] = handle;
      line_ = node.line;
      store(target, loop.kept[loop.index], inner);
      const Flow flow = run_scope(node.children[3], inner, out);
      if (flow == Flow::Break) break;
      has_finished_one |= flow == Flow::Next;
    }
    Scope inner = {&scope};
    return has_finished_one ? Flow::Next : run_scope(node.children[4], inner, out);
  }

  Flow run_scope(const Node& body, Scope& scope, Text& out) {
    for (const std::string& name : body.hidden) {
      spend(1);
      if (!scope.find(name)) scope.variables[name] = Value::undefined(name);
    }
    return run(body, scope, out);
  }

  Flow run(const Node& node, Scope& scope, Text& out) {
    const Deeper deeper(kMaxDepth);
    line_ = node.line;
    spend(1);
    const std::vector<Node>& children = node.children;
    if (node.form == Form::Output) {
      const Value value = value_of(children[0], scope);
      value.is_text() ? out.append(value.text()) : out.append(to_text(value));
    } else if (node.form == Form::If) {
      std::size_t i = 0;
      while (i + 1 < children.size() && !value_of(children[i], scope).is_true()) i += 2;
      if (i < children.size())
        return run(children[std::min(i + 1, children.size() - 1)], scope, out);
    } else if (node.form == Form::For) {
      return run_loop(node, scope, out);
    } else if (node.form == Form::Set) {
      store(children[1], value_of(children[0], scope), scope);
    } else if (node.form == Form::With) {
      Scope inner = {&scope};
      store(children[1], value_of(children[0], scope), inner);
      return run_scope(children[2], inner, out);
    } else if (node.form == Form::Macro) {
      define_macro(node, scope);
    } else if (node.form == Form::Break || node.form == Form::Continue) {
      return node.form == Form::Break ? Flow::Break : Flow::Continue;
    } else {
      for (const Node& child : children) {
        if (const Flow flow = run(child, scope, out); flow != Flow::Next) return flow;
      }
    }
    return Flow::Next;
  }

  const Variables& variables_;
  std::deque<Values> namespaces_;
  int& line_ = Budget::current().line;
};

}  // namespace

Text evaluate(const Node& root, const Variables& variables) {
  return Evaluator(variables).capture(root, {});
}

}  // namespace plait::models::jinja
