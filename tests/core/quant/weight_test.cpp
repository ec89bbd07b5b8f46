// The bits of each format are checked against the gguf package in tests/peers/test_weights.py. Here
// the CPU's reading of plain blocks stands for their values.

#include <plait/cu.h>
#include <plait/functional.h>
#include <plait/nn/weight.h>

#include <cfenv>
#include <random>

#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"
#include "tests/support/expect_values.h"
#include "tests/support/nn_reference.h"

namespace plait::test {
namespace {

using nn::Activation;
using nn::Weight;
using nn::WeightFormat;
using enum nn::WeightFormat;
using Bytes = std::vector<std::uint8_t>;

struct FormatCase {
  WeightFormat format;
  /// The bytes that hold the exponents of its scales.
  std::vector<std::int64_t> exponents;
};

std::vector<FormatCase> block_formats() {
  return {{Q4_0, {1}},      {Q4_1, {1, 3}}, {Q5_0, {1}},    {Q5_1, {1, 3}}, {Q8_0, {1}},
          {Q2_K, {81, 83}}, {Q3_K, {109}},  {Q4_K, {1, 3}}, {Q5_K, {1, 3}}, {Q6_K, {209}},
          {IQ4_NL, {1}},    {IQ4_XS, {1}},  {MXFP4, {0}}};
}

constexpr WeightFormat kQuantized[] = {Q8_0, Q4_0, Q4_K, Q6_K};

nn::BlockSize block_of(WeightFormat format) {
  return nn::block_size(format).value_or(nn::BlockSize());
}

/// On the CPU. Every bit is random, but that the scales are of similar size.
Weight random_blocks(const FormatCase& kind, std::int64_t rows, std::int64_t columns) {
  const nn::BlockSize block = block_of(kind.format);
  const Tensor blocks = empty({rows, columns / block.values * block.bytes}, {.dtype = kUInt8});
  auto* const bytes = blocks.mutable_data_ptr<std::uint8_t>();
  std::mt19937 random(static_cast<unsigned>(kind.format));
  std::generate_n(bytes, blocks.numel(), [&] { return static_cast<std::uint8_t>(random()); });
  for (std::int64_t first = 0; first < blocks.numel(); first += block.bytes) {
    for (const std::int64_t at : kind.exponents) {
      std::uint8_t& byte = bytes[first + at];
      byte = kind.format == MXFP4 ? 124 + byte % 2 : (byte & 0x87) | 0x20;
    }
  }
  return Weight::from_blocks(blocks, kind.format);
}

/// On the CPU: one of each format, and the dense and scaled ones both ways round in memory.
std::vector<Weight> every_weight(std::int64_t rows, std::int64_t columns) {
  std::vector<Weight> all;
  for (const FormatCase& kind : block_formats()) all.push_back(random_blocks(kind, rows, columns));
  const Tensor matrix = Array::random({rows, columns}, 1).tensor().to(kFloat32);
  const Tensor turned = matrix.transpose(0, 1).contiguous().transpose(0, 1);
  for (const Tensor& dense : {matrix, turned.to(kFloat16), matrix.to(kBFloat16)}) {
    all.emplace_back(dense);
  }
  const auto add_scaled = [&](const Tensor& values, ScalarType dtype, const Granularity& parts) {
    const QuantParams params = choose_quant_params(values, dtype, {.granularity = parts});
    all.emplace_back(quantize(values, dtype, params), params);
  };
  add_scaled(matrix, kQInt8, Granularity::per_channel(0));
  add_scaled(turned, kQUInt8, Granularity::per_block({3, 40}));
  add_scaled(matrix, kFloat8_e4m3fn, Granularity::per_block({16, 128}));
  return all;
}

/// These first, and then zeros.
Tensor padded(const std::vector<float>& first, std::int64_t length = 32) {
  Tensor row = zeros({1, length});
  std::copy(first.begin(), first.end(), row.mutable_data_ptr<float>());
  return row;
}

/// `first`, and then `rest`.
Bytes block_bytes(WeightFormat format, Bytes first, std::uint8_t rest) {
  first.resize(block_of(format).bytes, rest);
  return first;
}

Bytes bytes_of(const Weight& weight) {
  return weight.data().contiguous().reinterpret(kUInt8).to_vector<std::uint8_t>();
}

double error_of(const Weight& weight, const Tensor& values) {
  const Tensor exact = values.cpu().to(kFloat64);
  return (norm(weight.dequantize().cpu() - exact) / norm(exact)).item<double>();
}

class Weights : public DeviceTest {
 protected:
  static Tensor random(const Dims& sizes, unsigned seed, double reach = 1,
                       ScalarType dtype = kFloat32) {
    return Array::random(sizes, seed, reach).tensor().to(dtype).to(device());
  }

  static Weight one_block(WeightFormat format, const Bytes& bytes) {
    const Tensor row = empty({1, std::ssize(bytes)}, {.dtype = kUInt8});
    std::copy(bytes.begin(), bytes.end(), row.mutable_data_ptr<std::uint8_t>());
    return Weight::from_blocks(row.to(device()), format);
  }

  static Weight quantized(const Tensor& values, WeightFormat format) {
    return Weight::quantize(values.to(device()), format);
  }

  /// As it is, and packed if that differs.
  static std::vector<Weight> forms_of(const Weight& weight) {
    const Weight here = weight.to(device());
    return device().is_cpu() ? std::vector{here, here.packed()} : std::vector{here};
  }

  /// Activations whose products with `values` are about 1.
  static Tensor inputs_for(const Tensor& values, std::int64_t rows, ScalarType dtype = kFloat32) {
    const double length = norm(values).item<double>() / std::sqrt(values.size(0));
    return random({rows, values.size(1)}, 2, 1 / length, dtype);
  }

  static double tolerance_of(Precision precision) {
    return precision == Precision::Exact ? 1e-5 : 0.03;
  }
};

// Reading

TEST_P(Weights, ASubnormalScaleIsNotZero) {
  const Weight weight = one_block(Q8_0, block_bytes(Q8_0, {1, 0}, 100));
  EXPECT_VALUES(weight.dequantize(), std::vector<double>(32, 100 * 0x1p-24));
}

TEST_P(Weights, TheHalvesOfAByteLieSixteenApart) {
  std::vector<double> expected(32);
  expected[0] = -8;
  expected[16] = 7;
  EXPECT_VALUES(one_block(Q4_0, block_bytes(Q4_0, {0, 0x3C, 0xF0}, 0x88)).dequantize(), expected);
}

TEST_P(Weights, GroupScalesHaveSixBitsOrASign) {
  for (const auto& [format, scale_bytes, value] : {std::tuple(Q3_K, 12, -124), {Q6_K, 16, 32}}) {
    Bytes bytes = block_bytes(format, {}, 0);
    std::fill_n(bytes.end() - 2 - scale_bytes, scale_bytes, 0xFF);
    bytes.back() = 0x3C;
    EXPECT_VALUES(one_block(format, bytes).dequantize(), std::vector<double>(256, value));
  }
}

TEST_P(Weights, EveryFormGivesTheSameValuesAndBytes) {
  for (const std::int64_t rows : {1, 16, 19}) {
    for (const Weight& plain : every_weight(rows, rows == 19 ? 512 : 256)) {
      const Tensor values = plain.dequantize();
      for (const Weight& weight : forms_of(plain)) {
        SCOPED_TRACE(to_string(weight));
        EXPECT_EQ(weight.format(), plain.format());
        EXPECT_EQ(weight.sizes(), values.sizes());
        EXPECT_EQ(weight.device(), device());
        EXPECT_EQ(weight.packed().is_packed(), device().is_cpu());
        EXPECT_EQ(weight.nbytes() == plain.nbytes(), rows == 16 || !weight.is_packed());
        EXPECT_TRUE(weight.dequantize().cpu().equal(values));
        EXPECT_TRUE(weight.data().is_read_only());
        EXPECT_EQ(bytes_of(weight), bytes_of(plain));
        if (rows > 1) continue;
        EXPECT_TRUE(weight.dequantize(kBFloat16).cpu().equal(values.to(kBFloat16)));
        EXPECT_TRUE(weight.to(Device::cpu()).dequantize().equal(values));
      }
    }
  }
}

TEST_P(Weights, BlocksMayLieAtAnyAddress) {
  for (const FormatCase& kind : block_formats()) {
    const Weight aligned = random_blocks(kind, 3, 256);
    const std::int64_t bytes = aligned.data().size(1);
    const Tensor odd = empty({3, bytes + 3}, on_device(kUInt8)).narrow(1, 1, bytes);
    const Tensor values = aligned.dequantize();
    const Tensor x = inputs_for(values, 2);
    for (const Weight& weight :
         forms_of(Weight::from_blocks(odd.copy_(aligned.data()), kind.format))) {
      EXPECT_TRUE(weight.dequantize().cpu().equal(values)) << weight;
      EXPECT_TRUE(is_close(functional::linear(x, weight),
                           reference::linear(Array::of(x), Array::of(values)), 1e-5))
          << weight;
    }
  }
}

TEST_P(Weights, AStackIsReadButNotMultiplied) {
  const Tensor values = random({2, 3, 64}, 1);
  const Weight stack = Weight::quantize(values.transpose(0, 1), Q4_0);
  EXPECT_EQ(stack.sizes(), Dims({3, 2, 64}));
  const Weight turned = Weight::from_blocks(stack.data().transpose(0, 1), Q4_0);
  const Weight matrix = Weight::quantize(values.view({6, 64}), Q4_0);
  EXPECT_TRUE(turned.dequantize().equal(matrix.dequantize().view({2, 3, 64})));
  EXPECT_TRUE(Weight::quantize(values[1][2], Q4_0).dequantize().equal(matrix.dequantize()[5]));
  EXPECT_ERROR(InvalidArgument, "q4_0[3, 2, 64] must be a matrix", stack.packed());
  EXPECT_ERROR(InvalidArgument, "must be [N, K]", functional::linear(values, stack));
}

TEST_P(Weights, ScaledCodesAreWhatDequantizeGives) {
  const Tensor values = random({19, 70}, 1) + 0.3;
  for (const ScalarType dtype : {kQInt8, kQUInt8, kFloat8_e4m3fn, kFloat8_e5m2fnuz}) {
    for (const Granularity& parts :
         {Granularity::per_tensor(), Granularity::per_channel(0), Granularity::per_channel(1),
          Granularity::per_block({32}), Granularity::per_block({4, 9})}) {
      const QuantParams params = choose_quant_params(
          values.cpu(), dtype, {.granularity = parts, .symmetric = is_float8_type(dtype)});
      const Tensor codes = quantize(values.cpu(), dtype, params);
      for (const Weight& weight : forms_of(Weight(codes.to(device()), params))) {
        EXPECT_EQ(weight.format(), Scaled);
        EXPECT_TRUE(weight.dequantize().cpu().equal(dequantize(codes, params)))
            << dtype << ' ' << parts;
      }
    }
  }
}

TEST_P(Weights, PlainBytesAreCodesToo) {
  const QuantParams params = {full({}, 0.5), full({}, 3, {.dtype = kInt32})};
  const Tensor bytes = full({1, 2}, 255, on_device(kUInt8));
  EXPECT_VALUES(Weight(bytes, params).dequantize(), {126, 126});
  EXPECT_VALUES(Weight(bytes.reinterpret(kInt8), params).dequantize(), {-2, -2});
  EXPECT_EQ(Weight(bytes, params).nbytes(), 2 + 4 + 4);
}

TEST_P(Weights, MayBeEmpty) {
  for (const Dims& sizes : {Dims({0, 256}), Dims({3, 0}), Dims({0, 0})}) {
    const Tensor values = ones(sizes, on_device());
    const Tensor bias = random({sizes[0]}, 1);
    for (const Weight& plain :
         {Weight(values), Weight::quantize(values, Q4_K), Weight(values.to(kInt8), {ones({})})}) {
      for (const Weight& weight : forms_of(plain)) {
        EXPECT_EQ(weight.dequantize().sizes(), sizes);
        EXPECT_EQ(weight.data().numel(), 0);
        const Tensor x = ones({2, sizes[1]}, on_device());
        EXPECT_TRUE(functional::linear(x, weight, {.bias = bias, .residual = bias})
                        .equal((2 * bias).expand({2, sizes[0]})))
            << weight;
      }
    }
  }
}

// Quantizing

TEST_P(Weights, Q4_0GivesItsLowestCodeToTheFirstExtreme) {
  const auto head = [](const std::vector<float>& values) {
    return quantized(padded(values), Q4_0);
  };
  EXPECT_EQ(bytes_of(head({8, -4, 1})), block_bytes(Q4_0, {0, 0xBC, 0x80, 0x8C, 0x87}, 0x88));
  EXPECT_EQ(bytes_of(head({-8, 4, 1})), block_bytes(Q4_0, {0, 0x3C, 0x80, 0x8C, 0x89}, 0x88));
  EXPECT_VALUES(head({8, -8}).dequantize().narrow(1, 0, 2), {8, -7});
  EXPECT_EQ(bytes_of(head({})), block_bytes(Q4_0, {0, 0x80}, 0x88));
}

TEST_P(Weights, Q8_0RoundsTiesAwayFromZero) {
  EXPECT_EQ(bytes_of(quantized(padded({127, 0.5, 2.5, -2.5, 0.49999997F}), Q8_0)),
            block_bytes(Q8_0, {0, 0x3C, 127, 1, 3, 256 - 3}, 0));
}

TEST_P(Weights, OnlyTheRowsHaveToDivide) {
  const Tensor values = ones({4, 576}, on_device());
  EXPECT_EQ(Weight::quantize(values, Q8_0).data().sizes(), Dims({4, 612}));
  EXPECT_ERROR(InvalidArgument, "f32[4, 576] do not divide into q4_k blocks of 256",
               Weight::quantize(values, Q4_K));
}

TEST_P(Weights, KFormatsBeatAnEvenGridOverTheRange) {
  // Rounding uniform values in [-1, 1] to n even levels leaves 1 / (n - 1) of their RMS.
  const Tensor uniform = Array::random({4, 512}, 1).tensor();
  for (const auto& [format, levels] : {std::pair(Q4_K, 16), {Q6_K, 64}}) {
    for (const double size : {1e-4, 1.0, 1e6}) {
      EXPECT_LT(error_of(quantized(uniform * size, format), uniform * size), 0.9 / (levels - 1));
    }
    EXPECT_LT(error_of(quantized(ones({1, 256}) * 0.3, format), ones({1, 256}) * 0.3), 0x1p-11);
  }
  EXPECT_LT(error_of(quantized(uniform + 10, Q4_K), uniform + 10), 0.005);
}

TEST_P(Weights, ValuesTooSmallForAScaleBecomeZero) {
  for (const WeightFormat format : kQuantized) {
    for (const float size : {0.0F, 1e-44F, 1e-38F, 1e-20F}) {
      const Tensor values = quantized(padded({size, -size / 2}, 256), format).dequantize();
      EXPECT_TRUE(values.equal(zeros_like(values))) << format << ' ' << size;
    }
  }
}

TEST_P(Weights, QuantizingDependsOnNothingButTheValues) {
  const Tensor values = Array::random({12, 2304}, 1).tensor().to(kBFloat16);
  const Tensor backwards = values.flip({1}).transpose(0, 1).contiguous().to(device());
  const int threads = num_threads();
  for (const WeightFormat format : kQuantized) {
    set_num_threads(1);
    const Bytes expected = bytes_of(Weight::quantize(values.to(kFloat32), format));
    set_num_threads(3);
    std::fesetround(FE_UPWARD);
    const Weight rounded_up = Weight::quantize(values, format);
    std::fesetround(FE_TONEAREST);
    for (const Weight& weight : {rounded_up, quantized(values.to(kFloat64).view({-1}), format),
                                 Weight::quantize(backwards.transpose(0, 1).flip({1}), format)}) {
      EXPECT_EQ(bytes_of(weight), expected) << weight;
    }
  }
  set_num_threads(threads);
}

TEST_P(Weights, QuantizingNamesTheFirstBlockThatItCannotHold) {
  for (const WeightFormat format : kQuantized) {
    for (const float bad : {NAN, INFINITY, -1e9F, 3e38F}) {
      const Tensor values = ones({200, 512});
      values[7][257].fill_(bad);
      values[199][0].fill_(bad);
      EXPECT_ERROR(InvalidArgument, "column 256 of row 7", quantized(values, format))
          << format << ' ' << bad;
    }
  }
}

// Layers

TEST_P(Weights, EmbeddingTakesRowsOfEveryFormat) {
  const Array ids = {{2, 2}, {18, 0, 16, 18}};
  const Tensor on_device = ids.tensor().to(kInt32).to(device());
  for (const Weight& plain : every_weight(19, 512)) {
    const Array expected = reference::embedding(Array::of(plain.dequantize()), ids);
    for (const Weight& table : forms_of(plain)) {
      EXPECT_TRUE(is_close(functional::embedding(on_device, table), expected, 0)) << table;
      const Tensor out =
          empty({2, 512, 2}, {.dtype = kFloat16, .device = device()}).transpose(1, 2);
      nn::embedding(out, table, on_device);
      EXPECT_TRUE(is_close(out, expected, 1e-7)) << table;
    }
  }
}

TEST_P(Weights, LinearTakesEveryFormat) {
  for (const Weight& plain : every_weight(35, 512)) {
    const Tensor values = plain.dequantize();
    for (const std::int64_t rows : {1, 3, 18}) {
      const Tensor x = inputs_for(values, rows, rows == 3 ? kBFloat16 : kFloat32);
      const Array expected = reference::linear(Array::of(x), Array::of(values));
      for (const Weight& weight : forms_of(plain)) {
        for (const Precision precision : {Precision::Exact, Precision::Fast}) {
          if (device().is_cuda() && rows < 18 && (precision == Precision::Fast) != (rows == 3))
            continue;
          const Tensor out = full({rows, 35}, NAN, on_device());
          nn::linear(out, x, weight, {.precision = precision});
          EXPECT_TRUE(is_close(out, expected, tolerance_of(precision)))
              << weight << ", packed " << weight.is_packed() << ", " << precision;
        }
      }
    }
  }
}

TEST_P(Weights, ASmallBatchTakesLongRowsOfEveryFormat) {
  for (const Weight& plain : every_weight(2, 2304)) {
    const Tensor values = plain.dequantize();
    const bool is_fast = plain.format() == Q4_K || plain.format() == Q5_0;
    const Tensor x = inputs_for(values, plain.format() == Q4_0 || is_fast ? 8 : 2);
    const Precision precision = is_fast ? Precision::Fast : Precision::Exact;
    EXPECT_TRUE(is_close(functional::linear(x, plain.to(device()), {.precision = precision}),
                         reference::linear(Array::of(x), Array::of(values)),
                         tolerance_of(precision)))
        << plain;
  }
}

// Only so do blocks compete for a multiprocessor, and a weight take several of cuBLAS's tiles.
TEST_P(Weights, AGpuMultipliesALayerOfAModelsSizeAsTheCpuDoes) {
  if (device().is_cpu() || cu::device_properties(CudaDevice(0)).multiprocessors < 10) {
    GTEST_SKIP() << "it needs a real GPU";
  }
  for (const Weight& plain : every_weight(4301, 4352)) {
    const Tensor values = plain.dequantize();
    const Weight weight = plain.to(device());
    for (const std::int64_t rows : {1, 8, 33}) {
      const Tensor x = inputs_for(values, rows);
      const Array expected = Array::of(functional::linear(x.cpu(), Weight(values)));
      for (const Precision precision : {Precision::Exact, Precision::Fast}) {
        EXPECT_TRUE(is_close(functional::linear(x, weight, {.precision = precision}), expected,
                             std::max(tolerance_of(precision), 1e-4)))
            << plain << ", " << rows << " rows, " << to_string(precision);
      }
    }
  }
}

Array activated(Array x, Activation activation) {
  if (activation == Activation::None) return x;
  if (activation == Activation::Silu) return reference::silu(x);
  if (activation != Activation::Relu) return reference::gelu(x, activation == Activation::GeluTanh);
  for (double& value : x.values) value = std::max(value, 0.0);
  return x;
}

TEST_P(Weights, LinearFusesWhatFollowsIt) {
  using enum Activation;
  const Tensor matrix = Array::random({21, 64}, 1).tensor().to(kFloat32);
  const Weight turned(matrix.transpose(0, 1).contiguous().transpose(0, 1));
  const Tensor bias = random({21}, 3, 1, kFloat16);
  for (const Weight& plain : {Weight(matrix), turned, Weight::quantize(matrix, Q4_0)}) {
    const Tensor values = plain.dequantize();
    for (const std::int64_t rows : {2, 10}) {
      const Tensor x = inputs_for(values, rows);
      const Array sums = reference::linear(Array::of(x), Array::of(values), Array::of(bias));
      for (const Weight& weight : forms_of(plain)) {
        const auto check = [&](const Tensor& out, Activation activation, const Tensor& multiplier,
                               const Tensor& residual, Precision precision = Precision::Exact) {
          const auto whole = [&](const Tensor& given, int otherwise) {
            return Array::of((given.defined() ? given : full({}, otherwise)).expand(out.sizes()));
          };
          const Array expected =
              reference::add(reference::mul(activated(sums, activation), whole(multiplier, 1)),
                             whole(residual, 0));
          nn::linear(out, x, weight, {bias, activation, multiplier, residual, precision});
          EXPECT_TRUE(is_close(out, expected, tolerance_of(precision)))
              << weight << ", activation " << static_cast<int>(activation);
        };
        const Tensor out = random({rows, 21}, 4);
        const Tensor strided = random({21, rows}, 5, 1, kBFloat16).transpose(0, 1);
        check(out, None, {}, out);
        check(out, None, out, {});
        check(out, Relu, {}, {});
        check(out, Gelu, random({rows, 1}, 6), random({21}, 7, 1, kBFloat16));
        check(out, GeluTanh, strided, out, Precision::Fast);
        check(strided, Silu, strided, strided);
      }
    }
  }
}

TEST_P(Weights, TheSumOfLargeActivationsDoesNotOverflow) {
  // With a scale and a min of 1, the codes 0 and 15 in turn.
  Bytes bytes = block_bytes(Q4_1, {0, 0x3C, 0, 0x3C}, 0);
  for (std::size_t i = 5; i < bytes.size(); i += 2) bytes[i] = 0xFF;
  for (const Weight& weight : forms_of(one_block(Q4_1, bytes))) {
    for (const Precision precision : {Precision::Exact, Precision::Fast}) {
      const Tensor x = full({32}, 3000, on_device());
      EXPECT_VALUES(functional::linear(x, weight, {.precision = precision}), {816000},
                    tolerance_of(precision));
    }
  }
}

TEST_P(Weights, ARowThatIsNotFiniteSpoilsOnlyItself) {
  for (const Weight& weight : forms_of(Weight::quantize(ones({2, 64}), Q4_0))) {
    for (const Precision precision : {Precision::Exact, Precision::Fast}) {
      const Tensor x = ones({3, 64}, on_device());
      x[0][40].fill_(NAN);
      x[2][0].fill_(INFINITY);
      const Tensor out = functional::linear(x, weight, {.precision = precision});
      EXPECT_VALUES(isfinite(out), {0, 0, 1, 1, 0, 0});
    }
  }
}

// Refusals

TEST_P(Weights, RefusesWhatIsNoWeight) {
  const Tensor floats = ones({2, 32}, on_device());
  const Tensor bytes = ones({2, 36}, on_device(kUInt8));
  EXPECT_ERROR(InvalidArgument, "undefined", Weight().sizes());
  EXPECT_ERROR(InvalidArgument, "must be a matrix", Weight(floats[0]));
  EXPECT_ERROR(InvalidArgument, "codes need their scales", Weight(bytes));
  EXPECT_ERROR(InvalidArgument, "8-bit integers or float8", Weight(floats, {ones({})}));
  EXPECT_ERROR(InvalidArgument, "scale", Weight(bytes, {zeros({})}));
  EXPECT_ERROR(InvalidArgument, "dense is not a format of blocks",
               Weight::from_blocks(bytes, Dense));
  EXPECT_ERROR(InvalidArgument, "34 bytes", Weight::from_blocks(bytes, Q8_0));
  EXPECT_ERROR(InvalidArgument, "must be uint8", Weight::from_blocks(bytes.to(kInt8), Q4_0));
  EXPECT_ERROR(InvalidArgument, "not adjacent",
               Weight::from_blocks(bytes.slice(1, 0, 36, 2), Q4_0));
  EXPECT_ERROR(Unsupported, "cannot make q5_0", Weight::quantize(floats, Q5_0));
  EXPECT_ERROR(Unsupported, "cannot make dense", Weight::quantize(floats, Dense));
  EXPECT_ERROR(InvalidArgument, "[.., K]", Weight::quantize(floats[0][0], Q4_0));
  EXPECT_ERROR(Unsupported, "u8[2, 36]", Weight::quantize(bytes, Q4_0));
  EXPECT_ERROR(Unsupported, "cannot give", Weight(floats).dequantize(kInt32));
  EXPECT_THROW(nn::parse_weight_format("iq2_xxs"), ParseError);
  EXPECT_THROW(nn::block_size(static_cast<WeightFormat>(99)), Error);
}

TEST_P(Weights, LayersRefuseWhatDoesNotFit) {
  const Tensor x = ones({2, 32}, on_device());
  const Weight weight = Weight::quantize(x, Q8_0);
  const Tensor out = zeros({2, 2}, on_device());
  EXPECT_ERROR(InvalidArgument, "undefined", nn::linear(out, x, Weight()));
  EXPECT_ERROR(InvalidArgument, "[N, 2], not q8_0[2, 32]", functional::linear(out, weight));
  EXPECT_ERROR(InvalidArgument, "multiplier", nn::linear(out, x, weight, {.multiplier = x}));
  EXPECT_ERROR(Overlap, "residual", nn::linear(out, x, weight, {.residual = out.transpose(0, 1)}));
  EXPECT_ERROR(Overlap, "weight", nn::linear(x.narrow(1, 0, 2), x.clone(), Weight(x)));
  EXPECT_ERROR(InvalidArgument, "activation",
               nn::linear(out, x, weight, {.activation = static_cast<Activation>(9)}));
  EXPECT_ERROR(OutOfRange, "id 2", functional::embedding(full({1}, 2, on_device(kInt64)), weight));
  if (device().is_cuda()) {
    EXPECT_ERROR(InvalidArgument, "move it", nn::linear(out, x, weight.to(Device::cpu())));
  }
  EXPECT_VALUES(out, {0, 0, 0, 0});
}

PLAIT_TEST_ON_EVERY_DEVICE(Weights);

}  // namespace
}  // namespace plait::test
