#pragma once

#include <plait/attributes.h>
#include <plait/dims.h>

#include <cassert>
#include <concepts>
#include <cstdint>
#include <type_traits>

namespace plait {
namespace detail {

[[noreturn]] PLAIT_API void throw_bad_index(const std::int64_t* index, const std::int64_t* sizes,
                                            int rank);

}  // namespace detail

/// Typed access to the elements of a tensor of rank `N`; `T` is const for reading. It is trivially
/// copyable and owns nothing, so the tensor must outlive it.
template <class T, int N>
class Accessor {
  static_assert(N >= 0 && N <= kMaxRank);
  static constexpr int kSlots = N > 0 ? N : 1;  // NOLINT(bugprone-branch-clone)

 public:
  using element_type = T;

  /// `{i, j}`, of any integer types.
  struct Index {
    template <detail::Integer... Int>
    PLAIT_HOST_DEVICE constexpr Index(Int... i) : values{static_cast<std::int64_t>(i)...} {
      static_assert(sizeof...(Int) == N, "give one index for each axis");
    }

    std::int64_t values[kSlots];
  };

  /// Copies `N` sizes and `N` strides, in elements, and checks nothing.
  PLAIT_HOST_DEVICE Accessor(T* data, const std::int64_t* sizes, const std::int64_t* strides)
      : data_(data) {
    for (int d = 0; d < N; ++d) {
      sizes_[d] = sizes[d];
      strides_[d] = strides[d];
    }
  }

  /// To one for reading. A template, or nvcc warns of a conversion to itself when `T` is const.
  template <std::same_as<const T> Const>
  PLAIT_HOST_DEVICE operator Accessor<Const, N>() const {
    return {data_, sizes_, strides_};
  }

  /// Unchecked, but for an assertion.
  template <detail::Integer... Int>
  PLAIT_HOST_DEVICE T& operator()(Int... i) const {
    assert(contains(Index(i...)));
    return data_[offset(Index(i...))];
  }

  /// For rank 1.
  PLAIT_HOST_DEVICE T& operator[](std::int64_t i) const { return (*this)(i); }

  /// Throws `ErrorCode::OutOfRange` unless each index is in [0, size). For the host only.
  template <detail::Integer... Int>
  T& at(Int... i) const {
    const Index index(i...);
    if (!contains(index)) detail::throw_bad_index(index.values, sizes_, N);
    return data_[offset(index)];
  }

  /// Null unless each index is in [0, size).
  PLAIT_HOST_DEVICE T* get(const Index& index) const {
    return contains(index) ? data_ + offset(index) : nullptr;
  }

  PLAIT_HOST_DEVICE T* data() const { return data_; }
  PLAIT_HOST_DEVICE static constexpr int dim() { return N; }
  /// A negative `d` counts from the end. Unchecked, as is `stride`.
  PLAIT_HOST_DEVICE std::int64_t size(int d) const { return sizes_[d < 0 ? d + N : d]; }
  PLAIT_HOST_DEVICE std::int64_t stride(int d) const { return strides_[d < 0 ? d + N : d]; }

 private:
  PLAIT_HOST_DEVICE bool contains(const Index& index) const {
    for (int d = 0; d < N; ++d) {
      if (index.values[d] < 0 || index.values[d] >= sizes_[d]) return false;
    }
    return true;
  }

  // Recursion, where a loop would stay rolled at -O2.
  template <int D = 0>
  PLAIT_HOST_DEVICE std::int64_t offset(const Index& index) const {
    if constexpr (D == N) {
      return 0;
    } else {
      return index.values[D] * strides_[D] + offset<D + 1>(index);
    }
  }

  T* data_;
  std::int64_t sizes_[kSlots] = {};
  std::int64_t strides_[kSlots] = {};
};

}  // namespace plait
