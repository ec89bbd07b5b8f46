// Values become integer keys in dense rows, a backend orders those, and the values follow by a
// gather.

#include <plait/ops/sort.h>
#include <plait/overlap.h>

#include "core/src/ops/operation.h"

namespace plait {
namespace {

using detail::Operation;
using detail::ResultSpec;
using detail::with_an_axis;

ValuesAndIndices first_in_order(const char* name, const Tensor& x, std::optional<std::int64_t> k,
                                std::int64_t dim, bool descending, const OpOptions& options) {
  Operation call(name, options.context);
  call.input("x", x, detail::kReals);
  const std::int64_t axis = call.axis(x, dim);
  const std::int64_t length = with_an_axis(x).size(axis);
  if (k && (*k < (x.dim() == 0 ? 1 : 0) || *k > length)) {
    fail(ErrorCode::OutOfRange, name, "cannot take ", *k, " entries along dim ", dim, " of ", x);
  }
  if (options.out.defined() && options.indices.defined() &&
      overlap(options.out, options.indices) != Overlap::No) {
    fail(ErrorCode::Overlap, name, "out ", options.out, " overlaps indices ", options.indices);
  }
  const Dims sizes = detail::with_size(x.sizes(), axis, k.value_or(length));
  const ResultSpec of_indices = {kInt64, sizes, nullptr, ResultSpec::kRequired};
  ValuesAndIndices result;
  // The indices may be written over `x`, so the values are gathered while they are still apart.
  result.values = call.produce(
      options.out, {x.dtype(), sizes, nullptr, ResultSpec::kStaged}, [&](const Tensor& values) {
        result.indices = call.produce(options.indices, of_indices, [&](const Tensor& indices) {
          call.sort(with_an_axis(indices), with_an_axis(x), axis, descending);
          call.move(detail::Indexing::Gather, with_an_axis(values), with_an_axis(x), axis,
                    with_an_axis(indices));
        });
      });
  if (!result.indices.defined()) {
    result.indices = call.produce(options.indices, of_indices, [](const Tensor&) {});
  }
  return result;
}

}  // namespace

void detail::Operation::sort(const Tensor& indices, const Tensor& x, std::int64_t dim,
                             bool descending) const {
  if (indices.numel() == 0) return;
  const ElementwiseOp op = descending ? ElementwiseOp::DescendingKey : ElementwiseOp::AscendingKey;
  const ScalarType type = compute_type(x.dtype(), op_info(op).types);
  const Tensor rows = x.transpose(dim, -1);
  const Temporary keys(*this, formula_type(op_info(op).typing, type), rows.sizes());
  map(op, type, *keys, {rows});
  write_dense(indices.transpose(dim, -1), kInt64, [&](const Tensor& dense) {
    run(SortPlan{keys->dtype(), dense.mutable_data_ptr<std::int64_t>(), TensorAccess::data(*keys),
                 x.numel() / x.size(dim), x.size(dim), dense.size(-1)},
        {&dense, &*keys});
  });
}

ValuesAndIndices sort(const Tensor& x, std::int64_t dim, bool descending,
                      const OpOptions& options) {
  return first_in_order("sort", x, std::nullopt, dim, descending, options);
}

ValuesAndIndices topk(const Tensor& x, std::int64_t k, std::int64_t dim, bool largest,
                      const OpOptions& options) {
  return first_in_order("topk", x, k, dim, largest, options);
}

Tensor argsort(const Tensor& x, std::int64_t dim, bool descending, const OpOptions& options) {
  Operation call("argsort", options.context);
  call.input("x", x, detail::kReals);
  const std::int64_t axis = call.axis(x, dim);
  return call.produce(options.out, {kInt64, x.sizes(), nullptr, ResultSpec::kRequired},
                      [&](const Tensor& indices) {
                        call.sort(with_an_axis(indices), with_an_axis(x), axis, descending);
                      });
}

}  // namespace plait
