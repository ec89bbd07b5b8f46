#pragma once

// <plait/message.h>, and the errors that only the library throws.

#include <plait/message.h>

#include <new>

namespace plait::detail {

using plait::fail;
using plait::join_text;
using plait::quote;

/// Throws `ErrorCode::OutOfMemory` in place of a `std::bad_alloc`, which whatever uses the heap
/// catches. With no room even for the message, that lacks the operation.
[[noreturn, gnu::cold]] void throw_heap_exhausted(const char* operation);

}  // namespace plait::detail
