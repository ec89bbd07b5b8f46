// Indexing along one axis.

#include "core/src/ops/index.h"

#include <plait/ops/index.h>

namespace plait {
namespace {

using detail::Indexing;
using detail::Operation;
using detail::ResultSpec;
using detail::with_an_axis;

void check_range(const Operation& call, const Tensor& index, const Tensor& x, std::int64_t axis) {
  if (!are_in_range(call, index, with_an_axis(x).size(axis))) {
    refuse_outside(call, index, 0, x, axis);
  }
}

/// Checks that `index` is no larger than `tensor`, except along `free_axis`.
void check_within(const Operation& call, const Tensor& index, const char* name,
                  const Tensor& tensor, std::int64_t free_axis) {
  bool fits = with_an_axis(index).dim() == with_an_axis(tensor).dim();
  for (std::int64_t d = 0; fits && d < with_an_axis(index).dim(); ++d) {
    fits = d == free_axis || with_an_axis(index).size(d) <= with_an_axis(tensor).size(d);
  }
  if (!fits) {
    call.refuse("index ", index, " must have the rank of ", name, " ", tensor, ", and be no larger",
                free_axis < 0 ? "" : " along the other axes");
  }
}

/// The corner of `tensor` that `index` covers.
Tensor covered_by(const Tensor& index, const Tensor& tensor, std::int64_t free_axis) {
  const Tensor whole = with_an_axis(tensor);
  const Dims sizes = with_an_axis(index).sizes();
  return whole.as_strided(
      free_axis < 0 ? sizes : detail::with_size(sizes, free_axis, whole.size(free_axis)),
      whole.strides());
}

Tensor scatter_along(const char* name, Indexing op, const Tensor& x, std::int64_t dim,
                     const Tensor& index, const Operand& src, const OpOptions& options) {
  Operation call(name, options.context);
  call.input("x", x, op == Indexing::Scatter ? detail::kAnyDtype : detail::kNumbers);
  call.input("index", index, detail::kIndices);
  const std::int64_t axis = call.axis(x, dim);
  if (src.tensor() != nullptr) call.input("src", *src.tensor(), detail::kAnyDtype);
  const bool is_single = src.tensor() == nullptr || src.tensor()->dim() == 0;
  if (index.numel() > 0) check_within(call, index, "x", x, axis);
  if (index.numel() > 0 && !is_single) check_within(call, index, "src", *src.tensor(), -1);
  check_range(call, index, x, axis);
  const ScalarType dtype = op == Indexing::Scatter ? x.dtype() : detail::compute_type(x.dtype());
  const detail::Scattered values(call, src, x, dtype);
  return call.produce(
      options.out, {x.dtype(), x.sizes(), &x, ResultSpec::kConverted, 1}, [&](const Tensor& out) {
        write_scattered(call, out, x, dtype, [&](const Tensor& table) {
          if (index.numel() == 0) return;
          const Tensor entries = with_an_axis(index);
          call.move(op,
                    is_single ? (*values).expand(entries.sizes()) : covered_by(index, *values, -1),
                    covered_by(index, table, axis), axis, entries);
        });
      });
}

}  // namespace

bool detail::are_in_range(const Operation& call, const Tensor& index, std::int64_t length) {
  if (index.numel() == 0 || !call.can_wait()) return true;
  // As unsigned, a negative index is the largest.
  const Tensor bits = index.dtype() == kInt64 ? index.reinterpret(kUInt64) : index;
  return call.total(Reduction::Largest, kUInt64, bits).to<std::uint64_t>() <
         static_cast<std::uint64_t>(length);
}

void detail::refuse_outside(const Operation& call, const Tensor& index, std::int64_t least,
                            const Tensor& x, std::int64_t dim) {
  const std::int64_t length = with_an_axis(x).size(dim);
  for (const Reduction extreme : {Reduction::Smallest, Reduction::Largest}) {
    const auto entry = call.total(extreme, kInt64, index).to<std::int64_t>();
    if (entry >= least && entry < length) continue;
    fail(ErrorCode::OutOfRange, call.name(), "index ", entry, " in ", index, " is outside dim ",
         dim, " of ", x, "; it must be at least ", least, " and below ", length);
  }
}

void detail::select_entries(const Operation& call, const Tensor& out, const Tensor& x,
                            std::int64_t dim, const Tensor& index) {
  call.move(Indexing::Gather, out, x, dim,
            index.view(with_size(Dims::filled(x.dim(), 1), dim, index.numel())));
}

detail::Scattered::Scattered(const Operation& call, const Operand& values, const Tensor& x,
                             ScalarType dtype) {
  const Tensor* const given = values.tensor();
  if (given == nullptr) {
    ComplexDouble element;
    values.number().store(x.dtype(), &element, call.name());
    tensor_ = converted_.emplace(call, dtype, Dims())->fill_(values.number(), call.context());
  } else if (!can_convert(given->dtype(), x.dtype())) {
    fail(ErrorCode::Unsupported, call.name(), "cannot put ", *given, " in ", x,
         ": raw codes do not convert");
  } else {
    tensor_ = given->dtype() == dtype ? *given : *converted_.emplace(call, *given, dtype);
  }
}

void detail::Operation::move(Indexing op, const Tensor& values, const Tensor& table,
                             std::int64_t dim, const Tensor& index) const {
  if (values.numel() == 0) return;
  std::optional<Temporary> widened;
  const Tensor& entries = index.dtype() == kInt64 ? index : *widened.emplace(*this, index, kInt64);
  std::optional<Temporary> sorting;
  if (op != Indexing::Gather && device_.is_cuda() && entries.size(dim) > 1) {
    sort(*sorting.emplace(*this, kInt64, entries.sizes()), entries, dim, false);
  }
  const Tensor& order = sorting ? **sorting : no_tensor();
  run(IndexPlan{op, RowLoop<4>({&values, &table, &entries, &order}, 0, dim - values.dim()),
                values.size(dim), table.size(dim)},
      {&values, &table, &entries, &order});
}

Tensor index_select(const Tensor& x, std::int64_t dim, const Tensor& index,
                    const OpOptions& options) {
  Operation call("index_select", options.context);
  call.input("x", x, detail::kAnyDtype);
  call.input("index", index, detail::kIndices);
  call.rank("index", index, 0, 1, "a vector");
  const std::int64_t axis = call.axis(x, dim);
  if (x.dim() == 0 && index.numel() != 1) call.refuse(x, " takes one index, not ", index);
  check_range(call, index, x, axis);
  return call.produce(
      options.out,
      {x.dtype(), detail::with_size(x.sizes(), axis, index.numel()), &x, ResultSpec::kStaged},
      [&](const Tensor& out) {
        select_entries(call, with_an_axis(out), with_an_axis(x), axis, index);
      });
}

Tensor gather(const Tensor& x, std::int64_t dim, const Tensor& index, const OpOptions& options) {
  Operation call("gather", options.context);
  call.input("x", x, detail::kAnyDtype);
  call.input("index", index, detail::kIndices);
  const std::int64_t axis = call.axis(x, dim);
  if (index.numel() > 0) check_within(call, index, "x", x, axis);
  check_range(call, index, x, axis);
  return call.produce(options.out, {x.dtype(), index.sizes(), nullptr, ResultSpec::kStaged},
                      [&](const Tensor& out) {
                        call.move(Indexing::Gather, with_an_axis(out), covered_by(index, x, axis),
                                  axis, with_an_axis(index));
                      });
}

Tensor scatter(const Tensor& x, std::int64_t dim, const Tensor& index, const Operand& src,
               const OpOptions& options) {
  return scatter_along("scatter", Indexing::Scatter, x, dim, index, src, options);
}

Tensor scatter_add(const Tensor& x, std::int64_t dim, const Tensor& index, const Operand& src,
                   const OpOptions& options) {
  return scatter_along("scatter_add", Indexing::ScatterAdd, x, dim, index, src, options);
}

}  // namespace plait
