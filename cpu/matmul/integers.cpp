// Products of 8-bit codes. Less their zero points they are int16, of which one instruction
// multiplies twice as many as of floats, and sums them exactly.

#include <algorithm>

#include "cpu/matmul/driver.h"
#include "cpu/matmul/fused_kernels.h"

namespace plait::cpu {
namespace {

constexpr std::int64_t kBlockBytes = 192 << 10;
constexpr std::int64_t kMostDepth = 768;
constexpr std::int64_t kShort = sizeof(std::int16_t);

class Integers : public Method {
 public:
  Integers(const Product& product, float scale, std::int64_t zero_point)
      : scale_(scale), zero_point_(static_cast<std::int16_t>(zero_point)) {
    depth = even_part(product.depth, kMostDepth, 2);
    strip_rows = 4 * kTileRows;
    columns = even_part(product.columns, kBlockBytes / kShort / depth, kPanelRows);
    scales_at_ = round_up(columns * depth * kShort, kCacheLine);
    left_at_ = scales_at_ + columns * std::int64_t{sizeof(float)};
    own_bytes = left_at_ + strip_rows * left_pitch();
  }

  void load(const Block& block) const override {
    const detail::WeightView& right = block.operands.right;
    auto* const scales = reinterpret_cast<float*>(block.own + scales_at_);
    for (std::int64_t first = 0; first < block.sums.columns; first += kPanelRows) {
      std::int16_t zeros[kPanelRows] = {};
      for (std::int64_t i = 0; i < kPanelRows; ++i) {
        const std::int64_t column = block.column + std::min(first + i, block.sums.columns - 1);
        const std::int64_t at = right.scale_index(column, 0);
        scales[first + i] = scale_ * right.scales[at];
        if (right.zero_points != nullptr)
          zeros[i] = static_cast<std::int16_t>(right.zero_points[at]);
      }
      kernels_.widen_panel(
          panels(block) + first * round_up(block.sums.depth, 2),
          right.data.from((block.column + first) / kPanelRows, block.k * kPanelRows).first,
          block.sums.depth, zeros);
    }
  }

  void multiply(const Block& strip) const override {
    const Matrix left = {{strip.own + left_at_, kInt16, kShort}, left_pitch()};
    for (std::int64_t row = 0; row < strip.sums.rows; ++row) {
      kernels_.widen_row(reinterpret_cast<std::int16_t*>(left.row(row).data),
                         strip.operands.left.from(strip.row + row, strip.k).first, strip.sums.depth,
                         zero_point_);
    }
    kernels_.multiply_pairs(strip.sums, left, panels(strip),
                            reinterpret_cast<const float*>(strip.own + scales_at_));
  }

 private:
  static std::int16_t* panels(const Block& block) {
    return reinterpret_cast<std::int16_t*>(block.own);
  }
  std::int64_t left_pitch() const { return round_up(depth * kShort, kCacheLine) | kCacheLine; }

  const FusedKernels& kernels_ = fused_kernels();
  float scale_;
  std::int16_t zero_point_;
  std::int64_t scales_at_, left_at_;
};

}  // namespace

void multiply_integers(const Product& product, float scale, std::int64_t zero_point,
                       const Context& context) {
  drive(product, Integers(product, scale, zero_point), context);
}

}  // namespace plait::cpu
