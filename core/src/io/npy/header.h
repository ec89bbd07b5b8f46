#pragma once

#include <plait/tensor_spec.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "core/src/io/input_file.h"

namespace plait::detail {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  TensorSpec spec;
  bool fortran_order = false;
  bool big_endian = false;
  std::int64_t data_offset = 0;
};

/// Also checks that the file holds all of the data.
NpyHeader read_npy_header(const InputFile& file);

/// Everything before the data of a row-major file.
std::string format_npy_header(const TensorSpec& spec);

}  // namespace plait::detail
