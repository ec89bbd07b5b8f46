#include <plait/utf8.h>

namespace plait {

Utf8Fault find_utf8_fault(std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size();) {
    const auto lead = static_cast<unsigned char>(bytes[at]);
    if (lead < 0x80) {
      ++at;
      continue;
    }
    if (lead < 0xC2 || lead > 0xF4) return {at, 1};
    // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
    int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    const std::size_t length = char_length(bytes[at]);
    for (std::size_t i = 1; i < length; ++i, low = 0x80, high = 0xBF) {
      if (at + i == bytes.size()) return {at, i, true};
      const auto byte = static_cast<unsigned char>(bytes[at + i]);
      if (byte < low || byte > high) return {at, i};
    }
    at += length;
  }
  return {bytes.size()};
}

}  // namespace plait
