#pragma once

#include <cstddef>
#include <cstdint>

#include "core/src/copy/plan.h"
#include "cuda/device/indexing.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/device/pack.cuh"

namespace plait::detail::gpu {

/// A piece of a row whose place in the destination is aligned to the size of a pack.
struct RowPack {
  Offsets<std::int64_t> row;
  /// Its first element's index in the row; negative if the row starts inside it.
  int first;
};

/// Cuts the rows of a plan, whose last axis has stride 1 in the destination, into packs of `count`
/// elements. Each row may start at a different alignment, so its first and last pack may be
/// partial.
class RowPacks {
 public:
  template <class Plan>
  RowPacks(const Plan& plan, int count)
      : rows_(plan), dst_(plan.data[kDst]), length_(static_cast<int>(plan.inner().size)) {
    rows_.add_all(plan.axes, plan.rank - 1);
    const std::int64_t dst_width = element_size(plan.dtypes[kDst]);
    std::int64_t head =
        misalignment(plan.data[kDst], count * static_cast<int>(dst_width)) / dst_width;
    for (int d = 0; d < plan.rank - 1; ++d) {
      if (plan.axes[d].strides[kDst] % count != 0) head = count - 1;
    }
    const std::uint32_t per_row = ceil_div(head + length_, count);
    per_row_ = Divisor(per_row);
    total_ = per_row * rows_.count();
  }

  __host__ __device__ std::uint32_t total() const { return total_; }
  __device__ std::byte* dst() const { return dst_; }
  __device__ int length() const { return length_; }

  /// A pack numbered `total()` or more lies wholly past the end of a row.
  template <int DstWidth, int Count>
  __device__ RowPack locate(std::uint32_t number) const {
    if (number >= total_) return {{}, length_};
    const auto in_row = static_cast<int>(per_row_.split(number));
    const Offsets<std::int64_t> row = rows_(number);
    return {row, in_row * Count - misalignment(dst_ + row[kDst], DstWidth * Count) / DstWidth};
  }

  __device__ bool is_whole(const RowPack& pack, int count) const {
    return pack.first >= 0 && pack.first + count <= length_;
  }

  /// Calls `visit` with the index in its row of each element that the pack covers.
  template <class Visit>
  __device__ void for_each_element(const RowPack& pack, int count, Visit visit) const {
    const int end = pack.first + count < length_ ? pack.first + count : length_;
#pragma unroll 1
    for (int i = pack.first > 0 ? pack.first : 0; i < end; ++i) visit(std::int64_t{i});
  }

 private:
  Indexer<> rows_;
  std::byte* dst_;
  int length_;
  Divisor per_row_;
  std::uint32_t total_;
};

}  // namespace plait::detail::gpu
