#pragma once

#include <cstddef>
#include <cstdint>

namespace plait::cpu {

/// Working memory for one call, aligned to a cache line. It comes from a cache of its own, so it
/// touches the heap only at first use, and is outside the statistics and limits of tensors. Take it
/// before the first write, as it can throw.
class Scratch {
 public:
  explicit Scratch(std::int64_t bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  std::size_t bytes_;
  void* data_;
};

}  // namespace plait::cpu
