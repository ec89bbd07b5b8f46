// As Xlib does, before plait's headers are read.
#define Bool int
#define Status int
#define None 0L
#define Success 0
#define Complex 0
#include <plait/plait.h>
constexpr plait::ScalarType kBoolBesideXlib = plait::kBool;
#undef Bool
#undef Status
#undef None
#undef Success
#undef Complex

#include <array>
#include <complex>
#include <sstream>
#include <unordered_set>

#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

template <class T>
std::string streamed(const T& value) {
  std::ostringstream out;
  out << value;
  return out.str();
}

/// "kind: found" of the ParseError that `parse` throws.
template <class Parse>
std::string refusal(Parse parse, std::string_view text) {
  try {
    parse(text);
  } catch (const ParseError& error) {
    constexpr const char* kKinds[] = {"Malformed: ", "UnknownName: ", "BadDimension: "};
    EXPECT_EQ(error.code(), ErrorCode::Parse);
    return kKinds[static_cast<int>(error.kind())] + error.found();
  }
  return "accepted";
}

TEST(ScalarType, HasPyTorchsValuesNamesAndSizes) {
  std::istringstream table(
      "uint8 1 int8 1 int16 2 int32 4 int64 8 float16 2 float32 4 float64 8 complex32 4 "
      "complex64 8 complex128 16 bool 1 qint8 1 quint8 1 qint32 4 bfloat16 2 quint4x2 1 quint2x4 1 "
      "bits1x8 1 bits2x4 1 bits4x2 1 bits8 1 bits16 2 float8_e5m2 1 float8_e4m3fn 1 "
      "float8_e5m2fnuz 1 float8_e4m3fnuz 1 uint16 2 uint32 4 uint64 8");
  int value = 0;
  std::string name;
  for (int size = 0; table >> name >> size; ++value) {
    const auto dtype = static_cast<ScalarType>(value);
    EXPECT_EQ(streamed(dtype), name);
    EXPECT_EQ(element_size(dtype), size);
    EXPECT_EQ(parse_scalar_type(name), dtype);
    EXPECT_EQ(parse_scalar_type(short_name(dtype)), dtype);
    EXPECT_EQ(dispatch(dtype, []<class T>() { return scalar_type_of<T>; }), dtype);
  }
  EXPECT_EQ(value, std::ssize(kScalarTypes));
  EXPECT_EQ(static_cast<int>(kBoolBesideXlib), 11);
  EXPECT_ERROR(InvalidArgument, "30", element_size(static_cast<ScalarType>(30)));
}

TEST(ScalarType, FamiliesHaveTheirMembers) {
  const auto count = [](bool (*in_family)(ScalarType)) {
    return std::count_if(kScalarTypes.begin(), kScalarTypes.end(), in_family);
  };
  EXPECT_EQ(count(is_floating_type), 8);
  EXPECT_EQ(count(is_float8_type), 4);
  EXPECT_EQ(count(is_integral_type), 8);
  EXPECT_EQ(count(is_complex_type), 3);
  EXPECT_EQ(count(is_quantized_type), 5);
  EXPECT_EQ(count(is_bits_type), 5);
  const auto size = []<class T>() { return sizeof(T); };
  EXPECT_EQ(dispatch_floating(kBFloat16, size), 2U);
  EXPECT_ERROR(Unsupported, "int32 is not among the floating", dispatch_floating(kInt32, size));
  EXPECT_ERROR(Unsupported, "float16", dispatch_float8(kFloat16, size));
  EXPECT_ERROR(Unsupported, "bool", dispatch_integral(kBool, size));
  EXPECT_ERROR(Unsupported, "float32", dispatch_complex(kFloat32, size));
  EXPECT_ERROR(Unsupported, "bits8", dispatch_quantized(kBits8, size));
}

TEST(ScalarType, OtherSpellingsOfATypeShareItsDtype) {
  EXPECT_EQ(scalar_type_of<long long>, kInt64);
  EXPECT_EQ(scalar_type_of<const long>, kInt64);
  EXPECT_EQ(scalar_type_of<unsigned long long>, kUInt64);
  EXPECT_EQ(scalar_type_of<std::complex<float>>, kComplex64);
  static_assert(alignof(ComplexDouble) == alignof(std::complex<double>));
  static_assert(!Element<long double> && !Element<std::string> && !Element<float*>);
}

TEST(ScalarType, PromotesAsPyTorchDoes) {
  EXPECT_EQ(promote_types(kUInt8, kInt8), kInt16);
  EXPECT_EQ(promote_types(kInt64, kFloat16), kFloat16);
  EXPECT_EQ(promote_types(kFloat16, kBFloat16), kFloat32);
  EXPECT_EQ(promote_types(kComplex64, kFloat64), kComplex128);
  EXPECT_EQ(promote_types(kBool, kInt8), kInt8);
  EXPECT_ERROR(Unsupported, "no common dtype", promote_types(kFloat8_e5m2, kFloat32));
}

TEST(Parsers, IgnoreCaseOuterSpacesAndTheTorchPrefix) {
  EXPECT_EQ(parse_scalar_type(" Torch.BFloat16\r\n"), kBFloat16);
  EXPECT_EQ(parse_scalar_type("torch.long"), kInt64);
  EXPECT_EQ(parse_device(" CUDA:127 "), Device::cuda(127));
  EXPECT_EQ(parse_layout("torch.sparse_coo"), Layout::Sparse);
  EXPECT_EQ(parse_memory_format("torch.Channels_Last_3D"), MemoryFormat::ChannelsLast3d);
  EXPECT_EQ(parse_memory_format("contiguous"), MemoryFormat::Contiguous);
  EXPECT_EQ(parse_tensor_spec(" Float16 [ 1,2 , 3, ] "), (TensorSpec{kFloat16, {1, 2, 3}}));
}

TEST(Parsers, ReadBackWhatIsPrinted) {
  for (const char* text : {"cpu", "cuda", "cuda:0", "cuda:127"})
    EXPECT_EQ(streamed(parse_device(text)), text);
  for (const char* text : {"strided", "sparse_coo", "mkldnn"})
    EXPECT_EQ(streamed(parse_layout(text)), text);
  for (const char* text :
       {"contiguous_format", "preserve_format", "channels_last", "channels_last_3d"}) {
    EXPECT_EQ(streamed(parse_memory_format(text)), text);
  }
  for (const char* text : {"f32[]", "f32[1, 2, 3]", "bool[0]", "e4m3fn[9223372036854775807]"}) {
    EXPECT_EQ(streamed(parse_tensor_spec(text)), text);
  }
}

TEST(Parsers, TakeTheOnlyCpuByItsIndex) { EXPECT_EQ(parse_device("cpu:0"), Device::cpu()); }

TEST(Parsers, SayWhatKindOfMistakeAndWhere) {
  EXPECT_EQ(refusal(parse_scalar_type, "float33"), "UnknownName: float33");
  EXPECT_EQ(refusal(parse_scalar_type, "  "), "Malformed: ");
  EXPECT_EQ(refusal(parse_layout, "dense"), "UnknownName: dense");
  EXPECT_EQ(refusal(parse_memory_format, "nhwc"), "UnknownName: nhwc");
  EXPECT_EQ(refusal(parse_device, "GPU:0"), "UnknownName: GPU:0");
  for (const std::string text : {"cuda:", "cuda:-1", "cuda:128", "cuda:1x", "cuda:0:1", "cpu:1"}) {
    EXPECT_EQ(refusal(parse_device, text), "Malformed: " + text);
  }
  for (const std::string text : {"", "f32", "[1]", "f32[1", "f32[1]x", "f32[[1]]", "f32[1][2]"}) {
    EXPECT_EQ(refusal(parse_tensor_spec, text), "Malformed: " + text);
  }
  EXPECT_EQ(refusal(parse_tensor_spec, "f31[1]"), "UnknownName: f31");
  for (const std::string size : {"-1", "1.5", "x", "2 3", "", "9223372036854775808"}) {
    EXPECT_EQ(refusal(parse_tensor_spec, "f32[4, " + size + ", 5]"), "BadDimension: " + size);
  }
  EXPECT_ERROR(Parse, "more than 16 axes",
               parse_tensor_spec("u8" + to_string(Dims::filled(17, 1))));
  EXPECT_ERROR(Parse, "float8_e4m3fn", parse_scalar_type("fp8"));
}

TEST(Parsers, KeepUsersTextOnOneLineAndOutOfTheTerminal) {
  EXPECT_ERROR(Parse, "\"a\\x0ab\\x1b[2J\\xff\xc3\xa9\"", parse_device("a\nb\x1b[2J\xff\xc3\xa9"));
}

TEST(Device, ComparesAndHashesByTypeAndIndex) {
  const std::unordered_set<Device> devices = {Device::cpu(), Device::cuda(), Device::cuda(0),
                                              CudaDevice(0), Device::cuda(1)};
  EXPECT_EQ(devices.size(), 4U);
  EXPECT_EQ(Device::cuda().index(), std::nullopt);
  EXPECT_EQ(Device::cuda(3).index(), 3);
  EXPECT_EQ(Device::cuda(3).type(), DeviceType::CUDA);
  EXPECT_EQ(streamed(CudaDevice(2)), "cuda:2");
  EXPECT_ERROR(OutOfRange, "128", Device::cuda(128));
  EXPECT_ERROR(OutOfRange, "-1", CudaDevice(-1));
}

TEST(TensorSpec, CountsBytesAndHashes) {
  EXPECT_EQ(parse_tensor_spec("c64[3, 5]").nbytes(), 120U);
  EXPECT_EQ(parse_tensor_spec("f64[]").nbytes(), 8U);
  EXPECT_ERROR(InvalidArgument, "does not fit",
               parse_tensor_spec("f32[4611686018427387904]").nbytes());
  const std::unordered_set<TensorSpec> specs = {
      {kInt8, {1, 2}}, {kInt8, {1, 2}}, {kInt8, {2, 1}}, {kUInt8, {1, 2}}};
  EXPECT_EQ(specs.size(), 3U);
}

TEST(Dims, IsMadeFromMixedIntegersOrARange) {
  const Dims mixed = {std::size_t{2}, 3, std::int8_t{-4}};
  EXPECT_EQ(streamed(mixed), "[2, 3, -4]");
  EXPECT_EQ(mixed, Dims(std::vector{2, 3, -4}));
  EXPECT_NE(mixed, Dims(std::array{2, 3}));
  EXPECT_ERROR(OutOfRange, "unsigned", Dims(std::size_t{0} - 1));
}

TEST(Dims, KeepsItsEntriesThroughGrowthCopiesAndMoves) {
  Dims dims;
  std::vector<std::int64_t> expected;
  for (int i = 0; i < 40; ++i) {
    Dims copy = dims;
    copy.push_back(i);
    expected.push_back(i);
    dims = std::move(copy);
    ASSERT_EQ(std::vector(dims.begin(), dims.end()), expected);
  }
}

TEST(Scalar, HoldsEveryValueExactly) {
  EXPECT_EQ(Scalar(INT64_MIN).to<std::int64_t>(), INT64_MIN);
  EXPECT_EQ(streamed(Scalar(UINT64_MAX)), "18446744073709551615");
  EXPECT_EQ(streamed(Scalar(ComplexHalf(1.5, -2))), "1.5-2j");
  EXPECT_EQ(Scalar(Float8_e5m2(0.75)), Scalar(0.75));
  EXPECT_EQ(Scalar(QInt8{-3}), Scalar(-3.0));
  EXPECT_NE(Scalar((std::int64_t{1} << 53) + 1), Scalar(0x1p53));
  EXPECT_NE(Scalar(-1), Scalar(UINT64_MAX));
  EXPECT_NE(Scalar(UINT64_MAX), Scalar(0x1p64));
}

}  // namespace
}  // namespace plait::test
