#include <plait/tensor.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ostream>
#include <vector>

#include "core/src/base/float_environment.h"
#include "core/src/base/message.h"

namespace plait {
namespace {

// NumPy's defaults.
constexpr std::int64_t kElideAbove = 1000;
constexpr std::int64_t kEdgeItems = 3;
constexpr std::size_t kLineWidth = 75;

// At a high rank even six entries an axis are too many, and the edges shrink to one.
constexpr std::int64_t kMaxShown = 1 << 16;

/// The fewest digits that tell `value` from the other values of `dtype`.
std::string float_text(double value, ScalarType dtype) {
  if (std::isnan(value)) return "nan";
  char text[32];
  const bool whole = std::trunc(value) == value && std::abs(value) < 1e7;
  for (int digits = 1; dtype != kFloat64 && !whole && std::isfinite(value); ++digits) {
    const char* end =
        std::to_chars(text, text + sizeof(text), value, std::chars_format::general, digits).ptr;
    double shortened = 0;
    std::from_chars(text, end, shortened);
    double element = 0;
    Scalar(shortened).store(dtype, &element);
    if (Scalar::load(dtype, &element) == value) return to_string(Scalar(shortened));
  }
  if (!whole) return to_string(Scalar(value));
  return {text, std::to_chars(text, text + sizeof(text), value, std::chars_format::fixed).ptr};
}

std::string element_text(const Tensor& element) {
  const Scalar value = element.item();
  const ScalarType real = to_real_type(element.scalar_type());
  if (!is_floating_type(real)) return to_string(value);
  const auto z = value.to<ComplexDouble>();
  if (real == element.scalar_type()) return float_text(z.real(), real);
  const std::string imag = float_text(z.imag(), real);
  return float_text(z.real(), real) + (imag[0] == '-' ? "" : "+") + imag + "j";
}

class Printer {
 public:
  explicit Printer(const Tensor& tensor) : sizes_(tensor.sizes()) {
    if (tensor.numel() > kElideAbove) edge_ = kEdgeItems;
    std::int64_t shown = 1;
    for (const std::int64_t size : sizes_) shown *= elides(size) ? 2 * edge_ : size;
    if (shown > kMaxShown) edge_ = 1;
    collect(tensor);
  }

  std::string text() && {
    write(0);
    return std::move(text_);
  }

 private:
  bool elides(std::int64_t size) const { return edge_ > 0 && size > 2 * edge_; }

  /// The index that is shown after `index`.
  std::int64_t next(std::int64_t index, std::int64_t size) const {
    return elides(size) && index + 1 == edge_ ? size - edge_ : index + 1;
  }

  void collect(const Tensor& part) {
    if (part.dim() == 0) {
      cells_.push_back(element_text(part));
      width_ = std::max(width_, cells_.back().size());
      return;
    }
    for (std::int64_t i = 0; i < part.size(0); i = next(i, part.size(0)))
      collect(part.select(0, i));
  }

  void separate(std::size_t depth) {
    const std::size_t breaks = sizes_.size() - 1 - depth;
    text_ += ',';
    if (breaks == 0 && text_.size() - line_start_ + width_ + 2 <= kLineWidth) {
      text_ += ' ';
      return;
    }
    text_.append(std::max<std::size_t>(breaks, 1), '\n');
    line_start_ = text_.size();
    text_.append(depth + 1, ' ');
  }

  void write(std::size_t depth) {
    if (depth == sizes_.size()) {
      const std::string& cell = cells_[written_++];
      text_.append(width_ - cell.size(), ' ').append(cell);
      return;
    }
    const std::int64_t size = sizes_[depth];
    text_ += '[';
    for (std::int64_t i = 0; i < size; i = next(i, size)) {
      if (i > 0) separate(depth);
      if (elides(size) && i == size - edge_) {
        text_ += "...";
        separate(depth);
      }
      write(depth + 1);
    }
    text_ += ']';
  }

  Dims sizes_;
  std::int64_t edge_ = 0;  // 0 shows everything
  std::vector<std::string> cells_;
  std::size_t width_ = 0;
  std::size_t written_ = 0;
  std::string text_;
  std::size_t line_start_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  const detail::DefaultFloatEnvironment environment;
  if (tensor.is_sparse()) {
    return detail::join_text(tensor.layout(), " ", tensor.spec(), "\nindices:\n",
                             to_string(tensor.indices()), "\nvalues:\n",
                             to_string(tensor.values()));
  }
  const std::string values = tensor.numel() == 0 ? "[]" : Printer(tensor).text();
  const std::string where = tensor.is_cpu() ? "" : detail::join_text(" on ", tensor.device());
  return detail::join_text(values, " ", tensor.spec(), where);
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << to_string(tensor);
}

}  // namespace plait
