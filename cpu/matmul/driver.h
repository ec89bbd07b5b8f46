#pragma once

// The one driver of matrix products. It cuts a product into blocks, shares them among threads, and
// finishes and writes the sums. A method says how large a block may be, and multiplies one.

#include <plait/context.h>

#include <cmath>
#include <cstdint>

#include "core/src/matmul/windows.h"
#include "cpu/matmul/kernels.h"
#include "cpu/runtime/workers.h"

namespace plait::cpu {

/// One of a batch of products: `out = activation(left rightᵀ + bias) * multiplier + residual`.
struct Operands {
  Matrix out, left;
  detail::WeightView right;
  /// Each is as large as `out`, or has no data.
  Matrix bias = {}, multiplier = {}, residual = {};
  /// Stands in for `left`, with a group for each entry of the batch.
  const detail::Windows* windows = nullptr;
};

class Product {
 public:
  virtual ~Product() = default;

  /// Those of the entries differ only in where they lie.
  virtual Operands at(std::int64_t entry) const = 0;

  ScalarType type = kFloat32;
  std::int64_t batch = 1, rows = 0, columns = 0, depth = 0;
  nn::Activation activation = nn::Activation::None;
  /// Whether that comes after the residual.
  bool activates_last = false;
  /// The most that `Relu` gives.
  float ceiling = INFINITY;
};

/// Part of one product.
struct Block {
  const Operands& operands;
  std::int64_t entry, row, column, k;
  Sums sums;
  /// The method's, for this thread and for all.
  std::byte* own;
  const std::byte* shared;
  bool is_first_strip = true;
};

class Method {
 public:
  virtual ~Method() = default;

  /// Called once, before any block.
  virtual void prepare(const ByteWorkers& /*workers*/) const {}
  /// Makes the block's part of the right side ready, for all of its rows.
  virtual void load(const Block& /*block*/) const {}
  /// Then for each strip of those rows.
  virtual void multiply(const Block& strip) const = 0;

  /// The largest block. Its depth alone may change the results. A strip has whole tiles.
  std::int64_t columns = kPanelRows, depth = 1, strip_rows = kTileRows;
  /// Rows are cut at multiples of this, which `strip_rows` is too.
  std::int64_t row_multiple = kTileRows;
  /// Whether a block with a panel that is cut short must have no other.
  bool keeps_panels_whole = false;
  std::int64_t own_bytes = 0, shared_bytes = 0;
};

void drive(const Product& product, const Method& method, const Context& context);

/// The size of the parts when `size` is cut into as few as can be, evenly.
inline std::int64_t even_part(std::int64_t size, std::int64_t most, std::int64_t multiple) {
  size = std::max<std::int64_t>(size, 1);
  return round_up(ceil_div(size, ceil_div(size, std::max(most / multiple * multiple, multiple))),
                  multiple);
}

/// Of a right side that has a block format, the packed panel from column `first` of `block` on:
/// where it lies, or else in `buffer`.
const std::byte* packed_panel(const Block& block, std::int64_t first, std::byte* buffer);

// The methods. Each drives the product itself.

/// Any product, exactly.
void multiply_by_tiles(const Product& product, const Context& context);
/// The same, after giving it a better shape if there is one.
void multiply_exactly(const Product& product, const Context& context);
/// For a block format, with the left side rounded. Returns false for any other, for less than a
/// panel of columns, and if the instruction set has no kernels for it.
bool try_multiply_rounded(const Product& product, const Context& context);
/// For the codes that `LinearPlan` describes.
void multiply_integers(const Product& product, float scale, std::int64_t zero_point,
                       const Context& context);

}  // namespace plait::cpu
