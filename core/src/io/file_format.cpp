// Tells formats apart, and names the files that people pass in place of the one they meant.

#include <plait/io/file_format.h>

#include <algorithm>
#include <string_view>

#include "core/src/io/gguf/header.h"
#include "core/src/io/input_file.h"
#include "core/src/io/npy/header.h"
#include "core/src/io/safetensors/format.h"

namespace plait::detail {
namespace {

constexpr std::string_view kOtherEndings[] = {".bin",  ".ckpt", ".h5", ".json", ".npz",
                                              ".onnx", ".pkl",  ".pt", ".pth"};

using namespace std::string_view_literals;

constexpr std::int64_t kSniffedBytes = 256;

struct Signature {
  std::string_view start;
  const char* what;
  const char* remedy;
};

constexpr const char* kSaveFromPython = "load it in Python and save it as safetensors";
constexpr const char* kBeforeGguf = "in one of the GGML formats that came before GGUF";
constexpr const char* kGetGguf = "get the model's GGUF version";
constexpr const char* kUnpack = "unpack it first";
constexpr const char* kRecode = "if it is an index, save it as UTF-8";

constexpr Signature kSignatures[] = {
    {"version https://git-lfs", "a Git LFS pointer", "fetch the real file with git lfs pull"},
    {"<", "a web page (HTML or XML)", "download the file itself: a /resolve/ link, not /blob/"},
    {gguf::kMagic, "a GGUF file", "use load_gguf"},
    {"lmgg", kBeforeGguf, kGetGguf},
    {"tjgg", kBeforeGguf, kGetGguf},
    {"PK\3\4", "a zip archive, as PyTorch's pickled checkpoints and .npz files are",
     "unzip an .npz; load a checkpoint in Python and save it as safetensors"},
    {"\x80\2", "a Python pickle", kSaveFromPython},
    {"\x80\3", "a Python pickle", kSaveFromPython},
    {"\x80\4", "a Python pickle", kSaveFromPython},
    {"\x80\5", "a Python pickle", kSaveFromPython},
    {"\x89HDF", "an HDF5 file", kSaveFromPython},
    {"\x1f\x8b", "compressed with gzip", kUnpack},
    {"\x28\xb5\x2f\xfd", "compressed with zstd", kUnpack},
    {"\xfd\x37zXZ", "compressed with xz", kUnpack},
    {"\x93NUMPY", "a .npy file", "use load_npy"},
    {"\xff\xfe", "UTF-16 text", kRecode},
    {"\xfe\xff", "UTF-16 text", kRecode},
    {"{\0"sv, "UTF-16 text", kRecode},
    {"\0\0\0\0\0\0\0\0"sv, "blank where its header should be",
     "its download may be unfinished, so fetch it again"},
};

/// `text` without the white space that JSON allows at its start.
std::string_view trimmed(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

std::string_view start_of_text(std::string_view bytes) {
  return trimmed(bytes.substr(bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
}

/// The format has no signature, but a length ends in zero bytes and a header starts with a brace.
bool is_safetensors(std::string_view start) {
  if (start.size() < kLengthBytes) return false;
  const std::string_view json = start.substr(kLengthBytes);
  if (json.starts_with("{\"")) return true;
  return start.substr(4, 4) == "\0\0\0\0"sv && (trimmed(json).empty() || trimmed(json)[0] == '{');
}

}  // namespace

io::FileFormat sniff_format(const InputFile& file) {
  const std::string start = file.text(0, kSniffedBytes);
  if (start.starts_with(kNpyMagic)) return io::FileFormat::Npy;
  if (start.starts_with(gguf::kMagic)) return io::FileFormat::Gguf;
  if (start_of_text(start).starts_with('{') && start.find('\0') == std::string::npos) {
    return io::FileFormat::SafetensorsIndex;
  }
  return is_safetensors(start) ? io::FileFormat::Safetensors : io::FileFormat::Other;
}

void refuse_format(const InputFile& file, std::string_view expected) {
  const std::string bytes = file.text(0, kSniffedBytes);
  if (bytes.empty()) file.refuse(ErrorCode::Parse, "is empty; download or save it again");
  const std::string_view start = start_of_text(bytes);
  for (const Signature& signature : kSignatures) {
    if (!start.starts_with(signature.start)) continue;
    file.refuse(ErrorCode::Parse, "is not ", expected, ": it is ", signature.what, "; ",
                signature.remedy);
  }
  if (is_safetensors(bytes)) {
    file.refuse(ErrorCode::Parse, "is not ", expected, ": it is safetensors; use load_safetensors");
  }
  file.refuse(ErrorCode::Parse, "is not ", expected, ": its ", file.size(), " bytes start with ",
              quote(bytes.substr(0, 32)));
}

}  // namespace plait::detail

namespace plait::io {

std::optional<FileFormat> format_from_name(const std::filesystem::path& path) {
  std::string name = path.filename();
  for (char& c : name) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  if (name.ends_with(detail::kShardEnding)) return FileFormat::Safetensors;
  if (name.ends_with(detail::kIndexEnding)) return FileFormat::SafetensorsIndex;
  if (name.ends_with(".npy")) return FileFormat::Npy;
  if (name.ends_with(".gguf")) return FileFormat::Gguf;
  for (const std::string_view ending : detail::kOtherEndings) {
    if (name.ends_with(ending)) return FileFormat::Other;
  }
  return std::nullopt;
}

FileFormat format_from_contents(const std::filesystem::path& path) {
  return detail::load_with_retry([&] {
    const detail::InputFile file(path);
    const FileFormat format = detail::sniff_format(file);
    if (format != FileFormat::Other) return format;
    const std::optional<FileFormat> named = format_from_name(path);
    if (named == FileFormat::Gguf) detail::refuse_format(file, "a GGUF file");
    detail::refuse_format(file,
                          named == FileFormat::Npy ? "a .npy file" : "a safetensors file or index");
  });
}

std::optional<std::filesystem::path> find_weights(const std::filesystem::path& folder) {
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    std::error_code absent;
    if (!folder.empty() && exists(symlink_status(folder / name, absent))) return folder / name;
  }
  return std::nullopt;
}

}  // namespace plait::io
