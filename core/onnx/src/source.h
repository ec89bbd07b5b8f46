#pragma once

// A model's file, and the tensors that are stored in it or beside it.

#include <plait/io/mapped_file.h>

#include <functional>

#include "proto.h"

namespace plait::onnx {

/// A tensor that has been checked but not yet read, so that one which is packed or never used need
/// not be in memory beside the others.
struct Stored {
  TensorSpec spec;
  std::function<Tensor()> read;
  /// Its 4-bit integers are read as 8-bit ones, which only dequantizing may take for the same.
  bool is_widened = false;
};

class Source {
 public:
  explicit Source(const std::filesystem::path& path);
  explicit Source(Bytes bytes) : bytes_(bytes) {}

  /// Throws if it is something else, and says what.
  ModelProto model() const;

  static bool can_store(std::int64_t type);
  /// For such a type. The result must not outlive this object, though what it reads may.
  Stored store(const TensorProto& tensor);

  /// Those that have been read from.
  std::vector<std::string> external_files() const;
  void release_pages() const;

 private:
  std::function<Tensor()> locate(const TensorProto& tensor, const TensorSpec& spec);
  const io::MappedFile& external_file(std::string_view location);

  std::filesystem::path path_;
  std::optional<io::MappedFile> file_;
  Tensor mapping_;
  Bytes bytes_;
  std::map<std::string_view, io::MappedFile> external_;
};

}  // namespace plait::onnx
