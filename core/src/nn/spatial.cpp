#include "core/src/nn/spatial.h"

#include "core/src/nn/plan.h"

namespace plait::detail {

Dims per_axis(const Operation& call, const char* name, const Dims& given, std::int64_t axes,
              std::int64_t least) {
  const auto is_bad = [&](std::int64_t entry) { return entry < least || entry > INT32_MAX; };
  if ((given.size() != 1 && std::ssize(given) != axes) || std::ranges::any_of(given, is_bad)) {
    call.refuse(name, " is ", given, " but must have 1 entry or ", axes, ", each at least ", least,
                " and below 2^31");
  }
  return given.size() == 1 ? Dims::filled(axes, given[0]) : given;
}

const Tensor* if_channels_last(const Tensor& x) {
  const bool is_image =
      x.dim() == 3 && x.unsqueeze(0).suggest_memory_format() == MemoryFormat::ChannelsLast;
  return is_image || x.suggest_memory_format() != MemoryFormat::Contiguous ? &x : nullptr;
}

void resample(const Operation& call, ScalarType type, const Tensor& out, const Tensor& x,
              std::int64_t dim, const Taps& taps) {
  const auto on_device = [&](const auto& list, ScalarType dtype) {
    return Temporary(call, plait::from_blob(list.data(), list.size()), dtype);
  };
  const Temporary starts = on_device(taps.starts, kInt64);
  const Temporary sources = on_device(taps.sources, kInt64);
  const Temporary weights = on_device(taps.weights, type);
  call.run(ResamplePlan{type, RowLoop<2>({&out, &x}, 1, dim - x.dim()), out.size(dim), x.size(dim),
                        sources->numel(), starts->data_ptr<std::int64_t>(),
                        sources->data_ptr<std::int64_t>(), taps.takes_largest, weights->data_ptr(),
                        is_exact(out.dtype()) ? 0.5 : 0},
           {&out, &x, &*starts, &*sources, &*weights});
}

}  // namespace plait::detail
