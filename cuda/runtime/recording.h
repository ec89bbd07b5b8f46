#pragma once

#include <plait/stream.h>
#include <plait/tensor.h>

#include <vector>

namespace plait::detail::gpu {

/// A `Graph::capture` that is under way. To the allocator and to the tensors, its work is work on
/// the stream that the graph will run on, and the graph keeps those tensors.
struct Recording {
  /// This thread's, if `stream` is the one that it captures; else null.
  static Recording* of(const Stream& stream) noexcept;

  Stream captured;
  Stream home;
  std::vector<Tensor> tensors = {};
};

}  // namespace plait::detail::gpu
