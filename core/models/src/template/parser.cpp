#include "template/builtins.h"
#include "template/lexer.h"
#include "template/syntax.h"

namespace plait::models::jinja {
namespace {

/// The operators, from the loosest. Unlike Python's, `**` binds from the left.
constexpr std::string_view kLevels[] = {"or",  "and", "not",      "== != < <= > >= in",
                                        "+ -", "~",   "* / // %", "**"};
constexpr std::size_t kNotLevel = 2;
constexpr std::size_t kComparisonLevel = 3;

void adopt(Node& parent, Node child) {
  parent.height = std::max(parent.height, child.height + 1);
  if (parent.height > kMaxDepth) refuse_depth(kMaxDepth);
  parent.children.push_back(std::move(child));
}

/// Puts `parent` in the place of `node`, which becomes its next child.
void wrap(Node& node, Node parent) {
  adopt(parent, std::move(node));
  node = std::move(parent);
}

class Parser {
 public:
  explicit Parser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  Node run() { return statements(Form::Scope, ""); }

 private:
  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }

  const Token& next() {
    const Token& token = peek();
    line_ = token.line;
    ++at_;
    return token;
  }

  bool sees(std::string_view words, std::size_t ahead = 0) const {
    return peek(ahead).type != Token::Type::Data && is_among(peek(ahead).text, words);
  }

  bool skip(std::string_view word) { return sees(word) && (next(), true); }

  [[noreturn]] void refuse(std::string_view wanted) {
    const Token& found = next();
    malformed("expected ", wanted, ", not ",
              found.type == Token::Type::End ? "the end" : quote(found.text));
  }

  void expect(std::string_view word) {
    if (!skip(word)) refuse(word);
  }

  const std::string& name() {
    if (peek().type != Token::Type::Name) refuse("a name");
    return next().text;
  }

  Node make(Form form, const std::string& name = {}) const {
    return {.form = form, .line = line_, .name = name, .value = Value::string(name)};
  }

  Node constant(Value value) const {
    return {.form = Form::Constant, .line = line_, .value = std::move(value)};
  }

  /// Reads up to and including `end`, with commas between the elements and perhaps after them.
  void sequence(std::string_view end, const std::function<void()>& element) {
    while (!skip(end)) {
      element();
      if (!sees(end)) expect(",");
    }
  }

  /// An element, or a tuple of them if there is a comma.
  Node tuple(const std::function<Node()>& element) {
    Node node = element();
    if (sees(",")) wrap(node, make(Form::Tuple));
    while (skip(",") && !sees("}} %} )")) adopt(node, element());
    return node;
  }

  Node expressions() {
    return tuple([&] { return expression(); });
  }

  Node expression() {
    const Deeper deeper(kMaxNesting);
    Node node = binary(0);
    while (skip("if")) {
      Node choice = make(Form::Conditional);
      adopt(choice, binary(0));
      wrap(node, std::move(choice));
      adopt(node, skip("else") ? expression() : constant(Value()));
    }
    return node;
  }

  Node binary(std::size_t level) {
    if (level == std::size(kLevels)) return unary(true);
    if (level == kNotLevel && skip("not")) {
      const Deeper deeper(kMaxNesting);
      Node node = binary(level);
      wrap(node, make(Form::Unary, "not"));
      return node;
    }
    Node node = binary(level + 1);
    if (level == kComparisonLevel) {
      comparisons(node);
    } else if (level != kNotLevel) {
      while (sees(kLevels[level])) {
        wrap(node, make(Form::Binary, next().text));
        adopt(node, binary(level + 1));
      }
    }
    return node;
  }

  void comparisons(Node& node) {
    for (bool is_first = true;; is_first = false) {
      const bool is_negated = sees("in", 1) && skip("not");
      if (!sees(kLevels[kComparisonLevel])) return;
      Node operand = make(Form::Keyword, (is_negated ? "not " : "") + next().text);
      if (is_first) wrap(node, make(Form::Comparison));
      adopt(operand, binary(kComparisonLevel + 1));
      adopt(node, std::move(operand));
    }
  }

  /// A sign binds tighter than a filter: `-x | abs` is `(-x) | abs`.
  Node unary(bool takes_filters) {
    const bool has_sign = sees("+ -");
    Node node = has_sign ? make(Form::Unary, next().text) : primary();
    if (has_sign) {
      const Deeper deeper(kMaxNesting);
      adopt(node, unary(false));
    }
    postfixes(node);
    while (takes_filters && sees("| is (")) {
      if (sees("(")) {
        call(node);
      } else if (skip("is")) {
        test(node);
      } else {
        filters(node);
      }
    }
    return node;
  }

  Node primary() {
    if (peek().type == Token::Type::Literal) {
      const Value value = next().value;
      if (!value.is_text()) return constant(value);
      Text text = value.text();
      while (peek().type == Token::Type::Literal && peek().value.is_text()) {
        text.append(next().value.text());
      }
      return constant(Value(std::move(text)));
    }
    if (skip("true True")) return constant(Value::boolean(true));
    if (skip("false False")) return constant(Value::boolean(false));
    if (skip("none None")) return constant(Value::none());
    if (peek().type == Token::Type::Name) {
      Node node = make(Form::Load, name());
      if (parameters_ && is_among(node.name, "varargs kwargs caller") &&
          !has_keyword(*parameters_, node.name)) {
        unsupported("a macro's ", quote(node.name));
      }
      return node;
    }
    if (skip("(")) {
      Node node = sees(")") ? make(Form::Tuple) : expressions();
      expect(")");
      return node;
    }
    if (!sees("[ {")) refuse("an expression");
    const bool is_dict = next().text == "{";
    Node node = make(is_dict ? Form::Dict : Form::List);
    sequence(is_dict ? "}" : "]", [&] {
      adopt(node, expression());
      if (!is_dict) return;
      expect(":");
      adopt(node, expression());
    });
    return node;
  }

  void postfixes(Node& node) {
    while (sees(". [ (")) {
      if (sees("(")) {
        call(node);
      } else if (skip("[")) {
        subscript(node);
      } else {
        expect(".");
        const bool is_index = peek().value.is(Kind::Int);
        wrap(node, make(is_index ? Form::Item : Form::Attribute));
        adopt(node, constant(is_index ? next().value : Value::string(name())));
      }
    }
  }

  void subscript(Node& node) {
    const auto bound = [&] { return sees(": ]") ? constant(Value::none()) : expression(); };
    wrap(node, make(Form::Item));
    if (sees("]")) refuse("an index");
    adopt(node, bound());
    if (skip(":")) {
      node.form = Form::Slice;
      adopt(node, bound());
      adopt(node, skip(":") ? bound() : constant(Value::none()));
    }
    if (sees(",")) unsupported("a subscript with commas");
    expect("]");
  }

  static bool has_keyword(const Node& node, const std::string& name) {
    spend(node.children.size());
    return std::ranges::any_of(node.children, [&](const Node& child) {
      return child.form == Form::Keyword && child.name == name;
    });
  }

  Node keyword(const Node& call) {
    Node node = make(Form::Keyword, name());
    if (has_keyword(call, node.name)) malformed(quote(node.name), " is repeated");
    if (skip("=")) adopt(node, expression());
    return node;
  }

  void arguments(Node& node) {
    if (!skip("(")) return;
    int stage = 0;  // by position, then by name or from `*`, then from `**`
    sequence(")", [&] {
      const int kind = sees("**") ? 2 : sees("*") || sees("=", 1);
      if (kind < stage || stage == 2) refuse("the end of the arguments");
      stage = kind;
      if (sees("* **")) {
        Node spread = make(Form::Spread, next().text);
        adopt(spread, expression());
        adopt(node, std::move(spread));
      } else {
        adopt(node, kind == 1 ? keyword(node) : expression());
      }
    });
  }

  void call(Node& node) {
    wrap(node, make(Form::Call));
    arguments(node);
  }

  void filter(Node& node) {
    wrap(node, make(Form::Filter, name()));
    arguments(node);
  }

  void filters(Node& node) {
    while (skip("|")) filter(node);
  }

  void test(Node& node) {
    const bool is_negated = skip("not");
    wrap(node, make(Form::Test, name()));
    if (sees("is")) refuse("one test");
    const bool is_word = peek().type == Token::Type::Name || peek().type == Token::Type::Literal;
    if ((is_word && !sees("else or and")) || sees("[ {")) {
      Node argument = primary();
      postfixes(argument);
      adopt(node, std::move(argument));
    } else {
      arguments(node);
    }
    if (is_negated) wrap(node, make(Form::Unary, "not"));
  }

  Node targets(bool takes_members) {
    const Deeper deeper(kMaxNesting);
    return tuple([&] {
      if (skip("(")) {
        Node inner = targets(false);
        expect(")");
        return inner;
      }
      if (sees("true True false False none None") || (loop_nesting_ > 0 && sees("loop"))) {
        refuse("a name that can be set");
      }
      Node node = make(Form::Store, name());
      if (takes_members && skip(".")) {
        node.form = Form::Load;
        wrap(node, make(Form::StoreMember, name()));
      }
      return node;
    });
  }

  /// Up to the name of a tag among `ends`; with none, to the end of the source.
  Node statements(Form form, std::string_view ends) {
    const Deeper deeper(kMaxNesting);
    Node block = make(form);
    while (peek().type != Token::Type::End) {
      if (skip("{%")) {
        if (sees(ends)) return block;
        adopt(block, statement());
        expect("%}");
      } else {
        const bool is_data = !skip("{{");
        Node output = is_data ? constant(next().value) : expressions();
        wrap(output, make(Form::Output));
        adopt(block, std::move(output));
        if (!is_data) expect("}}");
      }
    }
    if (!ends.empty()) refuse(ends.substr(ends.rfind(' ') + 1));
    return block;
  }

  Node body(Form form, std::string_view ends) {
    skip(":");
    expect("%}");
    return statements(form, ends);
  }

  /// A body whose output is a value, and that `break` cannot leave.
  Node enclosed(std::string_view end) {
    const bool could_break = std::exchange(can_break_, false);
    Node scope = body(Form::Scope, end);
    can_break_ = could_break;
    next();
    return scope;
  }

  /// The output of a body, through the filters that its tag names.
  Node capture(std::string_view end, bool starts_with_filter) {
    Node node = make(Form::Capture);
    if (starts_with_filter) filter(node);
    filters(node);
    Node scope = enclosed(end);
    node.height += scope.height + 1;
    Node* innermost = &node;
    while (innermost->form == Form::Filter) innermost = innermost->children.data();
    adopt(*innermost, std::move(scope));
    return node;
  }

  Node statement() {
    const std::string& tag = name();
    if (tag == "if") return if_statement();
    if (tag == "for") return for_statement();
    if (tag == "set") return set_statement();
    if (tag == "with") return with_statement();
    if (tag == "macro") return macro_statement();
    if (tag == "break" || tag == "continue") {
      if (loop_nesting_ == 0) malformed(tag, " is outside a loop");
      if (!can_break_) unsupported(tag, " outside the body of its loop");
      return make(tag == "break" ? Form::Break : Form::Continue);
    }
    if (tag == "generation" || tag == "filter") {
      Node node = capture("end" + tag, tag == "filter");
      wrap(node, make(Form::Output));
      return node;
    }
    if (tag.starts_with("end") || is_among(tag, "else elif")) malformed("unexpected ", quote(tag));
    unsupported("the tag ", quote(tag));
  }

  Node condition() {
    return tuple([&] { return binary(0); });
  }

  Node if_statement() {
    Node node = make(Form::If);
    do {
      adopt(node, condition());
      adopt(node, body(Form::Block, "elif else endif"));
    } while (skip("elif"));
    if (skip("else")) adopt(node, body(Form::Block, "endif"));
    next();
    return node;
  }

  Node for_statement() {
    Node node = make(Form::For);
    ++loop_nesting_;
    Node target = targets(false);
    expect("in");
    adopt(node, condition());
    adopt(node, std::move(target));
    Node filter = make(Form::Scope);
    if (skip("if")) adopt(filter, expression());
    adopt(node, std::move(filter));
    if (sees("recursive")) unsupported("a recursive loop");
    const bool could_break = std::exchange(can_break_, true);
    adopt(node, body(Form::Scope, "else endfor"));
    can_break_ = could_break;
    --loop_nesting_;
    adopt(node, skip("else") ? body(Form::Scope, "endfor") : make(Form::Scope));
    next();
    return node;
  }

  Node set_statement() {
    Node node = make(Form::Set);
    Node target = targets(true);
    adopt(node, skip("=") ? expressions() : capture("endset", false));
    adopt(node, std::move(target));
    return node;
  }

  Node with_statement() {
    Node node = make(Form::With);
    Node values = make(Form::Tuple);
    Node names = make(Form::Tuple);
    while (!sees("%}")) {
      if (!names.children.empty()) expect(",");
      adopt(names, targets(false));
      expect("=");
      adopt(values, expression());
    }
    adopt(node, std::move(values));
    adopt(node, std::move(names));
    adopt(node, body(Form::Scope, "endwith"));
    next();
    return node;
  }

  Node macro_statement() {
    Node node = make(Form::Macro, name());
    expect("(");
    sequence(")", [&] {
      const bool needs_default = !node.children.empty() && !node.children.back().children.empty();
      if (needs_default && !sees("=", 1)) refuse("a parameter with a default");
      adopt(node, keyword(node));
    });
    const Node* outer = std::exchange(parameters_, &node);
    adopt(node, enclosed("endmacro"));
    parameters_ = outer;
    return node;
  }

  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int& line_ = Budget::current().line;
  int loop_nesting_ = 0;
  bool can_break_ = false;
  /// The macro that is being read.
  const Node* parameters_ = nullptr;
};

}  // namespace

Node parse(std::string_view source) { return Parser(lex(source)).run(); }

}  // namespace plait::models::jinja
