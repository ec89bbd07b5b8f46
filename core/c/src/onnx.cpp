#include <plait/onnx/model.h>

#include "cancellation.h"
#include "tensor_map.h"

using namespace plait;
using namespace plait::c;
using onnx::Model;

template <>
inline constexpr std::string_view plait::c::kKind<Model> = "an ONNX model";

namespace {

template <class Source>
Model load(const Source& source, const plait_onnx_load_options* options) {
  const plait_onnx_load_options given = read_options(options);
  return Model::load(source, {.device = device_of(given.device)}, CallContext(given.cancellation));
}

void describe(const std::vector<onnx::ValueInfo>& values, uint64_t index,
              plait_onnx_value_info* info) {
  check_index(index, values.size());
  const onnx::ValueInfo& value = values[index];
  plait_onnx_value_info facts = {};
  facts.dtype = value.dtype ? static_cast<std::uint8_t>(*value.dtype) : -1;
  write_text(value.name, &facts.name, &facts.name_size);
  facts.rank = value.shape ? std::ssize(*value.shape) : -1;
  if (facts.rank > PLAIT_MAX_RANK) {
    refuse(ErrorCode::Unsupported, quote(value.name), " has more than ", kMaxRank, " axes");
  }
  for (int axis = 0; axis < facts.rank; ++axis) {
    facts.sizes[axis] = (*value.shape)[axis].size.value_or(-1);
  }
  write_info(facts, info);
}

}  // namespace

plait_status plait_onnx_load(const char* path, const plait_onnx_load_options* options,
                             plait_onnx_model* model) {
  return give(__func__, model,
              [&] { return load(std::filesystem::path(text_of(path, "path")), options); });
}

plait_status plait_onnx_load_bytes(const void* data, uint64_t size,
                                   const plait_onnx_load_options* options,
                                   plait_onnx_model* model) {
  return give(__func__, model, [&] {
    return load(array_of(static_cast<const std::byte*>(data), size, "data"), options);
  });
}

plait_status plait_onnx_input_count(plait_onnx_model model, uint64_t* count) {
  return guard(__func__, [&] { required(count, "count") = find<Model>(model)->inputs().size(); });
}

plait_status plait_onnx_output_count(plait_onnx_model model, uint64_t* count) {
  return guard(__func__, [&] { required(count, "count") = find<Model>(model)->outputs().size(); });
}

plait_status plait_onnx_get_input(plait_onnx_model model, uint64_t index,
                                  plait_onnx_value_info* info) {
  return guard(__func__, [&] { describe(find<Model>(model)->inputs(), index, info); });
}

plait_status plait_onnx_get_output(plait_onnx_model model, uint64_t index,
                                   plait_onnx_value_info* info) {
  return guard(__func__, [&] { describe(find<Model>(model)->outputs(), index, info); });
}

plait_status plait_onnx_run(plait_onnx_model model, const char* const* names,
                            const plait_tensor* inputs, uint64_t count,
                            const plait_onnx_run_options* options, plait_tensor_map* outputs) {
  return give(__func__, outputs, [&] {
    const plait_onnx_run_options given = read_options(options, PLAIT_HAS_SEED);
    const CallContext context(given.cancellation);
    const onnx::Outputs results = find<Model>(model)->run(
        named_tensors(names, inputs, count),
        {.context = context, .seed = if_given(given.seed, given.flags & PLAIT_HAS_SEED)});
    TensorMap map = {[results](std::size_t index) { return results[index]; }};
    for (const auto& [name, tensor] : results) map.add(name);
    return map;
  });
}
