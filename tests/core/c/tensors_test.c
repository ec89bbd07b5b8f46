#include <stdlib.h>

#include "check.h"

static void new_tensor_is_row_major_zeros(void) {
  plait_tensor tensor, scalar, none;
  OK(plait_tensor_create(PLAIT_BFLOAT16, DIMS(2, 3), "cpu", &tensor));
  const plait_tensor_info info = info_of(tensor);
  CHECK(info.dtype == PLAIT_BFLOAT16 && info.element_size == 2 && info.element_count == 6);
  CHECK(info.rank == 2 && info.sizes[0] == 2 && info.sizes[1] == 3);
  CHECK(info.strides[0] == 3 && info.strides[1] == 1);
  CHECK(info.gpu == -1 && info.flags == PLAIT_CONTIGUOUS);
  CHECK(HOLDS(tensor, 0, 0, 0, 0, 0, 0));

  OK(plait_tensor_create(PLAIT_INT8, NULL, 0, NULL, &scalar));
  CHECK(info_of(scalar).rank == 0 && HOLDS(scalar, 0));
  OK(plait_tensor_create(PLAIT_INT8, DIMS(4, 0), NULL, &none));
  OK(plait_tensor_read(none, PLAIT_FLOAT32, NULL, 0));
  RELEASE(tensor, scalar, none);
  OK(plait_release_cached_memory(NULL));
}

static void impossible_tensors_are_refused(void) {
  const int64_t many[PLAIT_MAX_RANK + 1] = {0};
  const plait_dtype no_dtypes[] = {-1, 12, 18, 30, 256 + PLAIT_FLOAT32};
  plait_tensor made;
  for (int i = 0; i < 5; ++i) {
    FAILS(INVALID_ARGUMENT, "no dtype", plait_tensor_create(no_dtypes[i], DIMS(1), NULL, &made));
  }
  FAILS(INVALID_ARGUMENT, "is 17", plait_tensor_create(PLAIT_INT8, many, 17, NULL, &made));
  FAILS(INVALID_ARGUMENT, "-2", plait_tensor_create(PLAIT_INT8, DIMS(-2), NULL, &made));
  FAILS(PARSE, "tpu", plait_tensor_create(PLAIT_INT8, DIMS(1), "tpu", &made));
  FAILS(OUT_OF_MEMORY, "", plait_tensor_create(PLAIT_INT8, DIMS(INT64_C(1) << 60), NULL, &made));
}

static void views_share_memory_and_outlive_their_tensor(void) {
  const plait_tensor whole = counting(DIMS(6));
  plait_tensor matrix, transposed, reversed, made;
  OK(plait_tensor_view(whole, DIMS(2, -1), &matrix));
  OK(plait_tensor_permute(matrix, DIMS(1, 0), &transposed));
  OK(plait_tensor_slice(transposed, 0, INT64_MAX, INT64_MIN, -2, &reversed));
  FAILS(INVALID_ARGUMENT, "without copying", plait_tensor_view(transposed, DIMS(6), &made));
  ((float*)info_of(whole).data)[5] = 50;
  RELEASE(whole, matrix, transposed);
  CHECK(HOLDS(reversed, 2, 50, 0, 3));
  CHECK(info_of(reversed).strides[0] == -2 && info_of(reversed).flags == 0);
  RELEASE(reversed);
}

static void copies_broadcast_convert_and_overlap(void) {
  const plait_tensor row = counting(DIMS(3));
  plait_tensor matrix, backwards;
  OK(plait_tensor_slice(row, 0, -1, INT64_MIN, -1, &backwards));
  OK(plait_tensor_copy(row, backwards));
  OK(plait_tensor_create(PLAIT_INT16, DIMS(2, 3), NULL, &matrix));
  OK(plait_tensor_copy(matrix, row));
  CHECK(memcmp(info_of(matrix).data, (int16_t[]){2, 1, 0, 2, 1, 0}, 12) == 0);
  FAILS(INVALID_ARGUMENT, "[2, 3]", plait_tensor_copy(row, matrix));

  double values[] = {7, 8, 9};
  OK(plait_tensor_write(backwards, PLAIT_FLOAT64, values, sizeof values));
  CHECK(HOLDS(row, 9, 8, 7));
  FAILS(INVALID_ARGUMENT, "takes 24", plait_tensor_read(row, PLAIT_FLOAT64, values, 3));
  FAILS(INVALID_ARGUMENT, "takes 12", plait_tensor_write(row, PLAIT_FLOAT32, values, 24));
  CHECK(values[0] == 7 && HOLDS(row, 9, 8, 7));
  RELEASE(row, matrix, backwards);
}

static void count_call(void* calls) { ++*(int*)calls; }

static void deleter_runs_once_after_the_last_view(void) {
  float values[] = {1, 2, 3, 4};
  const plait_wrap_options options = {.struct_size = sizeof options, .strides = (int64_t[]){1, 2}};
  int calls = 0;
  plait_tensor tensor, column;
  OK(plait_tensor_wrap(values, PLAIT_FLOAT32, DIMS(2, 2), &options, count_call, &calls, &tensor));
  CHECK(info_of(tensor).data == values && HOLDS(tensor, 1, 3, 2, 4));
  OK(plait_tensor_slice(tensor, 1, 1, 2, 1, &column));
  RELEASE(tensor);
  CHECK(calls == 0);
  RELEASE(column);
  CHECK(calls == 1);
}

static void deleter_runs_once_if_wrapping_fails(void) {
  float values[2];
  const plait_wrap_options unsized = {.struct_size = 0};
  int calls = 0;
  plait_tensor made = 1;
  CHECK(plait_tensor_wrap(values, PLAIT_FLOAT32, DIMS(1), NULL, count_call, &calls, NULL));
  CHECK(plait_tensor_wrap(values, PLAIT_FLOAT32, DIMS(1), &unsized, count_call, &calls, &made));
  FAILS(INVALID_ARGUMENT, "aligned",
        plait_tensor_wrap((char*)values + 1, PLAIT_FLOAT32, DIMS(1), NULL, count_call, &calls,
                          &made));
  CHECK(calls == 3 && made == 0);
}

static plait_tensor owner;

static void release_owner(void* null) { CHECK(null == NULL && plait_release(owner) == PLAIT_OK); }

static void deleter_may_call_plait(void) {
  plait_tensor tensor;
  owner = counting(DIMS(2));
  OK(plait_tensor_wrap(info_of(owner).data, PLAIT_FLOAT32, DIMS(2), NULL, release_owner, NULL,
                       &tensor));
  RELEASE(tensor);
}

static void writes_that_would_be_wrong_are_refused(void) {
  float values[] = {1, 2};
  plait_wrap_options options = {.struct_size = sizeof options, .flags = PLAIT_READ_ONLY};
  plait_tensor fixed, repeated;
  OK(plait_tensor_wrap(values, PLAIT_FLOAT32, DIMS(2), &options, NULL, NULL, &fixed));
  options = (plait_wrap_options){.struct_size = sizeof options, .strides = (int64_t[]){0}};
  OK(plait_tensor_wrap(values, PLAIT_FLOAT32, DIMS(2), &options, NULL, NULL, &repeated));
  FAILS(READ_ONLY, "read-only", plait_tensor_copy(fixed, repeated));
  FAILS(OVERLAP, "plait_tensor_copy", plait_tensor_copy(repeated, fixed));
  CHECK(values[0] == 1 && values[1] == 2);
  RELEASE(fixed, repeated);
}

static void dlpack_keeps_memory_until_it_is_taken_and_dropped(void) {
  float values[] = {1, 2};
  int calls = 0;
  plait_tensor tensor;
  struct DLManagedTensorVersioned *first, *second;
  OK(plait_tensor_wrap(values, PLAIT_FLOAT32, DIMS(2), NULL, count_call, &calls, &tensor));
  OK(plait_tensor_to_dlpack(tensor, &first));
  OK(plait_tensor_to_dlpack(tensor, &second));
  RELEASE(tensor);
  FAILS(INVALID_ARGUMENT, "NULL", plait_tensor_from_dlpack(first, NULL));
  OK(plait_tensor_from_dlpack(second, &tensor));
  CHECK(calls == 0 && info_of(tensor).data == values);
  RELEASE(tensor);
  CHECK(calls == 1);
}

static void gpu_holds_a_copy_or_is_said_to_be_missing(void) {
  plait_tensor on_gpu;
  const plait_status status = plait_tensor_create(PLAIT_FLOAT16, DIMS(3), "cuda:0", &on_gpu);
  if (status != PLAIT_OK) {
    CHECK(status == PLAIT_ERROR_DEVICE_UNAVAILABLE && getenv("PLAIT_REQUIRE_CUDA") == NULL);
    FAILS(DEVICE_UNAVAILABLE, "", plait_release_cached_memory("cuda"));
    return;
  }
  const plait_tensor source = counting(DIMS(3));
  OK(plait_tensor_copy(on_gpu, source));
  CHECK(info_of(on_gpu).gpu == 0 && HOLDS(on_gpu, 0, 1, 2));
  RELEASE(on_gpu, source);
  OK(plait_release_cached_memory("cuda"));
}

void test_tensors(void) {
  RUN(new_tensor_is_row_major_zeros);
  RUN(impossible_tensors_are_refused);
  RUN(views_share_memory_and_outlive_their_tensor);
  RUN(copies_broadcast_convert_and_overlap);
  RUN(deleter_runs_once_after_the_last_view);
  RUN(deleter_runs_once_if_wrapping_fails);
  RUN(deleter_may_call_plait);
  RUN(writes_that_would_be_wrong_are_refused);
  RUN(dlpack_keeps_memory_until_it_is_taken_and_dropped);
  RUN(gpu_holds_a_copy_or_is_said_to_be_missing);
}
