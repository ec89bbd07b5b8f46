// Every name of the headers that runtimes of other formats are built on.

#include <gtest/gtest.h>
#include <plait/io/mapped_file.h>
#include <plait/nn/codes.h>
#include <plait/nn/convolution.h>
#include <plait/nn/resample.h>
#include <plait/plait.h>

#include "tests/core/io/raw_files.h"
#include "tests/support/expect_error.h"
#include "tests/support/expect_values.h"

namespace plait::test {
namespace {

class LayersApi : public testing::Test, protected ScratchFiles {};

TEST_F(LayersApi, MappedFileStays) {
  const io::MappedFile file(write("f", '<' + bytes_of<float>({1, 2})));
  file.release_pages();
  EXPECT_EQ(file.size(), 9);
  EXPECT_VALUES(file.tensor(1, {kFloat32, 2}), {1, 2});
  EXPECT_ERROR(Parse, "is truncated", file.tensor(2, {kFloat32, 2}));
  EXPECT_ERROR(Parse, "is not a mesh: it is a web page", file.refuse_format("a mesh"));
}

TEST_F(LayersApi, ConvolvingResamplingAndCodesStay) {
  const nn::Filters filters(
      ones({1, 1, 2}),
      nn::FilterOptions{.groups = 1, .stride = 1, .dilation = 1, .may_transform = false},
      Context());
  EXPECT_EQ(filters.sizes(), Dims(1, 1, 2));
  const Tensor out = empty({1, 1, 2});
  nn::convolve(out, ones({1, 1, 2}), filters,
               nn::ConvolveOptions{.padding = 1,
                                   .bias = {},
                                   .activation = nn::Activation::None,
                                   .residual = {},
                                   .activates_last = false,
                                   .ceiling = {}},
               Context());
  EXPECT_VALUES(out, {1, 2});

  nn::Taps taps = {.starts = {0}, .sources = {}, .weights = {}, .takes_largest = false};
  taps.add(1, 3);
  taps.end_output();
  EXPECT_VALUES(nn::resample(out, 2, taps, Context()), {6});

  nn::linear_of_codes(
      out, nn::Codes{.codes = ones({1, 1, 3}, {.dtype = kInt8}), .scale = 2, .zero_point = -1},
      nn::Weight(ones({2, 3})), nn::LinearOptions(), Context());
  EXPECT_VALUES(out, {12, 12});
}

}  // namespace
}  // namespace plait::test
