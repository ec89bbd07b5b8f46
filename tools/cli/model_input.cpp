// Where a model and a text come from.

#include <plait/message.h>
#include <plait/utf8.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <vector>

#include "tools/cli/model_commands.h"
#include "tools/cli/text.h"

namespace plait::cli {
namespace {

namespace fs = std::filesystem;

// A model's settings, tokenizer and weights, but none of their copies in other formats.
constexpr const char* kPatterns[] = {"*.json", "*.jinja", "*vocab.txt", "model*.safetensors",
                                     "[0-9]*/model.safetensors"};

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

[[noreturn]] void throw_errno(const std::string& what, int error = errno) {
  throw std::system_error(error, std::generic_category(), what);
}

std::string read_all(std::FILE* file, const std::string& name) {
  constexpr std::size_t kLargest = std::size_t{1} << 30;
  std::string text;
  char buffer[1 << 16];
  while (const std::size_t count = std::fread(buffer, 1, sizeof buffer, file)) {
    if (text.append(buffer, count).size() > kLargest) {
      throw std::runtime_error(name + " has more than 1 GiB of text; split it");
    }
  }
  if (std::ferror(file) != 0) throw_errno("cannot read " + name);
  return text;
}

/// `name`, `owner/name` or `owner/name/file.gguf`, where the first part is no folder here.
bool is_hub_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '/';
  };
  const auto slashes = std::ranges::count(name, '/');
  std::error_code ignored;
  return !name.empty() && std::isalnum(static_cast<unsigned char>(name[0])) != 0 &&
         std::ranges::all_of(name, is_plain) && !name.ends_with('/') &&
         (name.ends_with(".gguf") ? slashes >= 2 : slashes <= 1) &&
         !fs::exists(fs::symlink_status(name.substr(0, name.find('/')), ignored));
}

/// Its standard output. Its progress and its errors go to ours.
std::optional<std::string> output_of(std::vector<std::string> words, const std::string& missing) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const File output(std::tmpfile(), std::fclose);
  if (!output) throw_errno("cannot make a temporary file");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(output.get()), STDOUT_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error == ENOENT) throw std::runtime_error(missing);
  if (error != 0) throw_errno("cannot run " + words[0], error);
  int status = 1;
  waitpid(child, &status, 0);
  if (status != 0) return {};
  std::rewind(output.get());
  return read_all(output.get(), "the output of " + words[0]);
}

}  // namespace

fs::path locate_model(const std::string& name) {
  if (!is_hub_name(name)) {
    std::error_code ignored;
    if (fs::exists(fs::symlink_status(name, ignored))) return name;
    throw std::runtime_error("there is no folder " + name +
                             "; name a model's folder, a .gguf file, or a model such as "
                             "HuggingFaceTB/SmolLM2-135M-Instruct");
  }
  const std::size_t end = name.find('/', name.find('/') + 1);
  std::vector<std::string> command = {"hf", "download", name.substr(0, end)};
  if (name.ends_with(".gguf")) {
    command.push_back(name.substr(end + 1));
  } else {
    // As file names, since hf before 1.0 keeps only the last --include.
    command.insert(command.end(), std::begin(kPatterns), std::end(kPatterns));
  }
  if (isatty(STDERR_FILENO) == 0) command.emplace_back("--quiet");
  const std::optional<std::string> printed =
      output_of(command, "there is no folder " + name +
                             ", and fetching it from Hugging Face needs the hf "
                             "command; run: pip install huggingface_hub");
  if (!printed || printed->find('/') == std::string::npos) {
    throw std::runtime_error(name +
                             " is neither a folder nor a model that hf could fetch; check "
                             "the name, or for a private or gated model run: hf auth login");
  }
  const std::string line = printed->substr(printed->find('/'));
  fs::path path = line.substr(0, line.find('\n'));
  if (name.ends_with(".gguf") || fs::exists(path / "config.json") ||
      fs::exists(path / "modules.json"))
    return path;
  throw std::runtime_error(name + " has no config.json; if it holds GGUF files, name one, as " +
                           name + "/FILE.gguf");
}

std::string read_text(const std::string& path) {
  const File file(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file && path != "-") throw_errno("cannot read " + quote(path));
  const std::string name = file ? quote(path) : "standard input";
  std::string text = read_all(file ? file.get() : stdin, name);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw std::runtime_error(name + " is UTF-16; save it as UTF-8");
  }
  if (const std::size_t good = find_utf8_fault(text).at; good < text.size()) {
    const auto line = 1 + std::ranges::count(std::string_view(text).substr(0, good), '\n');
    throw std::runtime_error(
        join_text(name, " is not UTF-8, in line ", line, "; save it as UTF-8"));
  }
  std::size_t kept = 0;
  for (std::size_t at = text.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at];
  }
  text.resize(kept);
  return text;
}

}  // namespace plait::cli
