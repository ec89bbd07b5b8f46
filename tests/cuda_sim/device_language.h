// CUDA's device language for a host compiler: included ahead of every .cu file in a simulator
// build.
#pragma once

// Blocks run one at a time, so one static variable serves as each block's shared memory.
// AddressSanitizer guards it only if the kernel is in an anonymous namespace.
#define __shared__ static
#define __launch_bounds__(...)
#define __grid_constant__

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace cuda_sim {

struct Position {
  uint3 thread;
  uint3 block;
  dim3 block_size;
  dim3 grid_size;
};
extern Position position;

/// Suspends the calling thread until the rest of its block has reached `line` or returned.
void block_barrier(int line);
/// Offers `value` to the lanes in `mask` and returns what `source_lane` offered.
std::uint64_t warp_exchange(unsigned mask, std::uint64_t value, int source_lane);
void warp_barrier(unsigned mask);
int lane();

/// The block's dynamic shared memory.
alignas(16) extern std::byte dynamic_shared[];

/// Of 16 bytes. It is made only when its thread waits for it, so a missing wait always shows.
struct AsyncCopy {
  void* to;
  const void* from;
};
void start_copy(AsyncCopy copy);
void commit_copies();
/// One that is not in the `spared` newest groups; or nulls.
AsyncCopy take_copy(std::size_t spared);

template <class T>
T shuffle(unsigned mask, T value, int source_lane) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= sizeof(std::uint64_t));
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  bits = warp_exchange(mask, bits, source_lane);
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

// Threads switch only at barriers and shuffles, so a plain update is atomic. It is hidden from the
// race checker, which would take it for a race.
template <class T, class Update>
[[gnu::no_sanitize_thread]] T atomic_update(T* address, Update update) {
  const T old = *address;
  *address = update(old);
  return old;
}

}  // namespace cuda_sim

static const uint3& threadIdx = cuda_sim::position.thread;
static const uint3& blockIdx = cuda_sim::position.block;
static const dim3& blockDim = cuda_sim::position.block_size;
static const dim3& gridDim = cuda_sim::position.grid_size;
inline constexpr int warpSize = 32;

[[noreturn]] inline void __trap() { __builtin_trap(); }

inline void __syncthreads(int line = __builtin_LINE()) { cuda_sim::block_barrier(line); }

inline void __syncwarp(unsigned mask = ~0U) { cuda_sim::warp_barrier(mask); }

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return cuda_sim::shuffle(mask, value, cuda_sim::lane() / width * width + (source & (width - 1)));
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = warpSize) {
  const int lane = cuda_sim::lane();
  const int source = lane ^ lane_mask;
  return cuda_sim::shuffle(mask, value, source / width > lane / width ? lane : source);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const int lane = cuda_sim::lane();
  const int source = lane + static_cast<int>(delta);
  return cuda_sim::shuffle(mask, value, source / width > lane / width ? lane : source);
}

template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return cuda_sim::atomic_update(address, [=](T old) { return old + value; });
}

template <class T>
T atomicMin(T* address, std::type_identity_t<T> value) {
  return cuda_sim::atomic_update(address, [=](T old) { return value < old ? value : old; });
}

template <class T>
T atomicMax(T* address, std::type_identity_t<T> value) {
  return cuda_sim::atomic_update(address, [=](T old) { return value > old ? value : old; });
}

template <class T>
T atomicOr(T* address, std::type_identity_t<T> value) {
  return cuda_sim::atomic_update(address, [=](T old) { return old | value; });
}

template <class T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  return cuda_sim::atomic_update(address, [=](T) { return value; });
}

template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return cuda_sim::atomic_update(address, [=](T old) { return old == expected ? value : old; });
}

template <class T>
T __ldg(const T* address) {
  return *address;
}

inline void __pipeline_memcpy_async(void* to, const void* from, std::size_t bytes) {
  if (bytes != 16) __trap();
  cuda_sim::start_copy({to, from});
}

inline void __pipeline_commit() { cuda_sim::commit_copies(); }

inline void __pipeline_wait_prior(std::size_t spared) {
  __extension__ using Vector = unsigned __int128;
  for (auto copy = cuda_sim::take_copy(spared); copy.to; copy = cuda_sim::take_copy(spared)) {
    *static_cast<Vector*>(copy.to) = *static_cast<const Vector*>(copy.from);
  }
}

inline int __dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) {
    sum += static_cast<std::int8_t>(a >> shift) * static_cast<std::int8_t>(b >> shift);
  }
  return sum;
}

inline unsigned __umulhi(unsigned a, unsigned b) {
  return static_cast<unsigned>(std::uint64_t{a} * b >> 32);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) {
    result |= static_cast<unsigned>(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  }
  return result;
}

inline void sincospif(float half_turns, float* sine, float* cosine) {
  *sine = static_cast<float>(std::sin(M_PI * half_turns));
  *cosine = static_cast<float>(std::cos(M_PI * half_turns));
}

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
