#pragma once

#include <plait/context.h>
#include <plait/message.h>

namespace plait::models {

/// For the steps between operations, which are each too short to ask for themselves.
inline void check_cancelled(const char* operation, const Context& context) {
  if (context.cancellation != nullptr && context.cancellation->is_requested()) {
    fail(ErrorCode::Cancelled, operation, "cancelled");
  }
}

}  // namespace plait::models
