// The exact methods. A block of the right side stays in the second-level cache as panels, while the
// rows of the left go by where they lie. For a few rows, making panels would cost more than using
// them, and the right side too is read where it lies.

#include <algorithm>
#include <numeric>

#include "core/src/matmul/plan.h"
#include "core/src/ops/math/complex.h"
#include "core/src/quant/formats/table.h"
#include "cpu/copy/conversion.h"
#include "cpu/matmul/block_kernels.h"
#include "cpu/matmul/driver.h"
#include "cpu/matmul/windows.h"
#include "cpu/ops/floats.h"
#include "cpu/ops/regions.h"

namespace plait::cpu {
namespace {

using detail::WeightView;
using detail::math::plus;
using detail::math::times;
using nn::WeightFormat;

// Each pass over the sums costs, so a block is deep, and as wide as a small cache then allows.
constexpr std::int64_t kBlockBytes = 192 << 10;
constexpr std::int64_t kDepthBytes = 3072;
constexpr std::int64_t kStripRows = 4 * kTileRows;
// Up to so many rows, a right side is read where it lies; as [K, N], up to fewer.
constexpr std::int64_t kFewRows = 32;
constexpr std::int64_t kFewRowsAcross = 12;
// Then a block is bounded only by its sums, and by what they lose to rounding.
constexpr std::int64_t kLongColumns = 1024;
constexpr std::int64_t kLongDepth = 2048;
// So few rows wait on memory. A core draws more from it along several long runs than along one.
constexpr std::int64_t kFewestRows = 3;
constexpr std::int64_t kBands = 8;

/// For the compute types that have no kernel.
template <class T>
void multiply_plainly(const Sums& sums, const Matrix& left, const Panels& right) {
  for (std::int64_t row = 0; row < sums.rows; ++row) {
    for (std::int64_t first = 0; first < sums.columns; first += kPanelRows) {
      const std::byte* const panel = right.data + first / kPanelRows * right.pitch;
      T* const out = reinterpret_cast<T*>(sums.data + row * sums.pitch) + first;
      T totals[kPanelRows] = {};
      for (std::int64_t k = 0; k < sums.depth; ++k) {
        const T* const b = reinterpret_cast<const T*>(panel + k * right.step);
        const T factor = *reinterpret_cast<const T*>(left.from(row, k).first.data);
        for (std::int64_t i = 0; i < kPanelRows; ++i) {
          totals[i] = plus(totals[i], times(b[i], factor));
        }
      }
      for (std::int64_t i = 0; i < kPanelRows; ++i) {
        out[i] = sums.adds ? plus(out[i], totals[i]) : totals[i];
      }
    }
  }
}

/// The same, for a right side with any strides.
template <class T>
void multiply_dots_plainly(const Sums& sums, const Matrix& left, const Matrix& right,
                           std::int64_t /*ahead*/) {
  constexpr std::int64_t kParts = 4;  // so that the additions need not wait for each other
  for (std::int64_t column = 0; column < sums.columns; ++column) {
    for (std::int64_t row = 0; row < sums.rows; ++row) {
      const T* const a = reinterpret_cast<const T*>(left.row(row).data);
      const Row b = right.row(column);
      T parts[kParts] = {};
      const auto take = [&](T& part, std::int64_t k) {
        part = plus(part, times(a[k], *reinterpret_cast<const T*>(b.from(k).data)));
      };
      std::int64_t k = 0;
      for (; k + kParts <= sums.depth; k += kParts) {
        for (std::int64_t i = 0; i < kParts; ++i) take(parts[i], k + i);
      }
      for (; k < sums.depth; ++k) take(parts[0], k);
      T& out = reinterpret_cast<T*>(sums.data + row * sums.pitch)[column];
      out = std::accumulate(parts, parts + kParts, sums.adds ? out : T(),
                            [](T x, T y) { return plus(x, y); });
    }
  }
}

/// Whether the kernels read the right side's dtype.
bool is_readable(const WeightView& right, ScalarType type) {
  const ScalarType dtype = right.data.first.dtype;
  return right.format == WeightFormat::Dense &&
         (dtype == type || (type == kFloat32 && detail::is_kernel_float(dtype)));
}

class ExactMethod : public Method {
 protected:
  /// Call it once the block's size is set. The first `bytes` of a thread's own stay free.
  void make_room(const Product& product, std::int64_t bytes) {
    type_ = product.type;
    left_at_ = round_up(bytes, kCacheLine);
    const Row left = product.at(0).left.first;
    copies_left_ = left.dtype != type_ || !is_dense(left);
    own_bytes = left_at_ + (copies_left_ ? strip_rows * left_pitch() : 0);
  }

  /// In the compute type, with adjacent elements.
  Matrix left_of(const Block& strip) const {
    const Matrix copy = {{strip.own + left_at_, type_, element_size(type_)}, left_pitch()};
    if (strip.operands.windows != nullptr) {
      gather_windows(copy, strip);
      return copy;
    }
    const Matrix left = strip.operands.left.from(strip.row, strip.k);
    if (!copies_left_) return left;
    copy_matrix(copy, left, strip.sums.rows, strip.sums.depth);
    return copy;
  }

  const ProductKernels& kernels_ = product_kernels();
  ScalarType type_ = kFloat32;

 private:
  std::int64_t left_pitch() const {
    return round_up(depth * element_size(type_), kCacheLine) | kCacheLine;
  }

  std::int64_t left_at_ = 0;
  bool copies_left_ = false;
};

/// For a few rows, by a right side that lies along the depth or has few columns.
class Dots : public ExactMethod {
 public:
  using Kernel = decltype(ProductKernels::multiply_dots);

  Dots(const Product& product, Kernel kernel) : kernel_(kernel) {
    // The left side is read for every few columns, and so must stay in the cache.
    depth = even_part(product.depth, std::min(kBlockBytes / 4 / product.rows, 4 * kLongDepth), 32);
    columns = kLongColumns;
    strip_rows = round_up(product.rows, kTileRows);
    make_room(product, 0);
  }

  void multiply(const Block& strip) const override {
    // The hardware's prefetcher stops at each page of a mapped file.
    kernel_(strip.sums, left_of(strip), strip.operands.right.data.from(strip.column, strip.k),
            6 * kCacheLine);
  }

 private:
  Kernel kernel_;
};

/// For a few rows, by packed codes. It scales their sums, and so stores no weight.
class Codes : public ExactMethod {
 public:
  static bool suits(const Product& product, const WeightView& right) {
    const ScalarType dtype = right.data.first.dtype;
    return product.rows <= kRows && right.is_packed && right.scales != nullptr &&
           right.zero_points == nullptr && (dtype == kInt8 || dtype == kFloat8_e4m3fn);
  }

  explicit Codes(const Product& product) {
    depth = kLongDepth;
    columns = kColumns;
    strip_rows = kRows;
    make_room(product, 0);
  }

  void multiply(const Block& strip) const override {
    const WeightView& right = strip.operands.right;
    const Sums& sums = strip.sums;
    const Matrix left = left_of(strip);
    const float factor = right.data.first.dtype == kInt8 ? 1 : kFloat8Shortfall;
    const float* scales[kColumns];
    for (std::int64_t i = 0; i < sums.columns; ++i) {
      scales[i] = right.scales + right.scale_index(strip.column + i, strip.k);
    }
    for (std::int64_t k = 0, run = 0, steps = 0; k < sums.depth; k += steps, ++run) {
      steps = std::min(sums.depth - k, right.block_columns - (strip.k + k) % right.block_columns);
      const Row codes =
          right.data.from(strip.column / kPanelRows, (strip.k + k) * kPanelRows).first;
      float factors[kColumns];
      for (std::int64_t i = 0; i < sums.columns; ++i) factors[i] = scales[i][run] * factor;
      float parts[kRows][kColumns];
      kernels_.multiply_tiles(
          {reinterpret_cast<std::byte*>(parts), sizeof parts[0], sums.rows, sums.columns, steps,
           false},
          left.from(0, k),
          {codes.data, codes.dtype, kPanelRows, right.data.pitch, true, 8 * kCacheLine});
      for (std::int64_t row = 0; row < sums.rows; ++row) {
        auto* const out = reinterpret_cast<float*>(sums.data + row * sums.pitch);
        if (k == 0 && !sums.adds) std::fill_n(out, sums.columns, 0.F);
        for (std::int64_t i = 0; i < sums.columns; ++i) out[i] += parts[row][i] * factors[i];
      }
    }
  }

 private:
  // Each tile converts the codes again, which for more rows costs more than storing them.
  static constexpr std::int64_t kRows = 3 * kTileRows;
  static constexpr std::int64_t kColumns = 4 * kPanelRows;  // the widest tile
};

class Tiles : public ExactMethod {
 public:
  explicit Tiles(const Product& product) {
    const WeightView right = product.at(0).right;
    const std::int64_t width = element_size(product.type);
    // Blocks are staged packed and then as codes, in under 3 bytes a value.
    const std::int64_t stored =
        detail::has_blocks(right.format) ? 3 : element_size(right.data.first.dtype);
    const bool has_few_rows = product.rows <= kFewRows;
    is_readable_ = is_readable(right, product.type);
    keeps_panels_whole = is_readable_ && !right.is_packed && right.data.pitch == stored &&
                         product.rows <= kFewRowsAcross;
    is_banded_ = keeps_panels_whole && product.rows <= kFewestRows;
    strip_rows = has_few_rows ? round_up(product.rows, kTileRows) : kStripRows;
    if (keeps_panels_whole) {  // [K, N], whose rows should be read whole
      depth = even_part(product.depth, is_banded_ ? kLongDepth : 64, kBands);
      strip_rows = kTileRows;
      columns = product.rows <= kTileRows ? 4 * kLongColumns : kLongColumns / 2;  // read twice
    } else if (is_readable_ && right.is_packed && has_few_rows) {
      depth = even_part(product.depth, kLongDepth, 1);
      columns = kLongColumns;
    } else {
      // What is converted for a few rows is used at once, from the first-level cache.
      const bool is_brief = has_few_rows && !is_readable_;
      depth = even_part(product.depth, is_brief ? 256 : kDepthBytes / width,
                        block_size(right.format).value_or(nn::BlockSize{16, 0}).values);
      columns = is_brief ? kPanelRows
                         : even_part(product.columns, kBlockBytes / width / depth, kPanelRows);
    }
    staged_at_ = is_readable_ ? 0 : columns * depth * width;
    const std::int64_t staged = is_readable_ && right.is_packed ? 0
                                : keeps_panels_whole            ? kPanelRows
                                                                : columns;
    make_room(product, staged_at_ + staged * depth * stored);
  }

  void load(const Block& block) const override {
    const WeightView& right = block.operands.right;
    const Sums& sums = block.sums;
    if (detail::has_blocks(right.format)) return load_blocks(block);
    if (!right.is_packed && !is_in_place(block)) {
      kernels_.pack_panels(block.own + staged_at_, right.data.from(block.column, block.k),
                           sums.columns, sums.depth);
    }
    if (is_readable_) return;
    const Panels from = source_of(block);
    const Panels to = dense_panels(block.own, type_, sums.depth);
    const Conversion convert(from.dtype, type_);
    for (std::int64_t i = 0; i < ceil_div(sums.columns, kPanelRows); ++i) {
      std::byte* const panel = block.own + i * to.pitch;
      convert(panel, from.data + i * from.pitch, sums.depth * kPanelRows);
      if (right.scales != nullptr) scale(reinterpret_cast<float*>(panel), block, i * kPanelRows);
    }
  }

  void multiply(const Block& strip) const override {
    const Panels right =
        is_readable_ ? source_of(strip) : dense_panels(strip.own, type_, strip.sums.depth);
    const auto kernel = detail::dispatch_product(type_, [&]<class T>() {
      if constexpr (std::is_floating_point_v<T>) {
        return kernels_.multiply_tiles;
      } else {
        return multiply_plainly<T>;
      }
    });
    const Matrix left = left_of(strip);
    if (!is_banded_ || strip.sums.depth <= kBands) return kernel(strip.sums, left, right);
    const std::int64_t band = ceil_div(strip.sums.depth, kBands);
    for (std::int64_t first = 0; first < band; ++first) {
      Sums sums = strip.sums;
      sums.depth = ceil_div(sums.depth - first, band);
      sums.adds |= first > 0;
      kernel(sums, {{left.first.from(first).data, type_, band * left.first.step}, left.pitch},
             {right.data + first * right.step, right.dtype, band * right.step, right.pitch});
    }
  }

 private:
  bool is_in_place(const Block& block) const {
    return keeps_panels_whole && block.sums.columns % kPanelRows == 0;
  }

  /// The block of a right side that has no block format, in its own dtype.
  Panels source_of(const Block& block) const {
    const Matrix& right = block.operands.right.data;
    const Row& first = right.first;
    if (block.operands.right.is_packed) {
      return {right.from(block.column / kPanelRows, block.k * kPanelRows).first.data, first.dtype,
              kPanelRows * first.step, right.pitch, !block.is_first_strip};
    }
    if (!is_in_place(block)) {
      return dense_panels(block.own + staged_at_, first.dtype, block.sums.depth);
    }
    return {right.from(block.column, block.k).first.data, first.dtype, first.step,
            kPanelRows * right.pitch};
  }

  void load_blocks(const Block& block) const {
    const BlockKernels& kernels = block_kernels(block.operands.right.format);
    const std::int64_t steps = block.sums.depth;
    std::byte* const codes = block.own + staged_at_;
    for (std::int64_t first = 0; first < block.sums.columns; first += kPanelRows) {
      kernels.unpack(codes, packed_panel(block, first, codes + steps * kernels.step), steps);
      kernels.widen(reinterpret_cast<float*>(block.own) + first * steps, codes, steps);
    }
  }

  /// For the panel from column `first` of the block on.
  static void scale(float* panel, const Block& block, std::int64_t first) {
    const WeightView& right = block.operands.right;
    const std::int64_t lanes = std::min(kPanelRows, block.sums.columns - first);
    const std::int64_t end = block.k + block.sums.depth;
    for (std::int64_t k = block.k; k < end;) {
      float scales[kPanelRows] = {};
      float zeros[kPanelRows] = {};
      for (std::int64_t i = 0; i < lanes; ++i) {
        const std::int64_t at = right.scale_index(block.column + first + i, k);
        scales[i] = right.scales[at];
        if (right.zero_points != nullptr) zeros[i] = right.zero_points[at];
      }
      for (const std::int64_t last = std::min(end, round_up(k + 1, right.block_columns)); k < last;
           ++k, panel += kPanelRows) {
        for (std::int64_t i = 0; i < kPanelRows; ++i) panel[i] = (panel[i] - zeros[i]) * scales[i];
      }
    }
  }

  bool is_readable_;
  bool is_banded_;
  /// Where the right side lies between packing and conversion.
  std::int64_t staged_at_;
};

}  // namespace

void multiply_by_tiles(const Product& product, const Context& context) {
  const WeightView right = product.at(0).right;
  const Row& first = right.data.first;
  if (Codes::suits(product, right) && product.depth > 0) {
    return drive(product, Codes(product), context);
  }
  // Each dot product ends with a sum of its parts, which a short one does not repay.
  if (is_readable(right, product.type) && !right.is_packed &&
      product.rows <= std::min(kFewRows, product.depth / 16)) {
    if (product.type == kFloat32 && is_dense(first)) {
      return drive(product, Dots(product, product_kernels().multiply_dots), context);
    }
    if (first.dtype == product.type &&
        (is_dense(first) ? product.rows == 1 : product.rows * product.columns <= kPanelRows / 2)) {
      const auto kernel = detail::dispatch_product(
          product.type, []<class T>() { return &multiply_dots_plainly<T>; });
      return drive(product, Dots(product, kernel), context);
    }
  }
  drive(product, Tiles(product), context);
}

}  // namespace plait::cpu
