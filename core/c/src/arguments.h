#pragma once

// Checked access to what a C caller passes.

#include <plait/c.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "status.h"

namespace plait::c {

void check_not_null(const void* pointer, const char* name);
void check_array(const void* data, std::uint64_t count, std::size_t width, const char* name);
void check_flags(std::uint32_t flags, std::uint32_t allowed);
void check_index(std::uint64_t index, std::size_t count);

template <class T>
T& required(T* pointer, const char* name) {
  check_not_null(pointer, name);
  return *pointer;
}

template <class T>
std::span<const T> array_of(const T* data, std::uint64_t count, const char* name) {
  check_array(data, count, sizeof(T), name);
  return {data, count};
}

std::string_view text_of(const char* data, std::uint64_t size, const char* name);
/// Up to its NUL.
std::string_view text_of(const char* text, const char* name);
void write_text(const std::string& text, const char** data, std::uint64_t* size);

Device device_of(const char* name);

/// Each struct starts with its size as the caller knows it, which may be less or more than `size`.
void read_struct(const void* theirs, void* ours, std::size_t size);
void write_struct(const void* ours, std::size_t size, void* theirs);

template <class Options>
Options read_options(const Options* given, std::uint32_t allowed_flags = 0) {
  Options options = {};
  if (given != nullptr) read_struct(given, &options, sizeof options);
  check_flags(options.flags, allowed_flags);
  return options;
}

template <class Info>
void write_info(const Info& info, Info* destination) {
  write_struct(&info, sizeof info, destination);
}

/// An option whose zero stands for the default, unless its flag is set.
template <class T>
std::optional<T> if_given(T value, std::uint32_t flag) {
  return value != 0 || flag != 0 ? std::optional(value) : std::nullopt;
}

}  // namespace plait::c
