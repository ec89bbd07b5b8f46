#pragma once

// The types that a tensor of a GGUF file may have.

#include <plait/io/gguf.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace plait::detail::gguf {

struct TensorType {
  std::uint32_t number;
  std::string_view name;
  nn::BlockSize block;
  std::optional<ScalarType> dtype = {};
  std::optional<nn::WeightFormat> format = {};
};

/// Null if there is none.
const TensorType* find_type(std::uint32_t number);
const TensorType* find_type(std::string_view name);

/// Why no tensor of `type` can have these sizes, as a clause about the tensor; empty if one can.
std::string find_fault(const TensorType& type, const Dims& sizes);

/// For sizes with no fault.
io::GgufEntry make_entry(std::string name, const TensorType& type, const Dims& sizes);

}  // namespace plait::detail::gguf
