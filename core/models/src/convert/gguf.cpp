// From a Hugging Face folder to one GGUF file.

#include <plait/factories.h>
#include <plait/io/file_format.h>
#include <plait/models/convert.h>
#include <plait/ops.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "convert/arguments.h"
#include "convert/gguf_metadata.h"
#include "decoder/files.h"
#include "decoder/gguf_form.h"
#include "model_file.h"

namespace plait::models {
namespace {

namespace fs = std::filesystem;
using nn::WeightFormat;

// So many values are converted and written while they are still in the cache.
constexpr std::int64_t kChunkValues = 1 << 20;

void check_options(const fs::path& folder, const fs::path& output,
                   const io::ConvertOptions& options) {
  check_is_folder(folder);
  if (io::format_from_name(output) != io::FileFormat::Gguf) {
    refuse_argument(quote(output.string()), " is to be a GGUF file; end its name in .gguf");
  }
  if (options.scale || !options.tensors.empty() || options.max_shard_size) {
    refuse_argument("a model's GGUF file takes no --scale or --tensor, and no --max-shard-size");
  }
  if (options.dtype && !io::gguf_file_type({.dtype = options.dtype})) {
    refuse_argument("--dtype must be float32, float16 or bfloat16 for a model's folder, not ",
                    *options.dtype);
  }
  if (options.weights) io::format_for_rows(*options.weights, 0);
}

struct Step {
  DecoderTensor tensor;
  io::GgufEntry entry = {};
  /// The first so many rows are multiplied by `factor`.
  std::int64_t queries = 0;
  double factor = 1;
  bool is_interleaved = false;
  bool is_converted = false;
  std::int64_t input_bytes = 0;
};

class Conversion {
 public:
  Conversion(const fs::path& folder, const io::ConvertOptions& options)
      : options_(options), checkpoint_(kConvert, folder, {}, {}), files_(checkpoint_) {
    reading(kConvert, folder / "config.json", [&] { form_ = gguf_form(model_); });
    for_each_tensor(model_, [&](const DecoderTensor& tensor) { steps_.push_back(plan(tensor)); });
    for (const std::string& pattern : options.keep) {
      const auto is_match = [&](const Step& step) { return matches(pattern, step.tensor.name); };
      if (std::ranges::any_of(steps_, is_match)) continue;
      refuse_argument(
          "--keep ", quote(pattern),
          " matches no tensor; give names in GGUF, such as token_embd.weight or '*.ffn_down.*'");
    }
    form_.metadata.merge(text_metadata(folder, checkpoint_, model_.vocabulary));
  }

  ConvertedModel write_to(const fs::path& path) {
    std::vector<io::GgufEntry> entries;
    for (const Step& step : steps_) entries.push_back(step.entry);
    for (const auto& [name, values] : form_.divisors) {
      entries.push_back(io::GgufEntry::of(name, {kFloat32, {std::ssize(values)}}));
    }
    report_.tensors = std::ssize(entries);
    for (const io::GgufEntry& entry : entries) report_.output_bytes += entry.nbytes;
    const auto type =
        io::gguf_file_type({.dtype = entries[0].scalar_type(), .weights = options_.weights});
    if (type) form_.metadata["general.file_type"] = *type;
    if (options_.weights) form_.metadata["general.quantization_version"] = 2U;

    io::GgufWriter writer(path, std::move(entries), form_.metadata);
    for (const auto& [name, values] : form_.divisors) writer.append(name, from_values(values));
    std::ranges::sort(steps_, {}, [](const Step& step) { return step.tensor.name; });
    for (const Step& step : steps_) write(step, writer);
    notify("", done_bytes_);
    writer.commit();
    std::ranges::sort(report_.unquantized);
    report_.relative_rms_error = all_.relative_rms();
    return {std::move(report_),
            form_.context < model_.context ? std::optional(form_.context) : std::nullopt};
  }

 private:
  struct Errors {
    double relative_rms() const { return values > 0 ? std::sqrt(errors / values) : 0; }

    /// Sums of squares.
    double errors = 0, values = 0;
  };

  Step plan(const DecoderTensor& tensor) {
    const Family& family = *model_.family;
    const auto is = [&](const char* part) { return tensor.name.find(part) != std::string::npos; };
    Step step = {tensor};
    step.is_interleaved = family.is_interleaved_in_gguf && (is(".attn_q.") || is(".attn_k."));
    if (family.norms_heads ? is(".attn_q_norm.") : is(".attn_q.") || is(".attn_qkv.")) {
      step.queries = model_.heads * model_.head_size;
      step.factor = form_.query_factors[std::stoul(tensor.name.substr(4))];  // after "blk."
    }
    step.entry = io::GgufEntry::of(tensor.name, {kFloat32, tensor.sizes});
    step.input_bytes = step.entry.nbytes;
    if (tensor.sizes.size() == 2) plan_matrix(step);
    report_.input_bytes += step.input_bytes;
    return step;
  }

  void plan_matrix(Step& step) {
    const auto& [name, sizes] = step.tensor;
    const nn::Weight matrix = files_.matrix(step.tensor);
    step.input_bytes = matrix.nbytes();
    // llama.cpp's own files have GPT-2's positions in float32, like the norms.
    if (name == "position_embd.weight") return;
    const bool is_as_stored = matrix.format() == WeightFormat::Dense && step.factor == 1;
    const ScalarType own = is_as_stored ? matrix.data().dtype() : kFloat32;
    const bool is_kept = matches_any(options_.keep, name);
    const ScalarType dtype = is_kept ? own : options_.dtype.value_or(own);
    step.entry = io::GgufEntry::of(name, {dtype, sizes});
    step.is_converted = dtype != matrix.data().dtype();
    if (!options_.weights || is_kept) return;
    if (const auto format = io::format_for_rows(*options_.weights, sizes[1])) {
      step.entry = io::GgufEntry::of(name, *format, sizes);
      step.is_converted = true;
    } else {
      report_.unquantized.push_back(name);
    }
  }

  /// The rows of the output from `first` to `end`, as float32.
  Tensor read_rows(const Step& step, const nn::Weight& source, std::int64_t first,
                   std::int64_t end) const {
    std::vector<std::int64_t> rows(end - first);
    std::iota(rows.begin(), rows.end(), first);
    for (std::int64_t& row : rows) {
      const std::int64_t place = row % model_.head_size;
      if (step.is_interleaved) row += place % 2 * (model_.head_size / 2) + place / 2 - place;
    }
    Tensor values = empty({end - first, source.size(1)});
    nn::embedding(values, source, from_values(rows));
    if (step.factor != 1 && first < step.queries) {
      const Tensor queries = values.slice(0, 0, step.queries - first);
      queries.copy_(mul(queries, step.factor));
    }
    return values;
  }

  nn::Weight quantize(const Step& step, const Tensor& values, WeightFormat format) const try {
    return nn::Weight::quantize(values, format);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::OutOfMemory) throw;
    checkpoint_.refuse(step.tensor.name,
                       join_text("holds NaN, infinity or a value too large for ", format,
                                 "; leave it alone with --keep"),
                       error.code());
  }

  void write(const Step& step, io::GgufWriter& writer) {
    // Packing gives the file's pages back, which reading it in place would leave resident.
    const nn::Weight source = step.tensor.sizes.size() == 2
                                  ? files_.matrix(step.tensor).packed()
                                  : nn::Weight(files_.vector(step.tensor).view({-1, 1}));
    io::ConvertedTensor result = {.name = step.tensor.name,
                                  .format = step.entry.block_format().value_or(WeightFormat::Dense),
                                  .dtype = step.entry.scalar_type().value_or(kFloat32)};
    Errors own;
    const std::int64_t rows = source.size(0);
    const std::int64_t chunk = kChunkValues / source.size(1) + 1;
    for (std::int64_t first = 0; first < rows; first += chunk) {
      notify(result.name, done_bytes_ + step.input_bytes / rows * first);
      const Tensor values = read_rows(step, source, first, std::min(first + chunk, rows));
      if (result.format == WeightFormat::Dense) {
        const Tensor rounded = values.to(result.dtype);
        writer.append(result.name, rounded);
        if (step.is_converted && result.dtype != kFloat32) {
          result.overflows += count_infinite(rounded) - count_infinite(values);
        }
        continue;
      }
      const nn::Weight blocks = quantize(step, values, result.format);
      writer.append(result.name, blocks.data());
      const Tensor errors = abs(sub(blocks.dequantize(), values));
      result.max_abs_error = std::max(result.max_abs_error, amax(errors).item<double>());
      own.errors += sum(mul(errors, errors)).item<double>();
      own.values += sum(mul(values, values)).item<double>();
    }
    done_bytes_ += step.input_bytes;
    all_ = {all_.errors + own.errors, all_.values + own.values};
    result.relative_rms_error = own.relative_rms();
    if (step.is_converted) report_.converted.push_back(std::move(result));
  }

  static std::int64_t count_infinite(const Tensor& values) {
    return sum(isinf(values)).item<std::int64_t>();
  }

  void notify(std::string_view name, std::int64_t done_bytes) const {
    if (options_.progress) options_.progress({name, done_bytes, report_.input_bytes});
  }

  const io::ConvertOptions& options_;
  Checkpoint checkpoint_;
  const DecoderFiles files_;
  const DecoderDescription& model_ = files_.description();
  GgufForm form_;
  std::vector<Step> steps_;
  io::ConvertReport report_;
  Errors all_;
  std::int64_t done_bytes_ = 0;
};

}  // namespace

ConvertedModel convert_to_gguf(const fs::path& folder, const fs::path& output,
                               const io::ConvertOptions& options) {
  check_options(folder, output, options);
  return Conversion(folder, options).write_to(output);
}

}  // namespace plait::models
