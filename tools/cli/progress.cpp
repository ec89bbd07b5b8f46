#include "tools/cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <iostream>

#include "tools/cli/text.h"

namespace plait::cli {
namespace {

constexpr double kSecondsPerDraw = 0.1;
constexpr std::size_t kBarColumns = 16;

std::atomic<int> pending_signal;

void handle_interrupts(void (*handler)(int)) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // A signal that the parent ignores, as nohup does, stays ignored.
    if (std::signal(number, handler) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

struct Interrupts final : Cancellation {
  bool is_requested() override { return is_interrupted(); }
};

/// One short of the terminal's width, since writing in the last column wraps on some.
std::size_t usable_columns() {
  winsize size = {};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return (known ? size.ws_col : 80) - 1;
}

}  // namespace

const char* Interrupted::name() const {
  return signal == SIGINT ? "SIGINT" : signal == SIGTERM ? "SIGTERM" : "SIGHUP";
}

bool is_interrupted() { return pending_signal != 0; }

void throw_if_interrupted() {
  if (is_interrupted()) throw Interrupted{pending_signal};
}

void forget_interrupt(int signal) { pending_signal.compare_exchange_strong(signal, 0); }

Context interruptible() {
  static Interrupts interrupts;
  return {.cancellation = &interrupts};
}

Progress::Progress() : on_terminal_(isatty(STDERR_FILENO) == 1) {
  handle_interrupts([](int caught) { pending_signal = caught; });
}

Progress::~Progress() {
  erase();
  handle_interrupts(SIG_DFL);
}

void Progress::erase() {
  if (shown_ == 0) return;
  shown_ += 2;  // the terminal's echo of ^C
  show("");
  std::cerr << '\r';
  shown_ = 0;
}

double Progress::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void Progress::update(const io::ConvertProgress& now) {
  throw_if_interrupted();
  if (!is_due()) return;
  const auto done = static_cast<double>(now.done_bytes);
  const auto total = static_cast<double>(now.total_bytes);
  draw(done, total, format_bytes(done) + " of " + format_bytes(total), now.tensor);
}

void Progress::update(std::int64_t done, std::int64_t total, std::string_view unit) {
  if (!is_due() || done == total) return;
  draw(static_cast<double>(done), static_cast<double>(total),
       (format_count(done) + " of " + format_count(total) + " ").append(unit), "");
}

void Progress::draw(double done, double total, const std::string& amounts, std::string_view name) {
  const double fraction = total > 0 ? done / total : 1;
  std::string line = std::to_string(static_cast<int>(fraction * 100));
  line = std::string(3 - line.size(), ' ') + line + "% [";
  const auto filled = static_cast<std::size_t>(fraction * kBarColumns);
  line.append(filled, '#').append(kBarColumns - filled, '-').append("] ");
  line += amounts;
  if (next_draw_ > 0 && fraction > 0) {
    line += ", " + format_fixed(seconds() * (1 - fraction) / fraction, 0) + " s left";
  }
  line += "  ";
  // In ASCII, so that a byte is a column and the line can be cut anywhere.
  for (const char c : name) line += c >= ' ' && c <= '~' ? c : '?';
  show(std::move(line));
  next_draw_ = seconds() + kSecondsPerDraw;
}

void Progress::show(std::string line) {
  shown_ = std::min(std::max(shown_, line.size()), usable_columns());
  line.resize(shown_, ' ');
  std::cerr << '\r' + line;
}

}  // namespace plait::cli
