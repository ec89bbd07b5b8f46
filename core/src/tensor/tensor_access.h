#pragma once

#include <plait/tensor.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "core/src/memory/storage.h"

namespace plait::detail {

/// The library's way into a Tensor, with no checks and no copies of its lists.
struct TensorAccess {
  static Tensor make(StorageRef storage, ScalarType dtype, Dims sizes, Dims strides,
                     std::int64_t offset = 0, bool read_only = false) {
    Tensor tensor(std::move(storage), dtype, 0, offset, read_only);
    tensor.sizes_ = std::move(sizes);
    tensor.strides_ = std::move(strides);
    return tensor;
  }

  static void set_layout(Tensor& t, Layout layout) { t.layout_ = layout; }

  // Views and small tensors are built in place, entry by entry: moving a list that was just written
  // stalls, and g++ clears a default Tensor with `rep stos`, which takes longer than all the rest.

  /// A view of `t` with `rank` sizes and strides of 0, for the caller to set.
  [[gnu::always_inline]] static Tensor with_rank(const Tensor& t, std::size_t rank) {
    return {t.storage_, t.dtype_, rank, t.offset_, t.read_only_};
  }
  /// The same with no storage yet.
  [[gnu::always_inline]] static Tensor unattached(ScalarType dtype, std::size_t rank) {
    return {{}, dtype, rank, 0, false};
  }
  /// Sets the `rank` axes of `t` to `sizes`, which are checked, with row-major strides.
  [[gnu::always_inline]] static void set_row_major(Tensor& t, const std::int64_t* sizes,
                                                   std::size_t rank) {
    std::int64_t* const size = t.sizes_.data();
    std::int64_t* const stride = t.strides_.data();
    for (std::int64_t step = 1; rank-- > 0;) {
      const std::int64_t extent = size[rank] = sizes[rank];
      stride[rank] = step;
      step *= std::max<std::int64_t>(extent, 1);
    }
  }
  static Dims& sizes_to_set(Tensor& t) { return t.sizes_; }
  static Dims& strides_to_set(Tensor& t) { return t.strides_; }
  static void attach(Tensor& t, StorageRef storage) { t.storage_ = std::move(storage); }

  static const Dims& sizes(const Tensor& t) { return t.sizes_; }
  static const Dims& strides(const Tensor& t) { return t.strides_; }
  static Storage& storage(const Tensor& t) { return *static_cast<Storage*>(t.storage_.get()); }
  static std::byte* data(const Tensor& t) {
    return t.storage_.get()->data + t.offset_ * element_size(t.dtype_);
  }

  /// These throw, in the name of `operation`, unless the tensor is defined; also strided; also
  /// writable.
  static void check_defined(const char* operation, const Tensor& t) { t.checked(operation); }
  static void check_strided(const char* operation, const Tensor& t) { t.strided(operation); }
  static void check_writable(const char* operation, const Tensor& t) {
    if (t.strided(operation).read_only_) throw_read_only(operation, t);
  }

  /// Throws unless an accessor of that kind can be had on the CPU.
  static void check_accessible(const char* operation, const Tensor& t, ScalarType dtype, int rank,
                               bool writes) {
    const Tensor::Access access = {dtype, rank, DeviceType::CPU, writes};
    if (!t.accessible(access)) t.throw_inaccessible(operation, access);
  }

  /// `dim` as an index from 0; throws if the tensor has no such axis.
  static std::size_t axis(const char* operation, const Tensor& t, std::int64_t dim) {
    return t.axis(operation, dim);
  }

  [[noreturn]] static void throw_read_only(const char* operation, const Tensor& t);
};

}  // namespace plait::detail
