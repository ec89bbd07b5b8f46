#pragma once

#include <map>

#include "tools/cli/values.h"

namespace plait::cli {

/// The range and the mean are those of the finite values, and NaN if there are none.
struct Statistics {
  Exact mean() const { return sum / static_cast<Exact>(finite); }

  Exact min = std::numeric_limits<Exact>::quiet_NaN();
  Exact max = min;
  Exact sum = 0;
  std::int64_t finite = 0;
  std::int64_t nans = 0;
  std::int64_t infinities = 0;
  bool is_integer = false;
  bool is_scaled = false;
};

/// By name, for each tensor that plait can read.
std::map<std::string, Statistics> gather_statistics(const std::filesystem::path& file);

}  // namespace plait::cli
