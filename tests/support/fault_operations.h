#pragma once

#include <plait/io/safetensors.h>
#include <plait/plait.h>

#include <filesystem>
#include <vector>

namespace plait::test {

/// The arguments of the operations, made beforehand so that only plait allocates while one runs.
struct Scene {
  static constexpr std::int64_t kFloats = 1024;

  /// Over `kFloats` of each kind of memory. Without a GPU, all are on the CPU.
  struct Memory {
    Tensor own;
    Tensor pageable;
    Tensor pinned;
    Tensor other_gpu;
  };

  Scene(const Memory& lasting, Context usual, const std::filesystem::path& folder);

  /// [16, 16]: the first two of each kind of memory are inputs, and the last two outputs.
  static Tensor matrix(const Tensor& memory, int index) {
    return memory.narrow(0, 256 * index, 256).view({16, 16});
  }

  Memory memory;
  Context context;
  Context non_blocking;
  TensorOptions options;
  Tensor x;
  Tensor y;
  Tensor out;
  std::vector<Tensor> parts;
  BorrowRequest request;
  io::TensorMap named;
  io::Metadata metadata;
  std::vector<io::SafetensorsEntry> entries;
  io::SafetensorsIndex index;
  std::filesystem::path npy;
  std::filesystem::path safetensors;
  std::filesystem::path sharded;
};

struct FaultOperation {
  enum Kind { kAnywhere, kOnGpu, kWithFiles };

  const char* name;
  /// Returns its result, or an undefined tensor.
  Tensor (*run)(Scene& scene);
  Kind kind = kAnywhere;
};

/// Those that save a file come before those that load it.
std::vector<FaultOperation> fault_operations();

}  // namespace plait::test
