// Operators that only rearrange. They give views where strides can say the result.

#include "table.h"

namespace plait::onnx {
namespace {

Tensor reshape(Call& c) {
  const Term x = c[0];
  Ints sizes = c.ints(1);
  for (std::int64_t i = 0; i < std::ssize(sizes); ++i) {
    if (sizes[i] == 0 && !c.flag("allowzero")) sizes[i] = x.size(i);
  }
  return x.reshape(sizes);
}

Tensor flatten(Call& c) {
  const Term x = c[0];
  const std::int64_t axis = c.integer("axis", 1) == x.dim() ? x.dim() : c.axis(x.dim(), 1);
  return x.reshape({product(part(x.sizes(), 0, axis)), product(part(x.sizes(), axis))});
}

Tensor squeeze(Call& c) {
  Tensor x = c[0];
  Dims axes = checked_axes(c.ints(1, "axes"), x.dim());
  if (axes.empty()) return x.squeeze();
  std::ranges::sort(axes, std::greater());
  for (const std::int64_t axis : axes) {
    if (x.size(axis) != 1) refuse("axis ", axis, " of ", c.placed(0), " does not have size 1");
    x = x.squeeze(axis);
  }
  return x;
}

Tensor unsqueeze(Call& c) {
  Tensor x = c[0];
  const Ints given = c.ints(1, "axes");
  Dims axes = checked_axes(given, x.dim() + std::ssize(given));
  std::ranges::sort(axes);
  for (const std::int64_t axis : axes) x = x.unsqueeze(axis);
  return x;
}

Tensor transpose(Call& c) {
  Dims reversed = counting(0, c.placed(0).dim());
  std::ranges::reverse(reversed);
  return c[0].permute(c.given("perm") ? Dims(c.ints("perm")) : reversed);
}

Tensor concat(Call& c) {
  std::vector<Tensor> parts;
  parts.reserve(c.count());
  for (std::size_t i = 0; i < c.count(); ++i) parts.push_back(c[i]);
  const Tensor& largest = *std::ranges::max_element(parts, {}, &Tensor::numel);
  return c.join(parts, c.axis(largest.dim()));
}

Tensor split_evenly_or_not(Call& c) {
  const Term x = c[0];
  const std::int64_t axis = c.axis(x.dim(), 0);
  const auto count = static_cast<std::int64_t>(c.outputs());
  Ints sizes = c.ints(1, "split");
  if (sizes.empty()) {
    const std::int64_t parts = c.positive("num_outputs", count);
    if (parts > kMany || (!c.given("num_outputs") && x.size(axis) % parts != 0)) {
      refuse("axis ", axis, " of ", c.placed(0), " does not make ", parts, " equal parts");
    }
    const std::int64_t each = x.size(axis) / parts + (x.size(axis) % parts != 0 ? 1 : 0);
    for (std::int64_t i = 0; i < parts; ++i)
      sizes.push_back(std::clamp(x.size(axis) - i * each, {}, each));
  }
  for (std::size_t i = 0; const Tensor& piece : split(x, Dims(sizes), axis)) c.set(i++, piece);
  return {};
}

Tensor slice(Call& c) {
  Tensor x = c[0];
  const Ints starts = c.ints(1, "starts");
  const Ints ends = c.ints(2, "ends");
  const Ints given = c.ints(3, "axes");
  const Dims axes = given.empty() ? counting(0, std::ssize(starts)) : checked_axes(given, x.dim());
  const Ints steps = c.has(4) ? c.ints(4) : Ints(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    refuse("its starts, ends, axes and steps differ in length");
  }
  for (std::size_t i = 0; i < starts.size(); ++i) {
    // Going backwards, Python gives nothing from before the first entry, and ONNX that entry.
    x = x.slice(axes[i], std::max(starts[i], -x.size(axes[i])), ends[i], steps[i]);
  }
  return x;
}

Tensor tile(Call& c) {
  const Ints repeats = c.ints(1);
  if (std::ssize(repeats) != c.placed(0).dim())
    refuse(c.placed(0), " needs a count for each axis, not ", repeats.size());
  return repeats.empty() ? c[0] : repeat(c[0], repeats, c.options);
}

/// `pads` has what goes before each of `axes`, and then what goes after.
Tensor padded(Call& c, const Dims& axes, const Ints& pads, functional::PadMode mode,
              const Scalar& value) {
  Term x = c[0];
  if (pads.size() != 2 * axes.size()) refuse("needs ", 2 * axes.size(), " pads, not ", pads.size());
  // In the order of memory, so that the result lies as `x` does.
  const Dims order = x.dim_order();
  Dims padding = Dims::filled(2 * order.size(), 0);
  Dims places = order;
  for (std::int64_t i = 0; i < x.dim(); ++i) places[order[i]] = i;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t at = 2 * (x.dim() - 1 - places[axes[i]]);
    padding[at] = pads[i];
    padding[at + 1] = pads[i + axes.size()];
    // What is cropped past the far end comes out of the padding there.
    for (const std::int64_t side : {at, at + 1}) {
      const std::int64_t size = x.size(axes[i]);
      if (padding[side] >= -size || padding[side ^ 1] < 0) continue;
      padding[side ^ 1] += std::exchange(padding[side], -size) + size;
    }
  }
  if (std::ranges::count(padding, 0) == std::ssize(padding)) return x;
  return functional::pad(x.permute(order), padding, mode, value, c.context).permute(places);
}

Tensor pad(Call& c) {
  const std::int64_t rank = c.placed(0).dim();
  const auto mode =
      static_cast<functional::PadMode>(c.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  const bool has_value = c.has(2) && c.placed(2).numel() > 0;
  return padded(c, c.has(3) ? checked_axes(c.ints(3), rank) : counting(0, rank), c.ints(1, "pads"),
                mode,
                mode != functional::PadMode::Constant ? Scalar(0)
                : has_value                           ? c.placed(2).item(c.context)
                                                      : Scalar(c.real("value", 0)));
}

Tensor center_crop_pad(Call& c) {
  const Tensor& x = c.placed(0);
  const Dims axes = c.given("axes") ? checked_axes(c.ints("axes"), x.dim()) : counting(0, x.dim());
  const Ints sizes = c.ints(1);
  if (sizes.size() != axes.size()) refuse("needs a size for each of the axes ", axes);
  Ints pads(2 * axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t added = checked_count("shape", sizes[i], 0) - x.size(axes[i]);
    pads[i] = added / 2;
    pads[i + axes.size()] = added - added / 2;
  }
  return padded(c, axes, pads, functional::PadMode::Constant, 0);
}

Tensor depth_to_space(Call& c) {
  const Term x = c[0];
  expect_rank(x, 4, 4);
  const std::int64_t b = c.positive("blocksize");
  const std::int64_t channels = x.size(1) / (b * b);
  const Term blocks =
      c.choice("mode", {"DCR", "CRD"}) == 0
          ? x.reshape({x.size(0), b, b, channels, x.size(2), x.size(3)}).permute({0, 3, 4, 1, 5, 2})
          : x.reshape({x.size(0), channels, b, b, x.size(2), x.size(3)})
                .permute({0, 1, 4, 2, 5, 3});
  return blocks.reshape({x.size(0), channels, x.size(2) * b, x.size(3) * b});
}

Tensor space_to_depth(Call& c) {
  const Term x = c[0];
  expect_rank(x, 4, 4);
  const std::int64_t b = c.positive("blocksize");
  return x.reshape({x.size(0), x.size(1), x.size(2) / b, b, x.size(3) / b, b})
      .permute(c.choice("mode", {"DCR", "CRD"}) == 0 ? Dims(0, 3, 5, 1, 2, 4)
                                                     : Dims(0, 1, 3, 5, 2, 4))
      .reshape({x.size(0), x.size(1) * b * b, x.size(2) / b, x.size(3) / b});
}

Tensor shape(Call& c) {
  const Dims sizes = c.placed(0).sizes();
  const auto bound = [&](std::int64_t i) { return i < 0 ? i + std::ssize(sizes) : i; };
  const Dims chosen = part(sizes, bound(c.integer("start", 0)), bound(c.integer("end", kMaxRank)));
  return from_values(std::span(chosen.data(), chosen.size()), {.allocator = c.context.allocator});
}

constexpr Operator kOperators[] = {
    {"CenterCropPad", 2, 2, "axes", center_crop_pad},
    {"Concat", 1, kMany, "axis", concat},
    {"DepthToSpace", 1, 1, "blocksize mode", depth_to_space},
    {"Expand", 2, 2, "",
     [](Call& c) -> Tensor {
       return c[0].expand(broadcast_sizes(c.placed(0).sizes(), c.ints(1)));
     }},
    {"Flatten", 1, 1, "axis", flatten},
    {"Pad", 1, 4, "mode pads value", pad},
    {"Reshape", 2, 2, "allowzero", reshape},
    {"Shape", 1, 1, "start end", shape},
    {"Size", 1, 1, "",
     [](Call& c) {
       return full({}, c.placed(0).numel(), {.dtype = kInt64, .allocator = c.context.allocator});
     }},
    {"Slice", 1, 5, "starts ends axes", slice},
    {"SpaceToDepth", 1, 1, "blocksize mode", space_to_depth},
    {"Split", 1, 2, "axis num_outputs split", split_evenly_or_not},
    {"Squeeze", 1, 2, "axes", squeeze},
    {"Tile", 2, 2, "", tile},
    {"Transpose", 1, 1, "perm", transpose},
    {"Trilu", 1, 2, "upper",
     [](Call& c) {
       return (c.flag("upper", true) ? triu : tril)(c[0], c.has(1) ? c.integer(1) : 0, c.options);
     }},
    {"Unsqueeze", 1, 2, "axes", unsqueeze},
};

}  // namespace

Operators layout_operators() { return kOperators; }

}  // namespace plait::onnx
