#pragma once

// A checkpoint's values, whatever its format and however they are stored: what `plait diff` and
// `plait inspect --stats` read.

#include <plait/attributes.h>
#include <plait/tensor.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace plait::io {

struct ValueEntry {
  std::string name = {};
  /// As stored: `bfloat16`, `q4_k`; a safetensors dtype that plait lacks as its file spells it.
  std::string type = {};
  Dims sizes = {};
  std::int64_t nbytes = 0;
  /// Of the values: float32 for scaled codes and for blocks. Empty if plait cannot read the type,
  /// and then the pieces are its bytes.
  std::optional<ScalarType> dtype = {};
  /// float8 or int8 codes, which are multiplied by their scales. Codes whose scales are in doubt or
  /// not finite are given as they are stored.
  bool is_scaled = false;
  /// Whether it holds the scales of such an entry.
  bool is_scale = false;
};

/// Reads safetensors, an index of shards, GGUF or .npy, in pieces that fit in the cache. It maps
/// nothing. One thread at a time may use it. Errors are as in <plait/io/safetensors.h>.
class PLAIT_API ValueReader {
 public:
  /// The elements of each piece but a tensor's last.
  static constexpr std::int64_t kPieceElements = 1 << 16;

  explicit ValueReader(const std::filesystem::path& path);
  ValueReader(ValueReader&&) noexcept;
  ValueReader& operator=(ValueReader&&) noexcept;
  ~ValueReader();

  /// In order of name. A .npy file's array is named after the file.
  const std::vector<ValueEntry>& entries() const;

  /// The piece with that number, counting in row-major order from 0; past the last, one with no
  /// elements. It has one axis, and is valid until the next call.
  Tensor piece(std::string_view name, std::int64_t number);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plait::io
