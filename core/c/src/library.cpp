#include <plait/allocator.h>
#include <plait/build_info.h>
#include <plait/cu.h>
#include <plait/executor.h>

#include "handles.h"

using namespace plait;
using namespace plait::c;

uint32_t plait_c_version() { return PLAIT_C_VERSION; }

const char* plait_version() {
  static const std::string text = version();  // too short to allocate, or to need its destructor
  return text.c_str();
}

plait_status plait_release_cached_memory(const char* device) {
  return guard(__func__, [&] {
    const Device place = device_of(device);
    if (place.is_cpu()) return cpu_allocator()->trim();
    const std::optional<int> index = place.index();
    cu::allocator(index ? CudaDevice(*index) : cu::current_device())->trim();
  });
}

plait_status plait_get_num_threads(int32_t* count) {
  return guard(__func__, [&] { required(count, "count") = num_threads(); });
}

plait_status plait_set_num_threads(int32_t count) {
  return guard(__func__, [&] { set_num_threads(count); });
}

plait_status plait_text_get(plait_text text, const char** data, uint64_t* size) {
  return guard(__func__, [&] { write_text(*find<std::string>(text), data, size); });
}
