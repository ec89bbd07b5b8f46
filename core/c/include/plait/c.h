#ifndef PLAIT_C_H
#define PLAIT_C_H

// plait for C99, and for any language that can call it. Link with libplait_c. A program that was
// built with this header runs with every later libplait_c.so.1.
//
// Failing. A call that fails gives a status other than PLAIT_OK, and 0 in place of a new handle.
//
// Handles. A handle is a number that is never 0 and never used again. Each that a call gives is
// yours to release, in any order: an object keeps alive whatever it needs. Any thread may use or
// release any handle, and a call that is under way finishes with what it was given. A pointer that
// you get through a handle lasts until that handle is released.
//
// Memory. plait keeps no pointer past the call, but in plait_tensor_wrap and
// plait_tensor_from_dlpack. An array of no elements may be NULL.
//
// Text is UTF-8. It comes with its size in bytes where it may hold a NUL, and otherwise ends with
// one. Text from plait has both.
//
// A `device` is "cpu", "cuda" or "cuda:N", and NULL means the CPU. Work on a GPU goes to CUDA's
// legacy default stream.
//
// Structs. Fill one with zeros, and set `struct_size` to its `sizeof`. Zeros are the defaults, and
// so is NULL in place of options. Fields are only ever added at the end: a library that is older
// than the program refuses an option that it does not know, and gives 0 for such a result.

#include <stdint.h>

/// Goes up by one with each release that adds to this header.
#define PLAIT_C_VERSION 1

#ifdef __GNUC__
#define PLAIT_C_API __attribute__((visibility("default")))
#else
#define PLAIT_C_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

// The library

typedef int32_t plait_status;
/// Later releases may add to these.
enum {
  PLAIT_OK = 0,
  PLAIT_ERROR_INVALID_ARGUMENT = 1,
  PLAIT_ERROR_OUT_OF_RANGE = 2,
  /// Two elements of a tensor that is to be written share an address.
  PLAIT_ERROR_OVERLAP = 3,
  PLAIT_ERROR_READ_ONLY = 4,
  /// Another call is using it.
  PLAIT_ERROR_BUSY = 5,
  PLAIT_ERROR_OUT_OF_MEMORY = 6,
  PLAIT_ERROR_DEVICE_UNAVAILABLE = 7,
  PLAIT_ERROR_CUDA = 8,
  /// A damaged file, or text that cannot be read as what it should be.
  PLAIT_ERROR_PARSE = 9,
  PLAIT_ERROR_IO = 10,
  PLAIT_ERROR_UNSUPPORTED = 11,
  PLAIT_ERROR_CANCELLED = 12,
  /// It is 0, has been released, is of another kind, or never was a handle.
  PLAIT_ERROR_BAD_HANDLE = 13,
  /// Any other exception, such as one from a callback that is written in C++.
  PLAIT_ERROR_UNEXPECTED = 14
};

/// Each function or struct names the flags that it takes, and refuses the others.
enum {
  PLAIT_READ_ONLY = 0x1,
  /// The elements lie in row-major order, with no gaps.
  PLAIT_CONTIGUOUS = 0x2,
  /// Leaves out the model's own tokens around a text, such as a BOS.
  PLAIT_ADD_NO_SPECIAL_TOKENS = 0x4,
  /// Takes a special token that a text spells out for plain text. Set it for what users type.
  PLAIT_SPLIT_SPECIAL_TOKENS = 0x8,
  PLAIT_SKIP_SPECIAL_TOKENS = 0x10,
  PLAIT_KEEP_SPECIAL_TOKENS = 0x20,
  /// Ends a conversation with the start of the assistant's turn.
  PLAIT_ADD_GENERATION_PROMPT = 0x40,
  /// Goes on past the model's own end tokens and stop strings.
  PLAIT_IGNORE_EOS = 0x80,
  /// Scales each vector to length 1.
  PLAIT_NORMALIZE = 0x100,
  /// With one of these, a 0 in that option means 0, and not the default. Other values need no flag.
  PLAIT_HAS_MAX_NEW_TOKENS = 0x10000,
  PLAIT_HAS_TOP_K = 0x20000,
  PLAIT_HAS_TOP_P = 0x40000,
  PLAIT_HAS_MIN_P = 0x80000,
  PLAIT_HAS_SEED = 0x100000
};

typedef uint64_t plait_handle;
typedef plait_handle plait_text;
typedef plait_handle plait_cancellation;
typedef plait_handle plait_tensor;
typedef plait_handle plait_tensor_map;
typedef plait_handle plait_tokenizer;
typedef plait_handle plait_language_model;
typedef plait_handle plait_chat;
typedef plait_handle plait_completion;
typedef plait_handle plait_embedder;
typedef plait_handle plait_onnx_model;

/// The library's PLAIT_C_VERSION.
PLAIT_C_API uint32_t plait_c_version(void);
/// plait's release, such as `0.1.0`.
PLAIT_C_API const char* plait_version(void);

/// One line on this thread's latest failure, or "". It lasts until the thread's next failure.
PLAIT_C_API const char* plait_last_error(void);

/// Takes a handle of any kind. As with `free`, 0 is no error, and does nothing.
PLAIT_C_API plait_status plait_release(plait_handle handle);
/// How many have not been released, in the whole process.
PLAIT_C_API uint64_t plait_handle_count(void);
/// Gives the system the memory of released tensors, which plait keeps for new ones.
PLAIT_C_API plait_status plait_release_cached_memory(const char* device);

/// The size of plait's pool, the calling thread included. It may be set at any time, to 1..1024.
PLAIT_C_API plait_status plait_get_num_threads(int32_t* count);
PLAIT_C_API plait_status plait_set_num_threads(int32_t count);

/// `size` may be NULL.
PLAIT_C_API plait_status plait_text_get(plait_text text, const char** data, uint64_t* size);

/// For the options of any number of long calls.
PLAIT_C_API plait_status plait_cancellation_create(plait_cancellation* cancellation);
/// From now on, those calls fail with PLAIT_ERROR_CANCELLED. It does not wait for them. Call it
/// from any thread or callback, but not from a signal handler.
PLAIT_C_API plait_status plait_cancel(plait_cancellation cancellation);

// Tensors

typedef int32_t plait_dtype;
/// The values are PyTorch's.
enum {
  PLAIT_UINT8 = 0,
  PLAIT_INT8 = 1,
  PLAIT_INT16 = 2,
  PLAIT_INT32 = 3,
  PLAIT_INT64 = 4,
  PLAIT_FLOAT16 = 5,
  PLAIT_FLOAT32 = 6,
  PLAIT_FLOAT64 = 7,
  PLAIT_COMPLEX32 = 8,
  PLAIT_COMPLEX64 = 9,
  PLAIT_COMPLEX128 = 10,
  PLAIT_BOOL = 11,
  PLAIT_BFLOAT16 = 15,
  PLAIT_FLOAT8_E5M2 = 23,
  PLAIT_FLOAT8_E4M3FN = 24,
  PLAIT_FLOAT8_E5M2FNUZ = 25,
  PLAIT_FLOAT8_E4M3FNUZ = 26,
  PLAIT_UINT16 = 27,
  PLAIT_UINT32 = 28,
  PLAIT_UINT64 = 29
};

enum { PLAIT_MAX_RANK = 16 };

/// Row-major, and full of zeros.
PLAIT_C_API plait_status plait_tensor_create(plait_dtype dtype, const int64_t* sizes, uint64_t rank,
                                             const char* device, plait_tensor* tensor);

typedef struct plait_wrap_options {
  uint32_t struct_size;
  /// PLAIT_READ_ONLY
  uint32_t flags;
  /// In elements, for each axis. NULL means row-major.
  const int64_t* strides;
  const char* device;
} plait_wrap_options;

/// It may call plait, and it must return.
typedef void (*plait_deleter)(void* user);

/// A view of your memory. `data` is the element at index 0 on every axis, aligned for its dtype.
/// `deleter`, unless it is NULL, is called exactly once: by the thread that drops the last view, or
/// before this call fails.
PLAIT_C_API plait_status plait_tensor_wrap(void* data, plait_dtype dtype, const int64_t* sizes,
                                           uint64_t rank, const plait_wrap_options* options,
                                           plait_deleter deleter, void* user, plait_tensor* tensor);

typedef struct plait_tensor_info {
  uint32_t struct_size;
  /// PLAIT_READ_ONLY, PLAIT_CONTIGUOUS
  uint32_t flags;
  /// The element at index 0 on every axis. It may be NULL if there is none.
  void* data;
  plait_dtype dtype;
  /// The index of its GPU, or -1 for the CPU.
  int32_t gpu;
  uint64_t element_size;
  uint64_t element_count;
  uint64_t rank;
  int64_t sizes[PLAIT_MAX_RANK];
  /// In elements. They may be zero or negative.
  int64_t strides[PLAIT_MAX_RANK];
} plait_tensor_info;

PLAIT_C_API plait_status plait_tensor_get_info(plait_tensor tensor, plait_tensor_info* info);

/// These three share the tensor's memory. One of `sizes` may be -1; it fails if they need a copy.
PLAIT_C_API plait_status plait_tensor_view(plait_tensor tensor, const int64_t* sizes, uint64_t rank,
                                           plait_tensor* view);
PLAIT_C_API plait_status plait_tensor_permute(plait_tensor tensor, const int64_t* dims,
                                              uint64_t rank, plait_tensor* view);
/// Python's `[start:stop:step]`. The bounds are clamped, so INT64_MIN and INT64_MAX are the ends.
PLAIT_C_API plait_status plait_tensor_slice(plait_tensor tensor, int64_t dim, int64_t start,
                                            int64_t stop, int64_t step, plait_tensor* view);

/// Broadcasts, converts and crosses devices as needed. The two may overlap.
PLAIT_C_API plait_status plait_tensor_copy(plait_tensor destination, plait_tensor source);
/// These two copy all the elements to or from a row-major array of `dtype` on the CPU. `size` is
/// the array's, in bytes, and must be just enough.
PLAIT_C_API plait_status plait_tensor_read(plait_tensor tensor, plait_dtype dtype, void* data,
                                           uint64_t size);
PLAIT_C_API plait_status plait_tensor_write(plait_tensor tensor, plait_dtype dtype,
                                            const void* data, uint64_t size);

struct DLManagedTensorVersioned;

/// DLPack 1.x, with no copy. The memory lasts until the consumer calls the deleter.
PLAIT_C_API plait_status plait_tensor_to_dlpack(plait_tensor tensor,
                                                struct DLManagedTensorVersioned** managed);
/// Takes ownership, even if it fails.
PLAIT_C_API plait_status plait_tensor_from_dlpack(struct DLManagedTensorVersioned* managed,
                                                  plait_tensor* tensor);

// Tensors by name: those of a file, and the outputs of an ONNX model.

PLAIT_C_API plait_status plait_tensor_map_count(plait_tensor_map map, uint64_t* count);
/// `size` may be NULL.
PLAIT_C_API plait_status plait_tensor_map_name(plait_tensor_map map, uint64_t index,
                                               const char** name, uint64_t* size);
/// Both give PLAIT_ERROR_OUT_OF_RANGE for a tensor that is not there.
PLAIT_C_API plait_status plait_tensor_map_at(plait_tensor_map map, uint64_t index,
                                             plait_tensor* tensor);
PLAIT_C_API plait_status plait_tensor_map_find(plait_tensor_map map, const char* name,
                                               plait_tensor* tensor);

/// Reads the headers of safetensors, an index of its shards, GGUF or .npy, whatever the file's
/// name. The tensors are in order of name; that of .npy is named "". Each is a read-only view of
/// the mapped file, but one in a block format such as Q4_K is decoded to float32 when it is asked
/// for.
PLAIT_C_API plait_status plait_load(const char* path, plait_tensor_map* map);

typedef struct plait_save_options {
  uint32_t struct_size;
  uint32_t flags;
  plait_cancellation cancellation;
} plait_save_options;

/// Writes .gguf or .npy if `path` ends so, and otherwise safetensors. .npy holds one tensor, and no
/// name, so `names` may then be NULL. The file appears whole or not at all.
PLAIT_C_API plait_status plait_save(const char* path, const char* const* names,
                                    const plait_tensor* tensors, uint64_t count,
                                    const plait_save_options* options);

// Tokenizers

/// From a model's folder, a tokenizer.json or a .gguf.
PLAIT_C_API plait_status plait_tokenizer_load(const char* path, plait_tokenizer* tokenizer);
/// Gives int32 [n]. It takes PLAIT_ADD_NO_SPECIAL_TOKENS and PLAIT_SPLIT_SPECIAL_TOKENS.
PLAIT_C_API plait_status plait_encode(plait_tokenizer tokenizer, const char* text, uint64_t size,
                                      uint32_t flags, plait_tensor* ids);
/// It takes PLAIT_SKIP_SPECIAL_TOKENS.
PLAIT_C_API plait_status plait_decode(plait_tokenizer tokenizer, const int32_t* ids, uint64_t count,
                                      uint32_t flags, plait_text* text);

/// A `conversation` is JSON: an array of messages, `[{"role": "user", "content": "Hello"}]`, or an
/// object with that as `messages`, and perhaps `tools` and the template's other `variables`. Both
/// functions take PLAIT_ADD_GENERATION_PROMPT.
PLAIT_C_API plait_status plait_apply_chat_template(plait_tokenizer tokenizer,
                                                   const char* conversation, uint32_t flags,
                                                   plait_text* text);
/// The ids of that text, but a special token within a message stays plain text.
PLAIT_C_API plait_status plait_encode_chat(plait_tokenizer tokenizer, const char* conversation,
                                           uint32_t flags, plait_tensor* ids);

// Language models

typedef struct plait_model_options {
  uint32_t struct_size;
  uint32_t flags;
  plait_cancellation cancellation;
  const char* device;
  /// "q8_0", "q4_0", "q4_k" or "q6_k" quantizes the matrices while they are loaded.
  const char* weights;
  /// "exact" or "fast". NULL means fast with quantized weights, and exact otherwise.
  const char* precision;
} plait_model_options;

/// From a Hugging Face folder or a .gguf, which must stay as it is while the model is in use.
PLAIT_C_API plait_status plait_language_model_load(const char* path,
                                                   const plait_model_options* options,
                                                   plait_language_model* model);
PLAIT_C_API plait_status plait_language_model_get_tokenizer(plait_language_model model,
                                                            plait_tokenizer* tokenizer);

typedef struct plait_language_model_info {
  uint32_t struct_size;
  uint32_t flags;
  int64_t vocab_size;
  int64_t context_length;
  /// What the model's own settings ask for; 0 if they do not sample.
  double temperature;
} plait_language_model_info;

PLAIT_C_API plait_status plait_language_model_get_info(plait_language_model model,
                                                       plait_language_model_info* info);

/// Gets each new token, on the calling thread, with the text that has become certain: whole
/// characters, or none. That lasts for the call. It may call plait. It returns 0 to go on; anything
/// else ends the text there, and the call succeeds with PLAIT_STOP_CALLBACK.
typedef int32_t (*plait_token_callback)(void* user, int32_t id, const char* text, uint64_t size);

typedef struct plait_generate_options {
  uint32_t struct_size;
  /// PLAIT_IGNORE_EOS, PLAIT_KEEP_SPECIAL_TOKENS, and each PLAIT_HAS_ flag
  uint32_t flags;
  plait_cancellation cancellation;
  plait_token_callback on_token;
  void* user;
  /// 0 takes the likeliest token.
  double temperature;
  /// By default these five are the model's own. If it does not say, they are 256 tokens, and then
  /// what has no effect: 0, 1, 0 and 1.
  int64_t max_new_tokens;
  int64_t top_k;
  double top_p;
  double min_p;
  double repetition_penalty;
  double presence_penalty;
  double frequency_penalty;
  /// By default it is drawn from the system.
  uint64_t seed;
  /// The text ends before the first of these.
  const char* const* stop;
  uint64_t stop_count;
  /// These end it as the model's own end tokens do.
  const int32_t* stop_ids;
  uint64_t stop_id_count;
} plait_generate_options;

/// These two continue a prompt, with no chat template. Text gets the model's BOS, which a template
/// has written already: for a conversation, pass the ids of plait_encode_chat.
PLAIT_C_API plait_status plait_generate(plait_language_model model, const char* prompt,
                                        uint64_t size, const plait_generate_options* options,
                                        plait_completion* completion);
PLAIT_C_API plait_status plait_generate_ids(plait_language_model model, const int32_t* ids,
                                            uint64_t count, const plait_generate_options* options,
                                            plait_completion* completion);

/// A chat holds the keys and values of its latest conversation. You hold the messages.
PLAIT_C_API plait_status plait_chat_create(plait_language_model model, plait_chat* chat);
/// The assistant's next turn in a whole `conversation`, as for plait_encode_chat. Only what differs
/// from the latest one is computed. While it runs, another reply in this chat is PLAIT_ERROR_BUSY.
PLAIT_C_API plait_status plait_chat_reply(plait_chat chat, const char* conversation,
                                          const plait_generate_options* options,
                                          plait_completion* completion);

enum {
  PLAIT_STOP_END_TOKEN = 1,
  PLAIT_STOP_STRING = 2,
  PLAIT_STOP_MAX_NEW_TOKENS = 3,
  PLAIT_STOP_CONTEXT_FULL = 4,
  PLAIT_STOP_CALLBACK = 5
};

typedef struct plait_completion_info {
  uint32_t struct_size;
  int32_t stop_reason;
  /// With no end token and no stop string. Empty if the model has no tokenizer.
  const char* text;
  uint64_t text_size;
  /// With the token that ended it.
  const int32_t* ids;
  uint64_t id_count;
  /// How many tokens the prompt had, and how many of those a chat had computed before.
  int64_t prompt_tokens;
  int64_t cached_tokens;
} plait_completion_info;

PLAIT_C_API plait_status plait_completion_get_info(plait_completion completion,
                                                   plait_completion_info* info);

// Embedders

/// From a folder that sentence-transformers or transformers saved.
PLAIT_C_API plait_status plait_embedder_load(const char* path, const plait_model_options* options,
                                             plait_embedder* embedder);

typedef struct plait_embed_options {
  uint32_t struct_size;
  /// PLAIT_NORMALIZE
  uint32_t flags;
  plait_cancellation cancellation;
  /// Goes in front of each text. With neither of these two, the model's default prompt does.
  const char* prompt;
  /// One of the model's own prompts, such as "query".
  const char* prompt_name;
} plait_embed_options;

/// Gives float32 [count, dimension] on the CPU. If `sizes` is NULL, each text ends with a NUL. One
/// that is too long for the model is cut.
PLAIT_C_API plait_status plait_embed(plait_embedder embedder, const char* const* texts,
                                     const uint64_t* sizes, uint64_t count,
                                     const plait_embed_options* options, plait_tensor* vectors);

// ONNX

typedef struct plait_onnx_load_options {
  uint32_t struct_size;
  uint32_t flags;
  plait_cancellation cancellation;
  const char* device;
} plait_onnx_load_options;

/// The file must stay as it is while the model is in use.
PLAIT_C_API plait_status plait_onnx_load(const char* path, const plait_onnx_load_options* options,
                                         plait_onnx_model* model);
PLAIT_C_API plait_status plait_onnx_load_bytes(const void* data, uint64_t size,
                                               const plait_onnx_load_options* options,
                                               plait_onnx_model* model);

/// What a graph declares of an input or an output. -1 stands for a dtype, a rank or a size that it
/// leaves free.
typedef struct plait_onnx_value_info {
  uint32_t struct_size;
  plait_dtype dtype;
  const char* name;
  uint64_t name_size;
  int64_t rank;
  int64_t sizes[PLAIT_MAX_RANK];
} plait_onnx_value_info;

PLAIT_C_API plait_status plait_onnx_input_count(plait_onnx_model model, uint64_t* count);
PLAIT_C_API plait_status plait_onnx_output_count(plait_onnx_model model, uint64_t* count);
PLAIT_C_API plait_status plait_onnx_get_input(plait_onnx_model model, uint64_t index,
                                              plait_onnx_value_info* info);
PLAIT_C_API plait_status plait_onnx_get_output(plait_onnx_model model, uint64_t index,
                                               plait_onnx_value_info* info);

typedef struct plait_onnx_run_options {
  uint32_t struct_size;
  /// PLAIT_HAS_SEED
  uint32_t flags;
  plait_cancellation cancellation;
  /// For the random operators. By default each run draws anew.
  uint64_t seed;
} plait_onnx_run_options;

/// The inputs may have any strides and device. The outputs are new row-major tensors on the model's
/// device, in the graph's order.
PLAIT_C_API plait_status plait_onnx_run(plait_onnx_model model, const char* const* names,
                                        const plait_tensor* inputs, uint64_t count,
                                        const plait_onnx_run_options* options,
                                        plait_tensor_map* outputs);

#ifdef __cplusplus
}
#endif

#endif
