#include "core/src/base/message.h"

#include <bit>
#include <cstdint>

namespace plait {
namespace {

// Long enough for any real path or tensor name.
constexpr std::size_t kMaxQuoted = 400;

bool is_shown_as_is(std::uint32_t c) {
  const bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
  const bool breaks_or_reorders = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
  const bool surrogate = c >= 0xd800 && c < 0xe000;
  return !control && !breaks_or_reorders && !surrogate && c <= 0x10ffff;
}

/// The length of the character that `text` starts with; 0 if it is invalid or must be escaped.
std::size_t printable_prefix(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return is_shown_as_is(lead) ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  std::uint32_t c = lead & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0) != 0x80) return 0;
    c = c << 6 | (next & 0x3fU);
  }
  constexpr std::uint32_t kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
  return c >= kSmallest[length] && is_shown_as_is(c) ? length : 0;
}

constexpr const char* kHeapExhausted = "the heap is exhausted; free some memory";

// Copying an exception takes nothing from the heap. Never destroyed, as tensors outlive `main`.
const Error& spare_error() {
  static const auto* const error =
      new Error(ErrorCode::OutOfMemory, join_text("allocate: ", kHeapExhausted));
  return *error;
}
[[maybe_unused]] const Error& made_while_there_is_memory = spare_error();

}  // namespace

std::string detail::join_parts(std::initializer_list<MessagePart> parts) {
  std::string message;
  for (const MessagePart& part : parts) part.append_to(message);
  return message;
}

void detail::throw_error(ErrorCode code, const char* operation,
                         std::initializer_list<MessagePart> parts) {
  throw Error(code, join_text(operation, ": ", join_parts(parts)));
}

void detail::throw_heap_exhausted(const char* operation) try {
  fail(ErrorCode::OutOfMemory, operation, kHeapExhausted);
} catch (const std::bad_alloc&) {
  throw Error(spare_error());
}

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty() && quoted.size() < kMaxQuoted) {
    const std::size_t length = printable_prefix(text);
    if (length == 0) {
      constexpr std::string_view kHex = "0123456789abcdef";
      const auto byte = static_cast<unsigned char>(text[0]);
      quoted += {'\\', 'x', kHex[byte >> 4], kHex[byte & 15]};
    } else {
      if (text[0] == '"' || text[0] == '\\') quoted += '\\';
      quoted += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return quoted + (text.empty() ? "\"" : "\"...");
}

}  // namespace plait
