#ifndef PLAIT_TESTS_C_CHECK_H
#define PLAIT_TESTS_C_CHECK_H

// What GoogleTest would give. A failure ends the program.

#include <plait/c.h>
#include <stddef.h>
#include <string.h>

#define CHECK(condition) check((condition) != 0, #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == PLAIT_OK)
/// The message must hold `words`.
#define FAILS(status, words, call) \
  CHECK((call) == PLAIT_ERROR_##status && strstr(plait_last_error(), words) != NULL)

/// The two arguments for an array, and for a text.
#define ARRAY(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)
#define DIMS(...) ARRAY(int64_t, __VA_ARGS__)
#define TEXT(literal) literal, sizeof(literal) - 1

#define RELEASE(...) release_all(ARRAY(plait_handle, __VA_ARGS__))
/// Whether these are the tensor's elements, in row-major order.
#define HOLDS(tensor, ...) holds(tensor, ARRAY(float, __VA_ARGS__))
/// A test must release every handle.
#define RUN(test) run(test, #test)

void check(int is_true, const char* condition, const char* file, int line);
void run(void (*test)(void), const char* name);
void release_all(const plait_handle* handles, size_t count);
int holds(plait_tensor tensor, const float* values, size_t count);
plait_tensor_info info_of(plait_tensor tensor);
/// float32 0, 1, 2 and so on.
plait_tensor counting(const int64_t* sizes, size_t rank);

void test_library(void);
void test_tensors(void);
void test_files(void);
void test_tokenizers(void);
void test_generation(void);
void test_embedding(void);
void test_onnx(void);

#endif
