#include "check.h"

/// These two release what they are given.
static int says(plait_text text, const char* expected) {
  const char* data;
  uint64_t size;
  OK(plait_text_get(text, &data, &size));
  const int is_equal = size == strlen(expected) && strcmp(data, expected) == 0;
  RELEASE(text);
  return is_equal;
}

static int are(plait_tensor ids, const int32_t* expected, size_t count) {
  const plait_tensor_info info = info_of(ids);
  const int is_equal = info.dtype == PLAIT_INT32 && info.element_count == count &&
                       memcmp(info.data, expected, count * sizeof *expected) == 0;
  RELEASE(ids);
  return is_equal;
}

static void text_is_encoded_up_to_its_size(void) {
  plait_handle tokenizer, ids;
  OK(plait_tokenizer_load("embedder", &tokenizer));
  OK(plait_encode(tokenizer, "hi\0 cat dog", 7, 0, &ids));
  CHECK(are(ids, ARRAY(int32_t, 1, 3, 4, 2)));
  OK(plait_encode(tokenizer, TEXT("cat"), PLAIT_ADD_NO_SPECIAL_TOKENS, &ids));
  CHECK(are(ids, ARRAY(int32_t, 4)));
  OK(plait_encode(tokenizer, NULL, 0, 0, &ids));
  CHECK(are(ids, ARRAY(int32_t, 1, 2)));
  FAILS(INVALID_ARGUMENT, "UTF-8", plait_encode(tokenizer, TEXT("\xFF"), 0, &ids));
  FAILS(INVALID_ARGUMENT, "text is NULL", plait_encode(tokenizer, NULL, 1, 0, &ids));
  FAILS(INVALID_ARGUMENT, "negative", plait_encode(tokenizer, "hi", (uint64_t)-1, 0, &ids));
  FAILS(UNSUPPORTED, "flags", plait_encode(tokenizer, TEXT("hi"), PLAIT_SKIP_SPECIAL_TOKENS, &ids));
  RELEASE(tokenizer);
}

static void special_tokens_follow_the_flags(void) {
  plait_handle tokenizer, ids, text;
  OK(plait_tokenizer_load("model/tokenizer.json", &tokenizer));
  OK(plait_encode(tokenizer, TEXT("<e>"), 0, &ids));
  CHECK(are(ids, ARRAY(int32_t, 7)));
  OK(plait_encode(tokenizer, TEXT("<e>"), PLAIT_SPLIT_SPECIAL_TOKENS, &ids));
  CHECK(are(ids, ARRAY(int32_t, 11, 10)));  // the vocabulary has no >
  OK(plait_decode(tokenizer, ARRAY(int32_t, 0, 2, 7), 0, &text));
  CHECK(says(text, "one two<e>"));
  OK(plait_decode(tokenizer, ARRAY(int32_t, 0, 2, 7), PLAIT_SKIP_SPECIAL_TOKENS, &text));
  FAILS(OUT_OF_RANGE, "-1", plait_decode(tokenizer, ARRAY(int32_t, -1), 0, &ids));
  RELEASE(tokenizer);
  CHECK(says(text, "one two"));
}

static void message_cannot_end_its_own_turn(void) {
  const char* const conversation = "[{\"role\": \"user\", \"content\": \"<e>\"}]";
  plait_handle tokenizer, ids, text;
  OK(plait_tokenizer_load("model", &tokenizer));
  OK(plait_apply_chat_template(tokenizer, conversation, PLAIT_ADD_GENERATION_PROMPT, &text));
  CHECK(says(text, "<u><e><u>one"));
  OK(plait_encode_chat(tokenizer, conversation, PLAIT_ADD_GENERATION_PROMPT, &ids));
  CHECK(are(ids, ARRAY(int32_t, 8, 11, 10, 8, 0)));
  RELEASE(tokenizer);
}

static void conversation_of_another_form_is_refused(void) {
  plait_handle tokenizer, made;
  OK(plait_tokenizer_load("model", &tokenizer));
#define ENCODED(conversation) plait_encode_chat(tokenizer, conversation, 0, &made)
  FAILS(PARSE, "", ENCODED("Hello"));
  FAILS(INVALID_ARGUMENT, "array of messages", ENCODED("{\"tools\": []}"));
  FAILS(INVALID_ARGUMENT, "each message", ENCODED("[[{\"role\": \"user\"}]]"));
  FAILS(INVALID_ARGUMENT, "\"top_k\"", ENCODED("{\"messages\": [], \"top_k\": 1}"));
  FAILS(INVALID_ARGUMENT, "an object", ENCODED("{\"messages\": [], \"variables\": 1}"));
  RELEASE(tokenizer);
}

void test_tokenizers(void) {
  RUN(text_is_encoded_up_to_its_size);
  RUN(special_tokens_follow_the_flags);
  RUN(message_cannot_end_its_own_turn);
  RUN(conversation_of_another_form_is_refused);
}
