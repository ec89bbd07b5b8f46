#include <plait/io/file_format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <iostream>
#include <map>
#include <utility>

#include "tools/cli/commands.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"
#include "tools/cli/values.h"

#ifdef PLAIT_HAS_MODELS
#include <plait/models/convert.h>
#endif

namespace plait::cli {
namespace {

using io::ConvertedTensor;
using io::ConvertReport;
using nn::WeightFormat;

// Tensors of many sizes would otherwise each leave their buffers in the allocator's cache.
constexpr std::size_t kCacheBytes = 32 << 20;

/// The first of the converted tensors with the most of `measure`.
template <class Measure>
const ConvertedTensor& worst_by(const ConvertReport& report, Measure measure) {
  return *std::ranges::max_element(report.converted, {}, measure);
}

void print_rounding_error(const ConvertReport& report) {
  const ConvertedTensor& worst = worst_by(report, &ConvertedTensor::relative_rms_error);
  char largest[32];
  std::snprintf(largest, sizeof largest, "%.3g",
                worst_by(report, &ConvertedTensor::max_abs_error).max_abs_error);
  std::cout << "relative RMS error " << format_fixed(100 * report.relative_rms_error, 2)
            << "% (worst " << format_fixed(100 * worst.relative_rms_error, 2) << "%, in "
            << quote(worst.name) << "), largest absolute error " << largest << '\n';
}

bool is_quantized(const ConvertedTensor& tensor) { return tensor.format != WeightFormat::Dense; }

std::string describe_result(WeightFormat format, ScalarType dtype) {
  if (nn::block_size(format)) return to_string(format);
  return to_string(dtype) + (format == WeightFormat::Scaled ? " with scales" : "");
}

/// How many tensors became each thing. What was asked for is there even if none did.
std::map<std::string, std::int64_t> count_results(const ConvertReport& report,
                                                  const io::ConvertOptions& options) {
  std::map<std::string, std::int64_t> counts;
  const WeightFormat format = options.scale ? WeightFormat::Scaled : WeightFormat::Dense;
  if (options.dtype) counts[describe_result(format, *options.dtype)] = 0;
  if (options.weights) counts[to_string(*options.weights)] = 0;
  for (const ConvertedTensor& tensor : report.converted) {
    ++counts[describe_result(tensor.format, tensor.dtype)];
  }
  return counts;
}

void print_misfits(const ConvertReport& report, WeightFormat wanted) {
  const auto others = std::ranges::count_if(report.converted, [&](const ConvertedTensor& tensor) {
    return is_quantized(tensor) && tensor.format != wanted;
  });
  if (others > 0) {
    std::cout << "used smaller blocks for " << format_count(others, "tensor")
              << " whose rows are not whole " << wanted << " blocks\n";
  }
  if (report.unquantized.empty()) return;
  std::cout << "did not quantize " << format_count(std::ssize(report.unquantized), "tensor")
            << " whose rows are not whole blocks of any format, such as "
            << quote(report.unquantized[0]) << '\n';
}

struct Result {
  ConvertReport report = {};
  bool is_folder = false;
  std::vector<std::filesystem::path> left_out = {};
  std::string warning = {};
};

void print_left_out(const std::vector<std::filesystem::path>& paths) {
  const char* separator = "neither converted nor copied: ";
  for (const std::filesystem::path& path : paths) {
    std::cout << std::exchange(separator, ", ") << quote(path.native());
  }
  if (!paths.empty()) std::cout << '\n';
}

void print_report(const Result& outcome, const io::ConvertOptions& options, double seconds) {
  const ConvertReport& report = outcome.report;
  std::cout << format_count(report.tensors, "tensor");
  for (const auto& [result, count] : count_results(report, options)) {
    std::cout << ", " << format_count(count) << " converted to " << result;
  }
  std::cout << ", " << format_bytes(static_cast<double>(report.input_bytes)) << " -> "
            << format_bytes(static_cast<double>(report.output_bytes)) << " in "
            << format_fixed(seconds, 2) << " s\n";
  if (!report.dropped.empty()) {
    std::cout << "applied the input's scales and dropped "
              << format_count(std::ssize(report.dropped), "scale tensor");
    if (!outcome.is_folder) {
      std::cout << "; " << (options.scale ? "update" : "remove")
                << " any quantization_config in config.json";
    }
    std::cout << '\n';
  }
  if (options.weights) print_misfits(report, *options.weights);
  if (std::ranges::any_of(report.converted, is_quantized)) print_rounding_error(report);
  print_left_out(outcome.left_out);
  std::cout.flush();
}

std::string describe_overflow(ScalarType dtype) {
  const auto result = full({}, INFINITY).to(dtype).item<double>();
  if (std::isinf(result)) return "became infinity";
  return std::isnan(result) ? "became NaN" : "saturated at +-" + format_fixed(result, 0);
}

void warn_of_overflows(const ConvertReport& report, ScalarType dtype) {
  std::int64_t values = 0;
  std::int64_t tensors = 0;
  for (const ConvertedTensor& tensor : report.converted) {
    values += tensor.overflows;
    tensors += tensor.overflows > 0 ? 1 : 0;
  }
  if (values == 0) return;
  print_message("warning: " + format_count(values, "value") + " in " +
                format_count(tensors, "tensor") + " overflowed " + to_string(dtype) + " and " +
                describe_overflow(dtype) + (tensors > 1 ? ", most of all in " : ", in ") +
                quote(worst_by(report, &ConvertedTensor::overflows).name) +
                (is_float8_type(dtype) ? "; --scale channel avoids that" : ""));
}

#ifdef PLAIT_HAS_MODELS
Result convert_model(const std::filesystem::path& folder, const std::filesystem::path& output,
                     const io::ConvertOptions& options) {
  if (io::format_from_name(output) != io::FileFormat::Gguf) {
    auto [report, left_out] = models::convert_folder(folder, output, options);
    return {std::move(report), true, std::move(left_out)};
  }
  auto [report, context] = models::convert_to_gguf(folder, output, options);
  Result result = {std::move(report)};
  if (context) {
    result.warning =
        "warning: llama.cpp lacks this model's sliding window, so the file limits it to " +
        format_count(*context, "token") + "; plait has no such limit";
  }
  return result;
}
#endif

Result convert_file_or_model(const std::filesystem::path& input,
                             const std::filesystem::path& output,
                             const io::ConvertOptions& options) {
  const std::optional<io::FileFormat> named = io::format_from_name(output);
  if (named && named != io::FileFormat::Gguf) {
    return {io::convert_checkpoint(checkpoint_file(input), output, options)};
  }
#ifdef PLAIT_HAS_MODELS
  if (std::error_code ignored; std::filesystem::is_directory(input, ignored)) {
    return convert_model(input, output, options);
  }
#endif
  return {io::convert_checkpoint(input, output, options)};
}

/// A config.json beside such a file is the one that transformers will read it with.
void warn_of_stale_config(const std::filesystem::path& output) {
  const std::filesystem::path folder = std::filesystem::absolute(output).parent_path();
  std::error_code absent;
  if (!std::filesystem::exists(folder / "config.json", absent)) return;
  print_message(
      "warning: config.json was not changed, and without a quantization_config transformers "
      "ignores the "
      "scales; converting a whole folder to a folder writes one");
}

}  // namespace

void convert(const std::filesystem::path& input, const std::filesystem::path& output,
             io::ConvertOptions options) {
  cpu_allocator()->set_cache_limit(kCacheBytes);
  Progress progress;
  options.progress = [&](const io::ConvertProgress& now) { progress.update(now); };
  const Result result = convert_file_or_model(input, output, options);
  const ConvertReport& report = result.report;
  progress.erase();

  std::cout << "wrote " << quote(output.native()) << ": ";
  print_report(result, options, progress.seconds());
  if (!result.warning.empty()) print_message(result.warning);
  if (options.dtype) warn_of_overflows(report, *options.dtype);
  if (!options.scale) return;
  if (report.converted.empty()) return print_message("warning: --scale found no matrix to convert");
  if (!result.is_folder && report.dropped.empty()) warn_of_stale_config(output);
}

}  // namespace plait::cli
