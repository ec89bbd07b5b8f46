#include <gtest/gtest.h>
#include <plait/interop/dlpack.h>
#include <plait/interop/dlpack_abi.h>
#include <plait/plait.h>

#include <map>
#include <vector>

#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"

namespace plait {
namespace {

using namespace dlpack;
using Floats = std::vector<float>;

Managed* inside(DLManagedTensorVersioned* managed) { return reinterpret_cast<Managed*>(managed); }

/// Another library's 2x3 floats, which counts the calls of its deleter.
struct Producer {
  Producer() = default;
  Producer(const Producer&) = delete;

  Tensor import() { return from_dlpack(reinterpret_cast<DLManagedTensorVersioned*>(&managed)); }

  float values[8] = {0, 1, 2, 3, 4, 5, 6, 7};
  std::int64_t shape[2] = {2, 3};
  std::int64_t strides[2] = {3, 1};
  int deletions = 0;
  Managed managed = {
      {1, 0},
      &deletions,
      [](Managed* self) { ++*static_cast<int*>(self->manager_ctx); },
      0,
      {values, {DeviceKind::Cpu, 0}, 2, {TypeCode::Float, 32, 1}, shape, strides, 0}};
  Descriptor& tensor = managed.dl_tensor;
};

TEST(FromDlpack, SharesTheMemoryAndDeletesOnceAfterTheLastView) {
  Producer producer;
  Tensor row;
  {
    const Tensor x = producer.import();
    EXPECT_EQ(x.data_ptr(), producer.values);
    row = x.select(0, 1);
  }
  row.fill_(9);
  EXPECT_EQ(producer.values[3], 9);
  EXPECT_EQ(producer.deletions, 0);
  row = {};
  EXPECT_EQ(producer.deletions, 1);
}

TEST(FromDlpack, HonoursByteOffsetAndNegativeStrides) {
  Producer producer;
  producer.tensor.byte_offset = 7 * sizeof(float);
  producer.strides[0] = -1;
  producer.strides[1] = -2;
  EXPECT_EQ(producer.import().to_vector<float>(), (Floats{7, 5, 3, 6, 4, 2}));
}

TEST(FromDlpack, NullStridesMeanRowMajor) {
  Producer producer;
  producer.tensor.strides = nullptr;
  EXPECT_EQ(producer.import().strides(), Dims(3, 1));
}

TEST(FromDlpack, TheReadOnlyFlagRefusesWrites) {
  Producer producer;
  producer.managed.flags = kReadOnlyFlag | kCopiedFlag;
  EXPECT_ERROR(ReadOnly, "read-only", producer.import().select(0, 0).fill_(9));
  EXPECT_EQ(producer.values[0], 0);
}

TEST(FromDlpack, TakesWhatTheStandardLeavesOptional) {
  Producer producer;
  producer.managed.version.minor = 99;
  producer.managed.deleter = nullptr;
  for (const DeviceKind pinned : {DeviceKind::CudaHost, DeviceKind::RocmHost}) {
    producer.tensor.device = {pinned, 0};
    EXPECT_TRUE(producer.import().is_cpu());
  }

  producer.shape[0] = 0;
  producer.tensor.data = nullptr;
  EXPECT_EQ(producer.import().sizes(), Dims(0, 3));
  producer.tensor.data = reinterpret_cast<void*>(1);
  EXPECT_EQ(producer.import().sizes(), Dims(0, 3));

  producer.tensor = {
      producer.values + 5, {DeviceKind::Cpu, 0}, 0, {TypeCode::Float, 32, 1}, nullptr, nullptr, 0};
  EXPECT_EQ(producer.import().item<float>(), 5);
}

TEST(FromDlpack, RefusesHostileDescriptorsAndStillDeletesOnce) {
  struct Case {
    ErrorCode code;
    const char* phrase;
    void (*damage)(Producer&);
  };
  constexpr ErrorCode kInvalid = ErrorCode::InvalidArgument;
  constexpr ErrorCode kUnsupported = ErrorCode::Unsupported;
  const Case cases[] = {
      {kUnsupported, "DLPack 2.0", [](Producer& p) { p.managed.version.major = 2; }},
      {kInvalid, "rank is -1", [](Producer& p) { p.tensor.ndim = -1; }},
      {kInvalid, "rank is 17", [](Producer& p) { p.tensor.ndim = 17; }},
      {kInvalid, "shape is null", [](Producer& p) { p.tensor.shape = nullptr; }},
      {kInvalid, "negative", [](Producer& p) { p.shape[0] = -2; }},
      {kInvalid, "too large", [](Producer& p) { p.shape[0] = INT64_MAX / 4; }},
      {kInvalid, "span more bytes", [](Producer& p) { p.strides[0] = INT64_MAX; }},
      {kInvalid, "span more bytes", [](Producer& p) { p.strides[1] = INT64_MIN; }},
      {ErrorCode::OutOfRange, "address space", [](Producer& p) { p.strides[0] = INT64_MIN / 8; }},
      {ErrorCode::OutOfRange, "byte_offset",
       [](Producer& p) { p.tensor.byte_offset = UINT64_MAX - 3; }},
      {kInvalid, "aligned to 4", [](Producer& p) { p.tensor.byte_offset = 2; }},
      {kInvalid, "pointer is null",
       [](Producer& p) { p.tensor.data = nullptr, p.tensor.byte_offset = 64; }},
      {kUnsupported, "4 lanes", [](Producer& p) { p.tensor.dtype.lanes = 4; }},
      {kUnsupported, "0 bits", [](Producer& p) { p.tensor.dtype.bits = 0; }},
      {kUnsupported, "8 bits", [](Producer& p) { p.tensor.dtype.bits = 8; }},
      {kUnsupported, "code 200", [](Producer& p) { p.tensor.dtype.code = TypeCode{200}; }},
      {kUnsupported, "device type 10",
       [](Producer& p) {
         p.tensor.device = {DeviceKind{10}, 0};
       }},
      {kInvalid, "index is -1",
       [](Producer& p) {
         p.tensor.device = {DeviceKind::Cuda, -1};
       }},
      {ErrorCode::DeviceUnavailable, "",
       [](Producer& p) {
         p.tensor.device = {DeviceKind::Cuda, 127};
       }},
  };
  for (const Case& c : cases) {
    Producer producer;
    c.damage(producer);
    EXPECT_TRUE(test::throws([&] { producer.import(); }, c.code, c.phrase)) << c.phrase;
    EXPECT_EQ(producer.deletions, 1) << c.phrase;
    EXPECT_TRUE(test::throws([&] { producer.import(); }, c.code, "from_dlpack: ")) << c.phrase;
  }
  EXPECT_ERROR(InvalidArgument, "null", from_dlpack(nullptr));
  EXPECT_ERROR(InvalidArgument, "null", from_legacy_dlpack(nullptr));
}

TEST(ToDlpack, DescribesTheViewAndKeepsItsStorage) {
  const auto values = std::make_shared<Floats>(12);
  Managed* const managed = inside(to_dlpack(from_blob(values->data(), {3, 4}, {.owner = values})
                                                .flip({0})
                                                .slice(1, 1, 4, 2)
                                                .as_read_only()));
  const Descriptor& tensor = managed->dl_tensor;
  EXPECT_EQ(managed->version.major, 1U);
  EXPECT_EQ(managed->flags, kReadOnlyFlag);
  EXPECT_EQ(tensor.data, values->data() + 9);
  EXPECT_EQ(tensor.byte_offset, 0U);
  ASSERT_EQ(tensor.ndim, 2);
  EXPECT_EQ(Dims(tensor.shape[0], tensor.shape[1]), Dims(3, 2));
  EXPECT_EQ(Dims(tensor.strides[0], tensor.strides[1]), Dims(-4, 2));
  EXPECT_EQ(values.use_count(), 2);
  managed->deleter(managed);
  EXPECT_EQ(values.use_count(), 1);
}

TEST(ToDlpack, AContiguousTensorHasNoNegativeStride) {
  const Tensor x = zeros({1, 3});
  EXPECT_EQ(from_dlpack(to_dlpack(x.slice(0, {}, {}, -1))).strides(), Dims(1, 1));
  EXPECT_EQ(from_dlpack(to_dlpack(x.flip({1}).narrow(0, 0, 0))).strides(), Dims(3, 1));
}

TEST(ToDlpack, DtypesHaveTheStandardsCodes) {
  const std::map<ScalarType, int> codes = {
      {kInt8, 0},         {kInt16, 0},           {kInt32, 0},
      {kInt64, 0},        {kUInt8, 1},           {kUInt16, 1},
      {kUInt32, 1},       {kUInt64, 1},          {kFloat16, 2},
      {kFloat32, 2},      {kFloat64, 2},         {kBFloat16, 4},
      {kComplex32, 5},    {kComplex64, 5},       {kComplex128, 5},
      {kBool, 6},         {kFloat8_e4m3fn, 10},  {kFloat8_e4m3fnuz, 11},
      {kFloat8_e5m2, 12}, {kFloat8_e5m2fnuz, 13}};
  for (const ScalarType dtype : kScalarTypes) {
    const Tensor x = zeros({2}, {.dtype = dtype});
    if (!codes.contains(dtype)) {
      EXPECT_ERROR(Unsupported, "reinterpret()", to_dlpack(x)) << dtype;
      continue;
    }
    DLManagedTensorVersioned* const managed = to_dlpack(x);
    const DataType type = inside(managed)->dl_tensor.dtype;
    EXPECT_EQ(Dims(static_cast<int>(type.code), type.bits, type.lanes),
              Dims(codes.at(dtype), 8 * element_size(dtype), 1));
    EXPECT_EQ(from_dlpack(managed).scalar_type(), dtype);
  }
}

TEST(ToDlpack, RefusesWhatTheConsumerCouldNotBeTold) {
  EXPECT_ERROR(InvalidArgument, "not defined", to_dlpack(Tensor()));
  EXPECT_ERROR(ReadOnly, "clone()", to_legacy_dlpack(zeros({2}).as_read_only()));
}

using Dlpack = test::DeviceTest;
PLAIT_TEST_ON_EVERY_DEVICE(Dlpack);

TEST_P(Dlpack, RoundTripsOutliveTheirSource) {
  Tensor x = arange(6, on_device()).view({1, 1, 1, 1, 1, 1, 2, 3}).transpose(6, 7);
  const void* data = x.data_ptr();
  const Tensor copies[] = {from_dlpack(to_dlpack(x)), from_legacy_dlpack(to_legacy_dlpack(x))};
  x = {};
  const Tensor reuse = zeros({6}, on_device());
  for (const Tensor& y : copies) {
    EXPECT_EQ(y.data_ptr(), data);
    EXPECT_EQ(y.device(), device());
    EXPECT_FALSE(y.is_read_only());
    EXPECT_EQ(y.to_vector<float>(), (Floats{0, 3, 1, 4, 2, 5}));
  }
}

}  // namespace
}  // namespace plait
