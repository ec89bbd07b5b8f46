// The command line of the subcommands that run a model.

#include <unistd.h>

#include "tools/cli/model_commands.h"
#include "tools/cli/options.h"

namespace plait::cli {
namespace {

constexpr const char* kModelHelp = "A Hugging Face folder, a .gguf file, or a name on the hub";

void add_count(CLI::App* command, const char* name, int least, const char* help,
               int most = 1 << 30) {
  add_text(command, name, "N", help)->check(CLI::Range(least, most).description(""));
}

void add_formats(CLI::App* command) {
  add_text(command, "--weights", "FORMAT", "Quantize while loading: q8_0, q4_0, q4_k or q6_k");
  add_text(command, "--precision", "exact|fast", "fast by default for quantized weights");
}

CLI::App* add_command(CLI::App& app, const char* name, const char* help) {
  CLI::App* command = app.add_subcommand(name, help);
  add_text(command, "MODEL", "", kModelHelp)->required();
  add_device_and_threads(command);
  add_formats(command);
  return command;
}

ModelChoice given_model(const CLI::App& command, const char* option = "MODEL") {
  ModelChoice choice = {given(command, option).value_or(""),
                        {parse_device(given(command, "--device").value_or("cpu")),
                         given(command, "--weights").value_or("")}};
  if (const auto name = given(command, "--precision"))
    choice.options.precision = parse_precision(*name);
  return choice;
}

void add_sampling(CLI::App* command) {
  add_text(command, "--system", "TEXT", "The system message");
  add_count(command, "--max-new-tokens", 0, "The longest reply");
  add_text(command, "--temperature", "T", "0, the default, takes the likeliest token");
  add_count(command, "--top-k", 0, "Draw from the N likeliest tokens");
  add_text(command, "--top-p", "P", "Draw from the likeliest, which hold this share");
  add_text(command, "--min-p", "P", "Draw from those at least P times as likely as the first");
  add_text(command, "--repetition-penalty", "R",
           "Above 1, makes tokens that are there less likely");
  add_text(command, "--presence-penalty", "P", "Taken from the logit of a token that was chosen");
  add_text(command, "--frequency-penalty", "P", "The same, for each time that it was");
  add_text(command, "--seed", "N", "Makes the draws repeat");
  add_text(command, "--stop", "TEXT", "End before this text; may be repeated")->take_all();
}

GenerateRequest given_sampling(const CLI::App& command) {
  const auto number = [&](const char* name) { return given<double>(command, name); };
  return {{.max_new_tokens = given<std::int64_t>(command, "--max-new-tokens"),
           .temperature = number("--temperature").value_or(0),
           .top_k = given<std::int64_t>(command, "--top-k"),
           .top_p = number("--top-p"),
           .min_p = number("--min-p"),
           .repetition_penalty = number("--repetition-penalty"),
           .presence_penalty = number("--presence-penalty").value_or(0),
           .frequency_penalty = number("--frequency-penalty").value_or(0),
           .seed = given<std::uint64_t>(command, "--seed"),
           .stop = command.get_option("--stop")->results()},
          given(command, "--system")};
}

std::string given_prompt(const CLI::App& command) {
  const std::optional<std::string> text = given(command, "TEXT");
  if (text && text != "-") return *text;
  if (!text && command.count("--file") == 0 && isatty(STDIN_FILENO) == 1) {
    throw CLI::RequiredError("TEXT");
  }
  std::string read = read_text(given(command, "--file").value_or("-"));
  if (read.ends_with('\n')) read.pop_back();
  return read;
}

void add_generate(CLI::App& app) {
  CLI::App* command = add_command(app, "generate", "Answer a prompt, or continue a text");
  CLI::Option* text = add_text(command, "TEXT", "", "The prompt; standard input if it is left out");
  add_text(command, "--file", "FILE", "Read the prompt from this file")->excludes(text);
  add_sampling(command);
  command->add_flag("--raw")
      ->description("Leave out the model's chat template")
      ->excludes("--system");
  command->add_flag("--echo")->description("With no chat template, print the prompt first");
  command->add_flag("--json")->description("Print the text, its ids and their log-probabilities");
  command->callback([command] {
    GenerateRequest request = given_sampling(*command);
    request.is_raw = command->count("--raw") > 0;
    request.echoes = command->count("--echo") > 0;
    request.as_json = command->count("--json") > 0;
    generate(given_model(*command), given_prompt(*command), request);
  });
}

void add_chat(CLI::App& app) {
  CLI::App* command = add_command(app, "chat", "Talk with a model, a line for each turn");
  add_sampling(command);
  command->callback([command] { chat(given_model(*command), given_sampling(*command)); });
}

void add_embed(CLI::App& app) {
  CLI::App* command = add_command(app, "embed", "Print a vector for each line of a text");
  add_text(command, "FILE", "", "The texts; standard input if it is left out");
  add_text(command, "--prompt-name", "NAME", "One of the model's prompts, such as query");
  add_text(command, "--output", "FILE.npy", "Save the vectors instead");
  command->callback([command] {
    embed(given_model(*command), given(*command, "FILE").value_or("-"),
          given(*command, "--prompt-name"), given(*command, "--output"));
  });
}

void add_perplexity(CLI::App& app) {
  CLI::App* command = add_command(app, "perplexity", "Measure how well a model predicts a text");
  add_text(command, "FILE", "", "The text, or - for standard input")->required();
  add_count(command, "--window", 2, "Cut it into runs of N tokens; the context, up to 2048");
  add_count(command, "--unscored", 0, "Leave out N more tokens after the first of each");
  add_count(command, "--windows", 1, "Score only the first N");
  command->add_flag("--json")->description("Print JSON");
  command->callback([command] {
    perplexity(given_model(*command), given(*command, "FILE").value_or("-"),
               {given<std::int64_t>(*command, "--window"),
                given<std::int64_t>(*command, "--unscored").value_or(0),
                given<std::int64_t>(*command, "--windows").value_or(INT64_MAX),
                command->count("--json") > 0});
  });
}

}  // namespace

void add_model_commands(CLI::App& app, CLI::App* bench) {
  add_generate(app);
  add_chat(app);
  add_embed(app);
  add_perplexity(app);

  const std::vector<CLI::Option*> for_copies = bench->get_options();
  CLI::Option* model = add_text(bench, "--model", "MODEL", kModelHelp)->excludes("SPEC", "--dtype");
  add_formats(bench);
  add_count(bench, "--prompt-tokens", 0, "The length of the prompt; 512");
  add_count(bench, "--new-tokens", 0, "How many to decode after it; 128");
  add_count(bench, "--batch", 1, "How many sequences at once, up to 32; 1", 32);
  add_count(bench, "--rounds", 1, "Print the median of so many; 3");
  bench->add_flag("--json")->description("Print JSON");
  for (CLI::Option* option : bench->get_options()) {
    if (std::ranges::count(for_copies, option) > 0) continue;
    option->group("A language model");
    if (option != model) option->needs(model);
  }
}

void run_model_bench(const CLI::App& bench) {
  ModelBenchRequest request = {.as_json = bench.count("--json") > 0};
  for (const auto& [name, count] :
       {std::pair("--prompt-tokens", &request.prompt_tokens),
        std::pair("--new-tokens", &request.new_tokens), std::pair("--batch", &request.batch),
        std::pair("--rounds", &request.rounds)}) {
    *count = given<std::int64_t>(bench, name).value_or(*count);
  }
  bench_model(given_model(bench, "--model"), request);
}

}  // namespace plait::cli
