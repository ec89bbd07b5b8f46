#pragma once

// What reading and writing share of the system's files.

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include "core/src/base/message.h"

namespace plait::detail {

/// Owns a file descriptor, or holds -1.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) noexcept : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  bool is_open() const noexcept { return number_ >= 0; }
  int get() const noexcept { return number_; }

  /// Whether `path` leads to this very file.
  bool is_at(const std::filesystem::path& path) const noexcept {
    struct stat own = {};
    struct stat named = {};
    return fstat(number_, &own) == 0 && stat(path.c_str(), &named) == 0 &&
           own.st_dev == named.st_dev && own.st_ino == named.st_ino;
  }

 private:
  int number_;
};

inline std::string system_message(int error) {
  return std::generic_category().message(error) +
         (error == EMFILE ? "; each shard stays open, so raise the limit with ulimit -n" : "");
}

inline std::string quote_path(const std::filesystem::path& path) { return quote(path.native()); }

}  // namespace plait::detail
