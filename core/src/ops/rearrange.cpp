// Splitting, tiling and rolling, which need only views and copies.

#include <plait/ops/index.h>

#include "core/src/base/rounding.h"
#include "core/src/ops/operation.h"

namespace plait {
namespace {

using detail::Operation;
using detail::TensorAccess;

std::int64_t length_of(const char* operation, const Tensor& x, std::int64_t dim) {
  TensorAccess::check_strided(operation, x);
  return TensorAccess::sizes(x)[TensorAccess::axis(operation, x, dim)];
}

/// Along the axes from `dim` on.
void copy_rolled(const Operation& call, const Tensor& out, const Tensor& x, const Dims& shifts,
                 std::int64_t dim) {
  while (dim < x.dim() && shifts[dim] == 0) ++dim;
  if (dim == x.dim()) return call.copy(out, x);
  copy_rolled(call, out.slice(dim, shifts[dim]), x.slice(dim, 0, -shifts[dim]), shifts, dim + 1);
  copy_rolled(call, out.slice(dim, 0, shifts[dim]), x.slice(dim, -shifts[dim]), shifts, dim + 1);
}

}  // namespace

std::vector<Tensor> split(const Tensor& x, std::int64_t size, std::int64_t dim) {
  const std::int64_t length = length_of("split", x, dim);
  if (size < (length > 0 ? 1 : 0)) {
    fail(ErrorCode::InvalidArgument, "split", "cannot cut ", x, " into parts of ", size);
  }
  if (length == 0) return {x};
  std::vector<Tensor> parts;
  for (std::int64_t left = length; left > 0; left -= size) {
    parts.push_back(x.narrow(dim, length - left, std::min(size, left)));
  }
  return parts;
}

std::vector<Tensor> split(const Tensor& x, const Dims& sizes, std::int64_t dim) {
  const std::int64_t length = length_of("split", x, dim);
  std::vector<Tensor> parts;
  std::int64_t taken = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > length - taken) break;
    parts.push_back(x.narrow(dim, std::exchange(taken, taken + size), size));
  }
  if (parts.size() != sizes.size() || taken != length) {
    fail(ErrorCode::InvalidArgument, "split", "the sizes ", sizes, " do not add up to that of dim ",
         dim, " of ", x);
  }
  return parts;
}

std::vector<Tensor> chunk(const Tensor& x, std::int64_t chunks, std::int64_t dim) {
  const std::int64_t length = length_of("chunk", x, dim);
  if (chunks < 1) {
    fail(ErrorCode::InvalidArgument, "chunk", "cannot cut ", x, " into ", chunks, " parts");
  }
  return length == 0 ? std::vector(chunks, x) : split(x, detail::ceil_div(length, chunks), dim);
}

std::vector<Tensor> unbind(const Tensor& x, std::int64_t dim) {
  std::vector<Tensor> entries(length_of("unbind", x, dim));
  for (std::size_t i = 0; i < entries.size(); ++i) {
    entries[i] = x.select(dim, static_cast<std::int64_t>(i));
  }
  return entries;
}

Tensor repeat(const Tensor& x, const Dims& repeats, const OpOptions& options) {
  Operation call("repeat", options.context);
  call.input("x", x, detail::kAnyDtype);
  if (std::ssize(repeats) < x.dim()) call.refuse(x, " needs a count for each axis, not ", repeats);
  detail::checked_numel(call.name(), repeats);
  const Tensor tile = detail::with_rank(x, std::ssize(repeats));
  Dims sizes = repeats;
  for (std::int64_t d = 0; d < tile.dim(); ++d) {
    if (__builtin_mul_overflow(repeats[d], tile.size(d), &sizes[d])) {
      call.refuse(x, " times ", repeats, " is too large");
    }
  }
  return call.produce(options.out, {x.dtype(), sizes}, [&](const Tensor& out) {
    Dims both;  // each axis as two, without those of size 1
    Dims out_strides;
    Dims tile_strides;
    const auto add = [&](std::int64_t size, std::int64_t out_stride, std::int64_t tile_stride) {
      if (size == 1) return;
      both.push_back(size);
      out_strides.push_back(out_stride);
      tile_strides.push_back(tile_stride);
    };
    for (std::int64_t d = 0; d < tile.dim(); ++d) {
      add(repeats[d], detail::scaled_stride(out.stride(d), tile.size(d)), 0);
      add(tile.size(d), out.stride(d), tile.stride(d));
    }
    detail::checked_numel(call.name(), both);
    call.copy(out.as_strided(both, out_strides), tile.as_strided(both, tile_strides));
  });
}

Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims, const OpOptions& options) {
  Operation call("roll", options.context);
  call.input("x", x, detail::kAnyDtype);
  if (shifts.size() != std::max<std::size_t>(dims.size(), 1)) {
    call.refuse("the shifts ", shifts, " of ", x, " must match the dims ", dims,
                ", or be one if there is none");
  }
  const Dims lengths = dims.empty() ? Dims(x.numel()) : detail::with_an_axis(x).sizes();
  Dims totals = Dims::filled(lengths.size(), 0);
  for (std::size_t i = 0; i < shifts.size(); ++i) {
    const std::int64_t axis = dims.empty() ? 0 : call.axis(x, dims[i]);
    const std::int64_t length = std::max<std::int64_t>(lengths[axis], 1);
    totals[axis] = ((totals[axis] + shifts[i] % length) % length + length) % length;
  }
  return call.produce(options.out, {x.dtype(), x.sizes(), dims.empty() ? nullptr : &x},
                      [&](const Tensor& out) {
                        if (!dims.empty()) return copy_rolled(call, out, x, totals, 0);
                        const detail::Temporary flat(call, x, x.dtype());
                        call.write_dense(out, out.dtype(), [&](const Tensor& dense) {
                          copy_rolled(call, dense.view(-1), flat->view(-1), totals, 0);
                        });
                      });
}

}  // namespace plait
