#pragma once

// A fuzz target takes any bytes, and throws if the library breaks a promise on them.

#include <plait/plait.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tests/core/io/raw_files.h"

namespace plait::test::fuzz {

/// Turns the input into decisions. Once it runs out, each is the lowest that is allowed.
class Choices {
 public:
  explicit Choices(std::string_view bytes) : rest_(bytes) {}

  /// From `low` to `high`, both included.
  std::int64_t between(std::int64_t low, std::int64_t high);
  /// The same, but now and then any number at all, the edges of int64 above others.
  std::int64_t mostly(std::int64_t low, std::int64_t high);
  bool one_in(std::int64_t count) { return between(1, count) == count; }
  template <class List>
  auto among(const List& list) {
    return list[between(0, std::ssize(list) - 1)];
  }

  std::string_view rest() const { return rest_; }

 private:
  std::uint64_t take(int bytes);

  std::string_view rest_;
};

struct Target {
  std::string_view name;
  void (*run)(Choices& choices);
  std::vector<std::string> (*seeds)();
};

extern const Target kChatTemplate, kDlpack, kGguf, kNames, kNpy, kOnnx, kSafetensors, kTokenizer,
    kViews;
constexpr const Target* kTargets[] = {
#ifdef PLAIT_WITH_MODELS
    &kChatTemplate, &kTokenizer,
#endif
#ifdef PLAIT_WITH_ONNX
    &kOnnx,
#endif
    &kDlpack,       &kGguf,      &kNames, &kNpy, &kSafetensors, &kViews};

/// Throws `std::logic_error` unless the promise `holds`.
void require(bool holds, const char* promise);

/// Runs `action`; false if it throws an `Error`, whose message must be one printable line.
bool succeeds(const std::function<void()>& action);

/// Seeded noise, for a buffer or for a target that takes its whole input as decisions.
std::string noise(std::size_t size, std::uint64_t seed);
std::vector<std::string> noise_seeds();

/// The elements in row-major order, gathered one by one.
std::string gather(const Tensor& tensor);

/// Lasts as long as the process.
struct Folder : ScratchFiles {
  using ScratchFiles::contents;
  using ScratchFiles::path;
  using ScratchFiles::write;
};

}  // namespace plait::test::fuzz
