#pragma once

#include <plait/io/safetensors.h>

namespace plait::detail::conversion {

/// The matrix `name` of float8 or int8 codes, with its scales. Throws a `ScaleFault`.
nn::Weight scaled_weight(const io::SafetensorsFile& file, std::string_view name,
                         bool is_transposed);

}  // namespace plait::detail::conversion
