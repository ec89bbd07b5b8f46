#pragma once

#include <plait/context.h>

#include <cstddef>
#include <cstdint>

namespace plait::cpu {

/// Working memory for one call, aligned to a cache line. It comes from the context's allocator; or
/// from `cpu_allocator()`, whose cache serves the next call, if that is null, is a GPU's or is
/// full. Take it before the first write, as it can throw.
class Scratch {
 public:
  Scratch(const Context& context, std::int64_t bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::byte* data() const { return data_; }

 private:
  Allocator* allocator_ = nullptr;
  std::size_t bytes_ = 0;
  void* block_ = nullptr;
  std::byte* data_ = nullptr;
};

}  // namespace plait::cpu
