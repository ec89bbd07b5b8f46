#include <plait/factories.h>
#include <plait/io/file_format.h>
#include <plait/io/npy.h>
#include <plait/message.h>
#include <plait/models/embedder.h>

#include <algorithm>
#include <charconv>
#include <iostream>

#include "tools/cli/model_commands.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"

namespace plait::cli {
namespace {

// Enough to keep every thread busy, and few enough for the progress to move.
constexpr std::int64_t kTextsAtOnce = 512;

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

/// Each number in the fewest digits that give it back.
void print_rows(const Tensor& vectors) {
  std::string text;
  std::int64_t count = 0;
  for (const float value : vectors.to_vector<float>()) {
    char digits[32];
    text.append(digits, std::to_chars(digits, std::end(digits), value).ptr);
    text += ++count % vectors.size(1) == 0 ? '\n' : ',';
  }
  std::cout << text << std::flush;
}

}  // namespace

void embed(const ModelChoice& choice, const std::string& file,
           const std::optional<std::string>& prompt_name,
           const std::optional<std::string>& output) {
  if (output && io::format_from_name(*output) != io::FileFormat::Npy) {
    throw std::runtime_error("--output " + cli::quote(*output) + " must end in .npy");
  }
  if (output && !std::filesystem::is_directory(std::filesystem::absolute(*output).parent_path())) {
    throw std::runtime_error("--output " + cli::quote(*output) +
                             " is in no folder; create that first");
  }
  const auto model = models::Embedder::load(locate_model(choice.name), choice.options);
  const std::string text = read_text(file);
  const std::vector<std::string_view> lines = lines_of(text);
  const std::int64_t total = std::ssize(lines);
  const Tensor all = empty({output ? total : 0, model.dimension()});
  Progress progress;
  for (std::int64_t done = 0; done < total && std::cout; done += kTextsAtOnce) {
    progress.update(done, total, "texts");
    const std::vector part(lines.begin() + done,
                           lines.begin() + std::min(done + kTextsAtOnce, total));
    const Tensor vectors = model.embed(part, {.prompt_name = prompt_name}, interruptible());
    progress.erase();
    output ? void(all.narrow(0, done, vectors.size(0)).copy_(vectors)) : print_rows(vectors);
  }
  throw_if_interrupted();
  if (output) io::save_npy(all, *output);
  std::cerr << format_count(total, "text") << ", "
            << format_fixed(static_cast<double>(total) / progress.seconds(), 1) << " texts/s\n";
}

}  // namespace plait::cli
