// The ABI of libplait_c.so.1, on machines with 64-bit pointers. If this file compiles, it holds.
// Lines are only added, and a struct's size only grows. c_exports.cmake reads the functions.

#include <plait/c.h>
#include <stddef.h>

#define PIN(condition) extern char pinned[(condition) ? 1 : -1]
/// Comparing pointers to different types is an error.
#define TYPE(name, type) PIN(sizeof((name*)0 == (type*)0))
#define FIELD(owner, offset, type, name) \
  PIN(offsetof(owner, name) == (offset) && sizeof(&((owner*)0)->name == (type*)0))

PIN(PLAIT_OK == 0);
PIN(PLAIT_ERROR_INVALID_ARGUMENT == 1);
PIN(PLAIT_ERROR_OUT_OF_RANGE == 2);
PIN(PLAIT_ERROR_OVERLAP == 3);
PIN(PLAIT_ERROR_READ_ONLY == 4);
PIN(PLAIT_ERROR_BUSY == 5);
PIN(PLAIT_ERROR_OUT_OF_MEMORY == 6);
PIN(PLAIT_ERROR_DEVICE_UNAVAILABLE == 7);
PIN(PLAIT_ERROR_CUDA == 8);
PIN(PLAIT_ERROR_PARSE == 9);
PIN(PLAIT_ERROR_IO == 10);
PIN(PLAIT_ERROR_UNSUPPORTED == 11);
PIN(PLAIT_ERROR_CANCELLED == 12);
PIN(PLAIT_ERROR_BAD_HANDLE == 13);
PIN(PLAIT_ERROR_UNEXPECTED == 14);
PIN(PLAIT_READ_ONLY == 0x1);
PIN(PLAIT_CONTIGUOUS == 0x2);
PIN(PLAIT_ADD_NO_SPECIAL_TOKENS == 0x4);
PIN(PLAIT_SPLIT_SPECIAL_TOKENS == 0x8);
PIN(PLAIT_SKIP_SPECIAL_TOKENS == 0x10);
PIN(PLAIT_KEEP_SPECIAL_TOKENS == 0x20);
PIN(PLAIT_ADD_GENERATION_PROMPT == 0x40);
PIN(PLAIT_IGNORE_EOS == 0x80);
PIN(PLAIT_NORMALIZE == 0x100);
PIN(PLAIT_HAS_MAX_NEW_TOKENS == 0x10000);
PIN(PLAIT_HAS_TOP_K == 0x20000);
PIN(PLAIT_HAS_TOP_P == 0x40000);
PIN(PLAIT_HAS_MIN_P == 0x80000);
PIN(PLAIT_HAS_SEED == 0x100000);
PIN(PLAIT_UINT8 == 0);
PIN(PLAIT_INT8 == 1);
PIN(PLAIT_INT16 == 2);
PIN(PLAIT_INT32 == 3);
PIN(PLAIT_INT64 == 4);
PIN(PLAIT_FLOAT16 == 5);
PIN(PLAIT_FLOAT32 == 6);
PIN(PLAIT_FLOAT64 == 7);
PIN(PLAIT_COMPLEX32 == 8);
PIN(PLAIT_COMPLEX64 == 9);
PIN(PLAIT_COMPLEX128 == 10);
PIN(PLAIT_BOOL == 11);
PIN(PLAIT_BFLOAT16 == 15);
PIN(PLAIT_FLOAT8_E5M2 == 23);
PIN(PLAIT_FLOAT8_E4M3FN == 24);
PIN(PLAIT_FLOAT8_E5M2FNUZ == 25);
PIN(PLAIT_FLOAT8_E4M3FNUZ == 26);
PIN(PLAIT_UINT16 == 27);
PIN(PLAIT_UINT32 == 28);
PIN(PLAIT_UINT64 == 29);
PIN(PLAIT_MAX_RANK == 16);
PIN(PLAIT_STOP_END_TOKEN == 1);
PIN(PLAIT_STOP_STRING == 2);
PIN(PLAIT_STOP_MAX_NEW_TOKENS == 3);
PIN(PLAIT_STOP_CONTEXT_FULL == 4);
PIN(PLAIT_STOP_CALLBACK == 5);

TYPE(plait_status, int32_t);
TYPE(plait_handle, uint64_t);
TYPE(plait_text, uint64_t);
TYPE(plait_cancellation, uint64_t);
TYPE(plait_tensor, uint64_t);
TYPE(plait_tensor_map, uint64_t);
TYPE(plait_tokenizer, uint64_t);
TYPE(plait_language_model, uint64_t);
TYPE(plait_chat, uint64_t);
TYPE(plait_completion, uint64_t);
TYPE(plait_embedder, uint64_t);
TYPE(plait_onnx_model, uint64_t);
TYPE(plait_dtype, int32_t);

typedef void (*deleter)(void*);
typedef int32_t (*token_callback)(void*, int32_t, const char*, uint64_t);
typedef int64_t dims[16];
TYPE(plait_deleter, deleter);
TYPE(plait_token_callback, token_callback);

PIN(sizeof(plait_wrap_options) == 24);
FIELD(plait_wrap_options, 0, uint32_t, struct_size);
FIELD(plait_wrap_options, 4, uint32_t, flags);
FIELD(plait_wrap_options, 8, const int64_t*, strides);
FIELD(plait_wrap_options, 16, const char*, device);

PIN(sizeof(plait_tensor_info) == 304);
FIELD(plait_tensor_info, 0, uint32_t, struct_size);
FIELD(plait_tensor_info, 4, uint32_t, flags);
FIELD(plait_tensor_info, 8, void*, data);
FIELD(plait_tensor_info, 16, int32_t, dtype);
FIELD(plait_tensor_info, 20, int32_t, gpu);
FIELD(plait_tensor_info, 24, uint64_t, element_size);
FIELD(plait_tensor_info, 32, uint64_t, element_count);
FIELD(plait_tensor_info, 40, uint64_t, rank);
FIELD(plait_tensor_info, 48, dims, sizes);
FIELD(plait_tensor_info, 176, dims, strides);

PIN(sizeof(plait_save_options) == 16);
FIELD(plait_save_options, 0, uint32_t, struct_size);
FIELD(plait_save_options, 4, uint32_t, flags);
FIELD(plait_save_options, 8, uint64_t, cancellation);

PIN(sizeof(plait_model_options) == 40);
FIELD(plait_model_options, 0, uint32_t, struct_size);
FIELD(plait_model_options, 4, uint32_t, flags);
FIELD(plait_model_options, 8, uint64_t, cancellation);
FIELD(plait_model_options, 16, const char*, device);
FIELD(plait_model_options, 24, const char*, weights);
FIELD(plait_model_options, 32, const char*, precision);

PIN(sizeof(plait_language_model_info) == 32);
FIELD(plait_language_model_info, 0, uint32_t, struct_size);
FIELD(plait_language_model_info, 4, uint32_t, flags);
FIELD(plait_language_model_info, 8, int64_t, vocab_size);
FIELD(plait_language_model_info, 16, int64_t, context_length);
FIELD(plait_language_model_info, 24, double, temperature);

PIN(sizeof(plait_generate_options) == 136);
FIELD(plait_generate_options, 0, uint32_t, struct_size);
FIELD(plait_generate_options, 4, uint32_t, flags);
FIELD(plait_generate_options, 8, uint64_t, cancellation);
FIELD(plait_generate_options, 16, token_callback, on_token);
FIELD(plait_generate_options, 24, void*, user);
FIELD(plait_generate_options, 32, double, temperature);
FIELD(plait_generate_options, 40, int64_t, max_new_tokens);
FIELD(plait_generate_options, 48, int64_t, top_k);
FIELD(plait_generate_options, 56, double, top_p);
FIELD(plait_generate_options, 64, double, min_p);
FIELD(plait_generate_options, 72, double, repetition_penalty);
FIELD(plait_generate_options, 80, double, presence_penalty);
FIELD(plait_generate_options, 88, double, frequency_penalty);
FIELD(plait_generate_options, 96, uint64_t, seed);
FIELD(plait_generate_options, 104, const char* const*, stop);
FIELD(plait_generate_options, 112, uint64_t, stop_count);
FIELD(plait_generate_options, 120, const int32_t*, stop_ids);
FIELD(plait_generate_options, 128, uint64_t, stop_id_count);

PIN(sizeof(plait_completion_info) == 56);
FIELD(plait_completion_info, 0, uint32_t, struct_size);
FIELD(plait_completion_info, 4, int32_t, stop_reason);
FIELD(plait_completion_info, 8, const char*, text);
FIELD(plait_completion_info, 16, uint64_t, text_size);
FIELD(plait_completion_info, 24, const int32_t*, ids);
FIELD(plait_completion_info, 32, uint64_t, id_count);
FIELD(plait_completion_info, 40, int64_t, prompt_tokens);
FIELD(plait_completion_info, 48, int64_t, cached_tokens);

PIN(sizeof(plait_embed_options) == 32);
FIELD(plait_embed_options, 0, uint32_t, struct_size);
FIELD(plait_embed_options, 4, uint32_t, flags);
FIELD(plait_embed_options, 8, uint64_t, cancellation);
FIELD(plait_embed_options, 16, const char*, prompt);
FIELD(plait_embed_options, 24, const char*, prompt_name);

PIN(sizeof(plait_onnx_load_options) == 24);
FIELD(plait_onnx_load_options, 0, uint32_t, struct_size);
FIELD(plait_onnx_load_options, 4, uint32_t, flags);
FIELD(plait_onnx_load_options, 8, uint64_t, cancellation);
FIELD(plait_onnx_load_options, 16, const char*, device);

PIN(sizeof(plait_onnx_value_info) == 160);
FIELD(plait_onnx_value_info, 0, uint32_t, struct_size);
FIELD(plait_onnx_value_info, 4, int32_t, dtype);
FIELD(plait_onnx_value_info, 8, const char*, name);
FIELD(plait_onnx_value_info, 16, uint64_t, name_size);
FIELD(plait_onnx_value_info, 24, int64_t, rank);
FIELD(plait_onnx_value_info, 32, dims, sizes);

PIN(sizeof(plait_onnx_run_options) == 24);
FIELD(plait_onnx_run_options, 0, uint32_t, struct_size);
FIELD(plait_onnx_run_options, 4, uint32_t, flags);
FIELD(plait_onnx_run_options, 8, uint64_t, cancellation);
FIELD(plait_onnx_run_options, 16, uint64_t, seed);

uint32_t plait_c_version(void);
const char* plait_version(void);
const char* plait_last_error(void);
int32_t plait_release(uint64_t);
uint64_t plait_handle_count(void);
int32_t plait_release_cached_memory(const char*);
int32_t plait_get_num_threads(int32_t*);
int32_t plait_set_num_threads(int32_t);
int32_t plait_text_get(uint64_t, const char**, uint64_t*);
int32_t plait_cancellation_create(uint64_t*);
int32_t plait_cancel(uint64_t);
int32_t plait_tensor_create(int32_t, const int64_t*, uint64_t, const char*, uint64_t*);
int32_t plait_tensor_wrap(void*, int32_t, const int64_t*, uint64_t, const plait_wrap_options*,
                          deleter, void*, uint64_t*);
int32_t plait_tensor_get_info(uint64_t, plait_tensor_info*);
int32_t plait_tensor_view(uint64_t, const int64_t*, uint64_t, uint64_t*);
int32_t plait_tensor_permute(uint64_t, const int64_t*, uint64_t, uint64_t*);
int32_t plait_tensor_slice(uint64_t, int64_t, int64_t, int64_t, int64_t, uint64_t*);
int32_t plait_tensor_copy(uint64_t, uint64_t);
int32_t plait_tensor_read(uint64_t, int32_t, void*, uint64_t);
int32_t plait_tensor_write(uint64_t, int32_t, const void*, uint64_t);
int32_t plait_tensor_to_dlpack(uint64_t, struct DLManagedTensorVersioned**);
int32_t plait_tensor_from_dlpack(struct DLManagedTensorVersioned*, uint64_t*);
int32_t plait_tensor_map_count(uint64_t, uint64_t*);
int32_t plait_tensor_map_name(uint64_t, uint64_t, const char**, uint64_t*);
int32_t plait_tensor_map_at(uint64_t, uint64_t, uint64_t*);
int32_t plait_tensor_map_find(uint64_t, const char*, uint64_t*);
int32_t plait_load(const char*, uint64_t*);
int32_t plait_save(const char*, const char* const*, const uint64_t*, uint64_t,
                   const plait_save_options*);
int32_t plait_tokenizer_load(const char*, uint64_t*);
int32_t plait_encode(uint64_t, const char*, uint64_t, uint32_t, uint64_t*);
int32_t plait_decode(uint64_t, const int32_t*, uint64_t, uint32_t, uint64_t*);
int32_t plait_apply_chat_template(uint64_t, const char*, uint32_t, uint64_t*);
int32_t plait_encode_chat(uint64_t, const char*, uint32_t, uint64_t*);
int32_t plait_language_model_load(const char*, const plait_model_options*, uint64_t*);
int32_t plait_language_model_get_tokenizer(uint64_t, uint64_t*);
int32_t plait_language_model_get_info(uint64_t, plait_language_model_info*);
int32_t plait_generate(uint64_t, const char*, uint64_t, const plait_generate_options*, uint64_t*);
int32_t plait_generate_ids(uint64_t, const int32_t*, uint64_t, const plait_generate_options*,
                           uint64_t*);
int32_t plait_chat_create(uint64_t, uint64_t*);
int32_t plait_chat_reply(uint64_t, const char*, const plait_generate_options*, uint64_t*);
int32_t plait_completion_get_info(uint64_t, plait_completion_info*);
int32_t plait_embedder_load(const char*, const plait_model_options*, uint64_t*);
int32_t plait_embed(uint64_t, const char* const*, const uint64_t*, uint64_t,
                    const plait_embed_options*, uint64_t*);
int32_t plait_onnx_load(const char*, const plait_onnx_load_options*, uint64_t*);
int32_t plait_onnx_load_bytes(const void*, uint64_t, const plait_onnx_load_options*, uint64_t*);
int32_t plait_onnx_input_count(uint64_t, uint64_t*);
int32_t plait_onnx_output_count(uint64_t, uint64_t*);
int32_t plait_onnx_get_input(uint64_t, uint64_t, plait_onnx_value_info*);
int32_t plait_onnx_get_output(uint64_t, uint64_t, plait_onnx_value_info*);
int32_t plait_onnx_run(uint64_t, const char* const*, const uint64_t*, uint64_t,
                       const plait_onnx_run_options*, uint64_t*);
