// From a Hugging Face folder to another.

#include <plait/models/convert.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <set>
#include <sstream>

#include "checkpoint.h"
#include "convert/arguments.h"
#include "convert/config_text.h"
#include "convert/float8_layers.h"
#include "convert/output_folder.h"
#include "model_file.h"
#include "quantization_config.h"

namespace plait::models {
namespace {

namespace fs = std::filesystem;

void check_arguments(const fs::path& folder, const fs::path& output,
                     const io::ConvertOptions& options) {
  check_is_folder(folder);
  if (output.empty() || output == "-")
    refuse_argument(quote(output.string()), " is not a folder's name");
  if (options.weights) refuse_argument("--weights needs a GGUF output; end its name in .gguf");
  if (!options.tensors.empty()) {
    refuse_argument(
        "a model's folder needs all its tensors; with --tensor, write a .safetensors file");
  }
}

/// The weights of one folder, and what becomes of them.
struct Part {
  Part(const fs::path& root, fs::path place)
      : folder(std::move(place)),
        weights(weights_in(kConvert, root / folder)),
        entries(io::ValueReader(weights).entries()),
        config(Settings::if_present(kConvert, root / folder / "config.json")) {}

  /// The dtype in which transformers computes, unless its caller names one.
  std::optional<std::string> computing_dtype() const {
    if (options.dtype && !is_float8_type(*options.dtype)) return to_string(*options.dtype);
    if (config["dtype"] || config["torch_dtype"]) return std::nullopt;
    // With none in the config, it would take that of the first tensor.
    for (const io::ValueEntry& entry : entries) {
      if (entry.type == "float16" || entry.type == "bfloat16") return entry.type;
    }
    return "float32";
  }

  fs::path folder;
  fs::path weights;
  std::vector<io::ValueEntry> entries;
  Settings config;
  io::ConvertOptions options;
};

/// A config can describe the codes that there were, or those that `--scale` makes; no mixture.
void check_codes(const Part& part) {
  const io::ConvertOptions& options = part.options;
  const Settings text_config = part.config.section("text_config");
  const bool is_described =
      part.config["quantization_config"] || text_config["quantization_config"];
  if (options.dtype) {
    check_quantization_config(part.config);
    check_quantization_config(text_config);
  }
  for (const io::ValueEntry& entry : part.entries) {
    const bool is_narrow = !entry.dtype || entry.dtype == kInt8 || is_float8_type(*entry.dtype);
    if (!entry.is_scaled && !(is_described && is_narrow)) continue;
    const auto refuse_codes = [&](const char* why) {
      fail(ErrorCode::Unsupported, kConvert, quote(part.weights.string()), ": ", quote(entry.name),
           " holds ", entry.type, " codes, ", why);
    };
    if (!options.dtype) {
      if (is_described) return;
      refuse_codes("which transformers misreads with no quantization_config; add --dtype bfloat16");
    }
    if (!entry.is_scaled) refuse_codes("whose scales are missing or in doubt; leave out --dtype");
    if (entry.type == "int8") refuse_codes("which convert does not widen; leave out --dtype");
    if (is_float8_type(*options.dtype) && !options.scale) {
      refuse_codes("which need their scales; add --scale channel");
    }
    if (matches_any(options.keep, entry.name) || (options.scale && must_stay_wide(entry)) ||
        (options.scale && entry.sizes.size() != 2)) {
      refuse_codes("which cannot stay; first convert to --dtype bfloat16, with no --keep");
    }
  }
}

class FolderConversion {
 public:
  FolderConversion(const fs::path& folder, const fs::path& output,
                   const io::ConvertOptions& options)
      : folder_(folder), options_(options), output_(output), contents_(folder, output) {
    OutputFolder::check_settled(folder);
    // sentence-transformers may keep all of its weights in subfolders.
    const bool is_only_steps = is_present(folder / "modules.json") && !has_model_config(folder);
    if (contents_.parts.empty() || !is_only_steps) weights_in(kConvert, folder);
    for (const fs::path& part : contents_.parts) plan(parts_.emplace_back(folder, part));
    check_patterns();
    if (std::error_code absent; fs::equivalent(folder, output, absent)) {
      contents_.files.clear();
    } else {
      output_.check_takes(contents_);
    }
    for (const fs::path& file : contents_.files) {
      total_bytes_ += static_cast<std::int64_t>(fs::file_size(folder / file));
    }
  }

  ConvertedFolder run() {
    for (const fs::path& folder : contents_.folders) {
      fs::create_directories(output_.staging() / folder);
    }
    // The weights come first: while they are written they have no name, so a kill leaves no file.
    for (const Part& part : parts_) convert(part);
    for (const fs::path& file : contents_.files) {
      if (!is_present(output_.staging() / file)) copy(file);
    }
    notify("", total_bytes_);
    output_.commit();
    for (const fs::path& path : contents_.left_out) result_.left_out.push_back(path);
    return std::move(result_);
  }

 private:
  void plan(Part& part) {
    io::ConvertOptions& options = part.options = options_;
    std::erase_if(options.keep, [&](const std::string& pattern) {
      return std::ranges::none_of(part.entries,
                                  [&](auto& entry) { return matches(pattern, entry.name); });
    });
    used_patterns_.insert(options.keep.begin(), options.keep.end());
    for (const io::ValueEntry& entry : part.entries) total_bytes_ += entry.nbytes;
    part.config.require("transformers_weights", "null");
    // A step of sentence-transformers reads one file, and knows nothing of float8.
    if (!part.folder.empty() && !part.config.has("model_type")) {
      options.max_shard_size.reset();
      if (options.dtype && is_float8_type(*options.dtype)) {
        options.dtype.reset();
        options.scale.reset();
      }
    }
    if (options.scale) check_takes_scales(part.config, options);
    check_codes(part);
    if (!options.scale) return;
    for (const io::ValueEntry& entry : part.entries) {
      if (must_stay_wide(entry)) options.keep.push_back(entry.name);
    }
  }

  void check_patterns() const {
    for (const std::string& pattern : options_.keep) {
      if (used_patterns_.contains(pattern)) continue;
      refuse_argument("--keep ", quote(pattern),
                      " matches no tensor; give a whole name, or use * for the rest");
    }
  }

  void convert(const Part& part) {
    const fs::path folder = output_.staging() / part.folder;
    io::ConvertOptions options = part.options;
    options.progress = [&](const io::ConvertProgress& now) {
      if (!now.tensor.empty()) notify(now.tensor, done_bytes_ + now.done_bytes);
    };
    fs::path weights = folder / (options.max_shard_size ? "model.safetensors.index.json"
                                                        : part.weights.filename());
    add(io::convert_checkpoint(part.weights, weights, options), part.folder);
    if (const fs::path only = folder / "model-00001-of-00001.safetensors"; is_present(only)) {
      fs::remove(weights);
      weights.replace_filename("model.safetensors");
      fs::rename(only, weights);
    }
    if (options.dtype && part.config.has("model_type")) write_config(part, weights);
  }

  void write_config(const Part& part, const fs::path& weights) {
    ConfigChanges changes = {.dtype = part.computing_dtype()};
    if (part.options.scale) {
      const io::ValueReader written(weights);
      if (std::ranges::any_of(written.entries(), &io::ValueEntry::is_scaled)) {
        changes.quantization = describe_scales(written.entries(), *part.options.scale);
      }
    }
    const fs::path name = part.folder / "config.json";
    std::istringstream text;
    reading(kConvert, folder_ / name,
            [&] { text.str(change_config(read_file(folder_ / name), changes)); });
    output_.write(name, text, [](std::int64_t /*bytes*/) {});
  }

  void copy(const fs::path& name) {
    std::ifstream bytes(folder_ / name, std::ios::binary);
    if (!bytes) {
      const std::string why = std::generic_category().message(errno);
      fail(ErrorCode::Io, kConvert, quote((folder_ / name).string()), " cannot be opened: ", why);
    }
    output_.write(name, bytes,
                  [&](std::int64_t count) { notify(name.native(), done_bytes_ += count); });
  }

  void add(io::ConvertReport own, const fs::path& folder) {
    io::ConvertReport& all = result_.report;
    done_bytes_ += own.input_bytes;
    all.tensors += own.tensors;
    all.input_bytes += own.input_bytes;
    all.output_bytes += own.output_bytes;
    all.relative_rms_error = std::max(all.relative_rms_error, own.relative_rms_error);
    const std::string prefix = folder / "";
    for (io::ConvertedTensor& tensor : own.converted) {
      all.converted.emplace_back(std::move(tensor)).name.insert(0, prefix);
    }
    for (const std::string& name : own.dropped) all.dropped.push_back(prefix + name);
  }

  void notify(std::string_view name, std::int64_t done_bytes) const {
    if (options_.progress) {
      options_.progress({name, std::min(done_bytes, total_bytes_), total_bytes_});
    }
  }

  const fs::path& folder_;
  const io::ConvertOptions& options_;
  OutputFolder output_;
  FolderContents contents_;
  std::vector<Part> parts_;
  std::set<std::string> used_patterns_;
  ConvertedFolder result_;
  std::int64_t done_bytes_ = 0;
  std::int64_t total_bytes_ = 0;
};

}  // namespace

ConvertedFolder convert_folder(const fs::path& folder, const fs::path& output,
                               const io::ConvertOptions& options) try {
  check_arguments(folder, output, options);
  return FolderConversion(folder, output, options).run();
} catch (const fs::filesystem_error& error) {
  const fs::path& path = error.path2().empty() ? error.path1() : error.path2();
  fail(ErrorCode::Io, kConvert, quote(path.string()), ": ", error.code().message());
}

}  // namespace plait::models
