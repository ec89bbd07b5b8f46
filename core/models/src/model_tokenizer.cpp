#include "model_tokenizer.h"

#include "model_file.h"

namespace plait::models {

ModelTokenizer load_tokenizer(const char* operation, const std::filesystem::path& path,
                              const Checkpoint& checkpoint, const LoadOptions& options) try {
  if (options.ids_only) {
    return Error(ErrorCode::InvalidArgument,
                 "the model was loaded with ids_only, so it takes no text");
  }
  if (checkpoint.gguf() && !checkpoint.settings()["tokenizer.ggml.tokens"]) {
    fail(ErrorCode::Unsupported, operation, quote(path.string()),
         " holds no tokenizer, so the model takes only ids");
  }
  return Tokenizer::load(path);
} catch (const Error& error) {
  const bool has_one =
      checkpoint.gguf() || is_present(path / "tokenizer.json") || is_present(path / "vocab.txt");
  if (has_one && error.code() != ErrorCode::Unsupported) throw;
  return error;
}

}  // namespace plait::models
