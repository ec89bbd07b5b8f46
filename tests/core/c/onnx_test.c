#include <stdio.h>

#include "check.h"

static void graph_tells_its_inputs_and_outputs(void) {
  plait_onnx_model model;
  plait_onnx_value_info info = {.struct_size = sizeof info};
  uint64_t inputs, outputs;
  OK(plait_onnx_load("graph.onnx", NULL, &model));
  OK(plait_onnx_get_input(model, 0, &info));
  CHECK(strcmp(info.name, "x") == 0 && info.dtype == PLAIT_FLOAT32);
  CHECK(info.rank == 2 && info.sizes[0] == -1 && info.sizes[1] == 2);
  OK(plait_onnx_get_output(model, 1, &info));
  CHECK(strcmp(info.name, "positive") == 0 && info.name_size == 8);
  CHECK(info.dtype == -1 && info.rank == -1);
  FAILS(OUT_OF_RANGE, "index is 2", plait_onnx_get_input(model, 2, &info));
  OK(plait_onnx_input_count(model, &inputs));
  OK(plait_onnx_output_count(model, &outputs));
  CHECK(inputs == 2 && outputs == 2);
  RELEASE(model);
}

static void outputs_outlive_the_bytes_the_model_and_the_inputs(void) {
  char bytes[512];
  FILE* const file = fopen("graph.onnx", "rb");
  const size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  plait_handle model, outputs, sum, positive, made;
  OK(plait_onnx_load_bytes(bytes, size, NULL, &model));
  FAILS(PARSE, "", plait_onnx_load_bytes(bytes, size / 2, NULL, &made));
  memset(bytes, 0, sizeof bytes);

  const char* const names[] = {"bias", "x"};
  const plait_tensor inputs[] = {counting(DIMS(2)), counting(DIMS(2, 2))};
  OK(plait_tensor_write(inputs[0], PLAIT_INT8, ARRAY(int8_t, -1, -2)));
  OK(plait_onnx_run(model, names, inputs, 2, NULL, &outputs));
  FAILS(INVALID_ARGUMENT, "\"x\"", plait_onnx_run(model, names, inputs, 1, NULL, &made));
  RELEASE(model, inputs[0], inputs[1]);
  OK(plait_tensor_map_at(outputs, 0, &sum));
  OK(plait_tensor_map_find(outputs, "positive", &positive));
  RELEASE(outputs);
  CHECK(HOLDS(sum, -1, -1, 1, 1) && HOLDS(positive, 0, 0, 1, 1));
  RELEASE(sum, positive);
}

static double draw(uint32_t flags, uint64_t seed) {
  const plait_onnx_run_options options = {sizeof options, flags, 0, seed};
  plait_handle model, input, outputs, output;
  double value;
  OK(plait_onnx_load("random.onnx", NULL, &model));
  OK(plait_tensor_create(PLAIT_FLOAT64, DIMS(1), NULL, &input));
  OK(plait_onnx_run(model, (const char*[]){"x"}, &input, 1, &options, &outputs));
  OK(plait_tensor_map_at(outputs, 0, &output));
  OK(plait_tensor_read(output, PLAIT_FLOAT64, &value, sizeof value));
  RELEASE(model, input, outputs, output);
  return value;
}

static void seed_of_zero_needs_its_flag_and_no_other_does(void) {
  CHECK(draw(0, 0) != draw(0, 0));
  CHECK(draw(PLAIT_HAS_SEED, 0) == draw(PLAIT_HAS_SEED, 0));
  CHECK(draw(0, 5) == draw(PLAIT_HAS_SEED, 5) && draw(0, 5) != draw(0, 6));
}

void test_onnx(void) {
  RUN(graph_tells_its_inputs_and_outputs);
  RUN(outputs_outlive_the_bytes_the_model_and_the_inputs);
  RUN(seed_of_zero_needs_its_flag_and_no_other_does);
}
