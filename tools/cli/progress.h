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

/// Whether a `Progress` has caught a signal.
bool is_interrupted();
void throw_if_interrupted();
/// Goes on as if that signal had not come.
void forget_interrupt(int signal);
/// One whose calls are cancelled once a signal has been caught.
Context interruptible();

/// Follows a long job: it draws one line if standard error is a terminal, and erases it when it is
/// destroyed. While it lives, SIGINT, SIGTERM and SIGHUP are caught.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Throws `Interrupted` once a signal has been caught.
  void update(const io::ConvertProgress& now);
  void update(std::int64_t done, std::int64_t total, std::string_view unit);
  void erase();

  double seconds() const;

 private:
  bool is_due() const { return on_terminal_ && seconds() >= next_draw_; }
  void draw(double done, double total, const std::string& amounts, std::string_view name);
  void show(std::string line);

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool on_terminal_;
  double next_draw_ = 0;
  std::size_t shown_ = 0;  // columns that the line covers
};

}  // namespace plait::cli
