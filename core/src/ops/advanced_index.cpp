// Indexing by several tensors, and by masks. Together they make one list of offsets, which indexes
// a view whose one axis spans all those that they name.

#include <plait/ops/elementwise.h>
#include <plait/ops/index.h>

#include "core/src/ops/index.h"

namespace plait {
namespace {

using detail::Indexing;
using detail::Operation;
using detail::Reduction;
using detail::ResultSpec;
using detail::Temporary;
using enum detail::ElementwiseOp;

/// Where the elements that are not 0 lie, in row-major order.
class Positions {
 public:
  Positions(const Operation& call, const Tensor& x)
      : mask_(call, x, kBool),
        count_(call.total(Reduction::Sum, kBool, *mask_).to<std::int64_t>()) {}

  std::int64_t count() const { return count_; }

  /// To a dense int64 vector.
  void write(const Operation& call, const Tensor& out) const {
    if (count_ == 0) return;
    call.run(
        detail::PositionsPlan{out.mutable_data_ptr<std::int64_t>(), count_,
                              static_cast<const std::uint8_t*>(mask_->data_ptr()), mask_->numel()},
        {&out, &*mask_});
  }

 private:
  Temporary mask_;
  std::int64_t count_;
};

/// Takes the index along a last axis of `size` out of row-major `positions`, and puts it in
/// `entries`.
void split_off(const Operation& call, const Tensor& entries, const Tensor& positions,
               std::int64_t size) {
  const ScalarType type = positions.dtype();
  call.map(Fmod, type, entries, {positions, size});
  call.map(TruncDivide, type, positions, {positions, size});
}

/// int32 divides in vectors.
ScalarType type_to_count(const Tensor& x) { return x.numel() <= INT32_MAX ? kInt32 : kInt64; }

/// The elements of `x` that a list of indices names.
class Selection {
 public:
  Selection(Operation& call, const Tensor& x, const std::vector<Tensor>& indices)
      : call_(call), x_(x) {
    if (indices.size() > kMaxRank) call.refuse(indices.size(), " indices are too many for ", x);
    std::int64_t axis = 0;
    for (const Tensor& index : indices) axis += index.defined() ? add(index, axis) : 1;
    if (axis > x.dim()) refuse_count();
    if (count_ == 0) call.refuse("needs a tensor among the indices of ", x);
    const auto lies_apart = [](const Entry& a, const Entry& b) {
      return a.axis + a.axes != b.axis;
    };
    place_ = std::adjacent_find(entries_, entries_ + count_, lies_apart) == entries_ + count_
                 ? entries_[0].axis
                 : 0;
  }

  /// Of the result, with the indices' own axes joined if it is `flat`.
  Dims sizes(bool flat = false) const {
    return around(x_.sizes(), flat ? Dims(detail::checked_numel(call_.name(), joint_)) : joint_);
  }

  /// Calls `op` for `values`, which has the flat sizes, and `table`, which has those of `x`.
  void move(Indexing op, const Tensor& values, const Tensor& table) const {
    const Dims strides = table.numel() > 0 ? table.strides() : Dims::filled(table.dim(), 0);
    std::int64_t before = 0;  // the first element lies so far above the lowest that can be named
    std::int64_t span = 1;
    for (std::int64_t d = 0; d < x_.dim(); ++d) {
      if (!named_[d] || x_.size(d) == 0) continue;
      before -= (x_.size(d) - 1) * std::min<std::int64_t>(strides[d], 0);
      span += (x_.size(d) - 1) * std::abs(strides[d]);
    }
    const Temporary offsets(call_, kInt64, joint_);
    for (int i = 0; i < count_; ++i) {
      add_offsets(*offsets, i == 0 ? Operand(before) : *offsets, entries_[i], strides);
    }
    if (!are_in_range(call_, *offsets, span)) refuse_indices();
    if (values.numel() == 0 || table.numel() == 0) return;
    const Tensor spanning = table.as_strided(around(x_.sizes(), span), around(strides, 1),
                                             table.storage_offset() - before);
    call_.move(op, values, spanning, place_,
               offsets->view(around(Dims::filled(x_.dim(), 1), offsets->numel())));
  }

 private:
  struct Entry {
    const Tensor* index = nullptr;
    std::int64_t axis = 0;
    std::int64_t axes = 0;
  };

  [[noreturn]] void refuse_count() const {
    fail(ErrorCode::OutOfRange, call_.name(), "the indices name more axes than ", x_, " has");
  }

  void refuse_indices() const {
    for (const auto& [index, axis, axes] : std::span(entries_, count_)) {
      if (index->dtype() != kBool) refuse_outside(call_, *index, -x_.size(axis), x_, axis);
    }
  }

  /// Returns how many axes it names.
  std::int64_t add(const Tensor& index, std::int64_t axis) {
    const bool is_mask = index.dtype() == kBool;
    call_.input("an index", index, is_mask ? detail::kBools : detail::kIndices);
    const std::int64_t axes = is_mask ? index.dim() : 1;
    if (axis + axes > x_.dim()) refuse_count();
    for (std::int64_t d = 0; d < axes; ++d) {
      named_.set(axis + d);
      if (is_mask && index.size(d) != x_.size(axis + d)) {
        fail(ErrorCode::OutOfRange, call_.name(), "the mask ", index, " does not fit ", x_,
             " from dim ", axis);
      }
    }
    if (is_mask) {
      const auto count = call_.total(Reduction::Sum, kBool, index).to<std::int64_t>();
      call_.broadcast(joint_, index.as_strided({count}, {0}));
    } else {
      call_.broadcast(joint_, index);
    }
    entries_[count_++] = {&index, axis, axes};
    return axes;
  }

  /// `all`, which has an entry for each axis of `x`, with `own` in place of those that are named.
  Dims around(const Dims& all, const Dims& own) const {
    Dims result;
    for (std::int64_t d = 0; d <= x_.dim(); ++d) {
      for (std::size_t i = 0; d == place_ && i < own.size(); ++i) result.push_back(own[i]);
      if (d < x_.dim() && !named_[d]) result.push_back(all[d]);
    }
    return result;
  }

  void add_offsets(const Tensor& offsets, Operand so_far, const Entry& entry,
                   const Dims& strides) const {
    const auto step = [&](const Tensor& index, std::int64_t size, std::int64_t stride) {
      call_.map(Offset, kInt64, offsets, {index, size, stride, std::exchange(so_far, offsets)});
    };
    if (entry.index->dtype() != kBool) {
      return step(*entry.index, x_.size(entry.axis), strides[entry.axis]);
    }
    const Positions found(call_, *entry.index);
    const Temporary positions(call_, kInt64, {found.count()});
    found.write(call_, *positions);
    detail::LoopAxis<1> run = {1, {0}};  // the axes that are evenly spaced need no division
    for (std::int64_t d = entry.axis + entry.axes - 1; d >= entry.axis; --d) {
      detail::LoopAxis<1> outer = {x_.size(d), {strides[d]}};
      if (outer.size == 1) continue;
      if (run.size > 1 && !merge_axes(outer, run)) {
        const Temporary entries(call_, kInt64, positions->sizes());
        split_off(call_, *entries, *positions, run.size);
        step(*entries, run.size, run.strides[0]);
      }
      run = outer;
    }
    step(*positions, run.size, run.strides[0]);
  }

  Operation& call_;
  const Tensor& x_;
  Entry entries_[kMaxRank];
  int count_ = 0;
  detail::AxisSet named_;
  Dims joint_;              // the sizes that the indices broadcast to
  std::int64_t place_ = 0;  // how many axes of the result come before those
};

Tensor select(Operation& call, const Tensor& x, const std::vector<Tensor>& indices,
              const Tensor& out) {
  const Selection selection(call, x, indices);
  Tensor result = call.produce(out, {x.dtype(), selection.sizes()}, [&](const Tensor& values) {
    call.write_dense(values, x.dtype(), [&](const Tensor& dense) {
      selection.move(Indexing::Gather, dense.view(selection.sizes(true)), x);
    });
  });
  if (result.numel() == 0) selection.move(Indexing::Gather, result, x);  // which checks the indices
  return result;
}

}  // namespace

Tensor index(const Tensor& x, const std::vector<Tensor>& indices, const OpOptions& options) {
  Operation call("index", options.context);
  call.input("x", x, detail::kAnyDtype);
  return select(call, x, indices, options.out);
}

Tensor index_put(const Tensor& x, const std::vector<Tensor>& indices, const Operand& values,
                 bool accumulate, const OpOptions& options) {
  Operation call("index_put", options.context);
  call.input("x", x, accumulate ? detail::kNumbers : detail::kAnyDtype);
  if (values.tensor() != nullptr) call.input("values", *values.tensor(), detail::kAnyDtype);
  const bool fills = !accumulate && values.tensor() == nullptr && is_numeric_type(x.dtype());
  if (fills && indices.size() == 1 && indices[0].defined() && indices[0].dtype() == kBool &&
      indices[0].sizes() == x.sizes()) {
    return masked_fill(x, indices[0], values, options);
  }
  const Selection selection(call, x, indices);
  const Dims sizes = selection.sizes();
  const ScalarType dtype = accumulate ? detail::compute_type(x.dtype()) : x.dtype();
  const detail::Scattered scattered(call, values, x, dtype);
  Tensor source = *scattered;
  while (source.dim() > std::ssize(sizes) && source.size(0) == 1) source = source[0];
  if (!detail::broadcasts_to(source.sizes(), sizes)) {
    call.refuse("cannot broadcast the values ", *values.tensor(), " to ", sizes,
                ", which the indices select");
  }
  source = source.expand(sizes);
  const Dims flat = selection.sizes(true);
  Dims strides = flat;
  std::optional<Temporary> dense;
  if (!detail::find_view_strides(sizes, source.strides(), flat, strides)) {
    source = *dense.emplace(call, source, dtype);
  }
  const Tensor listed = std::exchange(source, {}).view(flat);
  const Indexing op = accumulate ? Indexing::ScatterAdd : Indexing::Scatter;
  // Unless it is `x`, the output must not be written before the indices are found good.
  if (x.numel() == 0 || (options.out.defined() && !detail::same_view(options.out, x))) {
    selection.move(op, listed.narrow(0, 0, 0), x);
  }
  return call.produce(
      options.out, {x.dtype(), x.sizes(), &x, ResultSpec::kConverted, 1}, [&](const Tensor& out) {
        write_scattered(call, out, x, dtype,
                        [&](const Tensor& table) { selection.move(op, listed, table); });
      });
}

Tensor masked_select(const Tensor& x, const Tensor& mask, const OpOptions& options) {
  Operation call("masked_select", options.context);
  call.input("x", x, detail::kAnyDtype);
  call.input("mask", mask, detail::kBools);
  Dims sizes = x.sizes();
  call.broadcast(sizes, mask);
  const Positions found(call, mask.expand(sizes));
  return call.produce(options.out, {x.dtype(), found.count(), nullptr, ResultSpec::kStaged},
                      [&](const Tensor& out) {
                        const Temporary dense(call, x.expand(sizes), x.dtype());
                        const Temporary positions(call, kInt64, out.sizes());
                        found.write(call, *positions);
                        call.move(Indexing::Gather, out, dense->view(-1), 0, *positions);
                      });
}

Tensor nonzero(const Tensor& x, const OpOptions& options) {
  Operation call("nonzero", options.context);
  call.input("x", x);
  const Positions found(call, x);
  return call.produce(options.out,
                      {kInt64, {found.count(), x.dim()}, nullptr, ResultSpec::kRequired},
                      [&](const Tensor& out) {
                        if (x.dim() == 1) {
                          return call.write_dense(
                              out, kInt64, [&](const Tensor& dense) { found.write(call, dense); });
                        }
                        const Temporary listed(call, kInt64, {found.count()});
                        found.write(call, *listed);
                        const Temporary positions(call, *listed, type_to_count(x));
                        for (std::int64_t d = x.dim() - 1; d > 0; --d) {
                          split_off(call, out.select(1, d), *positions, x.size(d));
                        }
                        call.copy(out.select(1, 0), *positions);
                      });
}

}  // namespace plait
