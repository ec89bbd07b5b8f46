// plait_fuzz --TARGET CORPUS [LIBFUZZER_OPTION...]: adds the target's seeds to the folder CORPUS,
// and searches from there. Given a file in place of CORPUS, it runs that one input.

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/fuzz/target.h"

namespace {

const plait::test::fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  for (const auto* target : plait::test::fuzz::kTargets) {
    if (*argc > 2 && (*argv)[1] == "--" + std::string(target->name)) chosen = target;
  }
  if (chosen == nullptr) {
    std::fputs("usage: plait_fuzz --TARGET CORPUS [OPTION...]; see tests/fuzz/run\n", stderr);
    std::exit(2);
  }
  const std::filesystem::path corpus = (*argv)[2];
  if (!std::filesystem::is_directory(corpus)) return 0;
  int number = 0;
  for (const std::string& seed : chosen->seeds()) {
    std::ofstream(corpus / ("seed-" + std::to_string(number++)), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  plait::test::fuzz::Choices choices({reinterpret_cast<const char*>(data), size});
  chosen->run(choices);
  return 0;
}
