#include <plait/build_info.h>
#include <plait/c.h>

const char* plait_version() {
  static const std::string text = plait::version();
  return text.c_str();
}
