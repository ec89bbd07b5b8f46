#include "model_file.h"

#include <cerrno>
#include <fstream>

namespace plait::models {

namespace fs = std::filesystem;

void reading(const char* operation, const fs::path& path, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    fail(error.code(), operation, quote(path.string()), ": ", error.what());
  }
}

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::string read_file(const fs::path& path) {
  constexpr std::uintmax_t kMaxSize = 256 << 20;  // the largest tokenizers take 35 MB
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error == std::errc::no_such_file_or_directory && is_present(path)) {
    throw Error(ErrorCode::Io, "it is a link to a missing file; copy the folder with cp -rL");
  }
  if (error) throw Error(ErrorCode::Io, error.message());
  if (size > kMaxSize) unsupported("a file of more than 256 MiB");
  std::string bytes(size, '\0');
  errno = EIO;  // stands if the file has shrunk
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    throw Error(ErrorCode::Io, std::generic_category().message(errno));
  }
  return bytes;
}

}  // namespace plait::models
