// The released names of <plait/models/convert.h>.

#include <plait/models/convert.h>
#include <plait/models/language_model.h>

#include "tests/core/io/scratch_files.h"
#include "tests/core/models/tiny_decoder.h"

namespace {

using namespace plait;  // from outside the namespace, as users do

class ApiConvertModel : public testing::Test, protected test::ScratchFiles {};

TEST_F(ApiConvertModel, KeepsItsNames) {
  test::TinyDecoder tiny(test::Architecture::Llama, kBFloat16);
  tiny.save(path(""));
  const models::ConvertedModel result =
      models::convert_to_gguf(path(""), path("m.gguf"), {.dtype = kFloat32});
  EXPECT_GT(result.report.output_bytes, result.report.input_bytes);
  EXPECT_EQ(result.shortened_context, std::nullopt);
  EXPECT_TRUE(test::is_close(models::LanguageModel::load(path("m.gguf")).logits({3, 1, 4}),
                             tiny.forward({3, 1, 4}), 1e-4));
}

TEST_F(ApiConvertModel, CancellingLeavesNoFile) {
  test::TinyDecoder(test::Architecture::Gpt2, kFloat32).save(path(""));
  const auto cancel = [](const io::ConvertProgress& now) {
    if (now.done_bytes > now.total_bytes / 2) throw std::range_error("stop");
  };
  EXPECT_THROW(models::convert_to_gguf(path(""), path("m.gguf"), {.progress = cancel}),
               std::range_error);
  EXPECT_FALSE(std::filesystem::exists(path("m.gguf")));
}

TEST_F(ApiConvertModel, WritesAFolder) {
  test::TinyDecoder tiny(test::Architecture::Llama, kBFloat16);
  write("in/pytorch_model.bin", "");
  tiny.save(path("in"));
  const models::ConvertedFolder result =
      models::convert_folder(path("in"), path("out"), {.dtype = kFloat32});
  EXPECT_EQ(result.report.output_bytes, 2 * result.report.input_bytes);
  EXPECT_EQ(result.left_out, std::vector<std::filesystem::path>{"pytorch_model.bin"});
  EXPECT_TRUE(test::is_close(models::LanguageModel::load(path("out")).logits({3, 1, 4}),
                             tiny.forward({3, 1, 4}), 1e-4));
}

}  // namespace
