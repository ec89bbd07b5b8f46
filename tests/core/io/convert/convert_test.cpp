// What only the library offers. The command's tests cover formats, selections and interruptions.

#include <plait/io/convert.h>
#include <plait/io/safetensors.h>
#include <plait/plait.h>

#include <algorithm>
#include <cmath>

#include "tests/core/io/scratch_files.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

class ConvertCheckpoint : public testing::Test, protected ScratchFiles {
 protected:
  io::ConvertReport convert(const io::ConvertOptions& options) const {
    return io::convert_checkpoint(path("in"), path("out"), options);
  }
};

TEST_F(ConvertCheckpoint, ReportsEachTensorsOverflowsAndErrors) {
  // At the scale 2, 17.5 lies between the codes 8 and 9, and nothing else is rounded.
  io::save_safetensors({{"a", from_values<float>({896, 17.5}).view({1, 2})},
                        {"b", full({1, 3}, 114688)},
                        {"i", ones({2}, {.dtype = kInt32})}},
                       path("in"));
  const io::ConvertReport rounded = convert({.dtype = kFloat16});
  ASSERT_EQ(rounded.converted.size(), 2U);
  EXPECT_EQ(rounded.converted[0].overflows, 0);
  EXPECT_EQ(rounded.converted[1].overflows, 3);

  const io::ConvertReport scaled = convert({.dtype = kFloat8_e4m3fn, .scale = Granularity()});
  ASSERT_EQ(scaled.converted.size(), 2U);
  EXPECT_EQ(scaled.converted[0].max_abs_error, 0.5);
  EXPECT_DOUBLE_EQ(scaled.converted[0].relative_rms_error, 0.5 / std::hypot(896, 17.5));
  EXPECT_DOUBLE_EQ(scaled.relative_rms_error, 0.5 / std::hypot(896, 17.5, 114688 * std::sqrt(3)));
}

TEST_F(ConvertCheckpoint, ProgressRisesToItsTotalThoughATensorIsReadTwice) {
  io::save_safetensors({{"w", ones({1, 1}).expand({1, 600'000})}}, path("in"));
  std::vector<std::int64_t> done;
  const auto record = [&](const io::ConvertProgress& progress) {
    EXPECT_EQ(progress.total_bytes, 2'400'000);
    done.push_back(progress.done_bytes);
  };
  convert({.dtype = kFloat8_e5m2, .scale = Granularity(), .progress = record});
  ASSERT_GT(done.size(), 4U);
  EXPECT_TRUE(std::is_sorted(done.begin(), done.end()));
  EXPECT_EQ(done.back(), 2'400'000);
}

TEST_F(ConvertCheckpoint, ThrowingFromAnyProgressCallCancels) {
  struct Cancelled {};
  io::save_safetensors({{"a", ones({2})}, {"b", ones({2})}}, path("in"));
  write("out", "earlier");
  const auto before = snapshot();
  for (const std::string_view name : {"a", "b", ""}) {
    const auto cancel = [&](const io::ConvertProgress& progress) {
      if (progress.tensor == name) throw Cancelled();
    };
    EXPECT_THROW(convert({.dtype = kBFloat16, .progress = cancel}), Cancelled);
    EXPECT_EQ(snapshot(), before);
  }
}

TEST_F(ConvertCheckpoint, RefusalsAreErrorsWithACode) {
  EXPECT_ERROR(Io, "No such file", convert({}));
  write("in", "<html>");
  EXPECT_ERROR(Parse, "web page", convert({}));
  io::save_safetensors({{"w", full({2, 2}, NAN)}}, path("in"));
  EXPECT_ERROR(InvalidArgument, "floating dtype", convert({.dtype = kQInt8}));
  EXPECT_ERROR(InvalidArgument, "no tensor \"v\"", convert({.tensors = {"v"}}));
  EXPECT_ERROR(InvalidArgument, "NaN", convert({.dtype = kFloat8_e5m2, .scale = Granularity()}));
  EXPECT_ERROR(Unsupported, "per block of [32]",
               convert({.dtype = kFloat8_e5m2, .scale = Granularity::per_block({32})}));
  EXPECT_EQ(listing(), Names{"in"});
}

}  // namespace
}  // namespace plait::test
