/* A program of someone else's, in C, on the model that models_user.cpp saves. */
#include <plait/c.h>
#include <stdio.h>

int main(void) {
  plait_language_model model;
  plait_completion completion;
  plait_completion_info info = {.struct_size = sizeof info};
  /* A failure is an exception inside the library, so it needs the whole C++ runtime. */
  if (plait_language_model_load("no/model", NULL, &model) == PLAIT_OK) return 1;
  if (plait_language_model_load("model", NULL, &model) != PLAIT_OK ||
      plait_generate(model, "one", 3, NULL, &completion) != PLAIT_OK ||
      plait_completion_get_info(completion, &info) != PLAIT_OK) {
    puts(plait_last_error());
    return 1;
  }
  puts(info.text);
  return 0;
}
