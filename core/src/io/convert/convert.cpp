#include <plait/factories.h>
#include <plait/io/convert.h>

#include <cmath>

#include "core/src/base/message.h"
#include "core/src/io/convert/block_quantizer.h"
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
  if (options.weights) io::format_for_rows(*options.weights, 0);  // refuses what it cannot write
  if (options.max_shard_size.value_or(1) < 1) {
    fail(ErrorCode::InvalidArgument, "convert", "--max-shard-size must be at least one byte");
  }
  if (!options.scale) return;
  if (options.weights) {
    fail(ErrorCode::InvalidArgument, "convert", "--scale and --weights both quantize; choose one");
  }
  if (!options.dtype || !is_float8_type(*options.dtype)) {
    fail(ErrorCode::InvalidArgument, "convert",
         "--scale needs a float8 dtype; use --dtype float8_e4m3fn");
  }
  if (options.scale != Granularity::per_tensor() && options.scale != Granularity::per_channel(0)) {
    fail(ErrorCode::Unsupported, "convert", "cannot write scales ", *options.scale,
         "; use per_tensor() or per_channel(0)");
  }
}

std::int64_t bytes_of(const Item& item) {
  return static_cast<std::int64_t>(item.stored_spec().nbytes());
}

class Conversion {
 public:
  Conversion(const std::filesystem::path& input, const std::filesystem::path& output,
             const io::ConvertOptions& options)
      : options_(options),
        granularity_(options.scale.value_or(Granularity())),
        input_(input),
        steps_(plan_steps(input_, options, output_format(output, input_))) {}

  io::ConvertReport write_to(const std::filesystem::path& path) {
    check_selection_spares_input(path);
    Output output(path, output_items(), input_, options_);
    for (const Step& step : steps_) report_.input_bytes += bytes_of(*step.item);
    for (const Step& step : steps_) {
      done_elements_ = 0;
      write(step, output);
      done_bytes_ += bytes_of(*step.item);
    }
    report_.relative_rms_error = error_.relative_rms();
    notify("", done_bytes_);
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
      if (step.misfits) report_.unquantized.push_back(step.item->name);
      if (step.action == Action::Copy) continue;
      Item& item = items.back();
      item.spec.dtype = step.dtype;
      item.blocks = nullptr;
      if (step.action != Action::MakeBlocks) continue;
      item.blocks = std::make_shared<const io::GgufEntry>(
          io::GgufEntry::of(item.name, step.format, item.spec.sizes));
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
      case Action::MakeBlocks:
        return quantize(step, output);
      case Action::Drop:
        return report_.dropped.push_back(step.item->name);
    }
  }

  void copy(const Step& step, Output& output) {
    const Item& item = *step.item;
    const std::int64_t numel = item.stored_spec().numel();
    const ChunkReader reader(input_, step, 0);
    for (std::int64_t first = 0; first < numel; first += reader.chunk_elements()) {
      const Tensor values = reader.read(first, numel);
      output.append(item.name, values);
      advance(item, values.numel(), numel);
    }
  }

  void round(const Step& step, Output& output) {
    const Item& item = *step.item;
    const std::int64_t numel = item.spec.numel();
    const ChunkReader reader(input_, step, element_size(step.dtype));
    const Tensor rounded = empty({reader.chunk_elements()}, {.dtype = step.dtype});
    std::int64_t overflows = 0;
    for (std::int64_t first = 0; first < numel; first += reader.chunk_elements()) {
      const Tensor values = reader.read(first, numel);
      output.append(item.name, rounded.slice(0, 0, values.numel()).copy_(values));
      overflows += count_overflows(values, step.dtype);
      advance(item, values.numel(), numel);
    }
    report_.converted.push_back({.name = item.name, .overflows = overflows, .dtype = step.dtype});
  }

  void quantize(const Step& step, Output& output) {
    const Item& item = *step.item;
    const auto done = [&](std::int64_t elements) { advance(item, elements, item.spec.numel()); };
    const QuantizationError error = step.action == Action::MakeBlocks
                                        ? write_blocks(input_, step, output, done)
                                        : write_quantized(input_, step, granularity_, output, done);
    error_.add(error);
    report_.converted.push_back(
        {item.name, 0, error.relative_rms(), error.largest, step.format, step.dtype});
  }

  /// So many more of the item's `numel` elements are done. In a block, one is less than a byte.
  void advance(const Item& item, std::int64_t elements, std::int64_t numel) {
    done_elements_ += elements;
    const double share = static_cast<double>(done_elements_) / static_cast<double>(numel);
    notify(item.name, done_bytes_ + std::llround(share * static_cast<double>(bytes_of(item))));
  }

  void notify(std::string_view name, std::int64_t done_bytes) const {
    if (options_.progress) options_.progress({name, done_bytes, report_.input_bytes});
  }

  const io::ConvertOptions& options_;
  Granularity granularity_;
  Input input_;
  std::vector<Step> steps_;
  io::ConvertReport report_;
  QuantizationError error_;
  std::int64_t done_bytes_ = 0;     // of the tensors before the one at hand
  std::int64_t done_elements_ = 0;  // of that one
};

}  // namespace
}  // namespace plait::detail::conversion

namespace plait::io {

ConvertReport convert_checkpoint(const std::filesystem::path& input,
                                 const std::filesystem::path& output,
                                 const ConvertOptions& options) try {
  detail::conversion::check_options(options);
  return detail::conversion::Conversion(input, output, options).write_to(output);
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("convert");
}

}  // namespace plait::io
