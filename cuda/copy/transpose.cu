// Transposes, with or without a cast, in which every global load and store is 16 bytes wide.
//
// Shared memory is only fast in whole banks of 4 bytes, so narrower elements travel in cells: a
// thread loads vectors from as many consecutive source lines as fill a bank, and regroups them in
// registers. The tile holds cells in the destination's order, ready to be read as vectors.

#include <algorithm>

#include "cuda/copy/kernels.h"
#include "cuda/copy/pack_ops.cuh"
#include "cuda/copy/tiling.cuh"
#include "cuda/device/launch.cuh"

namespace plait::detail::gpu {
namespace {

// Eight lanes read one 128-byte line of the source, and the block has 32 such groups.
constexpr int kLanesX = 8;
constexpr int kLanesY = 32;
constexpr int kThreads = kLanesX * kLanesY;
// Vectors that a thread moves on the wider side: 16 KiB a block, so 64 KiB or more in flight on
// each multiprocessor.
constexpr int kVectorsPerThread = 4;

template <class Op>
struct TileShape {
  static constexpr int kCellBytes = Op::kDstWidth > 4 ? Op::kDstWidth : 4;
  static constexpr int kPerCell = kCellBytes / Op::kDstWidth;
  static constexpr int kPerLoad = kVectorBytes / Op::kSrcWidth;
  static constexpr int kPerStore = kVectorBytes / Op::kDstWidth;
  static constexpr int kCellsPerVector = kVectorBytes / kCellBytes;

  // In one pass a thread loads kPerCell vectors and makes kPerLoad cells.
  static constexpr int kPasses = kVectorsPerThread / std::max(kPerCell, kPerLoad / kCellsPerVector);
  static constexpr int kStores = kPasses * kPerLoad / kCellsPerVector;
  static constexpr int kPassesY = kPasses >= 2 ? 2 : 1;
  static constexpr int kPassesX = kPasses / kPassesY;

  static constexpr int kX = kPassesX * kLanesX * kPerLoad;
  static constexpr int kY = kPassesY * kLanesY * kPerCell;
  static constexpr int kVectorsPerLine = kY / kPerStore;

  /// The byte at which vector `vector` of destination line `x` lies in the tile. Lanes that write
  /// at the same time differ in x / kPerLoad, and the exclusive-or spreads them over the banks.
  __device__ static std::uint32_t place(std::uint32_t x, std::uint32_t vector) {
    return (x * kVectorsPerLine + (vector ^ (x / kPerLoad % kLanesX))) * kVectorBytes;
  }
};

template <class Op>
__device__ void read_tile(std::byte* cells, const Tiling& tiling, const Tile& tile) {
  using Shape = TileShape<Op>;
  using Line = Pack<Op::kSrcWidth, Shape::kPerLoad>;
  const auto x_of = [](int pass) {
    return (pass % Shape::kPassesX * kLanesX + threadIdx.x % kLanesX) * Shape::kPerLoad;
  };
  const auto cell_of = [](int pass) {
    return pass / Shape::kPassesX * kLanesY + threadIdx.x / kLanesX;
  };

  Line loaded[Shape::kPasses][Shape::kPerCell];
#pragma unroll
  for (int pass = 0; pass < Shape::kPasses; ++pass) {
    const std::uint32_t x = tile.x + x_of(pass);
    const std::uint32_t y = tile.y + cell_of(pass) * Shape::kPerCell;
    const bool inside = x < tiling.x.size && y < tiling.y.size;
#pragma unroll
    for (int line = 0; line < Shape::kPerCell; ++line) {
      const std::int64_t offset = tiling.y.offset(y + line) + std::int64_t{x} * Op::kSrcWidth;
      if (inside) loaded[pass][line] = Line::load(tile.src + offset);
    }
  }
#pragma unroll
  for (int pass = 0; pass < Shape::kPasses; ++pass) {
    Pack<Op::kDstWidth, Shape::kPerLoad> converted[Shape::kPerCell];
#pragma unroll
    for (int line = 0; line < Shape::kPerCell; ++line)
      converted[line] = Op::apply(loaded[pass][line]);
    const std::uint32_t cell = cell_of(pass);
#pragma unroll
    for (int i = 0; i < Shape::kPerLoad; ++i) {
      Pack<Op::kDstWidth, Shape::kPerCell> column;
#pragma unroll
      for (int line = 0; line < Shape::kPerCell; ++line) column.set(line, converted[line].get(i));
      column.store(cells + Shape::place(x_of(pass) + i, cell / Shape::kCellsPerVector) +
                   cell % Shape::kCellsPerVector * Shape::kCellBytes);
    }
  }
}

template <class Op>
__device__ void write_tile(const std::byte* cells, const Tiling& tiling, const Tile& tile) {
  using Shape = TileShape<Op>;
#pragma unroll
  for (int pass = 0; pass < Shape::kStores; ++pass) {
    const std::uint32_t number = pass * kThreads + threadIdx.x;
    const std::uint32_t line = number / Shape::kVectorsPerLine;
    const std::uint32_t vector = number % Shape::kVectorsPerLine;
    const auto value = load_as<VectorWord>(cells + Shape::place(line, vector));
    const std::uint32_t x = tile.x + line;
    const std::uint32_t y = tile.y + vector * Shape::kPerStore;
    const std::int64_t offset = tiling.x.offset(x) + std::int64_t{y} * Op::kDstWidth;
    if (x < tiling.x.size && y < tiling.y.size) store_as(tile.dst + offset, value);
  }
}

// Left to aim at eight resident blocks, ptxas saves registers by waiting for each load in turn.
[[maybe_unused]] constexpr int kResidentBlocks = 4;

template <class Op>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    transpose_kernel(const __grid_constant__ Tiling tiling) {
  using Shape = TileShape<Op>;
  __shared__ VectorWord cells[Shape::kX * Shape::kVectorsPerLine];
  const Tile tile = tiling.tile_of_block<Shape::kX, Shape::kY>();
  read_tile<Op>(reinterpret_cast<std::byte*>(cells), tiling, tile);
  __syncthreads();
  write_tile<Op>(reinterpret_cast<const std::byte*>(cells), tiling, tile);
}

}  // namespace

Attempt try_vector_transpose(const CopyPlan& plan, cudaStream_t stream) {
  return VectorisedOps::visit(plan, [&]<class Op>() -> Attempt {
    const Tiling tiling(plan, TileShape<Op>::kX, TileShape<Op>::kY);
    if (!tiling.is_worth_tiling() || !tiling.is_aligned(kVectorBytes)) return std::nullopt;
    return launch(transpose_kernel<Op>, tiling.tiles(), kThreads, stream, tiling);
  });
}

}  // namespace plait::detail::gpu
