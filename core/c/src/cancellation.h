#pragma once

#include <plait/c.h>
#include <plait/context.h>

#include <memory>

namespace plait::c {

/// The context of one call, which keeps that call's cancellation alive.
class CallContext : public Context {
 public:
  /// 0 is none. Throws if it has been cancelled already, so that a short call fails as a long one.
  explicit CallContext(plait_cancellation handle);

 private:
  std::shared_ptr<Cancellation> kept_;
};

}  // namespace plait::c
