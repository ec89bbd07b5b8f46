#include "core/src/io/convert/scale_names.h"

#include <span>

#include "core/src/base/message.h"

namespace plait::detail::conversion {
namespace {

// A name that starts with an underscore or a dot is added to the weight's own. Any other stands
// beside a tensor called `weight`. Despite its name, `_scale_inv` multiplies the codes too.
constexpr std::string_view kWeightScales[] = {"_scale", "_scale_inv", "scale_weight",
                                              "qscale_weight"};
constexpr std::string_view kActivationScales[] = {
    "_input_scale",     "_activation_scale", "input_scale", "input_scale_ub",
    "activation_scale", "scale_input",       "qscale_act"};
// These take part in a weight's value in some checkpoints, by rules that the file does not give.
constexpr std::string_view kInDoubt[] = {
    "_scale_2", "_global_scale", "_scales", "_zero_point",     "_offset",
    "._scale",  "scale",         "scales",  "pre_quant_scale", "_g_idx"};

std::vector<const Item*> find_all(const Input& input, const Item& weight,
                                  std::span<const std::string_view> names) {
  const std::string_view layer = layer_of(weight.name);
  std::vector<const Item*> found;
  for (const std::string_view name : names) {
    const bool is_suffix = name[0] == '_' || name[0] == '.';
    if (!is_suffix && std::string_view(weight.name).substr(layer.size()) != "weight") continue;
    const Item* item = input.find(std::string(is_suffix ? weight.name : layer).append(name));
    if (item != nullptr) found.push_back(item);
  }
  return found;
}

}  // namespace

std::string_view layer_of(std::string_view name) { return name.substr(0, name.rfind('.') + 1); }

bool is_named_as_scale(std::string_view name) {
  return name.find("scale", layer_of(name).size()) != std::string_view::npos;
}

std::string written_scale_name(const Item& weight) { return weight.name + "_scale"; }

const Item* find_scales(const Input& input, const Item& weight) {
  const std::vector<const Item*> found = find_all(input, weight, kWeightScales);
  return found.empty() ? nullptr : found[0];
}

void check_scales_are_known(const Input& input, const Item& weight) {
  const auto refuse = [&](const std::string& why) { throw ScaleFault{quote(weight.name) + why}; };
  if (const auto found = find_all(input, weight, kWeightScales); found.size() > 1) {
    refuse(" has two sets of scales, " + quote(found[0]->name) + " and " + quote(found[1]->name));
  }
  if (const auto found = find_all(input, weight, kInDoubt); !found.empty()) {
    refuse(" may depend on " + quote(found[0]->name) + ", which plait cannot apply");
  }
}

std::vector<const Item*> find_activation_scales(const Input& input, const Item& weight) {
  return find_all(input, weight, kActivationScales);
}

}  // namespace plait::detail::conversion
