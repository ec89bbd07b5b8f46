#include "core/src/nn/spatial.h"

namespace plait {
namespace {

using functional::PadMode;

/// What is added to the two ends of the axis that comes `from_last` before the last.
std::pair<std::int64_t, std::int64_t> margins(const Dims& padding, std::size_t from_last) {
  return {padding[2 * from_last], padding[2 * from_last + 1]};
}

/// Fills `margin`, which lies at one end of `inner` along `dim`.
void fill_margin(const detail::Operation& call, const Tensor& margin, const Tensor& inner,
                 std::int64_t dim, bool is_before, PadMode mode, const Scalar& value) {
  const std::int64_t width = margin.size(dim);
  const std::int64_t last = inner.size(dim) - 1;
  if (width == 0) return;
  switch (mode) {
    case PadMode::Constant:
      margin.fill_(value, call.context());
      return;
    case PadMode::Reflect:
      return call.copy(margin, inner.narrow(dim, is_before ? 1 : last - width, width).flip(dim));
    case PadMode::Replicate:
      return call.copy(margin, inner.narrow(dim, is_before ? 0 : last, 1));
    case PadMode::Circular:
      return call.copy(margin, inner.narrow(dim, is_before ? last + 1 - width : 0, width));
  }
}

}  // namespace

Dims detail::padded_sizes(const Operation& call, const Tensor& x, const Dims& padding,
                          PadMode mode) {
  if (padding.size() % 2 != 0 || std::ssize(padding) / 2 > x.dim()) {
    call.refuse("the padding ", padding, " must be pairs, for some of the last axes of ", x);
  }
  Dims sizes = x.sizes();
  for (std::size_t i = 0; i < padding.size() / 2; ++i) {
    std::int64_t& size = sizes[sizes.size() - 1 - i];
    const auto [before, after] = margins(padding, i);
    const std::int64_t widest = std::max(before, after);
    if (std::min(before, after) < -size || widest > (INT64_MAX - size) / 2 ||
        size + std::min<std::int64_t>(before, 0) + std::min<std::int64_t>(after, 0) < 0) {
      call.refuse("cannot pad ", x, " by ", padding, ": a size would be negative or too large");
    }
    const std::int64_t kept =
        size + std::min<std::int64_t>(before, 0) + std::min<std::int64_t>(after, 0);
    const std::int64_t needed = mode == PadMode::Reflect    ? widest + 1
                                : mode == PadMode::Circular ? widest
                                                            : 1;
    if (mode != PadMode::Constant && widest > 0 && kept < needed) {
      call.refuse("cannot pad ", x, " by ", padding, ": in this mode a margin of ", widest,
                  " needs ", needed, " entries to copy from");
    }
    size += before + after;
  }
  return sizes;
}

void detail::write_padded(const Operation& call, const Tensor& out, const Tensor& x,
                          const Dims& padding, PadMode mode, const Scalar& value) {
  if (padding.empty()) return call.copy(out, x);
  // The outermost axis comes last, so that its margins copy those of the others.
  const std::size_t from_last = padding.size() / 2 - 1;
  const std::int64_t dim = x.dim() - 1 - static_cast<std::int64_t>(from_last);
  const auto [before, after] = margins(padding, from_last);
  const Tensor kept = x.slice(dim, std::max<std::int64_t>(-before, 0),
                              x.size(dim) + std::min<std::int64_t>(after, 0));
  const std::int64_t start = std::max<std::int64_t>(before, 0);
  const Tensor inner = out.narrow(dim, start, kept.size(dim));
  write_padded(call, inner, kept, std::span(padding.data(), padding.size() - 2), mode, value);
  fill_margin(call, out.narrow(dim, 0, start), inner, dim, true, mode, value);
  fill_margin(call, out.slice(dim, start + kept.size(dim)), inner, dim, false, mode, value);
}

Tensor functional::pad(const Tensor& x, const Dims& padding, PadMode mode, const Scalar& value,
                       const Context& context) {
  detail::Operation call("pad", context);
  call.input("x", x, detail::kAnyDtype);
  ComplexDouble element;
  value.store(x.dtype(), &element, call.name());
  return call.produce(
      detail::no_tensor(),
      {x.dtype(), padded_sizes(call, x, padding, mode), detail::if_channels_last(x)},
      [&](const Tensor& out) { write_padded(call, out, x, padding, mode, value); });
}

}  // namespace plait
