#include "check.h"

static void vectors_are_those_of_the_cpp_interface(void) {
  plait_handle embedder, file, expected, ended, sized, none;
  OK(plait_load("embeddings.npy", &file));
  OK(plait_tensor_map_at(file, 0, &expected));
  OK(plait_embedder_load("embedder", NULL, &embedder));
  OK(plait_embed(embedder, (const char*[]){"hi", "hi cat"}, NULL, 2, NULL, &ended));
  OK(plait_embed(embedder, (const char*[]){"hi hi", "hi\0 cat"}, ARRAY(uint64_t, 2, 7), NULL,
                 &sized));
  OK(plait_embed(embedder, NULL, NULL, 0, NULL, &none));
  RELEASE(embedder);
  CHECK(holds(ended, info_of(expected).data, 16) && holds(sized, info_of(expected).data, 16));
  CHECK(info_of(none).sizes[0] == 0 && info_of(none).sizes[1] == 8);
  RELEASE(file, expected, ended, sized, none);
}

static void prompt_goes_in_front_and_the_length_becomes_one(void) {
  plait_embed_options options = {.struct_size = sizeof options, .flags = PLAIT_NORMALIZE};
  plait_handle embedder, whole, prompted, made;
  OK(plait_embedder_load("embedder", NULL, &embedder));
  OK(plait_embed(embedder, (const char*[]){"hi cat"}, NULL, 1, &options, &whole));
  options.prompt = "hi ";
  OK(plait_embed(embedder, (const char*[]){"cat"}, NULL, 1, &options, &prompted));
  const float* const values = info_of(whole).data;
  CHECK(holds(prompted, values, 8));
  float square = 0;
  for (int i = 0; i < 8; ++i) square += values[i] * values[i];
  CHECK(square > 0.9999 && square < 1.0001);

  options = (plait_embed_options){.struct_size = sizeof options, .prompt_name = "query"};
  FAILS(INVALID_ARGUMENT, "query",
        plait_embed(embedder, (const char*[]){"hi"}, NULL, 1, &options, &made));
  FAILS(INVALID_ARGUMENT, "a text is NULL",
        plait_embed(embedder, (const char*[]){NULL}, NULL, 1, NULL, &made));
  RELEASE(embedder, whole, prompted);
}

void test_embedding(void) {
  RUN(vectors_are_those_of_the_cpp_interface);
  RUN(prompt_goes_in_front_and_the_length_becomes_one);
}
