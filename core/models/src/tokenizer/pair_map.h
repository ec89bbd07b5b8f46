#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace plait::models {

/// A hash table from two numbers that are not negative. It is flat, since look-ups in it are most
/// of the work of encoding.
template <class Value>
class PairMap {
 public:
  const Value* find(std::int32_t first, std::int32_t second) const {
    const Slot& slot = slots_[place(first, second)];
    return slot.first < 0 ? nullptr : &slot.value;
  }

  /// Adds a value if there is none. The reference lasts until the next call.
  Value& at(std::int32_t first, std::int32_t second) {
    reserve(size_ + 1);
    Slot& slot = slots_[place(first, second)];
    if (slot.first < 0) {
      slot = {first, second};
      ++size_;
    }
    return slot.value;
  }

  void reserve(std::size_t count) {
    std::size_t capacity = slots_.size();
    while (capacity * 3 < count * 5) capacity *= 2;
    if (capacity == slots_.size()) return;
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(capacity))) {
      if (slot.first >= 0) slots_[place(slot.first, slot.second)] = slot;
    }
  }

 private:
  struct Slot {
    std::int32_t first = -1;
    std::int32_t second = -1;
    Value value = {};
  };

  std::size_t place(std::int32_t first, std::int32_t second) const {
    const std::uint64_t hash = first * 0x9E3779B97F4A7C15U + second * 0xC2B2AE3D27D4EB4FU;
    const std::size_t mask = slots_.size() - 1;
    for (std::size_t at = hash >> 32 & mask;; at = (at + 1) & mask) {
      const Slot& slot = slots_[at];
      if (slot.first < 0 || (slot.first == first && slot.second == second)) return at;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(16);
  std::size_t size_ = 0;
};

}  // namespace plait::models
