#include "tests/fuzz/target.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>

#include "tests/support/view_check.h"

namespace plait::test::fuzz {

std::uint64_t Choices::take(int bytes) {
  std::uint64_t value = 0;
  rest_.remove_prefix(rest_.copy(reinterpret_cast<char*>(&value), bytes));
  return value;
}

std::int64_t Choices::between(std::int64_t low, std::int64_t high) {
  const auto span = static_cast<std::uint64_t>(high - low);
  const int bytes = static_cast<int>(std::bit_width(span) + 7) / 8;
  return low + static_cast<std::int64_t>(take(bytes) % (span + 1));
}

std::int64_t Choices::mostly(std::int64_t low, std::int64_t high) {
  if (!one_in(32)) return between(low, high);
  if (one_in(2)) return static_cast<std::int64_t>(take(8));
  const std::uint64_t power = std::uint64_t{1} << between(0, 63);
  const std::uint64_t near = power + between(-2, 2);
  return static_cast<std::int64_t>(one_in(2) ? 0 - near : near);
}

void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(std::string("broken promise: ") + promise);
}

bool succeeds(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    require(message.find(": ") != std::string_view::npos && message.size() < 4000 &&
                std::none_of(message.begin(), message.end(),
                             [](unsigned char c) { return c < ' ' || c == 0x7f; }),
            "a message names its operation, and is one printable line");
    return false;
  }
}

std::string noise(std::size_t size, std::uint64_t seed) {
  std::vector<std::uint64_t> words(size / 8 + 1);
  std::generate(words.begin(), words.end(), Random(seed));
  return bytes_of(words).substr(0, size);
}

std::vector<std::string> noise_seeds() {
  std::vector<std::string> seeds(32);
  for (std::size_t i = 0; i < seeds.size(); ++i) seeds[i] = noise(160, i);
  return seeds;
}

std::string gather(const Tensor& tensor) {
  std::string bytes(tensor.nbytes(), '\0');
  if (bytes.empty()) return bytes;
  const std::int64_t width = tensor.element_size();
  const auto* first = static_cast<const char*>(tensor.data_ptr());
  char* out = bytes.data();
  for (const std::int64_t offset : element_offsets(tensor.sizes(), tensor.strides())) {
    out = std::copy_n(first + offset * width, width, out);
  }
  return bytes;
}

}  // namespace plait::test::fuzz
