#pragma once

#include <filesystem>
#include <functional>
#include <istream>
#include <memory>
#include <vector>

#include "convert/folder_contents.h"

namespace plait::models {

/// A model's folder that is written under a hidden name. A new one then appears in one step. One
/// that exists may be a mount or somebody's working folder, so it stays, and the files move into it
/// in an order in which it never loads as a mixture.
class OutputFolder {
 public:
  /// First finishes, or clears away, what a killed process left.
  explicit OutputFolder(const std::filesystem::path& path);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  /// Throws if a process was killed while it moved files into `folder`.
  static void check_settled(const std::filesystem::path& folder);
  /// Throws if these files would replace what is no model's, or be mixed with another model's.
  void check_takes(const FolderContents& contents) const;

  /// Where to write.
  const std::filesystem::path& staging() const { return staging_; }
  /// Tells `advance` the size of each chunk.
  void write(const std::filesystem::path& name, std::istream& bytes,
             const std::function<void(std::int64_t)>& advance) const;
  void commit();

 private:
  class Descriptor;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... why) const;
  void check_is_outside_caches() const;
  void lock(const std::filesystem::path& folder);
  void check_replaceable(const std::filesystem::path& name) const;
  void move_in() const;

  std::filesystem::path given_;
  std::filesystem::path path_;  // absolute, with links followed
  bool is_new_;
  std::filesystem::path staging_;
  std::unique_ptr<Descriptor> lock_;
};

}  // namespace plait::models
