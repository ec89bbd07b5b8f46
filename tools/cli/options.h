#pragma once

// What the files that declare the command line share. CLI11 is slow to compile, so only they
// include it.

#include <plait/executor.h>

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

namespace plait::cli {

/// The value of an option of `command` that is given at most once.
template <class T = std::string>
std::optional<T> given(const CLI::App& command, const std::string& name) {
  const CLI::Option* const option = command.get_option(name);
  return option->results().empty() ? std::nullopt : std::optional(option->as<T>());
}

inline CLI::Option* add_text(CLI::App* command, const char* name, const char* form,
                             const char* help) {
  return command->add_option(name, CLI::callback_t(), help)->type_name(form);
}

inline void add_device_and_threads(CLI::App* command) {
  add_text(command, "--device", "DEVICE", "cpu (the default), cuda or cuda:N");
  command
      ->add_option_function<int>("--threads", set_num_threads, "How many threads the CPU may use")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
}

/// Adds generate, chat, embed and perplexity, and to `bench` the options for a model.
void add_model_commands(CLI::App& app, CLI::App* bench);
/// For a `bench` that was given --model.
void run_model_bench(const CLI::App& bench);

}  // namespace plait::cli
