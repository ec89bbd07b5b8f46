#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace plait::cli {

/// Thrown in place of dying by a signal, so that unfinished files are removed on the way out.
struct Interrupted {
  const char* name() const;

  int signal;
};

/// Follows a long job: it draws one line if standard error is a terminal, and erases it when it is
/// destroyed. From its creation on, SIGINT, SIGTERM and SIGHUP make `advance` throw `Interrupted`.
class Progress {
 public:
  explicit Progress(std::int64_t total_bytes);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// `bytes` more are done, of the tensor `name`.
  void advance(std::int64_t bytes, std::string_view name);

  double seconds() const;

 private:
  void draw(std::string_view name);
  void show(std::string line);

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::int64_t total_;
  std::int64_t done_ = 0;
  bool on_terminal_;
  double next_draw_ = 0;
  std::size_t shown_ = 0;  // columns that the line covers
};

}  // namespace plait::cli
