#pragma once

// The table from handles to objects. A call shares the objects that it looks up, so releasing a
// handle never takes one from under it.

#include <plait/c.h>
#include <plait/tensor.h>

#include <memory>
#include <string>
#include <string_view>

#include "arguments.h"

namespace plait::c {

/// What messages call a `T`. Each type that has handles gives it a value of its own.
template <class T>
extern const std::string_view kKind;
template <>
inline constexpr std::string_view kKind<std::string> = "a text";
template <>
inline constexpr std::string_view kKind<Tensor> = "a tensor";

plait_handle add_object(const std::shared_ptr<void>& object, std::string_view kind);
std::shared_ptr<void> find_object(plait_handle handle, std::string_view kind);

template <class T>
plait_handle add(std::shared_ptr<T> object) {
  return add_object(std::move(object), kKind<T>);
}

template <class T>
plait_handle add(T object) {
  return add(std::make_shared<T>(std::move(object)));
}

/// Throws `BadHandle`.
template <class T>
std::shared_ptr<T> find(plait_handle handle) {
  return std::static_pointer_cast<T>(find_object(handle, kKind<T>));
}

inline constexpr const char* kResult = "the place for the result";

/// As `guard`, for a function that gives a handle to what `make` returns. `result` is written last,
/// since it may also be an argument.
template <class Make>
plait_status give(const char* function, plait_handle* result, const Make& make) {
  plait_handle handle = 0;
  const plait_status status = guard(function, [&] {
    check_not_null(result, kResult);
    handle = add(make());
  });
  if (result != nullptr) *result = handle;
  return status;
}

}  // namespace plait::c
