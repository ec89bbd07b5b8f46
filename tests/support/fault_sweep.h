#pragma once

// Failing each allocation in turn: once alone, and once with all that follow it.

#include <plait/device.h>

#include <functional>
#include <string>

namespace plait::test {

/// Runs the operations of fault_operations.cpp. Each must give its usual result, or else throw
/// OutOfMemory, change nothing and work when it is called again; and it must leak nothing. Prints
/// how many faults there were, and returns what went wrong.
std::string fail_each_allocation(Device device);

/// For what plait sets up at first use, in a process that has not used it. `calls` returns whether
/// its result is right, and runs in a child for each fault. Exits with 0 if all was well.
[[noreturn]] void fail_each_first_allocation(const std::function<bool()>& calls);

}  // namespace plait::test
