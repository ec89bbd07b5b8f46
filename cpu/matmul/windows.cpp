#include "cpu/matmul/windows.h"

#include <algorithm>
#include <cstring>

#include "cpu/matmul/fused_kernels.h"
#include "cpu/matmul/pixel.h"

namespace plait::cpu {
namespace {

constexpr std::int64_t kWidth = sizeof(float);

/// A call would cost more than a short run.
void copy_run(std::byte* to, const std::byte* from, std::int64_t bytes) {
  constexpr std::int64_t kPiece = 32;
  if (bytes < kPiece || bytes > 2 * kPiece) {
    std::memcpy(to, from, bytes);
    return;
  }
  std::memcpy(to, from, kPiece);
  std::memcpy(to + bytes - kPiece, from + bytes - kPiece, kPiece);
}

class Depthwise : public Method {
 public:
  explicit Depthwise(const Product& product) {
    constexpr std::int64_t kMostChannels = 512;
    columns = even_part(product.columns, kMostChannels, kPanelRows);
    depth = product.depth;
    strip_rows = 2 * kTileRows;
    own_bytes = depth * std::int64_t{sizeof(ChannelTerm)};
  }

  void multiply(const Block& strip) const override {
    const Windows& windows = *strip.operands.windows;
    const WindowAxis& across = windows.axes[2];
    const Matrix weights = strip.operands.right.data.from(strip.column / kPanelRows, 0);
    auto* const terms = reinterpret_cast<ChannelTerm*>(strip.own);
    Pixel pixel(windows, strip.row);
    for (std::int64_t row = 0; row < strip.sums.rows;) {
      // Neighbours whose windows are whole across differ only by a step.
      const std::int64_t room = across.inputs - 1 - pixel.input(2, across.kernel - 1);
      Sums sums = strip.sums;
      sums.data += row * sums.pitch;
      sums.rows = pixel.input(2, 0) < 0 || room < 0
                      ? 1
                      : std::min({sums.rows - row, pixel.rest_of_line(), room / across.stride + 1});
      sums.depth = 0;
      for (std::int64_t line = 0; line * across.kernel < depth; ++line) {
        const std::byte* const inputs = pixel.line(line);
        for (std::int64_t place = 0; inputs != nullptr && place < across.kernel; ++place) {
          const std::int64_t x = pixel.input(2, place);
          if (x < 0 || x >= across.inputs) continue;
          terms[sums.depth++] = {
              inputs + x * across.step + strip.column * kWidth,
              weights.first.from((line * across.kernel + place) * kPanelRows).data};
        }
      }
      kernels_.multiply_channels(sums, terms, across.stride * across.step, weights.pitch);
      pixel.advance(sums.rows);
      row += sums.rows;
    }
  }

 private:
  const FusedKernels& kernels_ = fused_kernels();
};

}  // namespace

void gather_windows(const Matrix& out, const Block& strip) {
  const Windows& windows = *strip.operands.windows;
  const WindowAxis& across = windows.axes[2];
  const std::int64_t channels = windows.channels;
  const std::int64_t group = strip.entry * channels * kWidth;
  // A run of memory is a line of the kernel if its pixels are adjacent, and else one pixel.
  const bool is_joined = across.dilation == 1 && across.step == channels * kWidth;
  const std::int64_t run = is_joined ? across.kernel * channels : channels;
  const std::int64_t runs_in_line = is_joined ? 1 : across.kernel;
  const std::int64_t last_whole = across.inputs - (is_joined ? across.kernel : 1);
  const std::int64_t end = strip.k + strip.sums.depth;
  Pixel pixel(windows, strip.row);
  for (std::int64_t row = 0; row < strip.sums.rows;) {
    const std::int64_t rows = std::min(strip.sums.rows - row, pixel.rest_of_line());
    for (std::int64_t index = strip.k / run; index * run < end; ++index) {
      const std::int64_t first = std::max(strip.k - index * run, std::int64_t{0});
      const std::int64_t last = std::min(end - index * run, run);
      const std::byte* const line = pixel.line(index / runs_in_line);
      std::byte* to = out.from(row, index * run + first - strip.k).first.data;
      std::int64_t x = pixel.input(2, index % runs_in_line);
      for (std::int64_t i = 0; i < rows; ++i, to += out.pitch, x += across.stride) {
        if (line != nullptr && x >= 0 && x <= last_whole) {
          copy_run(to, line + x * across.step + group + first * kWidth, (last - first) * kWidth);
          continue;
        }
        const std::int64_t from = std::max(first, std::max(std::min(-x, run), {}) * channels);
        const std::int64_t until =
            line == nullptr ? 0 : std::min(last, std::clamp(across.inputs - x, {}, run) * channels);
        if (from > first || until < last) std::memset(to, 0, (last - first) * kWidth);
        if (from >= until) continue;
        std::memcpy(to + (from - first) * kWidth, line + (x * across.step + group + from * kWidth),
                    (until - from) * kWidth);
      }
    }
    pixel.advance(rows);
    row += rows;
  }
}

void multiply_depthwise(const Product& product, const Context& context) {
  drive(product, Depthwise(product), context);
}

}  // namespace plait::cpu
