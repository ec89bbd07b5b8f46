#include "check.h"

#include <stdio.h>
#include <stdlib.h>

static const char* running = "";
static int passed = 0;

void check(int is_true, const char* condition, const char* file, int line) {
  if (is_true) return;
  fprintf(stderr, "%s:%d: %s: not so: %s\nThe last error: %s\n", file, line, running, condition,
          plait_last_error());
  exit(1);
}

void run(void (*test)(void), const char* name) {
  running = name;
  test();
  CHECK(plait_handle_count() == 0);
  ++passed;
}

void release_all(const plait_handle* handles, size_t count) {
  for (size_t i = 0; i < count; ++i) OK(plait_release(handles[i]));
}

int holds(plait_tensor tensor, const float* values, size_t count) {
  float found[64];
  return count <= 64 &&
         plait_tensor_read(tensor, PLAIT_FLOAT32, found, count * sizeof(float)) == PLAIT_OK &&
         memcmp(found, values, count * sizeof(float)) == 0;
}

plait_tensor_info info_of(plait_tensor tensor) {
  plait_tensor_info info = {.struct_size = sizeof info};
  OK(plait_tensor_get_info(tensor, &info));
  return info;
}

plait_tensor counting(const int64_t* sizes, size_t rank) {
  plait_tensor tensor;
  OK(plait_tensor_create(PLAIT_FLOAT32, sizes, rank, NULL, &tensor));
  const plait_tensor_info info = info_of(tensor);
  for (uint64_t i = 0; i < info.element_count; ++i) ((float*)info.data)[i] = (float)i;
  return tensor;
}

int main(void) {
  test_library();
  test_tensors();
  test_files();
  test_tokenizers();
  test_generation();
  test_embedding();
  test_onnx();
  printf("%d tests passed\n", passed);
  return 0;
}
