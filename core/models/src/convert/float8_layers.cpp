#include "convert/float8_layers.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "convert/arguments.h"
#include "convert/config_text.h"

namespace plait::models {
namespace {

// No file says what class a module has. In these families `is_linear` is right, and the modules are
// named as in the file; tests/peers/test_folders.py has transformers confirm each.
constexpr std::string_view kFamilies[] = {
    "albert",     "bart",    "bert",        "bloom",    "camembert",  "cohere",      "cohere2",
    "deberta-v2", "dinov2",  "distilbert",  "electra",  "exaone4",    "falcon",      "gemma",
    "gemma2",     "gemma3",  "gemma3_text", "glm",      "glm4",       "gpt_bigcode", "gpt_neo",
    "gpt_neox",   "gptj",    "granite",     "helium",   "llama",      "marian",      "mbart",
    "ministral",  "mistral", "modernbert",  "mpnet",    "mpt",        "mt5",         "nemotron",
    "olmo",       "olmo2",   "olmo3",       "opt",      "phi",        "phi3",        "qwen2",
    "qwen3",      "roberta", "smollm3",     "stablelm", "starcoder2", "t5",          "whisper",
    "xlm-roberta"};

constexpr std::string_view kWeight = ".weight";

/// Whether a part of the name is a number, as in `layers.3.mlp`.
bool is_in_block(std::string_view name) {
  for (std::size_t at = name.find('.'); at != std::string_view::npos; at = name.find('.', at + 1)) {
    const std::size_t end = name.find_first_not_of("0123456789", at + 1);
    if (end != std::string_view::npos && end > at + 1 && name[end] == '.') return true;
  }
  return false;
}

/// Outside the blocks lie embeddings, and heads that may be tied to them or made anew on loading.
bool is_linear(const io::ValueEntry& entry) {
  return entry.sizes.size() == 2 && entry.name.ends_with(kWeight) && is_in_block(entry.name) &&
         !entry.name.ends_with("relative_attention_bias.weight");
}

/// Each way to leave out the first parts of the module's name, the shortest first.
std::vector<std::string_view> endings_of(const io::ValueEntry& entry) {
  const std::string_view name(entry.name.data(), entry.name.size() - kWeight.size());
  std::vector<std::string_view> endings;
  for (std::size_t at = name.size(); at-- > 0;) {
    if (at == 0 || name[at - 1] == '.') endings.push_back(name.substr(at));
  }
  return endings;
}

std::string ending_as_pattern(std::string_view ending) {
  std::string pattern = "re:.*";
  for (const char c : ending) {
    pattern.append(c != '_' && std::ispunct(static_cast<unsigned char>(c)) ? 1 : 0, '\\') += c;
  }
  return pattern + '$';
}

/// The linear layers that have no scales. The start of a module's name depends on the class that
/// loads the model, so each is known by the shortest ending that no scaled layer has.
std::set<std::string> unscaled_layers(const std::vector<io::ValueEntry>& entries) {
  std::set<std::string_view> taken;
  for (const io::ValueEntry& entry : entries) {
    if (!entry.is_scaled) continue;
    const std::string_view name = endings_of(entry).back();
    for (std::size_t at = 0; at < name.size(); ++at) taken.insert(name.substr(at));
  }
  std::set<std::string> patterns;
  for (const io::ValueEntry& entry : entries) {
    if (entry.is_scaled || !is_linear(entry)) continue;
    const std::vector<std::string_view> endings = endings_of(entry);
    const auto own = std::ranges::find_if(endings, [&](auto end) { return !taken.contains(end); });
    patterns.insert(own == endings.end() ? std::string(endings.back()) : ending_as_pattern(*own));
  }
  return patterns;
}

}  // namespace

void check_takes_scales(const Settings& config, const io::ConvertOptions& options) {
  if (options.dtype != kFloat8_e4m3fn) {
    fail(ErrorCode::Unsupported, kConvert,
         "transformers applies scales only to float8_e4m3fn; give --scale that --dtype");
  }
  const JsonView type = config["model_type"];
  const std::string_view family = type.is(JsonView::Kind::Text) ? type.text() : "";
  const auto refuse = [&](const char* key, const char* why) {
    config.refuse(key,
                  join_text(why, ", and would take codes for values; leave out --scale, or for ",
                            "another engine convert the folder to a .safetensors file"),
                  ErrorCode::Unsupported);
  };
  if (family == "gpt2") refuse("model_type", "transformers applies no scales to Conv1D layers");
  if (std::ranges::count(kFamilies, family) == 0) {
    refuse("model_type", "transformers may not apply scales to all of this family's layers");
  }
}

bool must_stay_wide(const io::ValueEntry& entry) {
  return entry.sizes.size() == 2 && !entry.is_scale && !is_linear(entry);
}

std::string describe_scales(const std::vector<io::ValueEntry>& entries, const Granularity& scale) {
  std::string ignored = json_string(R"(re:(?!.*\.\d+\.))");  // all outside the blocks
  for (const std::string& layer : unscaled_layers(entries)) {
    ignored += ",\n      " + json_string(layer);
  }
  // Without `dequantize`, the scales wait for a hook that sentence-transformers never calls.
  return join_text(R"({
    "config_groups": {
      "group_0": {
        "targets": ["Linear"],
        "weights": {
          "dynamic": false,
          "num_bits": 8,
          "strategy": ")",
                   scale.axis() ? "channel" : "tensor", R"(",
          "symmetric": true,
          "type": "float"
        }
      }
    },
    "dequantize": true,
    "format": "float-quantized",
    "ignore": [
      "lm_head",
      )",
                   ignored, R"(
    ],
    "quant_method": "compressed-tensors",
    "quantization_status": "compressed"
  })");
}

}  // namespace plait::models
