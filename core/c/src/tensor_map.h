#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "handles.h"

namespace plait::c {

/// A tensor is made when it is asked for, so one that plait cannot read does not hide the others.
struct TensorMap {
  void add(const std::string& name) {
    indices.emplace(name, names.size());
    names.push_back(name);
  }

  std::function<Tensor(std::size_t index)> tensor_at;
  std::vector<std::string> names = {};
  std::unordered_map<std::string, std::size_t> indices = {};
};

template <>
inline constexpr std::string_view kKind<TensorMap> = "a tensor map";

/// From two arrays of a caller's.
std::vector<std::pair<std::string, Tensor>> named_tensors(const char* const* names,
                                                          const plait_tensor* tensors,
                                                          std::uint64_t count);

}  // namespace plait::c
