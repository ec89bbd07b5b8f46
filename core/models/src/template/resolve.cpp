#include <set>

#include "template/builtins.h"
#include "template/syntax.h"

namespace plait::models::jinja {
namespace {

/// Jinja binds names as it compiles. One that a scope sets unconditionally before it reads it, and
/// that no scope around it mentions, starts undefined, even for a macro or a loop that runs
/// earlier.
class Resolver {
 public:
  Resolver(Node& scope, const Resolver* outer) : scope_(scope), outer_(outer) {}

  void run() {
    for (Node& child : scope_.children) visit(child, false);
    for (Node* inner : inner_scopes_) Resolver(*inner, this).run();
  }

 private:
  bool mentions(const std::string& name) const {
    return names_.contains(name) || (outer_ && outer_->mentions(name));
  }

  void visit(Node& node, bool is_conditional) {
    if (node.form == Form::Scope) return inner_scopes_.push_back(&node);
    Budget::current().line = node.line;
    // In a branch, an unknown name is an error only once it is reached.
    if (node.form == Form::Filter && !is_conditional) filter_named(node.name);
    if (node.form == Form::Test && !is_conditional) test_named(node.name);
    is_conditional |= node.form == Form::If || node.form == Form::Conditional;
    const bool binds_inside = node.form == Form::For || node.form == Form::With;
    for (Node& child : node.children) {
      if (!binds_inside || &child != &node.children[1]) visit(child, is_conditional);
    }
    const bool stores = node.form == Form::Store || node.form == Form::Macro;
    if (stores && !is_conditional && !mentions(node.name)) scope_.hidden.push_back(node.name);
    if (stores || node.form == Form::Load) names_.insert(node.name);
  }

  Node& scope_;
  const Resolver* outer_;
  std::set<std::string_view> names_;
  std::vector<Node*> inner_scopes_;
};

}  // namespace

void resolve(Node& root) { Resolver(root, nullptr).run(); }

}  // namespace plait::models::jinja
