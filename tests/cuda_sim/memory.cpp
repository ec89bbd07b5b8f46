// Device and pinned memory. A device's memory is mapped only while that device's work runs, so the
// host, or a kernel on the other device, faults when it touches it.
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "tests/cuda_sim/machine.h"

namespace cuda_sim {
namespace {

// Addresses are never used twice, so a stale pointer always faults.
constexpr std::size_t kAddressRange = std::size_t{256} << 30;
// The gap after each block; also a multiple of every page size.
constexpr std::size_t kGap = 64 << 10;
// cudaMalloc promises no more alignment than this, so blocks get no more.
constexpr std::size_t kAlignment = 256;
// Fresh memory holds this byte, not zero, as far as it is cheap to write it.
constexpr int kGarbage = 0xCD;
constexpr std::size_t kGarbageBytes = 2 << 20;
constexpr int kHost = -1;

struct Block {
  std::size_t bytes;
  int device;  // kHost if pinned.
};

struct Mark {
  const void* pointer;
  std::size_t bytes;
  bool in_use;
};

char* map_pages(void* where, std::size_t bytes, int protection) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (where ? MAP_FIXED : 0);
  void* pages = mmap(where, bytes, protection, flags, -1, 0);
  if (pages == MAP_FAILED) fail("the host has no address space left");
  return static_cast<char*>(pages);
}

struct Memory {
  char* const base = map_pages(nullptr, kDeviceCount* kAddressRange, PROT_NONE);
  std::size_t next[kDeviceCount] = {};
  std::size_t allocated[kDeviceCount] = {};
  unsigned exposed = 0;
  std::map<const char*, Block> blocks;
  std::vector<Mark> deferred_marks;
};

Memory& memory() {
  static auto* const instance = new Memory;
  return *instance;
}

std::size_t span_of(std::size_t bytes) { return (kAlignment + bytes) / kGap * kGap + 2 * kGap; }

const Block* block_holding(const void* pointer, std::size_t bytes) {
  const auto* first = static_cast<const char*>(pointer);
  auto entry = memory().blocks.upper_bound(first);
  if (entry == memory().blocks.begin()) return nullptr;
  --entry;
  return first + bytes <= entry->first + entry->second.bytes ? &entry->second : nullptr;
}

cudaError_t may_allocate() {
  if (const cudaError_t error = refuse_during_capture()) return error;
  if (hook_fails_allocation()) return cudaErrorMemoryAllocation;
  if (machine().failing_allocations == 0) return cudaSuccess;
  --machine().failing_allocations;
  return cudaErrorMemoryAllocation;
}

void* add_block(char* pages, std::size_t bytes, int device) {
  char* first = pages + kAlignment;
  std::memset(first, kGarbage, std::min(bytes, kGarbageBytes));
  ASAN_POISON_MEMORY_REGION(pages, kAlignment);
  ASAN_POISON_MEMORY_REGION(first + bytes, span_of(bytes) - kAlignment - bytes);
  memory().blocks[first] = {bytes, device};
  Counters& counters = machine().counters;
  ++counters.allocations;
  (device == kHost ? counters.pinned_bytes : counters.device_bytes) += std::int64_t(bytes);
  return first;
}

// Unlike the real calls, which are only documented as "may synchronize", this waits for nothing:
// freeing memory that enqueued work still uses is reported when that work runs.
cudaError_t remove_block(void* pointer, bool pinned) {
  if (pointer == nullptr) return cudaSuccess;
  if (const cudaError_t error = refuse_during_capture()) return error;
  const auto entry = memory().blocks.find(static_cast<char*>(pointer));
  if (entry == memory().blocks.end() || pinned != (entry->second.device == kHost)) {
    fail("freeing memory that is not allocated");
  }
  const auto [bytes, device] = entry->second;
  memory().blocks.erase(entry);
  trace_free(pointer, bytes);
  map_pages(static_cast<char*>(pointer) - kAlignment, span_of(bytes), PROT_NONE);
  Counters& counters = machine().counters;
  (pinned ? counters.pinned_bytes : counters.device_bytes) -= std::int64_t(bytes);
  if (pinned) return cudaSuccess;
  ASAN_POISON_MEMORY_REGION(pointer, std::min(bytes, kGarbageBytes));
  memory().allocated[device] -= bytes;
  return cudaSuccess;
}

bool is_valid_range(const void* pointer, std::size_t bytes) {
  return device_of(pointer) == kHost || block_holding(pointer, bytes) != nullptr;
}

void touch(const void* pointer, std::size_t bytes, bool write) {
  if (!is_valid_range(pointer, bytes)) fail("device memory was freed while a copy still needed it");
  if (device_of(pointer) != kHost) trace_copy(pointer, bytes, write);
}

constexpr unsigned kAllDevices = (1U << kDeviceCount) - 1;

// Host memory, pageable too, is read or written only when the stream gets there. The runtime often
// does it sooner, but does not promise to.
cudaError_t enqueue_copy(void* dst, const void* src, std::size_t bytes, cudaStream_t stream) {
  if (!is_valid_range(dst, bytes) || !is_valid_range(src, bytes)) return cudaErrorInvalidValue;
  const auto to = reinterpret_cast<std::uintptr_t>(dst);
  const auto from = reinterpret_cast<std::uintptr_t>(src);
  if (to < from + bytes && from < to + bytes) fail("the two ranges of a memcpy overlap");
  return enqueue(stream, [=] {
    if (device_of(dst) != device_of(src)) machine().counters.bus_bytes += std::int64_t(bytes);
    expose_devices(kAllDevices);
    touch(src, bytes, false);
    touch(dst, bytes, true);
    std::memcpy(dst, src, bytes);
  });
}

void apply(const Mark& mark) {
  if (block_holding(mark.pointer, mark.bytes) == nullptr) return;
  if (mark.in_use) {  // NOLINT(bugprone-branch-clone): both are empty without AddressSanitizer
    ASAN_UNPOISON_MEMORY_REGION(mark.pointer, mark.bytes);
  } else {
    ASAN_POISON_MEMORY_REGION(mark.pointer, mark.bytes);
  }
}

}  // namespace

void expose_devices(unsigned mask) {
  Memory& state = memory();
  for (int device = 0; device < kDeviceCount; ++device) {
    if (((mask ^ state.exposed) >> device & 1) == 0) continue;
    const int protection = (mask >> device & 1) != 0 ? PROT_READ | PROT_WRITE : PROT_NONE;
    mprotect(state.base + device * kAddressRange, state.next[device], protection);
  }
  state.exposed = mask;
}

int device_of(const void* pointer) {
  const std::uintptr_t offset =
      reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(memory().base);
  return offset < kDeviceCount * kAddressRange ? static_cast<int>(offset / kAddressRange) : kHost;
}

void mark_in_use(const void* pointer, std::size_t bytes, bool in_use) {
  const InsideRuntime inside;
  const std::lock_guard lock(machine().mutex);
  if (in_use || is_idle()) apply({pointer, bytes, in_use});
  if (!is_idle()) memory().deferred_marks.push_back({pointer, bytes, in_use});
}

void apply_deferred_marks() {
  for (const Mark& mark : memory().deferred_marks) apply(mark);
  memory().deferred_marks.clear();
}

void hide_pinned_memory() {
  for (const auto& [first, block] : memory().blocks) {
    if (block.device != kHost) continue;
    mprotect(const_cast<char*>(first) - kAlignment, span_of(block.bytes), PROT_NONE);
  }
}

}  // namespace cuda_sim

using namespace cuda_sim;

cudaError_t cudaMalloc(void** devPtr, std::size_t size) {
  return api_call([&] {
    if (const cudaError_t error = may_allocate()) return error;
    Memory& state = memory();
    const int device = current_device();
    if (size > kDeviceBytes - state.allocated[device]) return cudaErrorMemoryAllocation;
    if (span_of(size) > kAddressRange - state.next[device]) fail("device addresses are used up");
    char* pages = state.base + device * kAddressRange + state.next[device];
    state.next[device] += span_of(size);
    state.allocated[device] += size;
    mprotect(pages, span_of(size), PROT_READ | PROT_WRITE);
    *devPtr = add_block(pages, size, device);
    mprotect(pages, span_of(size), PROT_NONE);
    return cudaSuccess;
  });
}

cudaError_t cudaHostAlloc(void** pHost, std::size_t size, unsigned) {
  return api_call([&] {
    if (const cudaError_t error = may_allocate()) return error;
    if (size > kDeviceBytes) return cudaErrorMemoryAllocation;
    *pHost = add_block(map_pages(nullptr, span_of(size), PROT_READ | PROT_WRITE), size, kHost);
    return cudaSuccess;
  });
}

cudaError_t cudaFree(void* devPtr) {
  return api_call([&] { return remove_block(devPtr, false); });
}

cudaError_t cudaFreeHost(void* ptr) {
  return api_call([&] { return remove_block(ptr, true); });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  return api_call([&] {
    *attributes = {};
    if (const Block* block = block_holding(ptr, 1)) {
      attributes->type = block->device == kHost ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
      attributes->device = std::max(block->device, 0);
    }
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, std::size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return api_call([&] {
    const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
    const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
    if (kind != cudaMemcpyDefault &&
        (to_device != (device_of(dst) != kHost) || from_device != (device_of(src) != kHost))) {
      return cudaErrorInvalidValue;
    }
    return enqueue_copy(dst, src, count, stream);
  });
}

cudaError_t cudaMemcpyPeerAsync(void* dst, int dstDevice, const void* src, int srcDevice,
                                std::size_t count, cudaStream_t stream) {
  return api_call([&] {
    if (device_of(dst) != dstDevice || device_of(src) != srcDevice) return cudaErrorInvalidValue;
    return enqueue_copy(dst, src, count, stream);
  });
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, std::size_t count, cudaStream_t stream) {
  return api_call([&] {
    if (block_holding(devPtr, count) == nullptr) return cudaErrorInvalidValue;
    return enqueue(stream, [=] {
      expose_devices(kAllDevices);
      touch(devPtr, count, true);
      std::memset(devPtr, value, count);
    });
  });
}
