#pragma once

#include <cstdint>

#include "cpu/copy/permutation.h"
#include "cpu/copy/turnstile.h"

namespace plait::cpu {

/// A box, seen as matrices to transpose. Their rows are the destination's first `row_axes`, and
/// their columns the source's first `column_axes`, so that six axes of 16 fill the vectors as well
/// as two of 4096. The other axes count the matrices.
struct Matrices {
  int row_axes = 0;
  int column_axes = 0;
  MatrixShape shape;
};

/// How a permutation is cut into boxes of three sizes, and which way its data takes.
struct Tiling : Permutation {
  Tiling(const detail::CopyPlan& plan, std::int64_t traffic);

  /// Whether the job is taken not to fit the caches.
  bool large;
  bool prefetches;
  /// Whether each tile is first copied to a buffer, the stage; and converted on the way, if that
  /// leaves fewer bytes to transpose.
  bool staged;
  /// The side whose dtype is transposed.
  int moved;
  std::int64_t moved_bytes() const { return cell_bytes(moved); }
  /// Whether neighbouring rows fall into the same few sets of the first-level cache.
  bool aliased;
  bool streams;
  /// Whether strips are transposed straight into the destination, and not into a buffer.
  bool direct;
  std::int64_t group_bytes;  // as in a Transposition
  /// Whether streamed runs may start or end inside a cache line.
  bool ragged = false;
  /// How far from the source's first element it is safe to read on past a row's end.
  std::int64_t readable_bytes;

  /// What is transposed at once, within the first-level cache. Only each side's first axis that is
  /// not whole can have more than one cell.
  Box strip = {};
  Matrices matrices;
  /// Null unless whole strips go through a Turnstile.
  TurnstileKernel turn = nullptr;
  /// Strips side by side in the source: what is prefetched at once, into the second-level cache.
  Box tile;
  /// Tiles side by side, over a page of the source. A band is followed to the end of its runs in
  /// the destination before the next begins, so that the pages of both sides are looked up once.
  Box band;

 private:
  void choose_reading();
  bool columns_collide(std::int64_t bytes) const;
  bool can_be_direct() const;
  std::int64_t run_alignment(const detail::CopyPlan& plan) const;
  Box first_box(std::int64_t small) const;
  bool grow(Box& box, int side) const;
  void grow_to(Box& box, int side, std::int64_t cells) const;
  void fit_turnstile(const detail::CopyPlan& plan);
  std::int64_t best_matrices(const Box& box, Matrices& best) const;
  std::int64_t cost_of(const Box& box) const;
  Box buffered_strip() const;
  std::int64_t shared_bytes() const;
  Box direct_strip() const;
  Box widened(const Box& part, std::int64_t bytes) const;
  void choose_tile_and_band();
};

}  // namespace plait::cpu
