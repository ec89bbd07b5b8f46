#include "core/src/io/convert/plan.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "core/src/base/message.h"
#include "core/src/io/convert/block_scales.h"
#include "core/src/io/convert/overflow.h"
#include "core/src/io/convert/quantizer.h"
#include "core/src/io/convert/scale_names.h"

namespace plait::detail::conversion {
namespace {

[[noreturn]] void refuse(const std::string& why) {
  fail(ErrorCode::InvalidArgument, "convert", why);
}

bool matches(const std::string& pattern, const Item& item) {
  return pattern == item.name || fnmatch(pattern.c_str(), item.name.c_str(), 0) == 0;
}

/// A matrix of floats, or a stack of them.
bool is_weight(const Item& item) {
  return is_floating_type(item.spec.dtype) && item.spec.sizes.size() >= 2 &&
         item.spec.numel() > 0 && !item.name.ends_with("bias") && !item.name.ends_with("biases");
}

/// Whether it may be a quantized weight, of whatever scheme.
bool may_hold_codes(const Item& item) {
  const ScalarType dtype = item.spec.dtype;
  return item.foreign != nullptr || is_float8_type(dtype) ||
         (is_integral_type(dtype) && item.spec.sizes.size() > 1);
}

class Planner {
 public:
  Planner(const Input& input, const io::ConvertOptions& options)
      : input_(input), options_(options), dtype_(options.dtype.value_or(kFloat32)) {}

  std::vector<Step> plan() {
    select();
    check_patterns();
    // The weights first, since what becomes of them decides what becomes of the scales.
    for (Step& step : steps_) {
      if (!is_named_as_scale(step.item->name)) plan_values(step);
    }
    for (Step& step : steps_) {
      if (is_named_as_scale(step.item->name)) plan_scale(step);
    }
    return std::move(steps_);
  }

 private:
  void select() {
    std::set<const Item*> chosen;
    for (const std::string& name : options_.tensors) {
      const Item* item = input_.find(name);
      if (item == nullptr) {
        refuse(quote(input_.path().native()) + " has no tensor " + quote(name) +
               "; plait inspect lists them");
      }
      chosen.insert(item);
    }
    for (const Item& item : input_.items()) {
      if (chosen.empty() || chosen.contains(&item)) steps_.push_back({&item});
    }
  }

  /// A mistyped pattern would silently convert what it was meant to protect.
  void check_patterns() const {
    for (const std::string& pattern : options_.keep) {
      const auto is_match = [&](const Item& item) { return matches(pattern, item); };
      if (std::any_of(input_.items().begin(), input_.items().end(), is_match)) continue;
      refuse("--keep " + quote(pattern) +
             " matches no tensor; give a whole name, or use * for the rest");
    }
  }

  bool is_kept(const Item& item) const {
    return std::any_of(options_.keep.begin(), options_.keep.end(),
                       [&](const std::string& pattern) { return matches(pattern, item); });
  }

  bool can_round(const Item& item) const {
    return options_.dtype && is_floating_type(item.spec.dtype) &&
           (item.spec.dtype != dtype_ || item.blocks) && !is_kept(item);
  }

  void plan_values(Step& step) {
    const Item& item = *step.item;
    if (options_.weights && plan_blocks(step, *options_.weights)) return;
    if (options_.scale) {
      plan_quantizing(step, *options_.scale);
    } else if (can_round(item)) {
      plan_rounding(step);
    }
    if (step.action == Action::Copy && may_hold_codes(item)) {
      quantized_layers_.insert(layer_of(item.name));
    }
  }

  void plan_rounding(Step& step) {
    const Item& item = *step.item;
    step.action = Action::Round;
    step.dtype = dtype_;
    if (!is_float8_type(item.spec.dtype)) return;
    if (!is_float8_type(dtype_)) return apply_scales(step);
    // Codes keep their meaning in another float8 dtype if they fit, but scaled ones fill the range.
    if (find_scales(input_, item) == nullptr || !can_overflow(item.spec.dtype, dtype_)) return;
    refuse(join_text("the scaled codes of ", quote(item.name), " would overflow ", dtype_,
                     "; add --scale channel or --scale tensor to choose new scales"));
  }

  void plan_quantizing(Step& step, const Granularity& granularity) {
    const Item& item = *step.item;
    if (!is_weight(item) || item.spec.sizes.size() != 2 || is_kept(item)) return;
    const Item* scales = find_scales(input_, item);
    if (is_float8_type(item.spec.dtype)) {
      if (scales == nullptr) return;  // new scales would bring back none of its bits
      const Item wanted = scale_item(item, granularity);
      const bool is_done = item.spec.dtype == dtype_ && scales->name == wanted.name &&
                           scales->spec.sizes == wanted.spec.sizes;
      if (is_done) return;
      apply_scales(step);
    } else if (scales != nullptr) {
      refuse(join_text(quote(item.name), " is ", item.spec.dtype, " and already has scales, ",
                       quote(scales->name), "; leave it alone with --keep"));
    }
    step.action = Action::Quantize;
    step.dtype = dtype_;
    step.format = nn::WeightFormat::Scaled;
  }

  /// False if the item is not to be in blocks.
  bool plan_blocks(Step& step, nn::WeightFormat wanted) {
    const Item& item = *step.item;
    if (!is_weight(item) || is_kept(item)) return false;
    const std::optional<nn::WeightFormat> format =
        io::format_for_rows(wanted, item.spec.sizes.back());
    step.misfits = !format;
    if (!format) return false;
    if (item.blocks && item.blocks->block_format() == format) return true;
    if (is_float8_type(item.spec.dtype)) apply_scales(step);
    step.action = Action::MakeBlocks;
    step.format = *format;
    return true;
  }

  void apply_scales(Step& step) {
    const Item& weight = *step.item;
    step.scales = find_scales(input_, weight);
    try {
      check_scales_are_known(input_, weight);
      if (step.scales == nullptr) return;
      read_scales(input_, weight, *step.scales);  // to hear of a fault before the work
    } catch (const ScaleFault& fault) {
      fail(ErrorCode::Unsupported, "convert", fault.why, "; leave ", quote(weight.name),
           " alone with --keep");
    }
    if (is_requested(*step.scales)) {
      refuse(quote(step.scales->name) + " cannot stay once it is applied to " + quote(weight.name) +
             "; leave it out of --keep and --tensor, or --keep the weight too");
    }
    spent_.insert(step.scales);
    for (const Item* scale : find_activation_scales(input_, weight)) {
      if (!is_requested(*scale)) spent_.insert(scale);
    }
  }

  bool is_requested(const Item& item) const {
    return is_kept(item) ||
           std::count(options_.tensors.begin(), options_.tensors.end(), item.name) > 0;
  }

  /// Rounding a scale would change every value that shares it. In a layer with no codes, it is a
  /// parameter like any other, such as CLIP's `logit_scale`, but still too delicate for float8.
  void plan_scale(Step& step) {
    const Item& item = *step.item;
    if (spent_.contains(&item)) {
      step.action = Action::Drop;
    } else if (can_round(item) && !is_float8_type(dtype_) &&
               !quantized_layers_.contains(layer_of(item.name))) {
      plan_rounding(step);
    }
  }

  const Input& input_;
  const io::ConvertOptions& options_;
  ScalarType dtype_;
  std::vector<Step> steps_;
  std::set<const Item*> spent_;                  // scales that the output has no use for
  std::set<std::string_view> quantized_layers_;  // those whose codes are copied as they are
};

/// For an output that has no block formats.
void expand_blocks(Step& step) {
  const Item& item = *step.item;
  if (!item.blocks || step.action != Action::Copy) return;
  if (!item.blocks->block_format()) {
    fail(ErrorCode::Unsupported, "convert", quote(item.name), " is ", item.blocks->type,
         ", which plait cannot read; write a .gguf, or pick the others with --tensor");
  }
  step.action = Action::Round;
}

}  // namespace

std::vector<Step> plan_steps(const Input& input, const io::ConvertOptions& options,
                             io::FileFormat output) {
  const bool has_blocks = output == io::FileFormat::Gguf;
  if (options.weights && !has_blocks)
    refuse("--weights needs a GGUF output; end its name in .gguf");
  std::vector<Step> steps = Planner(input, options).plan();
  if (!has_blocks) std::for_each(steps.begin(), steps.end(), expand_blocks);
  return steps;
}

}  // namespace plait::detail::conversion
