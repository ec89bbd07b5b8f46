#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cpu/copy/kernels.h"
#include "cpu/copy/tiling.h"
#include "cpu/runtime/cursor.h"

namespace plait::cpu {

/// The offsets of a tile's rows from its first. The last is repeated to the end of a block.
class RowTable {
 public:
  explicit RowTable(std::byte* memory) : offsets_(reinterpret_cast<std::int64_t*>(memory)) {}

  /// Does nothing more than move `start` if the offsets are the same as last time.
  void set(const Walk& walk, std::int64_t first, std::int64_t rows, std::int64_t cell_bytes) {
    Cursor cursor(walk, first);
    start_ = cursor.offset();
    even_ = cursor.left() >= rows;
    const std::int64_t key = even_ ? kEvenlySpaced : first;
    if (key == key_ && rows == rows_ && walk[0].stride == pitch_) return;
    key_ = key;
    pitch_ = walk[0].stride;
    rows_ = rows;
    highest_ = 0;
    const std::int64_t pitch = pitch_;
    for (std::int64_t done = 0, count = 0; done < rows; done += count) {
      count = std::min(rows - done, cursor.left());
      const std::int64_t offset = cursor.offset() - start_;
      for (std::int64_t i = 0; i < count; ++i) offsets_[done + i] = offset + i * pitch;
      highest_ = std::max({highest_, offset, offset + (count - 1) * pitch});
      cursor.advance(count);
    }
    std::fill_n(offsets_ + rows, ceil_div(kTransposeBlockBytes, cell_bytes), offsets_[rows - 1]);
  }

  const std::int64_t* offsets() const { return offsets_; }
  std::int64_t start() const { return start_; }
  std::int64_t highest() const { return highest_; }
  bool is_even() const { return even_; }
  bool is_packed(std::int64_t row_bytes) const { return even_ && pitch_ == row_bytes; }

 private:
  static constexpr std::int64_t kEvenlySpaced = -1;

  std::int64_t* offsets_;
  std::int64_t start_ = 0;
  std::int64_t highest_ = 0;
  std::int64_t key_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t pitch_ = 0;
  bool even_ = false;
};

}  // namespace plait::cpu
