#pragma once

// What the backends get for the functions of <plait/ops.h>. A plan's `type` is a compute type,
// which the operands are converted to and from unless they are said to have it.

#include <cstdint>
#include <cstdlib>

#include "core/src/backend/loop_plan.h"
#include "core/src/backend/rows.h"
#include "core/src/ops/table.h"

namespace plait::detail {

struct ElementwisePlan {
  static constexpr int kOperands = 5;

  /// The constants stay unset.
  ElementwisePlan(ElementwiseOp operation, ScalarType computed_as, const Dims& sizes,
                  const Tensor* const (&tensors)[kOperands])
      : op(operation), type(computed_as), loop(sizes, tensors) {}

  ElementwiseOp op;
  ScalarType type;
  /// The output, then as many inputs as `op` has. An input may be the output.
  LoopPlan<kOperands> loop;
  /// The inputs whose data is null, as the types that the formula takes.
  struct alignas(16) Constant {
    std::byte bytes[16];
  } constants[kOperands];

  int operands() const { return 1 + op_info(op).inputs; }

  /// What the formula takes or gives.
  ScalarType type_of(int operand) const {
    if (operand == 0) return formula_type(op_info(op).typing, type);
    return operand == 1 && op_info(op).typing == Typing::Selecting ? kBool : type;
  }
};

struct ReducePlan {
  Reduction op;
  ScalarType type;
  /// The output, which has one element for each row; the input, which leads; and for a sum of
  /// squares, unless it is null, a float64 for each row to measure from.
  RowLoop<3> rows;
  /// Of a row. Never 0.
  std::int64_t length;

  /// Whether neighbouring rows are closer together in the input than the elements of one.
  bool rows_lie_side_by_side() const {
    const std::int64_t pitch = rows.inner().strides[1] * rows.widths[1];
    return rows.numel > 1 && pitch != 0 && (length <= 1 || pitch <= std::abs(rows.steps[1]));
  }
};

/// Running sums along the middle axis of a dense [outer, length, inner] of `type`: int64, float32
/// or float64. Floats are added in float64. `out` may be `x`.
struct ScanPlan {
  ScalarType type;
  std::byte* out;
  const std::byte* x;
  std::int64_t outer, length, inner;
};

/// Lists where the first `count` bytes that are not 0 lie. There are that many.
struct PositionsPlan {
  std::int64_t* positions;
  std::int64_t count;
  const std::uint8_t* mask;
  std::int64_t length;
};

/// For dense rows of int32 or int64 `keys`, where the `count` smallest lie, in a stable order.
struct SortPlan {
  ScalarType type;
  std::int64_t* indices;
  const std::byte* keys;
  std::int64_t rows, length, count;
};

enum class Indexing {
  Gather,      // values[i] = table[index[i]]
  Scatter,     // table[index[i]] = values[i], for rising i
  ScatterAdd,  // the same with +=, for a compute type
};

/// Along each row. Only on a GPU may an index lie outside the table: it reads 0 and writes nothing.
struct IndexPlan {
  static constexpr int kValues = 0, kTable = 1, kIndex = 2, kOrder = 3;

  Indexing op;
  /// The values and the table are of one dtype, and the others int64. Only a scatter on a GPU has
  /// an order, which sorts the row of indices stably.
  RowLoop<4> rows;
  std::int64_t length;
  std::int64_t table_length;
};

enum class Generated {
  Integers,
  Floats,
  Uniform,
  Exponential,
  Normal,
  UniformIntegers,
  Categorical
};

/// Fills a dense tensor. math/generate.h has each kind's formula.
struct GeneratePlan {
  Generated kind;
  ScalarType type;
  Row out = {};
  std::int64_t count = 0;

  /// Integers, modulo 2^64. Random ones have `stride` values.
  std::uint64_t first = 0, stride = 0;
  /// Floats. Those after the first so many are counted back from `end`.
  double start = 0, step = 0, end = 0;
  std::int64_t counted_from_start = INT64_MAX;

  std::uint64_t seed = 0, counter = 0;
  int digits = 0;
  /// A dense row of `categories` for each `samples` elements.
  const double* running_sums = nullptr;
  std::int64_t categories = 0, samples = 0;
};

}  // namespace plait::detail
