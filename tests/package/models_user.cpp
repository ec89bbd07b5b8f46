// A program of someone else's, on plait::models.
#include <plait/models/tokenizer.h>

#include <fstream>

int main() {
  std::ofstream("tokenizer.json") << R"({"normalizer": {"type": "NFKC"},
    "pre_tokenizer": {"type": "Split", "pattern": {"Regex": "\\s"}, "behavior": "Removed"},
    "model": {"vocab": {"f": 0, "i": 1, "fi": 2}, "merges": ["f i"]}})";
  return plait::models::Tokenizer::load(".").encode("ﬁ f") == std::vector{2, 0} ? 0 : 1;
}
