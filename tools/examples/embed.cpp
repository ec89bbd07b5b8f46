// plait-embed

#include <plait/models/embedder.h>

#include <iostream>
#include <limits>
#include <utility>

#include "command_line.h"

namespace examples {
namespace {

void print_embedding(const Request& request) {
  const auto model =
      plait::models::Embedder::load(request.folder, {.device = request.device, .ids_only = true});
  std::cout.precision(std::numeric_limits<float>::max_digits10);
  const char* separator = "";
  for (const float value : model.embed_ids({request.ids}, {.normalize = true}).to_vector<float>()) {
    std::cout << std::exchange(separator, ",") << value;
  }
  std::cout << '\n';
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::run_program(examples::Program::Embed, argc, argv, examples::print_embedding);
}
