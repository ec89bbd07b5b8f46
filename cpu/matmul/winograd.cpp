// Winograd's F(4, 3) along the lines of an image. Six inputs become six points, each of which is a
// product of its own, and their sums give four outputs: half the multiplications. Tiles lie where
// they do whatever the strips, so the results do not depend on the threads.

#include <algorithm>
#include <cstring>

#include "cpu/matmul/fused_kernels.h"
#include "cpu/matmul/pixel.h"
#include "cpu/matmul/windows.h"

namespace plait::cpu {
namespace {

using detail::kWinogradOutputs;
using detail::kWinogradPoints;
using detail::kWinogradTaps;

constexpr std::int64_t kWidth = sizeof(float);
// The weights of a block, for all six points, stay in the second-level cache.
constexpr std::int64_t kMostDepth = 192;
constexpr std::int64_t kBlockBytes = 288 << 10;
constexpr std::int64_t kMostTiles = 4 * kTileRows;
// Up to this length, strips are whole lines.
constexpr std::int64_t kShortLine = 96;

class Winograd : public Method {
 public:
  explicit Winograd(const Product& product) : whole_depth_(product.depth) {
    const WindowAxis& across = product.at(0).windows->axes[2];
    depth = even_part(product.depth, kMostDepth, kPanelRows);
    columns =
        even_part(product.columns, kBlockBytes / (kWinogradPoints * kWidth * depth), kPanelRows);
    row_multiple = across.outputs <= kShortLine
                       ? across.outputs
                       : kWinogradOutputs * round_up(kTileRows, across.dilation);
    strip_rows = round_up(2 * kTileRows * kWinogradOutputs, row_multiple);
    left_pitch_ = depth * kWidth | kCacheLine;
    sums_pitch_ = columns * kWidth | kCacheLine;
    own_bytes = kWinogradPoints * kMostTiles * (left_pitch_ + sums_pitch_) + left_pitch_;
  }

  void load(const Block& block) const override { std::memset(zeros(block), 0, left_pitch_); }

  void multiply(const Block& strip) const override {
    const std::int64_t dilation = strip.operands.windows->axes[2].dilation;
    const std::int64_t span = kWinogradOutputs * dilation;
    float* outputs[kMostTiles][kWinogradOutputs];
    std::int64_t tiles = 0;
    Pixel pixel(*strip.operands.windows, strip.row);
    for (std::int64_t row = 0; row < strip.sums.rows;) {
      const std::int64_t count = std::min(strip.sums.rows - row, pixel.rest_of_line());
      // From `pixel` on. A span has as many tiles as the dilation, and they take turns.
      for (std::int64_t start = -(pixel.place_in_line() % span); start < count; start += span) {
        for (std::int64_t first = start; first < std::min(start + dilation, count); ++first) {
          if (tiles == kMostTiles) multiply_tiles(strip, outputs, std::exchange(tiles, 0));
          for (std::int64_t i = 0, x = first; i < kWinogradOutputs; ++i, x += dilation) {
            std::byte* const out =
                x >= 0 && x < count ? strip.sums.data + (row + x) * strip.sums.pitch : nullptr;
            outputs[tiles][i] = reinterpret_cast<float*>(out);
          }
          spread(strip, pixel, first, tiles++);
        }
      }
      pixel.advance(count);
      row += count;
    }
    multiply_tiles(strip, outputs, tiles);
  }

 private:
  std::byte* left(const Block& block, std::int64_t point, std::int64_t tile) const {
    return block.own + (point * kMostTiles + tile) * left_pitch_;
  }
  std::byte* zeros(const Block& block) const { return left(block, kWinogradPoints, 0); }
  std::byte* sums(const Block& block, std::int64_t point, std::int64_t tile) const {
    return left(block, kWinogradPoints, 1) + (point * kMostTiles + tile) * sums_pitch_;
  }

  /// The points of the tile that starts `offset` after `pixel`.
  void spread(const Block& strip, const Pixel& pixel, std::int64_t offset,
              std::int64_t tile) const {
    const Windows& windows = *strip.operands.windows;
    const WindowAxis& across = windows.axes[2];
    const std::int64_t triples = ceil_div(across.kernel, kWinogradTaps);
    const std::int64_t index = strip.k / windows.channels;
    std::int64_t channel = strip.k - index * windows.channels;
    std::int64_t line = index / triples;
    std::int64_t triple = index - line * triples;
    for (std::int64_t k = 0; k < strip.sums.depth; channel = 0) {
      const std::byte* const pixels = pixel.line(line);
      const std::byte* inputs[kWinogradPoints];
      std::int64_t x = pixel.input(2, triple * kWinogradTaps) + offset;
      for (const std::byte*& input : inputs) {
        const bool is_inside = pixels != nullptr && x >= 0 && x < across.inputs;
        input = is_inside ? pixels + x * across.step + channel * kWidth : zeros(strip);
        x += across.dilation;
      }
      const std::int64_t count = std::min(windows.channels - channel, strip.sums.depth - k);
      fused_.spread_points(left(strip, 0, tile) + k * kWidth, kMostTiles * left_pitch_, inputs,
                           count);
      k += count;
      if (++triple < triples) continue;
      triple = 0;
      ++line;
    }
  }

  void multiply_tiles(const Block& strip, float* const (*outputs)[kWinogradOutputs],
                      std::int64_t tiles) const {
    const Matrix& right = strip.operands.right.data;
    for (std::int64_t point = 0; point < kWinogradPoints; ++point) {
      const std::int64_t k = point * whole_depth_ + strip.k;
      products_.multiply_tiles(
          {sums(strip, point, 0), sums_pitch_, tiles, strip.sums.columns, strip.sums.depth, false},
          {{left(strip, point, 0), kFloat32, kWidth}, left_pitch_},
          {right.from(strip.column / kPanelRows, k * kPanelRows).first.data, kFloat32,
           kPanelRows * kWidth, right.pitch, !strip.is_first_strip});
    }
    for (std::int64_t tile = 0; tile < tiles; ++tile) {
      fused_.join_points(outputs[tile], sums(strip, 0, tile), kMostTiles * sums_pitch_,
                         strip.sums.columns, strip.sums.adds);
    }
  }

  const FusedKernels& fused_ = fused_kernels();
  const ProductKernels& products_ = product_kernels();
  std::int64_t whole_depth_;
  std::int64_t left_pitch_, sums_pitch_;
};

}  // namespace

void multiply_by_winograd(const Product& product, const Context& context) {
  drive(product, Winograd(product), context);
}

}  // namespace plait::cpu
