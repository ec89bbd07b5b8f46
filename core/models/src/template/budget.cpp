#include "template/budget.h"

#include <algorithm>
#include <utility>

namespace plait::models::jinja {
namespace {

thread_local Budget* current_budget = nullptr;

}  // namespace

Budget::Budget(std::int64_t steps, std::int64_t bytes) : max_steps(steps), max_bytes(bytes) {
  current_budget = this;
}

Budget::~Budget() { current_budget = nullptr; }

Budget& Budget::current() { return *current_budget; }

void spend(std::size_t steps) {
  Budget& budget = Budget::current();
  if (std::cmp_greater(steps, std::max(budget.max_steps, budget.steps) - budget.steps)) {
    stop(ErrorCode::OutOfRange, "takes over ", budget.max_steps, " steps (max_steps)");
  }
  budget.steps += static_cast<std::int64_t>(steps);
}

Deeper::Deeper(int limit) {
  if (++Budget::current().depth > limit) refuse_depth(limit);
}

void refuse_depth(int limit) { stop(ErrorCode::OutOfRange, "nested over ", limit, " deep"); }

}  // namespace plait::models::jinja
