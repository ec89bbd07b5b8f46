#include "core/src/base/message.h"

#include <plait/utf8.h>

namespace plait {
namespace {

// Long enough for any real path or tensor name.
constexpr std::size_t kMaxQuoted = 400;

/// The length of the character that `text` starts with; 0 if it is invalid or must be escaped.
std::size_t printable_prefix(std::string_view text) {
  if (first_char_length(text) == 0) return 0;
  std::size_t length = 0;
  const char32_t c = next_char(text, length);
  const bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
  const bool breaks_or_reorders = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
  return control || breaks_or_reorders ? 0 : length;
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
