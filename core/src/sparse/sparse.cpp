// Sparse COO tensors. The storage of one holds no bytes, and owns two strided tensors. Nothing can
// write to the indices, so they are checked only once. Work on indices is done on the host.

#include "core/src/sparse/sparse.h"

#include <plait/sparse.h>

#include <algorithm>
#include <span>
#include <utility>

#include "core/src/base/message.h"
#include "core/src/tensor/extents.h"
#include "core/src/tensor/make_tensor.h"
#include "core/src/tensor/raw_codes.h"
#include "core/src/tensor/tensor_access.h"

namespace plait {
namespace {

using detail::fail;
using detail::make_temporary;
using detail::staged;
using detail::TensorAccess;

struct Parts {
  Tensor indices;  // int64 [sparse axes, nnz]; read-only
  Tensor values;   // [nnz, the other sizes..]
};

Tensor assemble(const Tensor& indices, const Tensor& values, const Dims& sizes) try {
  auto parts = std::make_shared<Parts>(Parts{indices.as_read_only(), values});
  Tensor sparse =
      TensorAccess::make(detail::wrap_storage(nullptr, 0, values.device(), std::move(parts)),
                         values.scalar_type(), sizes, {}, 0, values.is_read_only());
  TensorAccess::set_layout(sparse, Layout::Sparse);
  return sparse;
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("sparse_coo");
}

const Parts& parts_of(const char* operation, const Tensor& tensor) {
  TensorAccess::check_defined(operation, tensor);
  if (!tensor.is_sparse()) {
    fail(ErrorCode::Unsupported, operation, tensor, " is not sparse; call to_sparse() first");
  }
  return *static_cast<const Parts*>(TensorAccess::storage(tensor).owner.get());
}

Tensor on_host(const char* operation, const Tensor& tensor, const Context& context) {
  return staged(operation, tensor, tensor.scalar_type(), Device::cpu(), context);
}

/// A row-major result made on the host, moved to `device` if that is another.
Tensor delivered(const Tensor& host, Device device, const Context& context) {
  return host.to(device, detail::blocking(context));
}

void check_parts(const Tensor& indices, const Tensor& values, const Dims& sizes) {
  constexpr const char* kOperation = "sparse_coo";
  TensorAccess::check_strided(kOperation, indices);
  TensorAccess::check_strided(kOperation, values);
  detail::checked_numel(kOperation, sizes, values.element_size());
  const auto rank = static_cast<std::int64_t>(sizes.size());
  if (!is_integral_type(indices.scalar_type()) || indices.dim() != 2 || indices.size(0) > rank) {
    fail(ErrorCode::InvalidArgument, kOperation, "the indices are ", indices, "; for sizes ", sizes,
         " they must be integers, with a row for each sparse axis and a column for each entry");
  }
  Dims expected = {indices.size(1)};
  for (auto d = static_cast<std::size_t>(indices.size(0)); d < sizes.size(); ++d) {
    expected.push_back(sizes[d]);
  }
  if (values.sizes() != expected) {
    fail(ErrorCode::InvalidArgument, kOperation, "the values are ", values, ", but indices ",
         indices, " into sizes ", sizes, " need values of sizes ", expected);
  }
}

/// `host` is `given` as row-major int64.
void check_indices(const Tensor& host, const Tensor& given, const Dims& sizes,
                   const Context& context) {
  const auto indices = host.accessor<std::int64_t, 2>();
  for (std::int64_t d = 0; d < indices.size(0); ++d) {
    const std::int64_t size = sizes[static_cast<std::size_t>(d)];
    for (std::int64_t i = 0; i < indices.size(1); ++i) {
      if (indices(d, i) >= 0 && indices(d, i) < size) continue;
      fail(ErrorCode::OutOfRange, "sparse_coo", "entry ", i, " has index ",
           given.select(0, d).select(0, i).item(context), " in dim ", d, " of sizes ", sizes,
           "; it must be at least 0 and less than ", size);
    }
  }
}

/// A sparse tensor on the host, as one row of values for each distinct place.
class Entries {
 public:
  Entries(const char* operation, const Tensor& sparse, const Context& context)
      : operation_(operation), context_(context), sizes_(sparse.sizes()) {
    const Parts& parts = parts_of(operation, sparse);
    sparse_axes_ = parts.indices.size(0);
    values_ = on_host(operation, parts.values, context);
    row_ = values_.size(0) == 0 ? 0 : values_.numel() / values_.size(0);
    locate(on_host(operation, parts.indices, context));
    const std::span<Entry> all = entries();
    if (!std::is_sorted(all.begin(), all.end())) std::sort(all.begin(), all.end());
    had_duplicates_ = std::adjacent_find(all.begin(), all.end(), [](Entry a, Entry b) {
                        return a.place == b.place;
                      }) != all.end();
    if (had_duplicates_) add_duplicates(sparse);
  }

  bool had_duplicates() const { return had_duplicates_; }

  /// Copies each row to its place in `dense`, which is row-major.
  void scatter(const Tensor& dense) const {
    for (const Entry entry : entries()) copy_row(dense, entry.place, values_, entry.row);
  }

  /// Only if it `had_duplicates`, since the rows are then in the order of their places.
  Parts summed() const {
    const Tensor indices = host_tensor(kInt64, {sparse_axes_, values_.size(0)});
    const auto out = indices.mutable_accessor<std::int64_t, 2>();
    for (auto [place, row] : entries()) {
      for (std::int64_t d = sparse_axes_ - 1; d >= 0; place /= size(d--))
        out(d, row) = place % size(d);
    }
    return {indices, values_};
  }

 private:
  struct Entry {
    std::int64_t place;  // row-major, over the sparse axes
    std::int64_t row;    // of the values
    bool operator<(Entry other) const {
      return std::pair(place, row) < std::pair(other.place, other.row);
    }
  };

  std::int64_t size(std::int64_t d) const { return sizes_[static_cast<std::size_t>(d)]; }

  std::span<Entry> entries() const {
    return {static_cast<Entry*>(entries_.mutable_data_ptr()),
            static_cast<std::size_t>(entries_.size(0))};
  }

  Tensor host_tensor(ScalarType dtype, const Dims& sizes) const {
    return make_temporary(operation_, dtype, sizes, Device::cpu(), context_);
  }

  std::byte* row_of(const Tensor& rows, std::int64_t i) const {
    return TensorAccess::data(rows) + i * row_ * rows.element_size();
  }

  void copy_row(const Tensor& dst, std::int64_t to, const Tensor& src, std::int64_t from) const {
    std::copy_n(row_of(src, from), row_ * src.element_size(), row_of(dst, to));
  }

  void locate(const Tensor& host_indices) {
    const auto indices = host_indices.accessor<std::int64_t, 2>();
    entries_ = host_tensor(kInt64, {indices.size(1), 2});
    for (std::int64_t i = 0; Entry & entry : entries()) {
      entry = {0, i};
      for (std::int64_t d = 0; d < sparse_axes_; ++d)
        entry.place = entry.place * size(d) + indices(d, i);
      ++i;
    }
  }

  /// Integers wrap, and small floats are summed as float32 and rounded once.
  static ScalarType sum_dtype(ScalarType dtype) {
    if (is_integral_type(dtype)) return kUInt64;
    if (dtype == kComplex32) return kComplex64;
    return is_floating_type(dtype) && dtype != kFloat64 ? kFloat32 : dtype;
  }

  void add_duplicates(const Tensor& sparse) {
    const ScalarType dtype = values_.scalar_type();
    if (!is_numeric_type(dtype)) {
      fail(ErrorCode::Unsupported, operation_, sparse,
           " has two entries at one place, and raw codes do not add; give each place once");
    }
    const ScalarType wide = sum_dtype(dtype);
    const Tensor terms = staged(operation_, values_, wide, Device::cpu(), context_);
    const Tensor sums = host_tensor(wide, terms.sizes());
    const std::span<Entry> all = entries();
    std::size_t kept = 0;
    for (const Entry entry : all) {
      if (kept > 0 && all[kept - 1].place == entry.place) {
        detail::accumulate(to_real_type(wide), row_of(sums, all[kept - 1].row),
                           row_of(terms, entry.row), row_ * (is_complex_type(wide) ? 2 : 1));
      } else {
        all[kept] = {entry.place, static_cast<std::int64_t>(kept)};
        copy_row(sums, all[kept++].row, terms, entry.row);
      }
    }
    const auto count = static_cast<std::int64_t>(kept);
    entries_ = entries_.narrow(0, 0, count);
    values_ = staged(operation_, sums.narrow(0, 0, count), dtype, Device::cpu(), context_);
  }

  const char* operation_;
  const Context& context_;
  Dims sizes_;
  std::int64_t sparse_axes_ = 0;
  std::int64_t row_ = 0;  // elements in a row of values
  Tensor values_;
  Tensor entries_;  // sorted
  bool had_duplicates_ = false;
};

/// One byte for each element of the row-major `host`, 0 where the element is.
Tensor nonzero_mask(const Tensor& host, const Context& context) {
  const Tensor numbers = detail::as_numbers(host);
  return staged("to_sparse", numbers, kBool, Device::cpu(), context).reinterpret(kUInt8);
}

}  // namespace

Tensor sparse_coo(const Tensor& indices, const Tensor& values, const Dims& sizes,
                  const Context& context) {
  check_parts(indices, values, sizes);
  const Tensor host = make_temporary("sparse_coo", kInt64, indices.sizes(), Device::cpu(), context)
                          .copy_(indices, detail::host_context(context));
  check_indices(host, indices, sizes, context);
  return assemble(delivered(host, values.device(), context), values, sizes);
}

Tensor detail::empty_sparse(const char* operation, ScalarType dtype, const Dims& sizes,
                            Device device, const TensorOptions& options) {
  const MemoryFormat format = options.memory_format.value_or(MemoryFormat::Preserve);
  if (format != MemoryFormat::Preserve && format != MemoryFormat::Contiguous) {
    fail(ErrorCode::InvalidArgument, operation, "a sparse tensor cannot be ", format,
         "; leave the memory format unset");
  }
  checked_numel(operation, sizes, element_size(dtype));
  const auto part = [&](ScalarType part_dtype, const Dims& part_sizes) {
    return make_tensor(operation, part_dtype, part_sizes, Dims::filled(part_sizes.size(), 1),
                       device, options.allocator, options.stream);
  };
  return assemble(part(kInt64, {sizes.size(), 0}), part(dtype, {0}), sizes);
}

Tensor detail::copy_sparse(const Tensor& sparse, Device device, ScalarType dtype,
                           const Context& context) {
  Parts parts = parts_of("to", sparse);
  if (dtype != sparse.scalar_type()) {
    // The converted terms of a sum need not add up to the converted sum.
    const Entries entries("to", sparse, context);
    if (entries.had_duplicates()) parts = entries.summed();
  }
  // The host reads indices with no check of their own, so it must never see them half copied.
  const Context copying = blocking(context);
  const auto copy = [&](const Tensor& part, ScalarType part_dtype) {
    return empty(part.sizes(), {.dtype = part_dtype,
                                .device = device,
                                .allocator = context.allocator,
                                .stream = context.stream})
        .copy_(part, copying);
  };
  return assemble(copy(parts.indices, kInt64), copy(parts.values, dtype), sparse.sizes());
}

Tensor Tensor::indices() const { return parts_of("indices", *this).indices; }

Tensor Tensor::values() const {
  const Tensor& values = parts_of("values", *this).values;
  return read_only_ ? values.as_read_only() : values;
}

std::int64_t Tensor::nnz() const { return parts_of("nnz", *this).values.size(0); }

Tensor Tensor::to_dense(const Context& context) const {
  if (!checked("to_dense").is_sparse()) return *this;
  const Entries entries("to_dense", *this, context);
  const Tensor dense = make_temporary("to_dense", dtype_, sizes_, Device::cpu(), context);
  entries.scatter(dense.zero_(context));
  return delivered(dense, device(), context);
}

Tensor Tensor::to_sparse(const Context& context) const {
  constexpr const char* kOperation = "to_sparse";
  if (checked(kOperation).is_sparse()) return *this;
  const Tensor host = on_host(kOperation, *this, context);
  const Tensor mask = nonzero_mask(host, context);
  const std::uint8_t* first = mask.data_ptr<std::uint8_t>();
  const std::int64_t count = numel() - std::count(first, first + numel(), 0);

  const Tensor indices = make_temporary(kOperation, kInt64, {dim(), count}, Device::cpu(), context);
  const Tensor values = make_temporary(kOperation, dtype_, {count}, Device::cpu(), context);
  const auto out = indices.mutable_accessor<std::int64_t, 2>();
  const std::int64_t width = element_size();
  for (std::int64_t at = 0, entry = 0; entry < count; ++at) {
    if (first[at] == 0) continue;
    std::int64_t rest = at;
    for (std::size_t d = sizes_.size(); d-- > 0; rest /= sizes_[d])
      out(d, entry) = rest % sizes_[d];
    std::copy_n(TensorAccess::data(host) + at * width, width,
                TensorAccess::data(values) + entry++ * width);
  }
  return assemble(delivered(indices, device(), context), delivered(values, device(), context),
                  sizes_);
}

}  // namespace plait
