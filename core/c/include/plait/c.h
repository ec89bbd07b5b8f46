#ifndef PLAIT_C_H
#define PLAIT_C_H

#include <stdint.h>

#define PLAIT_C_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t plait_status;
enum { PLAIT_OK = 0 };

/// plait's release, such as `0.1.0`.
PLAIT_C_API const char* plait_version(void);

#ifdef __cplusplus
}
#endif

#endif
