#include <stdio.h>

#include "check.h"

static void saved_tensors_load_in_order_of_name_and_outlive_the_file(void) {
  const char* const paths[] = {"saved.safetensors", "saved.gguf", "saved"};
  const plait_tensor tensors[] = {counting(DIMS(2, 2)), counting(DIMS(3))};
  for (int i = 0; i < 3; ++i) {
    plait_tensor_map map;
    plait_tensor first, found, made;
    const char* name;
    uint64_t count, size;
    OK(plait_save(paths[i], (const char*[]){"z", "né"}, tensors, 2, NULL));
    OK(plait_load(paths[i], &map));
    OK(plait_tensor_map_count(map, &count));
    OK(plait_tensor_map_name(map, 0, &name, &size));
    CHECK(count == 2 && size == 3 && strcmp(name, "né") == 0);
    OK(plait_tensor_map_at(map, 0, &first));
    OK(plait_tensor_map_find(map, "z", &found));
    FAILS(OUT_OF_RANGE, "index is 2", plait_tensor_map_at(map, 2, &made));
    FAILS(OUT_OF_RANGE, "index is 2", plait_tensor_map_name(map, 2, &name, NULL));
    FAILS(OUT_OF_RANGE, "\"y\"", plait_tensor_map_find(map, "y", &made));
    RELEASE(map);
    CHECK(remove(paths[i]) == 0);
    CHECK(HOLDS(first, 0, 1, 2) && HOLDS(found, 0, 1, 2, 3));
    CHECK(info_of(found).rank == 2 && info_of(found).flags & PLAIT_READ_ONLY);
    RELEASE(first, found);
  }
  RELEASE(tensors[0], tensors[1]);
}

static void npy_holds_one_tensor_with_no_name(void) {
  const plait_tensor tensor = counting(DIMS(2));
  plait_handle map, loaded;
  OK(plait_save("saved.npy", NULL, &tensor, 1, NULL));
  OK(plait_load("saved.npy", &map));
  OK(plait_tensor_map_find(map, "", &loaded));
  CHECK(HOLDS(loaded, 0, 1) && remove("saved.npy") == 0);
  RELEASE(tensor, map, loaded);
}

static void block_formats_are_decoded(void) {
  plait_handle map, row, end;
  OK(plait_load("blocks.gguf", &map));
  OK(plait_tensor_map_find(map, "blocks", &row));
  OK(plait_tensor_slice(row, 1, -3, INT64_MAX, 1, &end));
  CHECK(info_of(row).dtype == PLAIT_FLOAT32 && HOLDS(end, 125, 126, 127));
  RELEASE(map, row, end);
}

static void refused_save_writes_nothing(void) {
  const plait_tensor tensor = counting(DIMS(2)), twice[] = {tensor, tensor};
  const char* const names[] = {"a", "a"};
  plait_save_options options = {.struct_size = sizeof options};
  OK(plait_cancellation_create(&options.cancellation));
  OK(plait_cancel(options.cancellation));
  FAILS(CANCELLED, "cancelled", plait_save("none.gguf", names, twice, 1, &options));
  FAILS(INVALID_ARGUMENT, "named \"a\"", plait_save("none.gguf", names, twice, 2, NULL));
  FAILS(INVALID_ARGUMENT, "none.npy", plait_save("none.npy", names, twice, 2, NULL));
  FAILS(INVALID_ARGUMENT, "none.pt", plait_save("none.pt", names, twice, 1, NULL));
  FAILS(INVALID_ARGUMENT, "negative", plait_save("none.gguf", names, twice, (uint64_t)-1, NULL));
  FAILS(IO, "no/such", plait_save("no/such.npy", NULL, twice, 1, NULL));
  CHECK(remove("none.gguf") != 0 && remove("none.npy") != 0 && remove("none.pt") != 0);
  RELEASE(tensor, options.cancellation);
}

static void file_that_cannot_be_loaded_is_named(void) {
  plait_handle made;
  FAILS(IO, "absent", plait_load("absent", &made));
  FAILS(PARSE, "graph.onnx", plait_load("graph.onnx", &made));
  FAILS(IO, "absent", plait_tokenizer_load("absent", &made));
  FAILS(IO, "absent", plait_language_model_load("absent", NULL, &made));
  FAILS(IO, "absent", plait_embedder_load("absent", NULL, &made));
  FAILS(IO, "absent", plait_onnx_load("absent", NULL, &made));
}

void test_files(void) {
  RUN(saved_tensors_load_in_order_of_name_and_outlive_the_file);
  RUN(npy_holds_one_tensor_with_no_name);
  RUN(block_formats_are_decoded);
  RUN(refused_save_writes_nothing);
  RUN(file_that_cannot_be_loaded_is_named);
}
