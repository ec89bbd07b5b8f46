#include "core/src/quant/block_quantize.h"

#include "core/src/io/input_file.h"
#include "core/src/ops/operation.h"
#include "core/src/quant/block_targets.h"
#include "core/src/tensor/make_tensor.h"

namespace plait::nn {

Weight Weight::quantize(const Tensor& values, WeightFormat format, const Context& context) {
  detail::Operation call("quantize", context);
  call.input("values", values, detail::kFloats);
  call.rank("values", values, 1, kMaxRank, "[.., K]");
  if (detail::find_block_target(format) == nullptr) {
    fail(ErrorCode::Unsupported, call.name(), "cannot make ", format, " weights; ask for ",
         detail::kBlockTargetNames);
  }
  const BlockSize block = block_size(format).value_or(BlockSize());
  if (values.size(-1) % block.values != 0) {
    call.refuse("the rows of ", values, " do not divide into ", format, " blocks of ", block.values,
                " values", values.size(-1) % 32 == 0 ? "; q8_0 and q4_0 have blocks of 32" : "");
  }
  const std::int64_t in_row = values.size(-1) / block.values;
  const Context on_host = detail::host_context(context);
  const Tensor blocks = detail::make_temporary(
      call.name(), kUInt8, detail::with_size(values.sizes(), -1, in_row * block.bytes),
      Device::cpu(), on_host);
  const Weight weight = from_blocks(blocks, format);
  if (values.numel() > 0) {
    const Tensor floats = values.to(Device::cpu(), on_host);
    std::atomic<std::int64_t> refused = INT64_MAX;
    detail::CpuBackend::run(
        detail::BlockQuantizePlan{format, detail::RowLoop<2>({&blocks, &floats}), in_row, refused},
        {call.name(), {&blocks, &floats}, on_host});
    if (const std::int64_t at = refused; at != INT64_MAX) {
      call.refuse("the block from column ", at % in_row * block.values, " of row ", at / in_row,
                  " of ", values,
                  " holds NaN, infinity, or a value too large for the float16 scales of ", format);
    }
  }
  detail::release_file_pages(values);
  return weight.to(values.device(), detail::blocking(context));
}

}  // namespace plait::nn
