#include "tools/cli/values.h"

#include <plait/io/file_format.h>

#include <charconv>
#include <cmath>
#include <cstdio>

namespace plait::cli {
namespace {

template <class T>
std::vector<Exact> widen(const Tensor& values) {
  const auto* first = static_cast<const T*>(values.data_ptr());
  return {first, first + values.nbytes() / sizeof(T)};
}

std::string printed(const char* format, Exact value) {
  char text[64];
  std::snprintf(text, sizeof text, format, value);
  return text;
}

bool is_whole(Exact value) { return value == std::floor(value) && std::abs(value) < 0x1p65L; }

}  // namespace

std::filesystem::path checkpoint_file(const std::filesystem::path& path) {
  return io::find_weights(path).value_or(path);
}

bool Walk::visit(std::initializer_list<StoredTensor> tensors, const Visitor& visitor) {
  const io::ValueEntry& first = *tensors.begin()->entry;
  const double elements = static_cast<double>(
      first.dtype ? TensorSpec{*first.dtype, first.sizes}.numel() : first.nbytes);
  std::vector<Tensor> pieces;
  for (std::int64_t number = 0;; ++number) {
    pieces.clear();
    for (const auto& [reader, entry] : tensors)
      pieces.push_back(reader->piece(entry->name, number));
    if (pieces[0].numel() == 0) break;
    const double share = static_cast<double>(number * io::ValueReader::kPieceElements) / elements;
    progress_.update({first.name,
                      done_bytes_ + std::llround(share * static_cast<double>(first.nbytes)),
                      total_bytes_});
    if (!visitor(pieces)) return false;
  }
  done_bytes_ += first.nbytes;
  return true;
}

bool fits_float(ScalarType dtype) { return dtype == kFloat32 || element_size(dtype) < 4; }

std::vector<Exact> exact_values(const Tensor& piece) {
  if (piece.dtype() == kInt64) return widen<std::int64_t>(piece);
  if (piece.dtype() == kUInt64) return widen<std::uint64_t>(piece);
  return widen<double>(piece.to(is_complex_type(piece.dtype()) ? kComplex128 : kFloat64));
}

std::string format_value(Exact value, bool is_integer) {
  return printed(is_integer && is_whole(value) ? "%.0Lf" : "%.4Lg", value);
}

std::string json_number(Exact value) {
  if (!std::isfinite(value)) return "null";
  if (is_whole(value)) return printed("%.0Lf", value);
  // Two doubles can lie further apart than the largest.
  if (std::abs(value) > std::numeric_limits<double>::max()) return printed("%.17Lg", value);
  char text[32];
  return {text, std::to_chars(text, std::end(text), static_cast<double>(value)).ptr};
}

}  // namespace plait::cli
