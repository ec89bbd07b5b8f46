// The method of `Precision::Fast` for block formats. The left side is rounded to int8 once. The
// fewest rows then take the packed weights as they lie, and more rows share their unpacking.

#include <algorithm>

#include "cpu/matmul/block_kernels.h"
#include "cpu/matmul/driver.h"
#include "cpu/ops/floats.h"
#include "cpu/quant/packing.h"

namespace plait::cpu {
namespace {

// A code panel stays in the first-level cache while a strip goes by it, and a block's in the
// second.
constexpr std::int64_t kDepth = 1024;
constexpr std::int64_t kStripRows = 16 * kTileRows;
constexpr std::int64_t kBlockBytes = 192 << 10;

class Rounded : public Method {
 public:
  Rounded(const Product& product, const BlockKernels& kernels)
      : product_(product), kernels_(kernels), blocks_(product.depth / kInputValues) {
    const detail::WeightView right = product.at(0).right;
    const std::int64_t values = block_size(right.format)->values;
    // Large blocks take more decoding.
    is_direct_ = right.is_packed && product.rows <= (values > kInputValues ? 2 : 3);
    has_one_strip_ = product.rows <= kStripRows;
    depth = even_part(product.depth, is_direct_ ? 8 * kDepth : kDepth, values);
    strip_rows = has_one_strip_ ? round_up(product.rows, kTileRows) : kStripRows;
    const std::int64_t most = has_one_strip_
                                  ? std::min<std::int64_t>(kBlockBytes / 4 / strip_rows, 2048)
                                  : kBlockBytes * kPanelRows / (depth * kernels.step);
    columns = even_part(product.columns, most, kPanelRows);
    codes_bytes_ = (has_one_strip_ ? 1 : columns / kPanelRows) * depth * kernels.step;
    own_bytes = codes_bytes_ + depth * kernels.step;  // with room to pack a panel, or for floats
    shared_bytes = product.batch * product.rows * blocks_ * std::int64_t{sizeof(InputBlock)};
  }

  void prepare(const ByteWorkers& workers) const override {
    auto* const inputs = reinterpret_cast<InputBlock*>(workers.shared());
    const std::int64_t grain = ceil_div(256, blocks_);
    workers.for_each(product_.batch * product_.rows, grain,
                     [&](std::byte* own, std::int64_t begin, std::int64_t end) {
                       for (std::int64_t i = begin; i < end; ++i) {
                         const Row x = product_.at(i / product_.rows).left.row(i % product_.rows);
                         for (std::int64_t k = 0; k < product_.depth; k += depth) {
                           const std::int64_t count = std::min(depth, product_.depth - k);
                           kernels_.round(
                               inputs + i * blocks_ + k / kInputValues,
                               floats_of(x.from(k), count, reinterpret_cast<float*>(own)),
                               count / kInputValues);
                         }
                       }
                     });
  }

  void multiply(const Block& strip) const override {
    const Inputs left = {reinterpret_cast<const InputBlock*>(strip.shared) +
                             (strip.entry * product_.rows + strip.row) * blocks_ +
                             strip.k / kInputValues,
                         blocks_};
    const detail::WeightView& right = strip.operands.right;
    if (is_direct_) {
      return kernels_.multiply_packed(strip.sums, left, packed_panel(strip, 0, nullptr),
                                      right.data.pitch);
    }
    Sums sums = strip.sums;
    const std::int64_t packed_bytes = right.is_packed && strip.is_first_strip
                                          ? right.data.pitch * sums.depth / product_.depth
                                          : 0;
    for (std::int64_t first = 0; first < strip.sums.columns; first += kPanelRows) {
      std::byte* const codes =
          strip.own + (has_one_strip_ ? 0 : first / kPanelRows * sums.depth * kernels_.step);
      const std::byte* packed = nullptr;
      if (strip.is_first_strip) {
        packed = packed_panel(strip, first, strip.own + codes_bytes_);
        kernels_.unpack(codes, packed, sums.depth);
      }
      sums.data = strip.sums.data + first * sizeof(float);
      kernels_.multiply_codes(sums, left, codes, address_at(packed, right.data.pitch),
                              packed_bytes);
    }
  }

 private:
  const Product& product_;
  const BlockKernels& kernels_;
  std::int64_t blocks_;  // in a row of the left side
  bool is_direct_;
  bool has_one_strip_;  // so that no code panel is needed twice
  std::int64_t codes_bytes_;
};

}  // namespace

const std::byte* packed_panel(const Block& block, std::int64_t first, std::byte* buffer) {
  const detail::WeightView& right = block.operands.right;
  const nn::BlockSize size = *block_size(right.format);
  const std::int64_t column = block.column + first;
  const std::int64_t at = block.k / size.values * size.bytes;
  if (right.is_packed) return right.data.from(column / kPanelRows, at * kPanelRows).first.data;
  const std::int64_t rows = std::min(kPanelRows, block.sums.columns - first);
  const std::int64_t count = block.sums.depth / size.values;
  if (rows < kPanelRows) std::fill_n(buffer, count * size.bytes * kPanelRows, std::byte{0});
  pack_blocks(right.format, buffer, right.data.from(column, at), rows, count);
  return buffer;
}

bool try_multiply_rounded(const Product& product, const Context& context) {
  const nn::WeightFormat format = product.at(0).right.format;
  if (!detail::has_blocks(format) || product.depth == 0 || product.columns < kPanelRows)
    return false;
  const BlockKernels& kernels = block_kernels(format);
  if (kernels.round == nullptr) return false;
  drive(product, Rounded(product, kernels), context);
  return true;
}

}  // namespace plait::cpu
