#pragma once

// One element of any numeric dtype, read or written as a compute type. The dtype is a run-time
// value: every thread takes the same case, and one kernel serves all the mixes.

#include <plait/convert.h>

#include "core/src/backend/rows.h"
#include "cuda/device/pack.cuh"

namespace plait::detail::gpu {

/// Any byte but 0 is true.
template <class T>
__device__ T load_element(const std::byte* address) {
  if constexpr (std::is_same_v<T, bool>) {
    return *address != std::byte{0};
  } else {
    return load_as<T>(address);
  }
}

/// These two are not inlined, as they are long.
template <class T>
__device__ __attribute__((noinline)) T load_converted(const std::byte* src, ScalarType from) {
  switch (from) {
#define PLAIT_ROW(enumerator, constant, From, ...)                                \
  case constant:                                                                  \
    if constexpr (!CodeElement<From>) return convert<T>(load_element<From>(src)); \
    break;
    PLAIT_FOR_EACH_SCALAR_TYPE(PLAIT_ROW)  // NOLINT(bugprone-branch-clone)
#undef PLAIT_ROW
  }
  return T();
}

template <class Exact>
__device__ __attribute__((noinline)) void store_converted(std::byte* dst, ScalarType to,
                                                          Exact value) {
  switch (to) {
#define PLAIT_ROW(enumerator, constant, T, ...)                      \
  case constant:                                                     \
    if constexpr (!CodeElement<T>) store_as(dst, convert<T>(value)); \
    break;
    PLAIT_FOR_EACH_SCALAR_TYPE(PLAIT_ROW)  // NOLINT(bugprone-branch-clone)
#undef PLAIT_ROW
  }
}

/// Passes a number on in one of a few types that hold it exactly.
template <class From>
__device__ void store_widened(std::byte* dst, ScalarType to, From value) {
  if constexpr (SmallFloatElement<From>) {
    store_converted(dst, to, static_cast<float>(value));
  } else if constexpr (std::is_integral_v<From> && !std::is_same_v<From, std::uint64_t>) {
    store_converted(dst, to, static_cast<std::int64_t>(value));
  } else {
    store_converted(dst, to, value);
  }
}

template <class T>
__device__ T read_as(const Row& row, std::int64_t index) {
  const std::byte* const address = row.from(index).data;
  return row.dtype == scalar_type_of<T> ? load_element<T>(address)
                                        : load_converted<T>(address, row.dtype);
}

template <class T>
__device__ void write_from(const Row& row, std::int64_t index, T value) {
  if (row.dtype == scalar_type_of<T>) return store_as(row.from(index).data, value);
  store_widened(row.from(index).data, row.dtype, value);
}

}  // namespace plait::detail::gpu
