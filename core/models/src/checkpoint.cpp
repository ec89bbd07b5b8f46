#include "checkpoint.h"

#include <plait/factories.h>
#include <plait/io/convert.h>
#include <plait/io/file_format.h>

#include "model_file.h"
#include "quantization_config.h"

namespace plait::models {
namespace {

namespace fs = std::filesystem;
using nn::WeightFormat;

std::optional<io::GgufFile> open_if_gguf(const char* operation, const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return {};
  if (!is_present(path)) {
    fail(ErrorCode::Io, operation, "there is no folder or file ", quote(path.string()));
  }
  if (path.extension() == ".json" || path.extension() == ".safetensors") {
    fail(ErrorCode::InvalidArgument, operation, quote(path.string()),
         " is only a part of a model; name its folder");
  }
  return io::GgufFile(path);
}

}  // namespace

fs::path weights_in(const char* operation, const fs::path& folder) {
  if (std::optional<fs::path> found = io::find_weights(folder)) return std::move(*found);
  fail(ErrorCode::Io, operation, quote(folder.string()),
       " is a folder that has no model.safetensors and no index of shards; other formats, such as "
       "pytorch_model.bin, are not read");
}

Checkpoint::Checkpoint(const char* operation, const fs::path& path, const LoadOptions& options,
                       Context context)
    : operation_(operation),
      options_(options),
      context_(std::move(context)),
      format_(options.weights.empty()
                  ? std::nullopt
                  : std::optional(io::parse_quantizable_format(options.weights))),
      gguf_(open_if_gguf(operation, path)),
      settings_(gguf_ ? Settings(operation, path, gguf_->metadata())
                      : Settings(operation, path / "config.json")),
      file_(gguf_ ? path : weights_in(operation, path)) {
  context_.non_blocking = false;  // any stream may use the weights
  if (gguf_) return;
  settings_.choice("transformers_weights", {file_.filename().native()});
  check_quantization_config(settings_);
  safetensors_.emplace(file_);
}

Precision Checkpoint::precision() const {
  return options_.precision.value_or(has_quantized_ ? Precision::Fast : Precision::Exact);
}

std::optional<Checkpoint::Entry> Checkpoint::find(const std::string& name) const {
  const auto find_in = [&](const auto& file) -> std::optional<Entry> {
    const auto* found = file.find(name);
    for (const std::string& prefix : prefixes_) {
      if (found == nullptr) found = file.find(prefix + name);
    }
    if (found == nullptr) return {};
    return Entry{found->name, found->sizes};
  };
  return gguf_ ? find_in(*gguf_) : find_in(*safetensors_);
}

Checkpoint::Entry Checkpoint::entry(const std::string& name) const {
  if (const std::optional<Entry> found = find(name)) return *found;
  refuse(name, "is missing; `plait inspect` lists those that there are");
}

std::string Checkpoint::checked(const std::string& name, const Dims& sizes) const {
  Entry found = entry(name);
  if (found.sizes == sizes) return std::move(found.name);
  refuse(found.name, join_text("has the sizes ", found.sizes, ", but the settings imply ", sizes));
}

Tensor Checkpoint::floats(const std::string& name, const Dims& sizes) const {
  const std::string stored = checked(name, sizes);
  // A view would keep up to a huge page of the file resident among packed weights.
  const auto read = [&](const auto& file) {
    const std::optional<ScalarType> dtype = file.find(stored)->scalar_type();
    if (!dtype || !is_floating_type(*dtype) || has(stored + "_scale") ||
        has(stored + "_scale_inv")) {
      refuse(stored, "must hold floats with no scales", ErrorCode::Unsupported);
    }
    const Tensor values = empty(sizes, {.dtype = *dtype});
    file.read(stored, 0, values);
    return values.to(kFloat32);
  };
  return gguf_ ? read(*gguf_) : read(*safetensors_);
}

nn::Weight Checkpoint::matrix(const std::string& name, const Dims& sizes,
                              bool is_transposed) const {
  context_.throw_if_cancelled();
  const std::string stored = checked(name, is_transposed ? Dims{sizes[1], sizes[0]} : sizes);
  if (gguf_) return gguf_->weight(stored);
  nn::Weight weight = safetensors_->weight(stored, is_transposed);
  if (weight.format() == WeightFormat::Scaled && settings_["quantization_config"] &&
      !has(stored + "_scale") && !has(stored + "_scale_inv")) {
    refuse(stored, "lacks the scales that quantization_config implies");
  }
  return weight;
}

nn::Weight Checkpoint::quantized(const nn::Weight& weight) const {
  if (!format_) return weight;
  const std::optional<WeightFormat> format = io::format_for_rows(*format_, weight.size(1));
  if (!format || weight.format() == format) return weight;
  const bool is_dense = weight.format() == WeightFormat::Dense;
  return nn::Weight::quantize(is_dense ? weight.data() : weight.dequantize(), *format, context_);
}

nn::Weight Checkpoint::prepared(const nn::Weight& weight) {
  nn::Weight placed = quantized(weight).to(options_.device, context_);
  // Floats are multiplied as fast where they lie in their file.
  if (placed.format() == WeightFormat::Dense) return placed;
  has_quantized_ = true;
  return placed.packed(context_);
}

void Checkpoint::refuse(const std::string& name, const std::string& complaint,
                        ErrorCode code) const {
  fail(code, operation_, quote(file_.string()), ": the weight ", name, " ", complaint);
}

}  // namespace plait::models
