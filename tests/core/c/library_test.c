#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static void library_starts_with_a_version_and_no_error(void) {
  CHECK(plait_c_version() == PLAIT_C_VERSION);
  CHECK(strspn(plait_version(), "0123456789.") >= 5);
  CHECK(strcmp(plait_last_error(), "") == 0);
}

static void thread_count_is_set_or_left_as_it_was(void) {
  int32_t count = 0;
  OK(plait_set_num_threads(2));
  FAILS(INVALID_ARGUMENT, "plait_set_num_threads: ", plait_set_num_threads(0));
  OK(plait_get_num_threads(&count));
  CHECK(count == 2);
}

/// Each parameter that takes a handle, with all else in order.
static void check_refused_everywhere(plait_handle bad, const char* words) {
  const plait_tensor tensor = counting(DIMS(1));
  plait_handle made;
  plait_tensor_info tensor_info = {.struct_size = sizeof tensor_info};
  plait_language_model_info model_info = {.struct_size = sizeof model_info};
  plait_completion_info completion_info = {.struct_size = sizeof completion_info};
  plait_onnx_value_info value_info = {.struct_size = sizeof value_info};
  struct DLManagedTensorVersioned* managed;
  const char* text = "x";
  uint64_t count;
  float value = 0;
#define REFUSED(call) FAILS(BAD_HANDLE, words, call)
#define GIVES_NONE(call) (made = 1, REFUSED(call), CHECK(made == 0))
  REFUSED(plait_text_get(bad, &text, &count));
  REFUSED(plait_tensor_get_info(bad, &tensor_info));
  GIVES_NONE(plait_tensor_view(bad, DIMS(1), &made));
  GIVES_NONE(plait_tensor_permute(bad, DIMS(0), &made));
  GIVES_NONE(plait_tensor_slice(bad, 0, 0, 1, 1, &made));
  REFUSED(plait_tensor_copy(bad, tensor));
  REFUSED(plait_tensor_copy(tensor, bad));
  REFUSED(plait_tensor_read(bad, PLAIT_FLOAT32, &value, sizeof value));
  REFUSED(plait_tensor_write(bad, PLAIT_FLOAT32, &value, sizeof value));
  REFUSED(plait_tensor_to_dlpack(bad, &managed));
  CHECK(managed == NULL);
  REFUSED(plait_tensor_map_count(bad, &count));
  REFUSED(plait_tensor_map_name(bad, 0, &text, &count));
  GIVES_NONE(plait_tensor_map_at(bad, 0, &made));
  GIVES_NONE(plait_tensor_map_find(bad, "x", &made));
  REFUSED(plait_save("refused.safetensors", &text, &bad, 1, NULL));
  GIVES_NONE(plait_encode(bad, TEXT("one"), 0, &made));
  GIVES_NONE(plait_decode(bad, ARRAY(int32_t, 0), 0, &made));
  GIVES_NONE(plait_apply_chat_template(bad, "[]", 0, &made));
  GIVES_NONE(plait_encode_chat(bad, "[]", 0, &made));
  GIVES_NONE(plait_language_model_get_tokenizer(bad, &made));
  REFUSED(plait_language_model_get_info(bad, &model_info));
  GIVES_NONE(plait_generate(bad, TEXT("one"), NULL, &made));
  GIVES_NONE(plait_generate_ids(bad, ARRAY(int32_t, 0), NULL, &made));
  GIVES_NONE(plait_chat_create(bad, &made));
  GIVES_NONE(plait_chat_reply(bad, "[]", NULL, &made));
  REFUSED(plait_completion_get_info(bad, &completion_info));
  GIVES_NONE(plait_embed(bad, &text, NULL, 1, NULL, &made));
  REFUSED(plait_onnx_input_count(bad, &count));
  REFUSED(plait_onnx_output_count(bad, &count));
  REFUSED(plait_onnx_get_input(bad, 0, &value_info));
  REFUSED(plait_onnx_get_output(bad, 0, &value_info));
  GIVES_NONE(plait_onnx_run(bad, &text, &tensor, 1, NULL, &made));
  RELEASE(tensor);
}

static void bad_handles_are_refused_everywhere(void) {
  plait_cancellation other_kind;
  OK(plait_cancellation_create(&other_kind));
  check_refused_everywhere(other_kind, "is a cancellation");
  check_refused_everywhere((uint32_t)other_kind, "is no handle");
  check_refused_everywhere(UINT64_MAX, "is no handle");
  check_refused_everywhere(0, "0 is no handle");
  RELEASE(other_kind);
  FAILS(BAD_HANDLE, "has been released", plait_cancel(other_kind));

  const plait_tensor stale = counting(DIMS(1));
  FAILS(BAD_HANDLE, "expected a cancellation", plait_cancel(stale));
  RELEASE(stale);
  check_refused_everywhere(stale, "has been released");
}

static void second_release_fails_and_harms_no_newer_object(void) {
  const plait_tensor first = counting(DIMS(2));
  RELEASE(first);
  const plait_tensor second = counting(DIMS(2));
  FAILS(BAD_HANDLE, "has been released", plait_release(first));
  CHECK(HOLDS(second, 0, 1));
  RELEASE(second, 0);
}

static void null_pointers_are_refused(void) {
  const plait_tensor tensor = counting(DIMS(2));
  plait_handle made;
  FAILS(INVALID_ARGUMENT, "result is NULL", plait_tensor_view(tensor, DIMS(2), NULL));
  FAILS(INVALID_ARGUMENT, "sizes is NULL", plait_tensor_view(tensor, NULL, 1, &made));
  FAILS(INVALID_ARGUMENT, "info is NULL", plait_tensor_get_info(tensor, NULL));
  FAILS(INVALID_ARGUMENT, "null", plait_tensor_read(tensor, PLAIT_FLOAT32, NULL, 8));
  FAILS(INVALID_ARGUMENT, "null", plait_tensor_from_dlpack(NULL, &made));
  FAILS(INVALID_ARGUMENT, "path is NULL", plait_load(NULL, &made));
  FAILS(INVALID_ARGUMENT, "names is NULL", plait_save("x.gguf", NULL, &tensor, 1, NULL));
  FAILS(INVALID_ARGUMENT, "a name is NULL",
        plait_save("x.gguf", (const char*[]){NULL}, &tensor, 1, NULL));
  FAILS(INVALID_ARGUMENT, "count is NULL", plait_get_num_threads(NULL));
  RELEASE(tensor);
}

static void result_may_replace_an_argument(void) {
  const plait_tensor whole = counting(DIMS(3));
  plait_tensor tensor = whole;
  OK(plait_tensor_slice(tensor, 0, 1, 3, 1, &tensor));
  CHECK(HOLDS(tensor, 1, 2));
  RELEASE(whole, tensor);
}

static plait_status wrap_with(const void* options, plait_tensor* tensor) {
  static float values[4];
  return plait_tensor_wrap(values, PLAIT_FLOAT32, DIMS(2), options, NULL, NULL, tensor);
}

static void older_options_are_read_only_as_far_as_they_go(void) {
  uint32_t* const options = malloc(8);  // so that a sanitizer sees a read beyond them
  options[0] = 8;
  options[1] = PLAIT_READ_ONLY;
  plait_tensor tensor;
  OK(wrap_with(options, &tensor));
  CHECK(info_of(tensor).flags == (PLAIT_READ_ONLY | PLAIT_CONTIGUOUS));
  RELEASE(tensor);
  free(options);
}

static void newer_options_are_taken_unless_a_new_one_is_set(void) {
  struct {
    plait_wrap_options known;
    uint64_t later[2];
  } options = {{.struct_size = sizeof options, .strides = (int64_t[]){2}}, {0, 0}};
  plait_tensor tensor;
  OK(wrap_with(&options, &tensor));
  CHECK(info_of(tensor).strides[0] == 2);
  RELEASE(tensor);
  options.later[1] = UINT64_C(1) << 63;
  FAILS(UNSUPPORTED, "byte 39", wrap_with(&options, &tensor));
  options.later[1] = 0;
  options.known.flags = PLAIT_READ_ONLY | PLAIT_NORMALIZE;
  FAILS(UNSUPPORTED, "flags 256", wrap_with(&options, &tensor));
}

static void size_that_no_struct_has_is_refused(void) {
  const uint32_t sizes[] = {0, 4, 12, 1 << 20};
  plait_tensor tensor = counting(DIMS(1)), made;
  for (int i = 0; i < 4; ++i) {
    FAILS(INVALID_ARGUMENT, "sizeof",
          wrap_with(&(plait_wrap_options){.struct_size = sizes[i]}, &made));
    FAILS(INVALID_ARGUMENT, "sizeof",
          plait_tensor_get_info(tensor, &(plait_tensor_info){.struct_size = sizes[i]}));
  }
  RELEASE(tensor);
}

static void results_fill_just_the_size_of_their_struct(void) {
  const plait_tensor tensor = counting(DIMS(3));
  struct {
    plait_tensor_info known;
    uint64_t later;
  } info = {{.struct_size = offsetof(plait_tensor_info, rank), .rank = 77}, 77};
  OK(plait_tensor_get_info(tensor, &info.known));
  CHECK(info.known.element_count == 3 && info.known.rank == 77);
  info.known.struct_size = sizeof info;
  OK(plait_tensor_get_info(tensor, &info.known));
  CHECK(info.known.struct_size == sizeof info && info.known.rank == 1 && info.later == 0);
  RELEASE(tensor);
}

static void* fail_otherwise(void* unused) {
  CHECK(strcmp(plait_last_error(), "") == 0);
  FAILS(BAD_HANDLE, "plait_cancel", plait_cancel(0));
  return unused;
}

static void message_outlasts_successes_and_failures_of_other_threads(void) {
  pthread_t thread;
  CHECK(plait_release(7) != PLAIT_OK);
  CHECK(pthread_create(&thread, NULL, fail_otherwise, NULL) == 0);
  pthread_join(thread, NULL);
  RELEASE(counting(DIMS(1)));
  CHECK(strcmp(plait_last_error(), "plait_release: expected a handle, but 7 is no handle") == 0);
}

enum { kRounds = 300 };

static void* read_until_released(void* tensors) {
  for (int i = 0; i < kRounds; ++i) {
    plait_status status = PLAIT_OK;
    while (status == PLAIT_OK) {
      float values[256] = {0};
      status = plait_tensor_read(((plait_tensor*)tensors)[i], PLAIT_FLOAT32, values, sizeof values);
      CHECK(status == PLAIT_OK ? values[255] == 255 : status == PLAIT_ERROR_BAD_HANDLE);
    }
  }
  return NULL;
}

static void handles_are_released_under_readers_and_across_forks(void) {
  plait_tensor tensors[kRounds];
  pthread_t readers[2];
  for (int i = 0; i < kRounds; ++i) tensors[i] = counting(DIMS(256));
  for (int i = 0; i < 2; ++i) {
    CHECK(pthread_create(&readers[i], NULL, read_until_released, tensors) == 0);
  }
  for (int i = 0; i < kRounds; ++i) {
    if (i % 10 == 0) {
      const pid_t child = fork();
      if (child == 0) {
        alarm(30);
        _exit(plait_handle_count() != (uint64_t)(kRounds - i));
      }
      int status = 1;
      CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    RELEASE(tensors[i]);
  }
  for (int i = 0; i < 2; ++i) pthread_join(readers[i], NULL);
}

void test_library(void) {
  RUN(library_starts_with_a_version_and_no_error);
  RUN(thread_count_is_set_or_left_as_it_was);
  RUN(bad_handles_are_refused_everywhere);
  RUN(second_release_fails_and_harms_no_newer_object);
  RUN(null_pointers_are_refused);
  RUN(result_may_replace_an_argument);
  RUN(older_options_are_read_only_as_far_as_they_go);
  RUN(newer_options_are_taken_unless_a_new_one_is_set);
  RUN(size_that_no_struct_has_is_refused);
  RUN(results_fill_just_the_size_of_their_struct);
  RUN(message_outlasts_successes_and_failures_of_other_threads);
  RUN(handles_are_released_under_readers_and_across_forks);
}
