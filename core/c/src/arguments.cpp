#include "arguments.h"

#include <algorithm>
#include <cstring>

namespace plait::c {
namespace {

std::size_t struct_size_of(const void* theirs) {
  // No struct will grow so far, so a larger size was never set, and must not be acted on.
  constexpr std::uint32_t kMostBytes = 1024;
  // No struct has padding, and no field straddles such a boundary.
  constexpr std::uint32_t kStep = 8;
  std::uint32_t size = 0;
  std::memcpy(&size, theirs, sizeof size);
  if (size == 0 || size % kStep != 0 || size > kMostBytes) {
    refuse(ErrorCode::InvalidArgument, "struct_size is ", size,
           "; fill the struct with zeros, and set struct_size to its sizeof");
  }
  return size;
}

}  // namespace

void check_not_null(const void* pointer, const char* name) {
  if (pointer == nullptr) refuse(ErrorCode::InvalidArgument, name, " is NULL");
}

void check_array(const void* data, std::uint64_t count, std::size_t width, const char* name) {
  if (count > 0) check_not_null(data, name);
  if (count > PTRDIFF_MAX / width) {
    refuse(ErrorCode::InvalidArgument, name, " cannot have ", count,
           " elements; was the count negative?");
  }
}

void check_flags(std::uint32_t flags, std::uint32_t allowed) {
  if ((flags & ~allowed) == 0) return;
  refuse(ErrorCode::Unsupported, "the flags ", flags & ~allowed,
         " are for another function, or a later libplait_c");
}

void check_index(std::uint64_t index, std::size_t count) {
  if (index < count) return;
  refuse(ErrorCode::OutOfRange, "the index is ", index, ", but the count is ", count);
}

std::string_view text_of(const char* data, std::uint64_t size, const char* name) {
  check_array(data, size, 1, name);
  return {size == 0 ? "" : data, size};
}

std::string_view text_of(const char* text, const char* name) { return &required(text, name); }

void write_text(const std::string& text, const char** data, std::uint64_t* size) {
  required(data, "the place for the text") = text.c_str();
  if (size != nullptr) *size = text.size();
}

Device device_of(const char* name) { return name == nullptr ? Device::cpu() : parse_device(name); }

void read_struct(const void* theirs, void* ours, std::size_t size) {
  const std::span bytes(static_cast<const char*>(theirs), struct_size_of(theirs));
  for (std::size_t at = size; at < bytes.size(); ++at) {
    if (bytes[at] == 0) continue;
    refuse(ErrorCode::Unsupported, "the option at byte ", at, " is set, but this libplait_c knows ",
           size, " bytes of them; use a later one, or leave it 0");
  }
  std::memcpy(ours, theirs, std::min(size, bytes.size()));
}

void write_struct(const void* ours, std::size_t size, void* theirs) {
  check_not_null(theirs, "info");
  const std::size_t their_size = struct_size_of(theirs);
  constexpr std::size_t kKept = sizeof(std::uint32_t);
  char* const fields = static_cast<char*>(theirs) + kKept;
  std::memset(fields, 0, their_size - kKept);
  std::memcpy(fields, static_cast<const char*>(ours) + kKept, std::min(size, their_size) - kKept);
}

}  // namespace plait::c
