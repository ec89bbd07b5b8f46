#include <plait/factories.h>
#include <plait/io/convert.h>

#include "core/src/base/message.h"
#include "core/src/io/convert/chunk_reader.h"
#include "core/src/io/convert/output.h"
#include "core/src/io/convert/overflow.h"
#include "core/src/io/convert/quantizer.h"

namespace plait::detail::conversion {
namespace {

void check_options(const io::ConvertOptions& options) {
  if (options.dtype && !is_floating_type(*options.dtype)) {
    fail(ErrorCode::InvalidArgument, "convert", "--dtype must be a floating dtype, and ",
         *options.dtype, " is not; use bfloat16 or float16, or for 8-bit weights ",
         "--dtype float8_e4m3fn --scale channel");
  }
  if (!options.scale) return;
  if (!options.dtype || !is_float8_type(*options.dtype)) {
    fail(ErrorCode::InvalidArgument, "convert",
         "--scale needs a float8 dtype; use --dtype float8_e4m3fn");
  }
  if (options.scale != Granularity::per_tensor() && options.scale != Granularity::per_channel(0)) {
    fail(ErrorCode::Unsupported, "convert", "cannot write scales ", *options.scale,
         "; use per_tensor() or per_channel(0)");
  }
}

std::int64_t bytes_of(const Item& item) { return static_cast<std::int64_t>(item.spec.nbytes()); }

class Conversion {
 public:
  Conversion(const std::filesystem::path& input, const io::ConvertOptions& options)
      : options_(options),
        dtype_(options.dtype.value_or(kFloat32)),
        granularity_(options.scale.value_or(Granularity())),
        input_(input),
        steps_(plan_steps(input_, options)) {}

  io::ConvertReport write_to(const std::filesystem::path& path) {
    check_selection_spares_input(path);
    Output output(path, output_items(), input_);
    for (const Step& step : steps_) report_.input_bytes += bytes_of(*step.item);
    for (const Step& step : steps_) write(step, output);
    report_.relative_rms_error = error_.relative_rms();
    notify("");
    output.commit();
    return std::move(report_);
  }

 private:
  void check_selection_spares_input(const std::filesystem::path& path) const {
    std::error_code no_output_yet;
    if (steps_.size() < input_.items().size() &&
        std::filesystem::equivalent(input_.path(), path, no_output_yet)) {
      fail(ErrorCode::InvalidArgument, "convert",
           "with --tensor, writing over the input would lose its other tensors; name another file");
    }
  }

  std::vector<Item> output_items() {
    std::vector<Item> items;
    items.reserve(steps_.size());
    for (const Step& step : steps_) {
      if (step.action == Action::Drop) continue;
      ++report_.tensors;
      if (step.action == Action::Quantize) items.push_back(scale_item(*step.item, granularity_));
      items.push_back(*step.item);
      if (step.action != Action::Copy) items.back().spec.dtype = dtype_;
    }
    for (const Item& item : items) report_.output_bytes += bytes_of(item);
    return items;
  }

  void write(const Step& step, Output& output) {
    switch (step.action) {
      case Action::Copy:
        return copy(step, output);
      case Action::Round:
        return round(step, output);
      case Action::Quantize:
        return quantize(step, output);
      case Action::Drop:
        done_bytes_ += bytes_of(*step.item);
        return report_.dropped.push_back(step.item->name);
    }
  }

  void copy(const Step& step, Output& output) {
    const Item& item = *step.item;
    const ChunkReader reader(input_, step, 0);
    for (std::int64_t first = 0; first < item.spec.numel(); first += reader.chunk_elements()) {
      const Tensor values = reader.read(first, item.spec.numel());
      output.append(item.name, values);
      advance(item, values.numel());
    }
  }

  void round(const Step& step, Output& output) {
    const Item& item = *step.item;
    const ChunkReader reader(input_, step, element_size(dtype_));
    const Tensor rounded = empty({reader.chunk_elements()}, {.dtype = dtype_});
    std::int64_t overflows = 0;
    for (std::int64_t first = 0; first < item.spec.numel(); first += reader.chunk_elements()) {
      const Tensor values = reader.read(first, item.spec.numel());
      output.append(item.name, rounded.slice(0, 0, values.numel()).copy_(values));
      overflows += count_overflows(values, dtype_);
      advance(item, values.numel());
    }
    report_.converted.push_back({item.name, overflows});
  }

  void quantize(const Step& step, Output& output) {
    const QuantizationError error =
        write_quantized(input_, step, dtype_, granularity_, output,
                        [&](std::int64_t elements) { advance(*step.item, elements); });
    error_.add(error);
    report_.converted.push_back({step.item->name, 0, error.relative_rms(), error.largest});
  }

  void advance(const Item& item, std::int64_t elements) {
    done_bytes_ += elements * element_size(item.spec.dtype);
    notify(item.name);
  }

  void notify(std::string_view name) const {
    if (options_.progress) options_.progress({name, done_bytes_, report_.input_bytes});
  }

  const io::ConvertOptions& options_;
  ScalarType dtype_;
  Granularity granularity_;
  Input input_;
  std::vector<Step> steps_;
  io::ConvertReport report_;
  QuantizationError error_;
  std::int64_t done_bytes_ = 0;
};

}  // namespace
}  // namespace plait::detail::conversion

namespace plait::io {

ConvertReport convert_checkpoint(const std::filesystem::path& input,
                                 const std::filesystem::path& output,
                                 const ConvertOptions& options) try {
  detail::conversion::check_options(options);
  return detail::conversion::Conversion(input, options).write_to(output);
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("convert");
}

}  // namespace plait::io
