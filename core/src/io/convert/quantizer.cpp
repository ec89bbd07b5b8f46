#include "core/src/io/convert/quantizer.h"

#include <plait/factories.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/src/base/message.h"
#include "core/src/io/convert/chunk_reader.h"
#include "core/src/io/convert/scale_names.h"

namespace plait::detail::conversion {
namespace {

// For each element, beside the element as it was read: it as float32, its code, the code's value,
// and at worst a peak and a scale.
constexpr std::int64_t kWorkingBytes = 4 + 1 + 4 + 4 + 4;

/// The largest magnitude, or NaN if there is one. Comparing bits vectorises, and NaN's are highest.
float peak_of(const float* values, std::int64_t count, float peak) {
  auto highest = std::bit_cast<std::int32_t>(peak);
  for (std::int64_t i = 0; i < count; ++i) {
    highest = std::max(highest, std::bit_cast<std::int32_t>(values[i]) & INT32_MAX);
  }
  return std::bit_cast<float>(highest);
}

/// Quantizes one matrix. A group is the run of elements that share a scale.
class MatrixWriter {
 public:
  MatrixWriter(const Input& input, const Step& step, Output& output,
               const std::function<void(std::int64_t)>& advance)
      : reader_(input, step, kWorkingBytes),
        matrix_(*step.item),
        dtype_(step.dtype),
        output_(output),
        advance_(advance),
        step_(reader_.chunk_elements()) {}

  QuantizationError write(std::int64_t group) {
    const std::int64_t numel = matrix_.spec.numel();
    for (std::int64_t first = 0; first < numel;) {
      const std::int64_t groups = std::min(step_, numel - first) / group;
      if (groups > 0) {
        write_groups(first, groups, group);
      } else {
        write_long_group(first, first + group);
      }
      first += std::max<std::int64_t>(groups, 1) * group;
    }
    return error_;
  }

 private:
  void write_groups(std::int64_t first, std::int64_t groups, std::int64_t group) {
    const Tensor values = read(first, first + groups * group).view({groups, group});
    const float* data = values.data_ptr<float>();
    std::vector<float> peaks(groups);
    for (std::int64_t g = 0; g < groups; ++g) peaks[g] = peak_of(data + g * group, group, 0);
    write_codes(values, write_scales(peaks));
  }

  /// Reads it twice, since the scale must be known before the first code.
  void write_long_group(std::int64_t begin, std::int64_t end) {
    float peak = 0;
    for (std::int64_t first = begin; first < end; first += step_) {
      const Tensor values = read(first, end);
      peak = peak_of(values.data_ptr<float>(), values.numel(), peak);
      advance_(0);
    }
    const QuantParams params = write_scales({peak});
    for (std::int64_t first = begin; first < end; first += step_) {
      write_codes(read(first, end).unsqueeze(0), params);
    }
  }

  /// At most a chunk.
  Tensor read(std::int64_t first, std::int64_t end) {
    return reader_.read(first, end).to(kFloat32);
  }

  QuantParams write_scales(const std::vector<float>& peaks) {
    if (!std::isfinite(peak_of(peaks.data(), std::ssize(peaks), 0))) {
      fail(ErrorCode::InvalidArgument, "convert", quote(matrix_.name),
           " holds NaN, infinity or a value past float32's range, so no scale fits; "
           "leave it alone with --keep");
    }
    QuantParams params = choose_quant_params(plait::from_values(peaks).unsqueeze(1), dtype_,
                                             {.granularity = Granularity::per_channel(0)});
    output_.append(written_scale_name(matrix_), params.scale);
    return params;
  }

  void write_codes(const Tensor& values, const QuantParams& params) {
    const Tensor codes = quantize(values, dtype_, params);
    output_.append(matrix_.name, codes);
    error_.add(measure(values, dequantize(codes, params)));
    advance_(values.numel());
  }

  ChunkReader reader_;
  const Item& matrix_;
  ScalarType dtype_;
  Output& output_;
  const std::function<void(std::int64_t)>& advance_;
  std::int64_t step_;
  QuantizationError error_;
};

}  // namespace

Item scale_item(const Item& matrix, const Granularity& granularity) {
  Item item = {.name = written_scale_name(matrix), .shard = matrix.shard};
  item.spec.sizes = granularity.axis() ? Dims{matrix.spec.sizes[0], 1} : Dims{1};
  return item;
}

QuantizationError write_quantized(const Input& input, const Step& step,
                                  const Granularity& granularity, Output& output,
                                  const std::function<void(std::int64_t)>& advance) {
  const TensorSpec& spec = step.item->spec;
  return MatrixWriter(input, step, output, advance)
      .write(granularity.axis() ? spec.sizes[1] : spec.numel());
}

}  // namespace plait::detail::conversion
