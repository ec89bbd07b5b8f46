#pragma once

// What `diff` and `inspect --stats` share: going through tensors' values, and printing them.

#include <plait/io/values.h>

#include <functional>
#include <limits>
#include <span>

#include "tools/cli/progress.h"

namespace plait::cli {

/// Holds every value of every dtype, and the square of any.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

/// A model folder's weights; any other path as it is.
std::filesystem::path checkpoint_file(const std::filesystem::path& path);

struct StoredTensor {
  io::ValueReader* reader = nullptr;
  const io::ValueEntry* entry = nullptr;
};

/// Goes through tensors, and shows how far it has come.
class Walk {
 public:
  /// Given the same piece of each tensor, it says whether to go on.
  using Visitor = std::function<bool(std::span<const Tensor>)>;

  /// Of the tensors that will come first in a visit.
  explicit Walk(std::int64_t total_bytes) : total_bytes_(total_bytes) {}

  /// False if the visitor stopped it; the tensors then count as still to come.
  bool visit(std::initializer_list<StoredTensor> tensors, const Visitor& visitor);

 private:
  Progress progress_;
  std::int64_t total_bytes_;
  std::int64_t done_bytes_ = 0;
};

/// Whether float32 holds each of its values.
bool fits_float(ScalarType dtype);
/// A complex number gives its two parts.
std::vector<Exact> exact_values(const Tensor& piece);

/// For people: four digits, or all those of an integer that `is_integer`.
std::string format_value(Exact value, bool is_integer = false);
/// For JSON: an integer in full, any other number as the nearest double, and null if not finite.
std::string json_number(Exact value);

}  // namespace plait::cli
