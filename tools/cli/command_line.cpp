#include "tools/cli/command_line.h"

#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <iostream>
#include <map>
#include <utility>

#include "tools/cli/commands.h"
#include "tools/cli/onnx_commands.h"
#include "tools/cli/options.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"

namespace plait::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kUsageError = 2;
// As diff(1) has them.
constexpr int kDifferent = 1;
constexpr int kCannotCompare = 2;

struct ExitStatuses {
  int done = 0;
  int failed = kFailure;
};

constexpr const char* kExamples = R"(Examples:
  plait generate HuggingFaceTB/SmolLM2-135M-Instruct "What is the capital of France?"
  plait run model.onnx --input image=x.npy --output y.safetensors
  plait inspect model.safetensors --stats
  plait convert model.safetensors out.safetensors --dtype bfloat16
  plait convert model/ fp8/ --dtype float8_e4m3fn --scale channel --max-shard-size 2GB
  plait diff model/ fp8/
  plait convert model.gguf out.gguf --weights q4_k
  plait explain 'f32[8,3,224,224]' --permute 0,2,3,1
  plait bench 'f32[4096,4096]' --transpose 0,1 --dtype bf16)";

std::optional<ScalarType> given_dtype(const CLI::App& command) {
  const std::optional<std::string> text = given(command, "--dtype");
  return text ? std::optional(parse_scalar_type(*text)) : std::nullopt;
}

std::optional<Granularity> given_scaling(const CLI::App& command) {
  const std::optional<std::string> text = given(command, "--scale");
  if (!text) return std::nullopt;
  return *text == "tensor" ? Granularity::per_tensor() : Granularity::per_channel(0);
}

std::optional<nn::WeightFormat> given_weights(const CLI::App& command) {
  const std::optional<std::string> text = given(command, "--weights");
  return text ? std::optional(io::parse_quantizable_format(*text)) : std::nullopt;
}

std::optional<std::int64_t> given_shard_size(const CLI::App& command) {
  const std::optional<std::string> text = given(command, "--max-shard-size");
  if (!text) return std::nullopt;
  const std::optional<std::int64_t> size = *text == "none" ? INT64_MAX : parse_bytes(*text);
  if (size.value_or(0) > 0) return size;
  throw CLI::ValidationError("--max-shard-size",
                             quote(*text) + " is not a size such as 500MB or 2GiB, or none");
}

std::optional<double> given_tolerance(const CLI::App& command, const char* name) {
  const std::optional<double> value = given<double>(command, name);
  if (!value || (*value >= 0 && std::isfinite(*value))) return value;
  throw CLI::ValidationError(name, "it must be finite, and not negative");
}

void add_inspect(CLI::App& app) {
  CLI::App* command = app.add_subcommand("inspect", "List a file's tensors and metadata");
  add_text(command, "FILE", "",
           "A .safetensors, .gguf, .npy or .onnx file, an index, or a model's folder")
      ->required();
  command->add_flag("--json")->description("Print JSON instead of a table");
  command->add_flag("--stats")->description("Add each tensor's range, mean, NaNs and infinities");
  command->callback([command] {
    const bool with_statistics = command->count("--stats") > 0;
    const std::string path = given(*command, "FILE").value_or("");
#ifdef PLAIT_HAS_ONNX
    if (is_graph(path)) {
      if (with_statistics) throw CLI::ValidationError("--stats", "it does not read ONNX files");
      return inspect_graph(path, command->count("--json") > 0);
    }
#endif
    inspect(path, command->count("--json") > 0, with_statistics);
  });
}

void add_diff(CLI::App& app, ExitStatuses& statuses) {
  CLI::App* command = app.add_subcommand("diff", "Compare the tensors of two checkpoints");
  add_text(command, "A", "", "A .safetensors, .gguf or .npy file, an index, or a model's folder")
      ->required();
  add_text(command, "B", "", "Another, whose errors are measured against A")->required();
  add_text(command, "--atol", "X", "Allow |b - a| up to atol + rtol |a|, and other dtypes");
  add_text(command, "--rtol", "X", "Each is 0 unless given");
  command->add_flag("--json")->description("Print JSON, for every tensor");
  command->callback([command, &statuses] {
    statuses.failed = kCannotCompare;
    const bool are_same = diff(given(*command, "A").value_or(""), given(*command, "B").value_or(""),
                               {given_tolerance(*command, "--atol"),
                                given_tolerance(*command, "--rtol"), command->count("--json") > 0});
    if (!are_same) statuses.done = kDifferent;
  });
}

#ifdef PLAIT_HAS_ONNX
void add_run(CLI::App& app) {
  CLI::App* command = app.add_subcommand("run", "Run an ONNX model on tensors from files");
  add_text(command, "MODEL", "", "An .onnx file")->required();
  add_text(command, "--input", "NAME=FILE", "A .npy file; or a .safetensors alone; may be repeated")
      ->take_all();
  add_text(command, "--output", "FILE",
           "A .safetensors or .npy file; else the outputs are printed");
  add_text(command, "--tensor", "NAME", "Give only this output; may be repeated")->take_all();
  add_text(command, "--seed", "N", "For the graph's random operators");
  command->add_flag("--profile")->description("Print the time of each operator");
  add_device_and_threads(command);
  command->callback([command] {
    run_graph({given(*command, "MODEL").value_or(""), command->get_option("--input")->results(),
               given(*command, "--output"), command->get_option("--tensor")->results(),
               parse_device(given(*command, "--device").value_or("cpu")),
               given<std::uint64_t>(*command, "--seed"), command->count("--profile") > 0});
  });
}
#endif

void add_convert(CLI::App& app) {
  CLI::App* command =
      app.add_subcommand("convert", "Rewrite a file or a model in another dtype, format or shards");
  add_text(command, "IN", "", "A .safetensors, .gguf or .npy file, an index, or a model's folder")
      ->required();
  add_text(command, "OUT", "",
           "Ends in .safetensors, .index.json, .gguf or .npy, or is a folder; may be IN")
      ->required();
  add_text(command, "--dtype", "DTYPE", "For every floating tensor: bfloat16, float16, e4m3fn, ..");
  add_text(command, "--scale", "tensor|channel", "For float8: convert matrices only, with scales")
      ->check(CLI::IsMember({"tensor", "channel"}).description(""));
  add_text(command, "--weights", "FORMAT",
           "For GGUF: quantize matrices to q8_0, q4_0, q4_k or q6_k");
  add_text(command, "--keep", "PATTERN", "Leave tensors like '*embed*' alone; may be repeated")
      ->take_all();
  add_text(command, "--tensor", "NAME", "Write only this tensor; may be repeated")->take_all();
  add_text(command, "--max-shard-size", "SIZE", "For a folder or an index: 2GB, 500MiB, or none");
  command->callback([command] {
    convert(given(*command, "IN").value_or(""), given(*command, "OUT").value_or(""),
            {.dtype = given_dtype(*command),
             .scale = given_scaling(*command),
             .keep = command->get_option("--keep")->results(),
             .tensors = command->get_option("--tensor")->results(),
             .weights = given_weights(*command),
             .max_shard_size = given_shard_size(*command)});
  });
}

constexpr const char* kViewGroup = "Views, applied in the order typed";

/// Returns the SPEC argument.
CLI::Option* add_workload(CLI::App* command) {
  CLI::Option* spec = add_text(command, "SPEC", "", "A contiguous tensor: 'f32[8,3,224,224]'");
  add_text(command, "--dtype", "DTYPE", "Convert to this dtype in the copy");
  for (const ViewOption& option : view_options()) {
    add_text(command, option.name, option.form, option.help)->take_all()->group(kViewGroup);
  }
  return spec;
}

std::optional<Workload> given_workload(const CLI::App& command) {
  const std::optional<std::string> spec = given(command, "SPEC");
  Workload workload = {.dtype = given_dtype(command)};
  std::map<const CLI::Option*, std::size_t> used;
  for (const CLI::Option* option : command.parse_order()) {
    if (option->get_group() != kViewGroup) continue;
    workload.steps.push_back({option->get_name(), option->results().at(used[option]++)});
  }
  if (!spec && !workload.dtype && workload.steps.empty()) return std::nullopt;
  if (!spec) throw CLI::RequiredError("SPEC");
  workload.source = parse_tensor_spec(*spec);
  return workload;
}

void add_explain(CLI::App& app) {
  CLI::App* command =
      app.add_subcommand("explain", "Show a view's strides, contiguity, overlap and copy plan");
  add_workload(command)->required();
  command->callback([command] { explain(given_workload(*command).value_or(Workload{})); });
}

void add_bench(CLI::App& app) {
  CLI::App* command = app.add_subcommand("bench", "Time copies beside memcpy, or a language model");
  add_device_and_threads(command);
  add_workload(command);
#ifdef PLAIT_HAS_MODELS
  add_model_commands(app, command);
#endif
  command->callback([command] {
#ifdef PLAIT_HAS_MODELS
    if (command->count("--model") > 0) return run_model_bench(*command);
#endif
    bench(given_workload(*command), parse_device(given(*command, "--device").value_or("cpu")));
  });
}

void prepare_process() {
  // Past `ulimit -f`, a write should fail with a message instead of killing the process.
  std::signal(SIGXFSZ, SIG_IGN);
  // Each shard stays open, on both sides, and the usual soft limit is only 1024 files.
  rlimit files = {};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

std::string describe_misuse(CLI::App& app, const CLI::ParseError& error) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const std::vector<std::string> unread = app.remaining();
  if (!chosen.empty() && unread.empty()) {
    return std::string(error.what()) + "; see plait " + chosen[0]->get_name() + " --help";
  }
  if (unread.empty() || unread[0].starts_with('-')) {
    return std::string(error.what()) + "; see plait --help";
  }
  std::string message = quote(unread[0]) + " is not a command; use one of";
  const char* separator = " ";
  for (const CLI::App* command : app.get_subcommands({})) {
    message.append(std::exchange(separator, ", ")).append(command->get_name());
  }
  return message + ", or see plait --help";
}

void parse_and_run(CLI::App& app, int argc, char** argv) try {
  app.parse(argc, argv);
} catch (const Error& error) {
  if (error.code() == ErrorCode::Cancelled) throw_if_interrupted();
  throw;
}

int run(int argc, char** argv, ExitStatuses& statuses) {
  CLI::App app("Runs models, inspects and converts tensor files, and explains and times copies.",
               "plait");
  app.footer(kExamples);
  app.set_version_flag("--version", "plait " + version());
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(40);
  app.add_subcommand("info", "Show the version, SIMD target, threads and devices")->callback(info);
  add_inspect(app);
  add_convert(app);
  add_diff(app, statuses);
  add_explain(app);
  add_bench(app);
#ifdef PLAIT_HAS_ONNX
  add_run(app);
#endif
  for (CLI::App* command : app.get_subcommands({})) command->footer("");
  try {
    parse_and_run(app, argc, argv);
  } catch (const CLI::Success& request) {  // --help and --version
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    print_message(describe_misuse(app, error));
    return kUsageError;
  } catch (const Interrupted& interrupt) {
    const std::string name = app.get_subcommands()[0]->get_name();
    print_message(name + ": interrupted by " + interrupt.name() +
                  (name == "convert" ? "; no file was written or changed" : ""));
    // Dying by the signal, unlike any exit status, also stops a shell loop round the command.
    std::signal(interrupt.signal, SIG_DFL);
    std::raise(interrupt.signal);
    return kFailure;
  }
  if (app.get_subcommands().empty()) {
    bench(std::nullopt, Device::cpu());
    std::cout
        << "\nplait --help shows how to inspect and convert files and time your own shapes.\n";
  }
  return statuses.done;
}

}  // namespace

int run_command_line(int argc, char** argv) {
  ExitStatuses statuses;
  try {
    prepare_process();
    const int status = run(argc, argv, statuses);
    if (std::cout.flush()) return status;
    print_message("cannot write to standard output");
  } catch (const std::bad_alloc&) {
    print_message("out of memory");
  } catch (const std::exception& error) {
    print_message(error.what());
  }
  return statuses.failed;
}

}  // namespace plait::cli
