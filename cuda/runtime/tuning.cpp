#include "cuda/runtime/tuning.h"

#include <charconv>
#include <cstdlib>
#include <string_view>

#include "core/src/base/message.h"
#include "cuda/runtime/runtime.h"

namespace plait::detail::gpu {
namespace {

void read_variable(int& value, const char* name, int most) {
  const char* const given = std::getenv(name);
  if (given == nullptr) return;
  const std::string_view text = given;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end() && value >= 1 && value <= most) return;
  fail(ErrorCode::InvalidArgument, name, quote(text), " is not a whole number from 1 to ", most);
}

}  // namespace

const Tuning& tuning() {
  static const Tuning instance = [] {
    Tuning values;
    read_variable(values.product_warps, "PLAIT_CUDA_PRODUCT_WARPS", 16);
    read_variable(values.product_bytes, "PLAIT_CUDA_PRODUCT_BYTES", 4096);
    read_variable(values.attention_blocks, "PLAIT_CUDA_ATTENTION_BLOCKS", 64);
    read_variable(values.tile_kib, "PLAIT_CUDA_TILE_KIB", 1 << 20);
    return values;
  }();
  return instance;
}

int device_attribute(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 0;
  check("cudaGetDevice", cudaGetDevice(&device));
  check("cudaDeviceGetAttribute", cudaDeviceGetAttribute(&value, attribute, device));
  return value;
}

}  // namespace plait::detail::gpu
