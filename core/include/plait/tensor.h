#pragma once

#include <plait/accessor.h>
#include <plait/attributes.h>
#include <plait/context.h>
#include <plait/detail/storage_ref.h>
#include <plait/device.h>
#include <plait/dims.h>
#include <plait/error.h>
#include <plait/layout.h>
#include <plait/memory_format.h>
#include <plait/scalar.h>
#include <plait/scalar_type.h>
#include <plait/tensor_spec.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace plait {

namespace detail {
struct KernelAccess;
struct TensorAccess;
}  // namespace detail

/// A view of shared storage: a dtype, sizes, strides and an offset, all counted in elements.
///
/// Copying a Tensor aliases its data; `clone` copies it. As with a pointer, `const` protects the
/// view and not the data: `as_read_only` does that. Threads may share a tensor as they may share an
/// array. Negative dims and indices count from the end.
class PLAIT_API Tensor {
 public:
  /// Not `defined()`, as is one that was moved from: every other member throws.
  Tensor() noexcept = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  /// All or nothing, though copying more than six axes can run out of memory.
  Tensor& operator=(const Tensor& other) {
    Tensor copy = other;
    *this = std::move(copy);
    return *this;
  }
  Tensor& operator=(Tensor&&) noexcept = default;
  ~Tensor() = default;

  // Queries

  bool defined() const noexcept { return storage_.get() != nullptr; }
  ScalarType scalar_type() const { return checked("scalar_type").dtype_; }
  ScalarType dtype() const { return checked("dtype").dtype_; }
  Device device() const { return checked("device").storage_.get()->device; }
  Layout layout() const { return checked("layout").layout_; }
  bool is_cpu() const { return device().is_cpu(); }
  bool is_cuda() const { return device().is_cuda(); }
  bool is_sparse() const { return layout() == Layout::Sparse; }
  bool is_read_only() const { return checked("is_read_only").read_only_; }

  std::int64_t dim() const { return static_cast<std::int64_t>(checked("dim").sizes_.size()); }
  Dims sizes() const { return checked("sizes").sizes_; }
  Dims strides() const { return strided("strides").strides_; }
  std::int64_t size(std::int64_t dim) const { return sizes_[checked("size").axis("size", dim)]; }
  std::int64_t stride(std::int64_t dim) const {
    return strides_[strided("stride").axis("stride", dim)];
  }
  std::int64_t storage_offset() const { return strided("storage_offset").offset_; }
  std::int64_t numel() const {
    std::int64_t count = 1;
    for (const std::int64_t extent : checked("numel").sizes_) count *= extent;
    return count;
  }
  std::int64_t element_size() const { return plait::element_size(scalar_type()); }
  /// `numel() * element_size()`, whatever the strides.
  std::size_t nbytes() const { return static_cast<std::size_t>(numel() * element_size()); }
  TensorSpec spec() const { return {checked("spec").dtype_, sizes_}; }

  bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
  /// A channels-last format if the strides are ordered that way, even with gaps; else `Contiguous`.
  MemoryFormat suggest_memory_format() const;
  /// The axes from the outermost in memory to the innermost.
  Dims dim_order() const;

  /// The address of the element at index 0 on every axis; it may be null for an empty tensor.
  const void* data_ptr() const {
    return strided("data_ptr").storage_.get()->data + offset_ * plait::element_size(dtype_);
  }
  /// Throws `ErrorCode::ReadOnly` for a read-only tensor.
  void* mutable_data_ptr() const;
  /// These two throw unless `T` is the element type.
  template <Element T>
  const T* data_ptr() const {
    check_dtype("data_ptr", scalar_type_of<T>);
    return static_cast<const T*>(data_ptr());
  }
  template <Element T>
  T* mutable_data_ptr() const {
    check_dtype("mutable_data_ptr", scalar_type_of<T>);
    return static_cast<T*>(mutable_data_ptr());
  }

  // Views. They share the data, and inherit the read-only flag.

  /// The same elements in other sizes, one of which may be -1. Throws if that needs a copy.
  Tensor view(const Dims& sizes) const;
  /// As `view`, but copies where it must.
  Tensor reshape(const Dims& sizes, const Context& context = {}) const;
  /// Joins the axes from `start_dim` to `end_dim`, both included, as `reshape` would.
  Tensor flatten(std::int64_t start_dim = 0, std::int64_t end_dim = -1,
                 const Context& context = {}) const;
  /// Python's `[start:stop:step]`: the bounds are clamped or may be left out, and `step` may be
  /// negative.
  Tensor slice(std::int64_t dim, std::optional<std::int64_t> start = std::nullopt,
               std::optional<std::int64_t> stop = std::nullopt, std::int64_t step = 1) const;
  /// Exactly `length` entries from `start`; throws where `slice` would clamp.
  Tensor narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const;
  Tensor select(std::int64_t dim, std::int64_t index) const;
  /// `select(0, index)`. The result is const so that `x[0] = y`, which would only rebind a
  /// temporary, does not compile: write `x[0].copy_(y)`.
  const Tensor operator[](std::int64_t index) const { return select(0, index); }
  template <class T>
  void operator[](T index) const requires std::is_floating_point_v<T> || std::is_same_v<T, bool>
  = delete;
  Tensor permute(const Dims& dims) const;
  Tensor transpose(std::int64_t dim0, std::int64_t dim1) const;
  /// A view with negative strides, where PyTorch copies.
  Tensor flip(const Dims& dims) const;
  /// Drops every axis of size 1.
  Tensor squeeze() const;
  /// Drops the axis if its size is 1.
  Tensor squeeze(std::int64_t dim) const;
  Tensor unsqueeze(std::int64_t dim) const;
  /// Repeats axes of size 1, and new leading ones, with stride 0. A size of -1 keeps the axis.
  Tensor expand(const Dims& sizes) const;
  /// Any view that stays inside the storage. The offset counts from the start of the storage, and
  /// is this tensor's if left out.
  Tensor as_strided(const Dims& sizes, const Dims& strides,
                    std::optional<std::int64_t> storage_offset = std::nullopt) const;
  /// The same bytes as another dtype. For one of another size, the last axis must have stride 1,
  /// and it grows or shrinks to fit.
  Tensor reinterpret(ScalarType dtype) const;
  /// A view that refuses writes. Other views of the storage can still make them.
  Tensor as_read_only() const;

  // Writing. These return this tensor, and throw `ErrorCode::ReadOnly` if it is read-only.

  /// Copies `src` into this tensor, broadcasting, converting and crossing devices as needed.
  /// The two may overlap: the result is as if `src` had been read first.
  /// Throws `ErrorCode::Overlap` if two of this tensor's elements may share an address.
  Tensor copy_(const Tensor& src, const Context& context = {}) const;
  /// Refuses the values that `Scalar::store` refuses. The tensor may overlap itself.
  Tensor fill_(const Scalar& value, const Context& context = {}) const;
  Tensor zero_(const Context& context = {}) const;

  // Copying. The templates keep a bare `{}` from being taken for an enumerator.

  /// A dense, writable copy whose axes lie in the same order in memory.
  Tensor clone(const Context& context = {}) const;
  template <std::same_as<MemoryFormat> Format>
  Tensor clone(Format format, const Context& context = {}) const {
    return copied("clone", checked("clone").device(), dtype_, format, context);
  }

  /// `contiguous`, `to` and `cpu` return this tensor itself when it is already as asked.
  Tensor contiguous(const Context& context = {}) const;
  template <std::same_as<MemoryFormat> Format>
  Tensor contiguous(Format format, const Context& context = {}) const {
    return strided("contiguous").is_contiguous(format) ? *this : clone(format, context);
  }
  template <std::same_as<ScalarType> Dtype>
  Tensor to(Dtype dtype, const Context& context = {}) const {
    return converted(checked("to").device(), dtype, context);
  }
  Tensor to(Device device, const Context& context = {}) const;
  template <std::same_as<ScalarType> Dtype>
  Tensor to(Device device, Dtype dtype, const Context& context = {}) const {
    return converted(device, dtype, context);
  }
  Tensor cpu(const Context& context = {}) const;

  // Sparse tensors; see also <plait/sparse.h>. They have no strides, so they refuse views, writes
  // and comparisons, but they can be cloned, converted and moved.

  /// int64, with a row for each sparse axis and a column for each entry. Always read-only.
  Tensor indices() const;
  /// A view, with one entry of its first axis for each column of `indices`.
  Tensor values() const;
  /// The number of entries, duplicates and zeros included.
  std::int64_t nnz() const;
  /// Row-major, with duplicates added up. A strided tensor gives itself.
  Tensor to_dense(const Context& context = {}) const;
  /// The elements that are not zero, in row-major order. A sparse tensor gives itself.
  Tensor to_sparse(const Context& context = {}) const;

  // Reading. These wait for the GPU, whatever `non_blocking` says.

  /// The only element.
  Scalar item(const Context& context = {}) const;
  /// Throws if `T` cannot hold it, as `Scalar::store` does.
  template <Element T>
  T item(const Context& context = {}) const {
    T value;
    item(context).store(scalar_type_of<T>, &value, "item");
    return value;
  }
  /// The elements in row-major order, converted as `copy_` does.
  template <Element T>
  std::vector<T> to_vector(const Context& context = {}) const {
    constexpr bool kPacked = std::is_same_v<T, bool>;  // std::vector<bool> has no data()
    const auto count = static_cast<std::size_t>(strided("to_vector").numel());
    std::vector<std::conditional_t<kPacked, char, T>> values(count);
    read_into(values.data(), scalar_type_of<T>, context);
    if constexpr (kPacked) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// See the functions of the same names in <plait/compare.h>.
  bool equal(const Tensor& other, const Context& context = {}) const;
  bool allclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false,
                const Context& context = {}) const;

  // Accessors. They need the element type, the rank and a tensor on the CPU, a writable one for
  // `mutable_`; the `try_` forms return nothing where the others throw. An accessor does not keep
  // the data alive, so a temporary gives none.

  template <Element T, int N>
  Accessor<const T, N> accessor() const& {
    return required_accessor<const T, N>("accessor", DeviceType::CPU);
  }
  template <Element T, int N>
  Accessor<T, N> mutable_accessor() const& {
    return required_accessor<T, N>("mutable_accessor", DeviceType::CPU);
  }
  template <Element T, int N>
  std::optional<Accessor<const T, N>> try_accessor() const& {
    if (!accessible({scalar_type_of<T>, N, DeviceType::CPU, false})) return std::nullopt;
    return accessor<T, N>();
  }
  template <Element T, int N>
  std::optional<Accessor<T, N>> try_mutable_accessor() const& {
    if (!accessible({scalar_type_of<T>, N, DeviceType::CPU, true})) return std::nullopt;
    return mutable_accessor<T, N>();
  }
  template <Element T, int N>
  void accessor() const&& = delete;
  template <Element T, int N>
  void mutable_accessor() const&& = delete;
  template <Element T, int N>
  void try_accessor() const&& = delete;
  template <Element T, int N>
  void try_mutable_accessor() const&& = delete;

 private:
  friend struct detail::KernelAccess;
  friend struct detail::TensorAccess;

  struct Access {
    ScalarType dtype;
    int rank;
    DeviceType device;
    bool writes;
  };

  Tensor(detail::StorageRef storage, ScalarType dtype, std::size_t rank, std::int64_t offset,
         bool read_only)
      : storage_(std::move(storage)),
        sizes_(Dims::filled(rank, 0)),
        strides_(Dims::filled(rank, 0)),
        offset_(offset),
        dtype_(dtype),
        read_only_(read_only) {}

  const Tensor& checked(const char* operation) const {
    if (!defined()) throw_not_strided(operation);
    return *this;
  }
  const Tensor& strided(const char* operation) const {
    if (!defined() || layout_ != Layout::Strided) throw_not_strided(operation);
    return *this;
  }
  std::size_t axis(const char* operation, std::int64_t dim) const {
    const auto rank = static_cast<std::int64_t>(sizes_.size());
    if (dim < -rank || dim >= rank) throw_bad_axis(operation, dim);
    return static_cast<std::size_t>(dim < 0 ? dim + rank : dim);
  }
  template <class T, int N>
  Accessor<T, N> required_accessor(const char* operation, DeviceType where) const {
    const Access access{scalar_type_of<T>, N, where, !std::is_const_v<T>};
    if (!accessible(access)) throw_inaccessible(operation, access);
    return {static_cast<T*>(const_cast<void*>(data_ptr())), sizes_.data(), strides_.data()};
  }

  [[noreturn]] void throw_not_strided(const char* operation) const;
  [[noreturn]] void throw_bad_axis(const char* operation, std::int64_t dim) const;
  [[noreturn]] void throw_inaccessible(const char* operation, Access access) const;
  bool accessible(Access access) const noexcept;
  void check_dtype(const char* operation, ScalarType dtype) const;
  Tensor copied(const char* operation, Device device, ScalarType dtype, MemoryFormat format,
                const Context& context) const;
  Tensor converted(Device device, ScalarType dtype, const Context& context) const;
  void read_into(void* values, ScalarType dtype, const Context& context) const;

  detail::StorageRef storage_;
  Dims sizes_;
  Dims strides_;
  std::int64_t offset_ = 0;
  ScalarType dtype_ = kFloat32;
  Layout layout_ = Layout::Strided;
  bool read_only_ = false;
};

/// The values, then the spec. Past 1000 elements it shows the first and last three on each axis.
PLAIT_API std::string to_string(const Tensor& tensor);
PLAIT_API std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace plait
