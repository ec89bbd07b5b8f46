#include "core/src/io/commit_lock.h"

#include <fcntl.h>
#include <sys/file.h>

namespace plait::detail {

CommitLock::CommitLock(const std::filesystem::path& folder) : path_(folder / ".plait-lock") {
  // The holder removes the file, so by the time that it is locked it may be the wrong one.
  do {
    if (descriptor_.is_open()) flock(descriptor_.get(), LOCK_UN);
    constexpr int kFlags = O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    int number = open(path_.c_str(), O_RDWR | kFlags, 0666);
    // Another user's file. Only NFS needs it writable.
    if (number < 0 && errno == EACCES) number = open(path_.c_str(), O_RDONLY | kFlags, 0666);
    if (number < 0) {
      const std::string why = system_message(errno);
      fail(ErrorCode::Io, "save", quote_path(path_), " cannot be opened: ", why);
    }
    descriptor_ = Descriptor(number);
    while (flock(number, LOCK_EX) != 0) {
      if (errno != EINTR) return;
    }
  } while (!descriptor_.is_at(path_));
}

CommitLock::~CommitLock() {
  unlink(path_.c_str());
  flock(descriptor_.get(), LOCK_UN);  // closing is not enough once a fork has copied the descriptor
}

}  // namespace plait::detail
