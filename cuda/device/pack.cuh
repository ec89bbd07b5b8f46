#pragma once

// Several elements in registers, moved to and from memory by one instruction.

#include <cuda_runtime.h>
#include <plait/detail/float_format.h>
#include <plait/dispatch.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace plait::detail::gpu {

/// The widest access that a thread can make.
inline constexpr int kVectorBytes = 16;

#ifdef __CUDACC__
using VectorWord = uint4;
#else
// A host compiler would move a struct in pieces, and the simulator would count each.
__extension__ using VectorWord = unsigned __int128;
#endif

/// An opaque value of `Bytes` bytes, aligned to its size.
template <int Bytes>
using Word = std::conditional_t<
    Bytes == 1, std::uint8_t,
    std::conditional_t<
        Bytes == 2, std::uint16_t,
        std::conditional_t<Bytes == 4, std::uint32_t,
                           std::conditional_t<Bytes == 8, std::uint64_t, VectorWord>>>>;

/// Returns `visitor.operator()<Width>()` for the size of some dtype.
template <class Visitor>
auto with_width(std::int64_t width, Visitor visitor) {
  if (width == 1) return visitor.template operator()<1>();
  if (width == 2) return visitor.template operator()<2>();
  if (width == 4) return visitor.template operator()<4>();
  if (width == 8) return visitor.template operator()<8>();
  return visitor.template operator()<16>();
}

template <class T>
__device__ T load_as(const std::byte* address) {
  return *reinterpret_cast<const T*>(address);
}

template <class T>
__device__ void store_as(std::byte* address, T value) {
  *reinterpret_cast<T*>(address) = value;
}

/// How many bytes `address` lies past a multiple of `alignment`, a power of two.
__host__ __device__ inline int misalignment(const void* address, int alignment) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(address) &
                          static_cast<std::uintptr_t>(alignment - 1));
}

/// `Count` elements of `Width` bytes. Indices must be known at compile time, once loops are
/// unrolled; otherwise the pack ends up in local memory.
template <int Width, int Count>
struct Pack {
  static constexpr int kBytes = Width * Count;

  std::uint32_t words[(kBytes + 3) / 4] = {};

  /// From global memory that this kernel does not write, at a multiple of `kBytes`. Unlike a plain
  /// load, the compiler does not break this one up when only some of its bytes are used.
  __device__ static Pack load(const std::byte* address) {
    static_assert(kBytes <= kVectorBytes);
    Pack pack;
    pack.template set<kBytes>(0, __ldg(reinterpret_cast<const Word<kBytes>*>(address)));
    return pack;
  }

  __device__ void store(std::byte* address) const {
    static_assert(kBytes <= kVectorBytes);
    store_as(address, get<kBytes>(0));
  }

  /// The `index`-th element; or, given `Bytes`, the `index`-th piece of that size.
  template <int Bytes = Width>
  __device__ Word<Bytes> get(int index) const {
    if constexpr (Bytes < 4) {
      return static_cast<Word<Bytes>>(words[index * Bytes / 4] >> (index * Bytes % 4 * 8));
    } else {
      Piece<Bytes> piece;
#pragma unroll
      for (int i = 0; i < Bytes / 4; ++i) piece.words[i] = words[index * (Bytes / 4) + i];
      return bit_cast<Word<Bytes>>(piece);
    }
  }

  /// Each place may be set once.
  template <int Bytes = Width>
  __device__ void set(int index, Word<Bytes> value) {
    if constexpr (Bytes < 4) {
      words[index * Bytes / 4] |= std::uint32_t{value} << (index * Bytes % 4 * 8);
    } else {
      const auto piece = bit_cast<Piece<Bytes>>(value);
#pragma unroll
      for (int i = 0; i < Bytes / 4; ++i) words[index * (Bytes / 4) + i] = piece.words[i];
    }
  }

 private:
  template <int Bytes>
  struct Piece {
    std::uint32_t words[Bytes / 4];
  };
};

}  // namespace plait::detail::gpu
