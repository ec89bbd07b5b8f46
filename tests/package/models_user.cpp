// A program of someone else's, on plait::models. It leaves its model for the other programs.
#include <plait/models/chat.h>

#include <iostream>

#include "tests/core/models/scripted_model.h"

int main() {
  std::ofstream("tokenizer.json") << R"({"normalizer": {"type": "NFKC"},
    "pre_tokenizer": {"type": "Split", "pattern": {"Regex": "\\s"}, "behavior": "Removed"},
    "model": {"vocab": {"f": 0, "i": 1, "fi": 2}, "merges": ["f i"]}})";
  if (plait::models::Tokenizer::load(".").encode("ﬁ f") != std::vector{2, 0}) return 1;

  plait::test::save_scripted_model("model");
  plait::models::Chat chat(plait::models::LanguageModel::load("model"));
  std::cout << chat.send("Count on from one") << '\n';
}
