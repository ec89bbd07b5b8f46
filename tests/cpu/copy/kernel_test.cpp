// The CPU's kernels on every instruction set that the machine has, and on each path through them.

#include <gtest/gtest.h>
#include <plait/plait.h>
#include <sys/mman.h>

#include <cfenv>
#include <cmath>
#include <cstring>

#include "cpu/runtime/tuning.h"
#include "tests/support/device_test.h"
#include "tests/support/view_check.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace plait::test {
namespace {

constexpr Device kCpu = Device::cpu();
constexpr ScalarType kOnePerWidth[] = {kUInt8, kBFloat16, kFloat32, kInt64, kComplex128};

/// Runs `check` with each target in turn as the best, first with cached stores and then streaming.
template <class Check>
void on_every_path(const Check& check) {
  const std::int64_t usual_traffic = cpu::streaming_traffic;
  for (const std::int64_t traffic : {usual_traffic, std::int64_t{0}}) {
    SCOPED_TRACE(traffic == 0 ? "streaming" : "cached");
    cpu::streaming_traffic = traffic;
    on_every_simd_target(check);
  }
  cpu::streaming_traffic = usual_traffic;
}

TEST(DescribeCopy, NamesTheEngineThatRuns) {
  const auto engine = [](const Tensor& src) {
    const std::string text = describe_copy(empty(src.sizes()), src);
    EXPECT_EQ(text.find("tile") != std::string::npos, text.ends_with("tiled"));
    return text.substr(text.rfind("cpu engine: ") + 12, 6);
  };
  EXPECT_EQ(engine(empty({100})), "one me");
  EXPECT_EQ(engine(empty({1 << 20})), "linear");
  EXPECT_EQ(engine(empty({10, 10}).transpose(0, 1)), "linear");
  EXPECT_EQ(engine(empty({100, 100}).transpose(0, 1)), "tiled");
  EXPECT_EQ(engine(empty({50, 60, 8}).transpose(0, 1)), "tiled");
}

TEST(EveryTarget, GivesTheListedCasts) {
  const std::vector<CastCases> rows = listed_casts();
  on_every_path([&] {
    for (const auto& [from, to, inputs, results] : rows) {
      EXPECT_EQ(check_conversion(kCpu, from, inputs, to, results), "");
    }
  });
}

TEST(EveryTarget, ConvertsAllNarrowInputsAndTellingWideOnes) {
  for (const ScalarType from : kScalarTypes) {
    const Bytes inputs = telling_inputs(from);
    for (const ScalarType to : kScalarTypes) {
      if (from == to || !can_convert(from, to)) continue;
      const Bytes expected = reference_convert(from, inputs, to);
      on_every_path([&] { EXPECT_EQ(check_conversion(kCpu, from, inputs, to, expected), ""); });
    }
  }
}

TEST(EveryTarget, CopiesAndFillsRandomViews) {
  Random random(11);
  on_every_path([&] {
    for (int i = 0; i < 500; ++i) {
      const ScalarType to = kOnePerWidth[i % 5];
      const ScalarType from = i % 3 == 0 ? kOnePerWidth[pick(random, 0, 4)] : to;
      const Dims sizes = random_sizes(random, 6, i % 25 < 2 ? 200'000 : 8000);
      const View dst = random_view(random, to, sizes, false);
      ASSERT_EQ(check_copy(kCpu, dst, random_view(random, from, sizes, true)), "");
      ASSERT_EQ(check_fill(kCpu, dst), "");
    }
  });
}

TEST(EveryTarget, TransposesAcrossSeveralTiles) {
  on_every_path([] {
    for (const ScalarType dtype : kOnePerWidth) {
      const std::int64_t line = 64 / element_size(dtype);
      const Dims shapes[] = {{16 * line, 16 * line / (line > 16 ? 4 : 1)},
                             {13 * line + 5, 9 * line + 3},
                             {40, 16 * line},
                             {45, 17 * line},
                             {3, 9001},
                             {9001, 3},
                             {7, 3001},
                             {3001, 7}};
      for (const Dims& shape : shapes) {
        const View src = dense_view(dtype, shape, {1, 0});
        ASSERT_EQ(check_copy(kCpu, dense_view(dtype, src.sizes, {}, shape[0] % 3), src), "");
      }
    }
  });
}

// Long enough for several strips to join their runs, with edges on both sides.
TEST(EveryTarget, TransposesLongRunsThatStartAnywhereInALine) {
  on_every_path([] {
    for (const ScalarType dtype : kOnePerWidth) {
      const std::int64_t line = 64 / element_size(dtype);
      for (const std::int64_t rows : {72 * line, 65 * line + 1, 73 * line - 3}) {
        const View src =
            dense_view(dtype, {rows, 3 * std::max<std::int64_t>(line, 16) + 5}, {1, 0}, rows % 2);
        ASSERT_EQ(check_copy(kCpu, dense_view(dtype, src.sizes), src), "");
      }
    }
  });
}

TEST(EveryTarget, PermutesDenseTensorsOfSeveralTiles) {
  Random random(13);
  on_every_path([&] {
    for (int i = 0; i < 30; ++i) {
      const ScalarType from = kOnePerWidth[i % 5];
      const ScalarType to = i % 3 == 0 ? kOnePerWidth[pick(random, 0, 4)] : from;
      Dims sizes;
      Dims order;
      const std::int64_t bytes = 150'000 / std::max(element_size(from), element_size(to));
      for (std::int64_t left = bytes; left > 1 && sizes.size() < 6; left /= sizes.back()) {
        sizes.push_back(std::min(
            i % 4 == 0 ? std::int64_t{2} << pick(random, 0, 6) : pick(random, 2, 90), left));
        order.push_back(std::ssize(order));
        std::swap(order[order.size() - 1], order[pick(random, 0, std::ssize(order) - 1)]);
      }
      const View src = dense_view(from, sizes, order);
      ASSERT_EQ(check_copy(kCpu, dense_view(to, src.sizes, {}, i % 2), src), "");
    }
  });
}

TEST(EveryTarget, TransposesRowsThatShareTheirPlaceInTheCaches) {
  on_every_path([] {
    for (const ScalarType dtype : {kUInt8, kFloat32}) {
      const std::int64_t pitch = (32 << 10) * (dtype == kUInt8 ? 1 : 4) / element_size(dtype);
      const View src{dtype, {2045, 35}, {1, pitch}, 1};
      ASSERT_EQ(check_copy(kCpu, dense_view(dtype, src.sizes), src), "");
    }
  });
}

TEST(EveryTarget, ConvertsAsItTransposesAcrossSeveralTiles) {
  const std::pair<ScalarType, ScalarType> pairs[] = {
      {kFloat32, kBFloat16}, {kBFloat16, kFloat8_e4m3fn}, {kComplex128, kUInt8},
      {kUInt8, kFloat32},    {kFloat32, kInt32},          {kFloat16, kComplex64}};
  on_every_path([&] {
    for (const auto& [from, to] : pairs) {
      for (const Dims& shape : {Dims{811, 37}, Dims{67, 1027}, Dims{3001, 3}}) {
        const View src = dense_view(from, shape, {1, 0}, 1);
        ASSERT_EQ(check_copy(kCpu, dense_view(to, src.sizes, {}, 3), src), "");
      }
    }
    const View src = dense_view(kFloat32, {791, 131}, {1, 0});
    ASSERT_EQ(check_copy(kCpu, dense_view(kUInt8, src.sizes, {}, 5), src), "");
    ASSERT_EQ(check_copy(kCpu, {kFloat16, src.sizes, {2 * 791, 2}}, src), "");
  });
}

TEST(EveryTarget, PacksRowsThatMeetAnywhereInALine) {
  on_every_path([] {
    for (const std::int64_t length : {127, 128, 129, 191, 192, 1000}) {
      const View src{kUInt8, {67, length}, {length + 9, 1}};
      ASSERT_EQ(check_copy(kCpu, dense_view(kUInt8, src.sizes, {}, length % 64), src), "");
    }
  });
}

TEST(EveryTarget, PacksLongRowsOfSteppedElements) {
  on_every_path([] {
    for (const ScalarType dtype : kOnePerWidth) {
      for (const std::int64_t step : {-1, 2, 3, 4, 5}) {
        const std::int64_t length = 9000 / element_size(dtype) + step;
        const View src{dtype, {2, length}, {6 * length, step}};
        ASSERT_EQ(check_copy(kCpu, dense_view(dtype, src.sizes, {}, step + 1), src), "");
      }
    }
  });
}

TEST(EveryTarget, ConvertsOneLargeNumberAmongSmallOnes) {
  constexpr ScalarType kWide[] = {kFloat32, kFloat64, kUInt32, kInt64, kUInt64};
  const std::vector<double> edges = {0x1p31 - 128, 0x1p31, 0x1p31 + 256, -0x1p31, -0x1p31 - 256,
                                     0x1p32,       0x1p63, -1,           NAN};
  constexpr std::size_t kApart = 601;  // more than the blocks that are tried as int32
  std::vector<double> values(edges.size() * kApart, 16777217);
  for (std::size_t i = 0; i < edges.size(); ++i) values[i * kApart + 5] = edges[i];
  Bytes doubles(values.size() * sizeof(double));
  std::memcpy(doubles.data(), values.data(), doubles.size());
  for (const ScalarType from : kWide) {
    const Bytes inputs = reference_convert(kFloat64, doubles, from);
    for (const ScalarType to : {kFloat32, kFloat64, kBFloat16, kUInt32, kInt64, kUInt64}) {
      if (from == to) continue;
      const Bytes expected = reference_convert(from, inputs, to);
      on_every_path([&] { EXPECT_EQ(check_conversion(kCpu, from, inputs, to, expected), ""); });
    }
  }
}

TEST(EveryTarget, PermutesRunsOfEveryShortLength) {
  on_every_path([] {
    for (const std::int64_t run : {2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 100, 1024}) {
      const View src = dense_view(kUInt8, {2 + 1500 / run, 19, run}, {1, 0, 2});
      ASSERT_EQ(check_copy(kCpu, dense_view(kUInt8, src.sizes, {}, 1), src), "");
      ASSERT_EQ(check_copy(kCpu, dense_view(kFloat16, src.sizes), src), "");
    }
  });
}

TEST(EveryTarget, ReadsNothingOutsideTheSource) {
  constexpr std::int64_t kPages = 1 << 20;  // a whole number of them, whatever their size
  auto* mapping = static_cast<std::byte*>(
      mmap(nullptr, 3 * kPages, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(mapping + kPages, kPages, PROT_READ | PROT_WRITE), 0);
  std::memset(mapping + kPages, 0, kPages);
  Random random(12);
  on_every_path([&] {
    for (int i = 0; i < 400; ++i) {
      const View view =
          random_view(random, kOnePerWidth[i % 5], random_sizes(random, 3, 1500), true);
      const std::vector<std::int64_t> offsets = element_offsets(view.sizes, view.strides);
      const auto [low, high] = std::minmax_element(offsets.begin(), offsets.end());
      const std::int64_t width = element_size(view.dtype);
      for (const std::int64_t at : {kPages - *low * width, 2 * kPages - (*high + 1) * width}) {
        const Tensor src =
            from_blob(mapping + at, view.sizes, {.dtype = view.dtype, .strides = view.strides});
        const Tensor dst = ones(view.sizes, {.dtype = i % 2 == 0 ? view.dtype : kFloat16});
        ASSERT_EQ(dst.copy_(src).to_vector<bool>(), std::vector(offsets.size(), false));
      }
    }
  });
  munmap(mapping, 3 * kPages);
}

TEST(EveryTarget, CopiesComplexNumbersAlignedToOnePart) {
  const Tensor parts = arange(1 + 2 * 300 * 3);
  const Tensor z = from_blob(static_cast<const void*>(parts.data_ptr<float>() + 1), {300, 3},
                             {.dtype = kComplex64});
  const Tensor real = parts.as_strided({3, 300}, {2, 6}, 1);
  on_every_path([&] {
    const Tensor out = zeros({1 + 2 * 300 * 3});
    const Tensor dst = from_blob(static_cast<void*>(out.mutable_data_ptr<float>() + 1), {3, 300},
                                 {.dtype = kComplex64});
    EXPECT_EQ(dst.copy_(z.transpose(0, 1)).to_vector<float>(), real.to_vector<float>());
    EXPECT_EQ(dst.copy_(real.to(kComplex32)).to_vector<float>(), real.to_vector<float>());
    EXPECT_EQ(dst.fill_(ComplexFloat(1, 2)).to_vector<float>(), std::vector<float>(900, 1));
  });
}

TEST(EveryTarget, StreamsComplexNumbersThatLieAcrossCacheLines) {
  const Tensor parts = arange(2 * 1100 * 35);
  const Tensor src = parts.reinterpret(kComplex64).view({1100, 35}).transpose(0, 1);
  const auto expected = parts.view({1100, 35, 2}).transpose(0, 1).to_vector<float>();
  on_every_path([&] {
    for (const Tensor& from : {src, src.to(kComplex128)}) {
      const Tensor out = zeros({1 + parts.numel()});
      from_blob(static_cast<void*>(out.mutable_data_ptr<float>() + 1), src.sizes(),
                {.dtype = kComplex64})
          .copy_(from);
      EXPECT_EQ(out.slice(0, 1).to_vector<float>(), expected);
    }
  });
}

/// Rounds upwards and flushes subnormals to zero, as a host program may.
class OddFloatEnvironment {
 public:
  OddFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetround(FE_UPWARD);
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | 0x8040);
#endif
  }
  ~OddFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

TEST(FloatEnvironment, ChangesNoResultAndIsLeftAsItWas) {
  const std::vector<CastCases> rows = listed_casts();
  const OddFloatEnvironment odd;
  on_every_path([&] {
    for (const auto& [from, to, inputs, results] : rows) {
      EXPECT_EQ(check_conversion(kCpu, from, inputs, to, results), "");
    }
  });
  EXPECT_EQ(full({}, 1e-40).reinterpret(kInt32).item<int>(), 71362);
  EXPECT_EQ(full({}, 16777217).reinterpret(kInt32).item<int>(), 0x4b800000);
  EXPECT_EQ(arange(0, 3, 0.3).numel(), 10);
  EXPECT_FALSE(equal(from_values<double>({1e-310}), zeros({1})));
  EXPECT_NE(Scalar(1e-310), Scalar(0));
  EXPECT_EQ(to_string(from_values<double>({1e-310})), "[1e-310] f64[1]");
  volatile float one = 1;
  EXPECT_GT(one + 1e-10F, 1.0F);
}

}  // namespace
}  // namespace plait::test
