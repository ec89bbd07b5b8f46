#include <plait/build_info.h>

namespace plait {

std::string version() { return PLAIT_VERSION; }

}  // namespace plait
