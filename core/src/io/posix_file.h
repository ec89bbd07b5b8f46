#pragma once

// What reading and writing share of the system's files.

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

 private:
  int number_;
};

inline std::string system_message(int error) {
  return std::generic_category().message(error) +
         (error == EMFILE ? "; each shard stays open, so raise the limit with ulimit -n" : "");
}

inline std::string quote_path(const std::filesystem::path& path) { return quote(path.native()); }

}  // namespace plait::detail
