#include "cancellation.h"

#include <atomic>

#include "handles.h"

namespace plait::c {

struct CancellationFlag final : Cancellation {
  bool is_requested() override { return is_set; }

  std::atomic<bool> is_set = false;
};

template <>
inline constexpr std::string_view kKind<CancellationFlag> = "a cancellation";

CallContext::CallContext(plait_cancellation handle) {
  if (handle == 0) return;
  kept_ = find<CancellationFlag>(handle);
  cancellation = kept_.get();
  throw_if_cancelled();
}

}  // namespace plait::c

using namespace plait::c;

plait_status plait_cancellation_create(plait_cancellation* cancellation) {
  return give(__func__, cancellation, [] { return std::make_shared<CancellationFlag>(); });
}

plait_status plait_cancel(plait_cancellation cancellation) {
  return guard(__func__, [&] { find<CancellationFlag>(cancellation)->is_set = true; });
}
