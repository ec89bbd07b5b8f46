// The released API of values and tensors, used as a program uses it. Programs depend on every line,
// so later changes may only add to this file: one that needs a line edited breaks compatibility.

#include <gtest/gtest.h>
#include <plait/plait.h>

#include <array>
#include <complex>
#include <limits>
#include <span>
#include <sstream>
#include <vector>

namespace {

using namespace plait;  // from outside the namespace, as users do
using Floats = std::vector<float>;

template <class T>
bool prints(const T& value, const std::string& text) {
  std::ostringstream out;
  out << value;
  return out.str() == text && to_string(value) == text;
}

template <class T>
bool hashes_alike(const T& a, const T& b) {
  return a == b && std::hash<T>{}(a) == std::hash<T>{}(b);
}

bool holds(const Tensor& tensor, const Floats& values) {
  return tensor.to_vector<float>() == values;
}

template <class Enum>
constexpr bool counts_from_zero(std::initializer_list<Enum> values) {
  int expected = 0;
  for (const Enum value : values) {
    if (static_cast<int>(value) != expected++) return false;
  }
  return true;
}

template <class T>
constexpr bool is_row(int value, ScalarType enumerator, ScalarType constant) {
  return static_cast<int>(enumerator) == value && constant == enumerator &&
         scalar_type_of<T> == constant && kScalarTypes[static_cast<std::size_t>(value)] == constant;
}

static_assert(is_row<std::uint8_t>(0, ScalarType::Byte, kUInt8));
static_assert(is_row<std::int8_t>(1, ScalarType::Char, kInt8));
static_assert(is_row<std::int16_t>(2, ScalarType::Short, kInt16));
static_assert(is_row<std::int32_t>(3, ScalarType::Int, kInt32));
static_assert(is_row<std::int64_t>(4, ScalarType::Long, kInt64));
static_assert(is_row<Half>(5, ScalarType::Half, kFloat16));
static_assert(is_row<float>(6, ScalarType::Float, kFloat32));
static_assert(is_row<double>(7, ScalarType::Double, kFloat64));
static_assert(is_row<ComplexHalf>(8, ScalarType::ComplexHalf, kComplex32));
static_assert(is_row<ComplexFloat>(9, ScalarType::ComplexFloat, kComplex64));
static_assert(is_row<ComplexDouble>(10, ScalarType::ComplexDouble, kComplex128));
static_assert(is_row<bool>(11, ScalarType::Bool, kBool));
static_assert(is_row<QInt8>(12, ScalarType::QInt8, kQInt8));
static_assert(is_row<QUInt8>(13, ScalarType::QUInt8, kQUInt8));
static_assert(is_row<QInt32>(14, ScalarType::QInt32, kQInt32));
static_assert(is_row<BFloat16>(15, ScalarType::BFloat16, kBFloat16));
static_assert(is_row<QUInt4x2>(16, ScalarType::QUInt4x2, kQUInt4x2));
static_assert(is_row<QUInt2x4>(17, ScalarType::QUInt2x4, kQUInt2x4));
static_assert(is_row<Bits1x8>(18, ScalarType::Bits1x8, kBits1x8));
static_assert(is_row<Bits2x4>(19, ScalarType::Bits2x4, kBits2x4));
static_assert(is_row<Bits4x2>(20, ScalarType::Bits4x2, kBits4x2));
static_assert(is_row<Bits8>(21, ScalarType::Bits8, kBits8));
static_assert(is_row<Bits16>(22, ScalarType::Bits16, kBits16));
static_assert(is_row<Float8_e5m2>(23, ScalarType::Float8_e5m2, kFloat8_e5m2));
static_assert(is_row<Float8_e4m3fn>(24, ScalarType::Float8_e4m3fn, kFloat8_e4m3fn));
static_assert(is_row<Float8_e5m2fnuz>(25, ScalarType::Float8_e5m2fnuz, kFloat8_e5m2fnuz));
static_assert(is_row<Float8_e4m3fnuz>(26, ScalarType::Float8_e4m3fnuz, kFloat8_e4m3fnuz));
static_assert(is_row<std::uint16_t>(27, ScalarType::UInt16, kUInt16));
static_assert(is_row<std::uint32_t>(28, ScalarType::UInt32, kUInt32));
static_assert(is_row<std::uint64_t>(29, ScalarType::UInt64, kUInt64));
static_assert(scalar_type_of<long long> == kInt64 &&
              scalar_type_of<std::complex<float>> == kComplex64);

static_assert(counts_from_zero({DeviceType::CPU, DeviceType::CUDA}));
static_assert(counts_from_zero({Layout::Strided, Layout::Sparse, Layout::Mkldnn}));
static_assert(counts_from_zero({MemoryFormat::Contiguous, MemoryFormat::Preserve,
                                MemoryFormat::ChannelsLast, MemoryFormat::ChannelsLast3d}));
static_assert(counts_from_zero({Overlap::No, Overlap::Yes, Overlap::Unknown}));
static_assert(counts_from_zero({ParseErrorKind::Malformed, ParseErrorKind::UnknownName,
                                ParseError::Kind::BadDimension}));
static_assert(counts_from_zero({ErrorCode::InvalidArgument, ErrorCode::OutOfRange,
                                ErrorCode::Overlap, ErrorCode::ReadOnly, ErrorCode::Borrow,
                                ErrorCode::OutOfMemory, ErrorCode::DeviceUnavailable,
                                ErrorCode::Cuda, ErrorCode::Parse, ErrorCode::Io,
                                ErrorCode::Unsupported}));

static_assert(element_size(kComplex64) == 8 && element_alignment(kComplex64) == 4);
static_assert(is_floating_type(kBFloat16) && is_float8_type(kFloat8_e5m2));
static_assert(is_integral_type(kUInt16) && is_complex_type(kComplex32) && is_signed_type(kInt8));
static_assert(is_quantized_type(kQInt8) && is_bits_type(kBits8) && is_numeric_type(kBool));
static_assert(can_convert(kBool, kFloat16) && to_real_type(kComplex64) == kFloat32);
static_assert(short_name(kBFloat16) == "bf16");
static_assert(Element<Half> && SmallFloatElement<Half> && FloatingElement<double> &&
              ComplexElement<ComplexHalf> && CodeElement<Bits8>);
static_assert(kMaxRank >= 16 && CudaDevice::kMaxIndex >= 127);

static_assert(Half(1.5).bits == 0x3e00 && Half::from_bits(Half::Bits{0x3e00}) == 1.5F);
static_assert(Float8_e4m3fn::max() == 448 && std::numeric_limits<Half>::lowest() == -65504);
static_assert(BFloat16(Half(2)) == 2 && convert<std::int8_t>(300.0F) == 127);
static_assert(ComplexNumber<float>(1, 2) == ComplexFloat(std::complex<double>(1, 2)));
static_assert(ComplexFloat(1, 2).real() == 1 && ComplexFloat(1, 2).imag() == 2);
static_assert(QInt8{QInt8::Code{-3}}.code == -3 && QInt8{1} == QInt8{1});

template <class T>
concept GivesAccessor = requires(T&& x) {
  std::forward<T>(x).template accessor<float, 1>();
};
template <class T>
concept ConvertsToBraces = requires(T x) {
  x.to({});
};
static_assert(GivesAccessor<Tensor&> && !GivesAccessor<Tensor> && !ConvertsToBraces<Tensor>);
static_assert(std::is_trivially_copyable_v<Accessor<float, 2>>);

TEST(Api, Names) {
  EXPECT_TRUE(prints(kFloat16, "float16") && hashes_alike(parse_scalar_type("f16"), kFloat16));
  EXPECT_TRUE(promote_types(kUInt8, kInt8) == kInt16);
  EXPECT_TRUE(prints(Layout::Sparse, "sparse_coo"));
  EXPECT_TRUE(hashes_alike(parse_layout("strided"), Layout::Strided));
  EXPECT_TRUE(prints(MemoryFormat::ChannelsLast, "channels_last"));
  EXPECT_TRUE(hashes_alike(parse_memory_format("preserve_format"), MemoryFormat::Preserve));

  const Device gpu = CudaDevice(1);
  EXPECT_TRUE(gpu.is_cuda() && gpu.type() == DeviceType::CUDA && gpu.index() == 1);
  EXPECT_TRUE(Device::cpu().is_cpu() && !Device::cuda().index() && gpu == Device::cuda(1));
  EXPECT_TRUE(prints(gpu, "cuda:1") && prints(gpu.type(), "cuda"));
  EXPECT_TRUE(hashes_alike(parse_device("cuda:1"), gpu));
  EXPECT_TRUE(hashes_alike(CudaDevice(2), CudaDevice(2)) && CudaDevice(2).index() == 2);

  const TensorSpec spec{.dtype = kFloat16, .sizes = {2, 3}};
  EXPECT_TRUE(prints(spec, "f16[2, 3]") && hashes_alike(parse_tensor_spec("f16[2,3]"), spec));
  EXPECT_TRUE(spec.numel() == 6 && spec.nbytes() == 12);
  EXPECT_TRUE(!version().empty() && simd_target() == simd_targets().front());
}

TEST(Api, Errors) {
  const Error error(ErrorCode::Io, "text");
  const std::runtime_error& base = error;
  EXPECT_TRUE(prints(error.code(), "Io") && std::string(base.what()) == "text");
  EXPECT_TRUE(ParseError(ParseErrorKind::Malformed, "x", "text").code() == ErrorCode::Parse);
  try {
    parse_scalar_type("f33");
    ADD_FAILURE() << "f33 was accepted";
  } catch (const ParseError& refusal) {
    EXPECT_TRUE(refusal.kind() == ParseErrorKind::UnknownName && refusal.found() == "f33");
  }
}

TEST(Api, DimsScalarsAndDispatch) {
  Dims dims = {1, std::size_t{2}};
  dims.push_back(3);
  dims[0] = 4;
  EXPECT_TRUE(hashes_alike(dims, Dims(std::vector<int>{4, 2, 3})) && prints(dims, "[4, 2, 3]"));
  EXPECT_TRUE(dims.size() == 3 && dims.front() == 4 && dims.back() == 3 && dims.data()[1] == 2);
  const Dims::const_iterator first = dims.begin();
  const Dims::iterator last = dims.end();
  EXPECT_TRUE(last - first == 3 && Dims().empty());
  EXPECT_TRUE(Dims::filled(2, Dims::value_type{7}) == Dims(7, 7));

  const Scalar seven = 7;
  Half stored = 0;
  seven.store(kFloat16, &stored);
  seven.store(kFloat16, &stored, "operation");
  EXPECT_TRUE(Scalar::load(kFloat16, &stored) == seven && seven.to<double>() == 7);
  EXPECT_TRUE(seven.scalar_type() == kInt64 && prints(seven, "7"));
  (((stored += 3) -= 2) *= 3) /= 4;
  EXPECT_EQ((std::ostringstream() << stored).str(), "6");

  const auto size = []<class T>() { return sizeof(T); };
  EXPECT_TRUE(dispatch(kBits16, size) == 2 && dispatch_floating(kFloat64, size) == 8);
  EXPECT_TRUE(dispatch_float8(kFloat8_e5m2, size) == 1 && dispatch_integral(kInt32, size) == 4);
  EXPECT_TRUE(dispatch_complex(kComplex128, size) == 16 && dispatch_quantized(kQInt32, size) == 4);
  EXPECT_TRUE(dispatch_numeric(kBool, size) == 1);
}

TEST(Api, GeometryAndOverlap) {
  EXPECT_TRUE(contiguous_strides({2, 3}) == Dims(3, 1) && is_contiguous({2, 3}, {3, 1}));
  const Dims strides = contiguous_strides({2, 3, 4, 5}, MemoryFormat::ChannelsLast);
  EXPECT_TRUE(is_contiguous({2, 3, 4, 5}, strides, MemoryFormat::ChannelsLast));
  EXPECT_TRUE(infer_sizes({-1, 3}, 6) == Dims(2, 3) && broadcast_sizes({2, 1}, {3}) == Dims(2, 3));

  const Tensor x = zeros({4});
  EXPECT_TRUE(internal_overlap({4, 4}, {3, 4}) == Overlap::No && prints(overlap(x, x), "Yes"));
  EXPECT_TRUE(internal_overlap(x.expand({2, 4})) == Overlap::Yes);
  EXPECT_TRUE(may_have_internal_overlap({2}, {0}) && !may_have_internal_overlap(x));
  EXPECT_FALSE(describe_copy(x, x.flip({0})).empty());
}

TEST(Api, Factories) {
  const TensorOptions options{.dtype = kInt16,
                              .device = Device::cpu(),
                              .layout = Layout::Strided,
                              .memory_format = MemoryFormat::Contiguous,
                              .allocator = cpu_allocator(),
                              .stream = Stream()};
  const Tensor x = empty({2});
  EXPECT_TRUE(empty({2}, options).spec() == empty_like(x, options).spec());
  EXPECT_TRUE(empty_like(x).spec() == parse_tensor_spec("f32[2]"));
  EXPECT_TRUE(holds(zeros({1}), {0}) && holds(ones({1}), {1}) && holds(full({1}, 2.5), {2.5}));
  EXPECT_TRUE(holds(zeros({1}, options), {0}) && holds(ones({1}, options), {1}));
  EXPECT_TRUE(holds(full({1}, 2, options), {2}) && holds(full_like(x, 2, options), {2, 2}));
  EXPECT_TRUE(holds(zeros_like(x), {0, 0}) && holds(zeros_like(x, options), {0, 0}));
  EXPECT_TRUE(holds(ones_like(x), {1, 1}) && holds(ones_like(x, options), {1, 1}));
  EXPECT_TRUE(holds(full_like(x, 3), {3, 3}));
  EXPECT_TRUE(holds(arange(2), {0, 1}) && holds(arange(2, {.dtype = kInt64}), {0, 1}));
  EXPECT_TRUE(holds(arange(1, 3), {1, 2}) && holds(arange(1, 3, options), {1, 2}));
  EXPECT_TRUE(holds(arange(0, 1, 0.5), {0, 0.5}) && holds(arange(4, 0, -2, options), {4, 2}));

  std::array<float, 2> values = {1, 2};
  EXPECT_TRUE(holds(from_values<int>({1, 2}), {1, 2}) && holds(from_values(values), {1, 2}));
  EXPECT_TRUE(holds(from_values(Floats{1, 2}, options), {1, 2}));
  EXPECT_TRUE(holds(from_values<float>(std::span(values)), {1, 2}));
  EXPECT_TRUE(from_blob(values.data(), {2}).data_ptr() == values.data());
  const BlobOptions blob{
      .dtype = kFloat32, .device = Device::cpu(), .strides = {0}, .owner = std::make_shared<int>()};
  EXPECT_TRUE(holds(from_blob(static_cast<const void*>(values.data()), {2}, blob), {1, 1}));
}

TEST(Api, Queries) {
  const Tensor x = arange(8).view({4, 2}).narrow(0, 1, 3).transpose(0, 1);
  EXPECT_TRUE(x.defined() && !Tensor().defined() && x.scalar_type() == kFloat32);
  EXPECT_TRUE(x.device() == Device::cpu() && x.is_cpu() && !x.is_cuda());
  EXPECT_TRUE(x.layout() == Layout::Strided && !x.is_sparse());
  EXPECT_TRUE(!x.is_read_only() && x.as_read_only().is_read_only());
  EXPECT_TRUE(x.dim() == 2 && x.sizes() == Dims(2, 3) && x.size(-1) == 3 && x.numel() == 6);
  EXPECT_TRUE(x.strides() == Dims(1, 2) && x.stride(0) == 1 && x.storage_offset() == 2);
  EXPECT_TRUE(x.element_size() == 4 && x.nbytes() == 24 && x.dim_order() == Dims(1, 0));
  EXPECT_TRUE(!x.is_contiguous() && !x.is_contiguous(MemoryFormat::ChannelsLast));
  EXPECT_TRUE(x.suggest_memory_format() == MemoryFormat::Contiguous);
  EXPECT_TRUE(x.data_ptr() == x.mutable_data_ptr() && *x.data_ptr<float>() == 2);
  EXPECT_TRUE(x.mutable_data_ptr<float>() == x.data_ptr());
  EXPECT_TRUE(prints(x, to_string(x.clone())));
}

TEST(Api, Views) {
  const Tensor x = arange(4).view({2, -1});
  const Tensor t = x.permute({1, 0});
  EXPECT_TRUE(holds(t.reshape({4}), {0, 2, 1, 3}) && holds(t.reshape({4}, {}), {0, 2, 1, 3}));
  EXPECT_TRUE(t.flatten().dim() == 1 && t.flatten(1).dim() == 2 && t.flatten(0, 1, {}).dim() == 1);
  EXPECT_TRUE(equal(x.slice(0), x) && holds(x.slice(0, 1), {2, 3}));
  EXPECT_TRUE(holds(x.slice(1, 0, 1), {0, 2}) && equal(x.slice(0, {}, {}, -1), x.flip({0})));
  EXPECT_TRUE(holds(x.select(1, -1), {1, 3}) && x.unsqueeze(0).sizes() == Dims(1, 2, 2));
  EXPECT_TRUE(x.unsqueeze(0).squeeze().dim() == 2 && x.unsqueeze(0).squeeze(0).dim() == 2);
  EXPECT_TRUE(holds(x.as_strided({2}, {3}), {0, 3}) && holds(x.as_strided({2}, {1}, 1), {1, 2}));
  EXPECT_TRUE(x.reinterpret(kUInt8).sizes() == Dims(2, 8));
}

TEST(Api, Data) {
  const Context context{.stream = Stream(),
                        .executor = &default_executor(),
                        .allocator = cpu_allocator(),
                        .non_blocking = false};
  const Tensor x = empty({2});
  EXPECT_TRUE(holds(x.zero_(), {0, 0}) && holds(x.fill_(2), {2, 2}));
  EXPECT_TRUE(holds(x.zero_(context), {0, 0}) && holds(x.fill_(2, context), {2, 2}));
  EXPECT_TRUE(holds(x.copy_(ones({1})), {1, 1}) && holds(x.copy_(arange(2), context), {0, 1}));

  const Device cpu = Device::cpu();
  constexpr MemoryFormat kFormat = MemoryFormat::Contiguous;
  for (const Tensor& same :
       {x.clone(), x.clone({}), x.clone({.stream = Stream()}), x.clone(kFormat),
        x.clone(kFormat, context), x.contiguous(), x.contiguous(context), x.contiguous(kFormat),
        x.contiguous(kFormat, context), x.to(kInt8), x.to(kInt8, context), x.to(cpu),
        x.to(cpu, context), x.to(cpu, kInt8), x.to(cpu, kInt8, context), x.cpu(), x.cpu(context),
        x.to_sparse().to_dense(), x.to_sparse(context).to_dense(context)}) {
    EXPECT_TRUE(holds(same, {0, 1}));
  }
  EXPECT_TRUE(holds(cat({x, x}), {0, 1, 0, 1}) && holds(cat({x, x}, 0, context), {0, 1, 0, 1}));
  EXPECT_TRUE(stack({x}).dim() == 2 && holds(stack({x, x}, 1, context), {0, 0, 1, 1}));

  const Tensor one = x.select(0, 1);
  EXPECT_TRUE(one.item() == 1 && one.item(context) == 1);
  EXPECT_TRUE(one.item<int>() == 1 && one.item<bool>(context));
  EXPECT_TRUE(x.to_vector<bool>(context).back());
  EXPECT_TRUE(x.equal(x) && x.equal(x, context) && equal(x, x, context));
  EXPECT_TRUE(x.allclose(x) && x.allclose(one, 0, 1, false, context));
  EXPECT_TRUE(allclose(x, x) && allclose(x, one, 0, 1, false, context));

  const Tensor at = from_values<int>({2}).view({1, 1});
  const Tensor sparse = sparse_coo(at, full({1}, 5), {3});
  EXPECT_TRUE(sparse.nnz() == 1 && holds(sparse.indices(), {2}) && holds(sparse.values(), {5}));
  EXPECT_TRUE(holds(sparse_coo(at, full({1}, 5), {3}, context).to_dense(), {0, 0, 5}));
}

TEST(Api, Accessors) {
  const Tensor x = arange(6).view({2, 3});
  const Accessor<float, 2> writer = x.mutable_accessor<float, 2>();
  writer(0, 1) = 7;
  const Accessor<const float, 2> reader = writer;
  EXPECT_TRUE(reader.at(0, 1) == 7 && *reader.get({1, 2}) == 5 && reader.get({2, 0}) == nullptr);
  EXPECT_TRUE(reader.dim() == 2 && reader.size(-1) == 3 && reader.stride(0) == 3);
  EXPECT_TRUE((x.accessor<float, 2>().data() == x.data_ptr()));
  EXPECT_TRUE((x.try_accessor<float, 2>() && !x.try_mutable_accessor<int, 2>()));

  const std::int64_t size = 2;
  const std::int64_t stride = 3;
  const Accessor<const float, 1> column(reader.data(), &size, &stride);
  const Accessor<const float, 1>::element_type below = column[1];
  EXPECT_EQ(below, 3);
}

}  // namespace
