#include "command_line.h"

#include <plait/build_info.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <charconv>
#include <iostream>
#include <sstream>
#include <string>

namespace examples {
namespace {

/// Takes a list as it is typed, or as Python prints it: "1,2", "1 2", "[1, 2]".
std::vector<plait::models::TokenId> parse_ids(const std::string& option, std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c == ',' || c == '[' || c == ']'; }, ' ');
  std::istringstream words(text);
  std::vector<plait::models::TokenId> ids;
  for (std::string word; words >> word;) {
    const char* last = word.data() + word.size();
    const auto [end, error] = std::from_chars(word.data(), last, ids.emplace_back());
    if (end != last || error != std::errc()) {
      throw CLI::ValidationError(option, '"' + word + "\" is not a token id; give them as 1,2,3");
    }
  }
  if (ids.empty()) throw CLI::ValidationError(option, "give at least one token id, as in 1,2,3");
  return ids;
}

void add_ids(CLI::App& app, const std::string& name, std::vector<plait::models::TokenId>& ids,
             const std::string& description) {
  const auto parse = [name, &ids](const std::string& text) { ids = parse_ids(name, text); };
  app.add_option_function<std::string>(name, parse, description)->type_name("ID,ID,..");
}

int report(const CLI::App& app, std::string message, int status) {
  std::replace_if(
      message.begin(), message.end(), [](unsigned char c) { return std::iscntrl(c) != 0; }, '?');
  std::cerr << app.get_name() << ": " << message << '\n';
  return status;
}

}  // namespace

int run_program(Program program, int argc, char** argv, void (*run)(const Request&)) {
  const bool generates = program == Program::Generate;
  CLI::App app(generates ? "Continues token ids greedily with a language model."
                         : "Prints a model's embedding of token ids, scaled to length 1.",
               generates ? "plait-generate" : "plait-embed");
  Request request;
  std::string folder;
  std::string device = "cpu";
  app.set_version_flag("--version", std::string(plait::version()));
  app.add_option("folder", folder,
                 generates ? "Holds config.json and model.safetensors; or a .gguf file"
                           : "Holds config.json and model.safetensors")
      ->required();
  add_ids(app, "--ids", request.ids, "The input, from the model's tokenizer");
  app.get_option("--ids")->required();
  app.add_option("--device", device, "cpu, cuda or cuda:N")->capture_default_str();
  if (generates) {
    app.add_option("--max-new-tokens", request.max_new_tokens, "How many ids to print")
        ->check(CLI::Range(0, 1 << 30))
        ->capture_default_str();
    add_ids(app, "--stop-ids", request.stop_ids, "End early, after printing one of these");
    add_ids(app, "--score", request.scored_ids,
            "Continue with these instead, and print the log-probability of each");
    app.add_option_function<std::string>(
        "--precision",
        [&](const std::string& name) { request.precision = plait::parse_precision(name); },
        "exact, or fast, which is the default for quantized weights");
  }
  try {
    app.parse(argc, argv);
    request.folder = folder;
    request.device = plait::parse_device(device);
    run(request);
    return std::cout.flush() ? 0 : report(app, "cannot write to standard output", 1);
  } catch (const CLI::Success& success) {
    return app.exit(success);
  } catch (const CLI::ParseError& error) {
    return report(app, std::string(error.what()) + "; see --help", 2);
  } catch (const std::exception& error) {
    return report(app, error.what(), 1);
  }
}

}  // namespace examples
