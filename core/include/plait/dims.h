#pragma once

#include <plait/attributes.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <type_traits>

namespace plait {

/// The most axes that a tensor can have.
inline constexpr int kMaxRank = 16;

namespace detail {

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

template <class T>
concept IntegerRange = Integer<std::remove_cvref_t<decltype(*std::begin(std::declval<T&>()))>> &&
    !std::is_convertible_v<const T&, std::string_view>;

[[noreturn]] PLAIT_API void throw_dimension_too_large(std::uint64_t value);

}  // namespace detail

/// An owning list of sizes, strides or axes. Up to six entries need no allocation.
class Dims {
 public:
  using value_type = std::int64_t;
  using iterator = std::int64_t*;
  using const_iterator = const std::int64_t*;

  Dims() noexcept = default;

  /// `{2, rows, v.size()}`: the entries may be of different integer types. `Dims(3)` is `{3}`
  /// too; for three entries, see `filled`.
  template <detail::Integer First, detail::Integer... Rest>
  Dims(First first, Rest... rest) : Dims() {
    push_back(entry(first));
    (push_back(entry(rest)), ...);
  }

  template <detail::IntegerRange Range>
  Dims(const Range& range) : Dims() {
    for (const auto value : range) push_back(entry(value));
  }

  /// `count` entries, each `value`.
  static Dims filled(std::size_t count, std::int64_t value) {
    Dims dims;
    for (std::int64_t& slot : dims.store_.entries) slot = value;
    if (count <= kInline) [[likely]] {
      dims.size_ = count;
    } else {
      for (dims.size_ = kInline; dims.size_ < count;) dims.push_back_on_heap(value);
    }
    return dims;
  }

  Dims(const Dims& other) : store_(other.store_), size_(other.size_) {
    if (other.on_heap()) [[unlikely]] {
      reallocate(other.size_);
    }
  }
  Dims(Dims&& other) noexcept : store_(other.store_), size_(other.size_) { other.size_ = 0; }
  Dims& operator=(Dims other) noexcept {
    release();
    store_ = other.store_;
    size_ = other.size_;
    other.size_ = 0;
    return *this;
  }
  ~Dims() { release(); }

  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }

  std::int64_t* data() noexcept { return on_heap() ? store_.heap.entries : store_.entries; }
  const std::int64_t* data() const noexcept {
    return on_heap() ? store_.heap.entries : store_.entries;
  }
  iterator begin() noexcept { return data(); }
  iterator end() noexcept { return data() + size_; }
  const_iterator begin() const noexcept { return data(); }
  const_iterator end() const noexcept { return data() + size_; }

  /// Unchecked, as are `front` and `back`.
  std::int64_t& operator[](std::size_t i) noexcept { return data()[i]; }
  std::int64_t operator[](std::size_t i) const noexcept { return data()[i]; }
  std::int64_t front() const noexcept { return data()[0]; }
  std::int64_t back() const noexcept { return data()[size_ - 1]; }

  void push_back(std::int64_t value) {
    if (size_ < kInline) {
      store_.entries[size_++] = value;
    } else {
      push_back_on_heap(value);
    }
  }

  friend bool operator==(const Dims& a, const Dims& b) noexcept {
    if (a.size_ != b.size_) return false;
    for (std::size_t i = 0; i < a.size_; ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }

 private:
  static constexpr std::size_t kInline = 6;

  template <class Int>
  static std::int64_t entry(Int value) {
    if constexpr (std::is_unsigned_v<Int> && sizeof(Int) == sizeof(std::int64_t)) {
      if (value > static_cast<Int>(INT64_MAX)) detail::throw_dimension_too_large(value);
    }
    return static_cast<std::int64_t>(value);
  }

  // g++ 12 blames this line for its own faulty unwinding of nested aggregates in a braced list.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
  bool on_heap() const noexcept { return size_ > kInline; }
#pragma GCC diagnostic pop
  void release() noexcept {
    if (on_heap()) [[unlikely]] {
      free_heap();
    }
  }
  /// Points the list at a fresh copy of its entries, without freeing the old ones.
  PLAIT_API void reallocate(std::size_t capacity);
  PLAIT_API void push_back_on_heap(std::int64_t value);
  PLAIT_API void free_heap() noexcept;

  struct Heap {
    std::int64_t* entries;
    std::size_t capacity;
  };
  union Store {
    std::int64_t entries[kInline];
    Heap heap;
  } store_ = {};
  std::size_t size_ = 0;
};

/// `[2, 3]`
PLAIT_API std::string to_string(const Dims& dims);
PLAIT_API std::ostream& operator<<(std::ostream& out, const Dims& dims);

}  // namespace plait

template <>
struct std::hash<plait::Dims> {
  std::size_t operator()(const plait::Dims& dims) const noexcept {
    const auto* bytes = reinterpret_cast<const char*>(dims.data());
    return std::hash<std::string_view>{}({bytes, dims.size() * sizeof(std::int64_t)});
  }
};
