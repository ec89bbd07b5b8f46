#pragma once

// Runs the built `plait` command in a scratch folder.

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <string>
#include <vector>

#include "tests/core/io/scratch_files.h"

namespace plait::test {

struct Outcome {
  int status = -1;  // the exit status; or minus the signal that ended it
  std::string out;
  std::string err;
};

struct Surroundings {
  int error_stream = -1;  // in place of capturing standard error
  rlim_t max_file_bytes = RLIM_INFINITY;
  const char* input = "/dev/null";  // a file of the folder
  const char* programs = nullptr;   // in place of PATH
};

class Command : public testing::Test, protected ScratchFiles {
 protected:
  using Arguments = std::vector<std::string>;

  pid_t start(Arguments arguments, const Surroundings& surroundings = {}) {
    arguments.insert(arguments.begin(), PLAIT_CLI_PATH);
    if (surroundings.programs != nullptr) {
      arguments.insert(arguments.begin(),
                       {"/usr/bin/env", std::string("PATH=") + surroundings.programs});
    }
    std::vector<char*> argv(arguments.size() + 1);
    for (std::size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();
    const std::string folder = path("");
    out_ = std::tmpfile();
    err_ = std::tmpfile();
    const int out = fileno(out_);
    const int err = surroundings.error_stream >= 0 ? surroundings.error_stream : fileno(err_);
    const pid_t child = fork();
    if (child != 0) return child;
    const rlimit limit = {surroundings.max_file_bytes, surroundings.max_file_bytes};
    setrlimit(RLIMIT_FSIZE, &limit);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, SIG_DFL);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    if (chdir(folder.c_str()) == 0 && dup2(open(surroundings.input, O_RDONLY), STDIN_FILENO) == 0) {
      execv(argv[0], argv.data());
    }
    _exit(127);
  }

  Outcome finish(pid_t child) {
    int status = 0;
    waitpid(child, &status, 0);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), drain(out_), drain(err_)};
  }

  bool has_printed() const { return lseek(fileno(out_), 0, SEEK_CUR) > 0; }

  Outcome run(const Arguments& arguments) { return finish(start(arguments)); }

  /// What a run that succeeds without a warning prints.
  std::string output_of(const Arguments& arguments) {
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.err, "");
    return outcome.out;
  }

  /// The one line that a run prints when it fails, changing no file's existence.
  std::string error_of(const Arguments& arguments, int status = 1) {
    const Names before = listing();
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_EQ(outcome.out, "");
    EXPECT_EQ(std::count(outcome.err.begin(), outcome.err.end(), '\n'), 1) << outcome.err;
    EXPECT_EQ(listing(), before);
    return outcome.err;
  }

 private:
  static std::string drain(std::FILE* file) {
    std::string text;
    std::rewind(file);
    for (int c = 0; (c = std::fgetc(file)) != EOF;) text += static_cast<char>(c);
    std::fclose(file);
    return text;
  }

  std::FILE* out_ = nullptr;
  std::FILE* err_ = nullptr;
};

}  // namespace plait::test
