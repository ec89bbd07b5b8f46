#include <plait/context.h>
#include <plait/error.h>

namespace plait {

void Context::throw_if_cancelled() const {
  if (cancellation != nullptr && cancellation->is_requested()) {
    throw Error(ErrorCode::Cancelled, "the call was cancelled");
  }
}

}  // namespace plait
