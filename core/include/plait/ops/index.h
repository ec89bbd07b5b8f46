#pragma once

// The indexing and rearranging functions of <plait/ops.h>. Indices are int32 or int64, and one out
// of range is an `ErrorCode::OutOfRange`. Those that write take `{.out = x}` to do so in place; of
// two values for one element, the later in row-major order stays, on every device.

#include <plait/attributes.h>
#include <plait/ops/operand.h>

#include <cstdint>
#include <vector>

namespace plait {

/// The entries of one axis that `index`, a vector, lists.
PLAIT_API Tensor index_select(const Tensor& x, std::int64_t dim, const Tensor& index,
                              const OpOptions& options = {});

/// `result[i][j] = x[i][index[i][j]]` for `dim` 1. `index` has the rank of `x`, and is no larger
/// along the other axes.
PLAIT_API Tensor gather(const Tensor& x, std::int64_t dim, const Tensor& index,
                        const OpOptions& options = {});

/// `x`, with `result[i][index[i][j]] = src[i][j]` for `dim` 1. `src` is a number, or no smaller
/// than `index`.
PLAIT_API Tensor scatter(const Tensor& x, std::int64_t dim, const Tensor& index, const Operand& src,
                         const OpOptions& options = {});
/// The same with `+=`.
PLAIT_API Tensor scatter_add(const Tensor& x, std::int64_t dim, const Tensor& index,
                             const Operand& src, const OpOptions& options = {});

/// Python's `x[indices]`. An entry is integers for one axis, which may count from the end; a bool
/// mask for as many axes as it has; or undefined, for a whole axis. The entries broadcast together,
/// to axes that stand in their place, or first if a whole axis lies between them.
PLAIT_API Tensor index(const Tensor& x, const std::vector<Tensor>& indices,
                       const OpOptions& options = {});
/// `x`, after `x[indices] = values`, or `+=` if `accumulate`. `values` broadcasts.
PLAIT_API Tensor index_put(const Tensor& x, const std::vector<Tensor>& indices,
                           const Operand& values, bool accumulate = false,
                           const OpOptions& options = {});

// The sizes of a mask's results depend on its values, so these, and the two above when given one,
// always wait for a GPU.

/// A vector of the elements where `mask` is true, in row-major order. The two broadcast.
PLAIT_API Tensor masked_select(const Tensor& x, const Tensor& mask, const OpOptions& options = {});
/// int64 [count, rank]: the indices of the elements that are not 0, in row-major order.
PLAIT_API Tensor nonzero(const Tensor& x, const OpOptions& options = {});

// Views

/// Parts of `size` entries; the last may have fewer.
PLAIT_API std::vector<Tensor> split(const Tensor& x, std::int64_t size, std::int64_t dim = 0);
/// Parts of these sizes, which add up to that of the axis.
PLAIT_API std::vector<Tensor> split(const Tensor& x, const Dims& sizes, std::int64_t dim = 0);
/// At most `chunks` parts, of equal size but for the last.
PLAIT_API std::vector<Tensor> chunk(const Tensor& x, std::int64_t chunks, std::int64_t dim = 0);
/// Each entry of the axis, without that axis.
PLAIT_API std::vector<Tensor> unbind(const Tensor& x, std::int64_t dim = 0);

// Copies

/// Tiles `x` so many times along each axis. Extra counts make new leading axes.
PLAIT_API Tensor repeat(const Tensor& x, const Dims& repeats, const OpOptions& options = {});
/// Moves entries up along each of `dims`, and round to its start. With none, `x` counts as flat.
PLAIT_API Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims = {},
                      const OpOptions& options = {});

}  // namespace plait
