#include <plait/arena.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <vector>

#include "core/src/base/message.h"
#include "core/src/memory/poison.h"
#include "core/src/memory/storage.h"

namespace plait {

using detail::fail;

struct Arena::State {
  struct Block {
    std::size_t start;
    std::size_t end;
    bool live;
  };

  std::byte* buffer = nullptr;
  std::size_t capacity = 0;
  Device device = Device::cpu();
  detail::StorageRef owned;

  std::mutex mutex;
  std::vector<Block> blocks;  // in order of address; the last is live
  std::size_t peak = 0;

  std::size_t used() const { return blocks.empty() ? 0 : blocks.back().end; }

  void set_poisoned(std::size_t start, std::size_t bytes, bool poisoned) const {
    if (device.is_cpu()) (poisoned ? detail::poison : detail::unpoison)(buffer + start, bytes);
  }
};

Arena::Arena(std::size_t capacity) : Arena(nullptr, 0) {
  const auto nbytes = static_cast<std::int64_t>(std::min<std::size_t>(capacity, INT64_MAX));
  state_->owned = detail::allocate_storage("Arena", nbytes, Device::cpu(), nullptr, {});
  state_->buffer = state_->owned.get()->data;
  state_->capacity = capacity;
  state_->set_poisoned(0, capacity, true);
}

Arena::Arena(void* buffer, std::size_t capacity, Device device) try {
  if (buffer == nullptr && capacity != 0) {
    fail(ErrorCode::InvalidArgument, "Arena", "the buffer is null");
  }
  state_ = std::make_unique<State>();
  state_->buffer = static_cast<std::byte*>(buffer);
  state_->capacity = capacity;
  state_->device = device;
  state_->set_poisoned(0, capacity, true);
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("Arena");
}

Arena::~Arena() { state_->set_poisoned(0, state_->capacity, false); }

void* Arena::allocate(std::size_t bytes, std::size_t alignment, const Stream& /*stream*/) try {
  if (!std::has_single_bit(alignment) || bytes == 0) {
    fail(ErrorCode::InvalidArgument, "Arena", "cannot allocate ", bytes, " bytes aligned to ",
         alignment, "; ask for at least one, aligned to a power of two");
  }
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  void* block = state.buffer + state.used();
  std::size_t room = state.capacity - state.used();
  if (bytes > room || std::align(alignment, bytes, block, room) == nullptr) {
    fail(ErrorCode::OutOfMemory, "Arena", "no room for ", bytes, " bytes, with ", state.used(),
         " of ", state.capacity, " used; free the newest tensors or use a larger arena");
  }
  const std::size_t start = state.capacity - room;
  state.blocks.push_back({start, start + bytes, true});
  state.peak = std::max(state.peak, state.used());
  state.set_poisoned(start, bytes, false);
  return block;
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("Arena");
}

void Arena::deallocate(void* block, std::size_t bytes, std::size_t /*alignment*/,
                       const Stream& /*stream*/) noexcept {
  State& state = *state_;
  const auto start = static_cast<std::size_t>(static_cast<std::byte*>(block) - state.buffer);
  const std::lock_guard lock(state.mutex);
  std::partition_point(state.blocks.begin(), state.blocks.end(), [&](const State::Block& other) {
    return other.start < start;
  })->live = false;
  while (!state.blocks.empty() && !state.blocks.back().live) state.blocks.pop_back();
  state.set_poisoned(start, bytes, true);
}

Device Arena::device() const { return state_->device; }

std::size_t Arena::capacity() const { return state_->capacity; }

std::size_t Arena::used() const {
  const std::lock_guard lock(state_->mutex);
  return state_->used();
}

std::size_t Arena::peak() const {
  const std::lock_guard lock(state_->mutex);
  return state_->peak;
}

}  // namespace plait
