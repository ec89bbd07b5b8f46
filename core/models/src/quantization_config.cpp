#include "quantization_config.h"

#include <bit>

namespace plait::models {
namespace {

/// A file gives only the number of blocks, from which no other size follows for certain.
void check_block_sizes(const Settings& settings, std::string_view key) {
  for (const JsonView size : settings.list(key, JsonView::Kind::Number)) {
    if (size.number() == -1) continue;  // a whole row
    if (size.number() < 1 || size.number() > INT32_MAX ||
        !std::has_single_bit(static_cast<std::uint32_t>(size.number()))) {
      settings.refuse(key, "plait implements only powers of two", ErrorCode::Unsupported);
    }
  }
}

void check_compressed_tensors(const Settings& method) {
  const std::vector<std::string_view> formats = {"float-quantized", "int-quantized",
                                                 "naive-quantized"};
  // By default the weights are still floats, which transformers rounds as it runs.
  if (!method["format"]) method.refuse("format", "must be given", ErrorCode::Unsupported);
  method.choice("format", formats);
  method.require("transform_config", "{}");
  method.section("sparsity_config").choice("format", {"dense"});
  const Settings groups = method.section("config_groups");
  for (const JsonView member : method["config_groups"].members()) {
    const Settings group = groups.section(member.key());
    group.choice("format", formats);
    const Settings weights = group.section("weights");
    weights.require("num_bits", "8");
    weights.require("symmetric", "true");
    weights.choice("strategy", {"tensor", "channel", "group", "block"});
    if (weights["actorder"].is(JsonView::Kind::Text)) {
      weights.choice("actorder", {"weight", "static"});
    }
    check_block_sizes(weights, "group_size");
    check_block_sizes(weights, "block_structure");
  }
}

}  // namespace

void check_quantization_config(const Settings& config) {
  if (!config["quantization_config"]) return;
  const Settings method = config.section("quantization_config");
  if (!method["quant_method"])
    method.refuse("quant_method", "must be given", ErrorCode::Unsupported);
  const std::string_view name =
      method.choice("quant_method", {"fp8", "fbgemm_fp8", "compressed-tensors"});
  if (name == "fp8") check_block_sizes(method, "weight_block_size");
  if (name == "compressed-tensors") check_compressed_tensors(method);
}

}  // namespace plait::models
