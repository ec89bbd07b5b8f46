#include "core/src/io/convert/scaled_weight.h"

#include <plait/factories.h>

#include "core/src/base/message.h"
#include "core/src/io/convert/block_scales.h"
#include "core/src/io/convert/scale_names.h"
#include "core/src/quant/weight_state.h"

namespace plait::detail::conversion {

nn::Weight scaled_weight(const io::SafetensorsFile& file, std::string_view name,
                         bool is_transposed) {
  const Input layer(file, layer_of(name));
  const Item& weight = *layer.find(name);
  check_scales_are_known(layer, weight);
  const Item* scales = find_scales(layer, weight);
  if (scales == nullptr && weight.spec.dtype == kInt8) {
    throw ScaleFault{"there is no " + quote(written_scale_name(weight))};
  }
  const auto turned = [&](const Tensor& matrix) {
    return is_transposed ? matrix.transpose(0, 1) : matrix;
  };
  const Tensor codes = turned(file.tensor(name));
  if (scales == nullptr || codes.numel() == 0) return nn::Weight(codes, {.scale = full({}, 1.0)});
  const auto [block, entries] = read_scales(layer, weight, *scales);
  // The constructor would refuse the scale 0 that checkpoints give a block of zeros.
  return WeightState{.format = nn::WeightFormat::Scaled,
                     .sizes = codes.sizes(),
                     .data = codes,
                     .scales = turned(entries).contiguous(),
                     .block = is_transposed ? Dims{block[1], block[0]} : block}
      .share();
}

}  // namespace plait::detail::conversion
