#pragma once

#include <plait/io/convert.h>

#include <chrono>
#include <string>

namespace plait::cli {

/// Thrown in place of dying by a signal, so that unfinished files are removed on the way out.
struct Interrupted {
  const char* name() const;

  int signal;
};

/// Follows a long job: it draws one line if standard error is a terminal, and erases it when it is
/// destroyed. From its creation on, SIGINT, SIGTERM and SIGHUP make `update` throw `Interrupted`.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase(); }

  void update(const io::ConvertProgress& now);
  void erase();

  double seconds() const;

 private:
  void draw(const io::ConvertProgress& now);
  void show(std::string line);

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool on_terminal_;
  double next_draw_ = 0;
  std::size_t shown_ = 0;  // columns that the line covers
};

}  // namespace plait::cli
