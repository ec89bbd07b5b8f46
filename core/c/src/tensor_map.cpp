#include "tensor_map.h"

namespace plait::c {

std::vector<std::pair<std::string, Tensor>> named_tensors(const char* const* names,
                                                          const plait_tensor* tensors,
                                                          std::uint64_t count) {
  std::vector<std::pair<std::string, Tensor>> pairs;
  check_array(tensors, count, sizeof *tensors, "the array of tensors");
  for (const char* name : array_of(names, count, "names")) {
    pairs.emplace_back(text_of(name, "a name"), *find<Tensor>(tensors[pairs.size()]));
  }
  return pairs;
}

}  // namespace plait::c

using namespace plait;
using namespace plait::c;

plait_status plait_tensor_map_count(plait_tensor_map map, uint64_t* count) {
  return guard(__func__, [&] { required(count, "count") = find<TensorMap>(map)->names.size(); });
}

plait_status plait_tensor_map_name(plait_tensor_map map, uint64_t index, const char** name,
                                   uint64_t* size) {
  return guard(__func__, [&] {
    const auto self = find<TensorMap>(map);
    check_index(index, self->names.size());
    write_text(self->names[index], name, size);
  });
}

plait_status plait_tensor_map_at(plait_tensor_map map, uint64_t index, plait_tensor* tensor) {
  return give(__func__, tensor, [&] {
    const auto self = find<TensorMap>(map);
    check_index(index, self->names.size());
    return self->tensor_at(index);
  });
}

plait_status plait_tensor_map_find(plait_tensor_map map, const char* name, plait_tensor* tensor) {
  return give(__func__, tensor, [&] {
    const auto self = find<TensorMap>(map);
    const auto found = self->indices.find(std::string(text_of(name, "name")));
    if (found != self->indices.end()) return self->tensor_at(found->second);
    refuse(ErrorCode::OutOfRange, "none of the ", self->names.size(), " tensors is named ",
           quote(name), "; plait_tensor_map_name lists them");
  });
}
