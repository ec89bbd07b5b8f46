#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <semaphore.h>

#include "check.h"

#define OPTIONS(...) \
  (&(plait_generate_options){.struct_size = sizeof(plait_generate_options), __VA_ARGS__})
#define QUESTION "{\"role\": \"user\", \"content\": \"e\"}"

static plait_language_model loaded(const char* path) {
  plait_language_model model;
  OK(plait_language_model_load(path, NULL, &model));
  return model;
}

static plait_completion_info facts_of(plait_completion completion) {
  plait_completion_info info = {.struct_size = sizeof info};
  OK(plait_completion_get_info(completion, &info));
  return info;
}

/// Whether `one` goes on so.
static int goes_on(const plait_generate_options* options, const char* text, int32_t reason) {
  const plait_language_model model = loaded("model");
  plait_completion completion;
  OK(plait_generate(model, TEXT("one"), options, &completion));
  RELEASE(model);
  const plait_completion_info info = facts_of(completion);
  const int is_so =
      info.text_size == strlen(text) && strcmp(info.text, text) == 0 && info.stop_reason == reason;
  RELEASE(completion);
  return is_so;
}

static void text_ends_for_each_reason(void) {
  CHECK(goes_on(NULL, ", two, thré", PLAIT_STOP_END_TOKEN));
  CHECK(goes_on(OPTIONS(.flags = 0), ", two, thré", PLAIT_STOP_END_TOKEN));
  CHECK(goes_on(OPTIONS(.max_new_tokens = 2), ", two", PLAIT_STOP_MAX_NEW_TOKENS));
  CHECK(goes_on(OPTIONS(.flags = PLAIT_HAS_MAX_NEW_TOKENS), "", PLAIT_STOP_MAX_NEW_TOKENS));
  CHECK(goes_on(OPTIONS(.stop = (const char*[]){"x", "o, t"}, .stop_count = 2), ", tw",
                PLAIT_STOP_STRING));
  CHECK(goes_on(OPTIONS(.stop_ids = (int32_t[]){3}, .stop_id_count = 1), ", two",
                PLAIT_STOP_END_TOKEN));
  CHECK(goes_on(OPTIONS(.flags = PLAIT_IGNORE_EOS | PLAIT_KEEP_SPECIAL_TOKENS, .max_new_tokens = 8),
                ", two, thré<e><u>", PLAIT_STOP_MAX_NEW_TOKENS));
}

static void ids_go_on_to_the_end_of_the_context(void) {
  const plait_language_model model = loaded("model");
  plait_language_model_info facts = {.struct_size = sizeof facts};
  plait_completion completion, made;
  OK(plait_language_model_get_info(model, &facts));
  CHECK(facts.vocab_size == 12 && facts.context_length == 40 && facts.temperature == 0);
  OK(plait_generate_ids(model, ARRAY(int32_t, 4, 5), OPTIONS(.flags = PLAIT_IGNORE_EOS),
                        &completion));
  const plait_completion_info info = facts_of(completion);
  CHECK(info.stop_reason == PLAIT_STOP_CONTEXT_FULL && info.prompt_tokens == 2);
  CHECK(info.id_count == 39);
  for (int i = 0; i < 39; ++i) CHECK(info.ids[i] == (6 + i) % 12);

  FAILS(OUT_OF_RANGE, "12", plait_generate_ids(model, ARRAY(int32_t, 12), NULL, &made));
  FAILS(INVALID_ARGUMENT, "empty", plait_generate_ids(model, NULL, 0, NULL, &made));
  FAILS(INVALID_ARGUMENT, "top_p", plait_generate(model, TEXT("e"), OPTIONS(.top_p = 2), &made));
  FAILS(INVALID_ARGUMENT, "stop is NULL",
        plait_generate(model, TEXT("e"), OPTIONS(.stop_count = 1), &made));
  FAILS(BAD_HANDLE, "a cancellation",
        plait_generate(model, TEXT("e"), OPTIONS(.cancellation = model), &made));
  RELEASE(model, completion);
}

typedef struct {
  int32_t last_id;
  char pieces[64];
} Transcript;

static int32_t note(void* user, int32_t id, const char* text, uint64_t size) {
  Transcript* const transcript = user;
  CHECK(strlen(text) == size);
  strcat(strcat(transcript->pieces, text), "|");
  return id == transcript->last_id;
}

static void callback_gets_whole_characters_and_may_stop(void) {
  Transcript whole = {-1, ""}, cut = {2, ""};
  CHECK(goes_on(OPTIONS(.on_token = note, .user = &whole), ", two, thré", PLAIT_STOP_END_TOKEN));
  CHECK(strcmp(whole.pieces, ",| two|, |thr||é||") == 0);
  CHECK(goes_on(OPTIONS(.on_token = note, .user = &cut), ", two", PLAIT_STOP_CALLBACK));
  CHECK(strcmp(cut.pieces, ",| two|") == 0);
}

typedef struct {
  plait_language_model model;
  plait_chat chat;
  plait_cancellation cancellation;
  sem_t has_begun;
} Job;

static int32_t announce(void* job, int32_t id, const char* text, uint64_t size) {
  (void)id, (void)text, (void)size;
  return sem_post(&((Job*)job)->has_begun);
}

/// Only a cancellation ends it in good time.
static void* write_for_ever(void* user) {
  Job* const job = user;
  const plait_generate_options* const options =
      OPTIONS(.flags = PLAIT_IGNORE_EOS, .max_new_tokens = 1 << 20, .on_token = announce,
              .user = job, .cancellation = job->cancellation);
  plait_completion completion = 1;
  FAILS(CANCELLED, "cancelled",
        job->chat != 0 ? plait_chat_reply(job->chat, "[" QUESTION "]", options, &completion)
                       : plait_generate(job->model, TEXT("one"), options, &completion));
  CHECK(completion == 0);
  return NULL;
}

static pthread_t begin(Job* job) {
  pthread_t thread;
  OK(plait_cancellation_create(&job->cancellation));
  CHECK(sem_init(&job->has_begun, 0, 0) == 0);
  CHECK(pthread_create(&thread, NULL, write_for_ever, job) == 0);
  CHECK(sem_wait(&job->has_begun) == 0);
  return thread;
}

static void another_thread_releases_the_model_and_cancels(void) {
  Job job = {.model = loaded("endless")};
  const pthread_t thread = begin(&job);
  RELEASE(job.model);
  for (int more = 0; more < 20; ++more) CHECK(sem_wait(&job.has_begun) == 0);
  OK(plait_cancel(job.cancellation));
  RELEASE(job.cancellation);
  pthread_join(thread, NULL);
}

static void chat_is_busy_until_it_is_cancelled_and_then_goes_on(void) {
  Job job = {.model = loaded("endless")};
  plait_completion reply;
  OK(plait_chat_create(job.model, &job.chat));
  const pthread_t thread = begin(&job);
  FAILS(BUSY, "another reply", plait_chat_reply(job.chat, "[" QUESTION "]", NULL, &reply));
  OK(plait_cancel(job.cancellation));
  pthread_join(thread, NULL);
  RELEASE(job.cancellation);
  OK(plait_chat_reply(job.chat, "[" QUESTION "]", NULL, &reply));
  CHECK(strcmp(facts_of(reply).text, ", two, thré") == 0);
  RELEASE(job.model, job.chat, reply);
}

static int32_t meddle(void* user, int32_t id, const char* text, uint64_t size) {
  (void)text, (void)size;
  Job* const job = user;
  plait_completion made;
  CHECK(id == 1);
  FAILS(BUSY, "", plait_chat_reply(job->chat, "[]", NULL, &made));
  OK(plait_cancel(job->cancellation));
  RELEASE(job->model, job->chat, job->cancellation);
  return 0;
}

static void callback_may_cancel_and_release_everything(void) {
  Job job = {.model = loaded("model")};
  plait_completion made;
  OK(plait_chat_create(job.model, &job.chat));
  OK(plait_cancellation_create(&job.cancellation));
  const plait_generate_options* const options =
      OPTIONS(.on_token = meddle, .user = &job, .cancellation = job.cancellation);
  FAILS(CANCELLED, "", plait_chat_reply(job.chat, "[" QUESTION "]", options, &made));
}

static void chat_computes_only_what_is_new(void) {
  const plait_language_model model = loaded("model");
  plait_handle chat, tokenizer, first, second, ids;
  OK(plait_chat_create(model, &chat));
  OK(plait_language_model_get_tokenizer(model, &tokenizer));
  RELEASE(model);
  const char* const longer = "{\"messages\": [" QUESTION
                             ", {\"role\": \"assistant\", \"content\": \", two\"}, " QUESTION "]}";
  OK(plait_chat_reply(chat, "[" QUESTION "]", OPTIONS(.max_new_tokens = 3), &first));
  OK(plait_chat_reply(chat, longer, NULL, &second));
  OK(plait_encode_chat(tokenizer, longer, PLAIT_ADD_GENERATION_PROMPT, &ids));
  RELEASE(chat, tokenizer);
  CHECK(HOLDS(ids, 8, 10, 8, 0, 1, 2, 7, 8, 10, 8, 0));
  CHECK(facts_of(first).prompt_tokens == 4 && facts_of(first).cached_tokens == 0);
  CHECK(facts_of(second).prompt_tokens == 11 && facts_of(second).cached_tokens == 6);
  CHECK(strcmp(facts_of(second).text, ", two, thré") == 0);
  RELEASE(first, second, ids);
}

static void options_of_loading_are_read(void) {
  plait_model_options options = {sizeof options, 0, 0, "cpu", "q8_0", "exact"};
  plait_language_model model;
  OK(plait_language_model_load("model", &options, &model));
  RELEASE(model);
  options.weights = "q9";
  CHECK(plait_language_model_load("model", &options, &model) && strstr(plait_last_error(), "q9"));
  options.precision = "rough";
  FAILS(PARSE, "rough", plait_language_model_load("model", &options, &model));
  options.device = "tpu";
  FAILS(PARSE, "tpu", plait_language_model_load("model", &options, &model));
}

void test_generation(void) {
  RUN(text_ends_for_each_reason);
  RUN(ids_go_on_to_the_end_of_the_context);
  RUN(callback_gets_whole_characters_and_may_stop);
  RUN(another_thread_releases_the_model_and_cancels);
  RUN(chat_is_busy_until_it_is_cancelled_and_then_goes_on);
  RUN(callback_may_cancel_and_release_everything);
  RUN(chat_computes_only_what_is_new);
  RUN(options_of_loading_are_read);
}
