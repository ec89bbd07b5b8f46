#pragma once

#include <filesystem>

#include "core/src/io/posix_file.h"

namespace plait::detail {

/// While one lives, no other thread or process holds one for the same folder; the constructor
/// waits. It locks a file of its own, since NFS shares no lock on a folder between machines. Where
/// the file system has no locks, it holds nothing.
class CommitLock {
 public:
  explicit CommitLock(const std::filesystem::path& folder);
  CommitLock(const CommitLock&) = delete;
  CommitLock& operator=(const CommitLock&) = delete;
  ~CommitLock();

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
};

}  // namespace plait::detail
