#include <plait/io/npy.h>
#include <plait/plait.h>

#include <algorithm>
#include <locale>
#include <numeric>
#include <random>

#include "tests/core/io/scratch_files.h"

namespace plait::test {
namespace {

using io::load_npy;
using io::NpyFile;
using io::save_npy;
using Ints = std::vector<std::int32_t>;

std::string dict(const std::string& descr, const std::string& shape, bool fortran = false) {
  return "{'descr': '" + descr + "', 'fortran_order': " + (fortran ? "True" : "False") +
         ", 'shape': (" + shape + "), }";
}

class Npy : public testing::Test, protected ScratchFiles {
 protected:
  /// The elements, which mapping and reading must agree on.
  template <class T>
  std::vector<T> values(const std::string& bytes) const {
    const NpyFile file(write("a.npy", bytes));
    const Tensor read = empty(file.spec().sizes, {.dtype = file.spec().dtype});
    file.read(0, read);
    EXPECT_TRUE(file.tensor().equal(read));
    EXPECT_TRUE(file.tensor().is_read_only());
    return read.reshape({-1}).reinterpret(scalar_type_of<T>).template to_vector<T>();
  }
};

TEST_F(Npy, ReadsEveryVersionAndSpellingOfTheHeader) {
  const std::string data = bytes_of(Ints{1, 2});
  for (const char version : {1, 2, 3}) {
    EXPECT_EQ(values<int>(npy_bytes(dict("<i4", "2,"), data, version)), (Ints{1, 2}));
  }
  for (const char* header : {
           R"({"shape":(1,2),"fortran_order":False,"descr":"=i4"})",
           "{u'descr': u'<i4', u'fortran_order': False, u'shape': (2L, 1L)}",
           " { 'fortran_order' : False ,\n 'shape' : ( 2 , ) , 'descr' : 'i4' , } ",
       }) {
    EXPECT_EQ(values<int>(npy_bytes(header, data + "a second array")), (Ints{1, 2})) << header;
  }
}

TEST_F(Npy, ReadsTheOtherNamesThatNumPyHasForADtype) {
  const std::pair<const char*, ScalarType> cases[] = {
      {"<f", kFloat32}, {"d", kFloat64},   {"<e", kFloat16},    {"b", kInt8},    {"|B", kUInt8},
      {"<q", kInt64},   {"F", kComplex64}, {"uint16", kUInt16}, {"bool", kBool}, {"?", kBool}};
  for (const auto& [descr, dtype] : cases) {
    EXPECT_EQ(load_npy(write("a.npy", npy_bytes(dict(descr, ""), "12345678"))).scalar_type(),
              dtype);
  }
  EXPECT_EQ(values<int>(npy_bytes(dict(">i", "1,"), "\1\2\3\4")), Ints{0x01020304});
}

TEST_F(Npy, ReadsRankZeroAndEmptyArrays) {
  EXPECT_EQ(values<int>(npy_bytes(dict("<i4", "", true), bytes_of(Ints{7}))), Ints{7});
  EXPECT_EQ(load_npy(path("a.npy")).dim(), 0);
  EXPECT_EQ(load_npy(write("b.npy", npy_bytes(dict(">f8", "2, 0", true), ""))).sizes(),
            (Dims{2, 0}));
}

TEST_F(Npy, FortranOrderIsAViewWithReversedStrides) {
  const std::string bytes = npy_bytes(dict("<i4", "2, 3", true), bytes_of(Ints{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(values<int>(bytes), (Ints{0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(load_npy(path("a.npy")).strides(), (Dims{1, 2}));
}

TEST_F(Npy, AnyRangeOfAFortranArrayIsReadInRowMajorOrder) {
  std::mt19937 random(1);
  // Small; with gaps between the runs; and larger than the reader's window, both ways round.
  for (const Dims& sizes :
       {Dims{3, 1, 4, 5}, Dims{5000, 3, 2}, Dims{2, 600'000}, Dims{3000, 400}}) {
    const std::int64_t numel = TensorSpec{kInt32, sizes}.numel();
    const std::string shape = to_string(sizes);
    const Tensor stored = arange(numel, {.dtype = kInt32});
    const NpyFile file(
        write("a.npy", npy_bytes(dict("<i4", shape.substr(1, shape.size() - 2), true),
                                 bytes_of(stored.to_vector<int>()))));
    Dims strides = {1};
    for (std::size_t d = 1; d < sizes.size(); ++d) strides.push_back(strides.back() * sizes[d - 1]);
    const Tensor expected = stored.as_strided(sizes, strides).reshape({-1});
    for (int round = 0; round < (numel < 100'000 ? 40 : 3); ++round) {
      const std::int64_t first = round == 0 ? 0 : static_cast<std::int64_t>(random() % numel);
      const auto count = round == 0 ? numel : static_cast<std::int64_t>(random() % (numel - first));
      const Tensor part = empty({count}, {.dtype = kInt32});
      file.read(first, part);
      ASSERT_EQ(part.to_vector<int>(), expected.narrow(0, first, count).to_vector<int>())
          << sizes << " from " << first;
    }
  }
}

TEST_F(Npy, BigEndianIsSwappedPartByPart) {
  const std::string data = "\1\2\3\4\5\6\7\x08";
  EXPECT_EQ(values<std::uint16_t>(npy_bytes(dict(">u2", "2, 2", true), data)),
            (std::vector<std::uint16_t>{0x0102, 0x0506, 0x0304, 0x0708}));
  EXPECT_EQ(values<std::int64_t>(npy_bytes(dict(">i8", "1,"), data))[0], 0x0102030405060708);
  EXPECT_EQ(values<int>(npy_bytes(dict(">c8", "1,"), data)), (Ints{0x01020304, 0x05060708}));
}

TEST_F(Npy, WritesWhatNumPyWrites) {
  save_npy(arange(6, {.dtype = kInt32}).view({2, 3}).transpose(0, 1), path("a.npy"));
  EXPECT_EQ(contents("a.npy"), npy_bytes(dict("<i4", "3, 2"), bytes_of(Ints{0, 3, 1, 4, 2, 5})));
  save_npy(ones({1}, {.dtype = kBool}), path("a.npy"));
  EXPECT_EQ(contents("a.npy"), npy_bytes(dict("|b1", "1,"), "\1"));
  save_npy(ones({}, {.dtype = kFloat64}), path("a.npy"));
  EXPECT_EQ(contents("a.npy"), npy_bytes(dict("<f8", ""), bytes_of<double>({1})));
}

TEST_F(Npy, ALocaleThatGroupsDigitsChangesNothing) {
  struct Grouping : std::numpunct<char> {
    std::string do_grouping() const override { return "\3"; }
  };
  const std::locale before = std::locale::global(std::locale(std::locale(), new Grouping));
  save_npy(empty({1234567, 0}), path("a.npy"));
  std::locale::global(before);
  EXPECT_TRUE(mentions(contents("a.npy"), "(1234567, 0)"));
}

TEST_F(Npy, EveryDtypeRoundTripsOrIsRefused) {
  const Tensor bytes = arange(48, {.dtype = kUInt8});
  for (const ScalarType dtype : kScalarTypes) {
    const std::string name = to_string(dtype);
    const std::string message = refusal([&] { save_npy(bytes.reinterpret(dtype), path(name)); });
    const bool small_float = dtype == kBFloat16 || is_float8_type(dtype);
    if (small_float || dtype == kComplex32 || !is_numeric_type(dtype)) {
      EXPECT_TRUE(mentions(message, small_float ? "safetensors" : ".npy has no dtype"));
      EXPECT_FALSE(std::filesystem::exists(path(name)));
      continue;
    }
    EXPECT_TRUE(io::is_npy(path(name)));
    EXPECT_EQ(load_npy(path(name)).scalar_type(), dtype);
    EXPECT_TRUE(load_npy(path(name)).reinterpret(kUInt8).equal(bytes)) << dtype;
  }
}

TEST_F(Npy, AWriterOnlyCommitsAWholeFile) {
  io::NpyWriter writer(path("a.npy"), {kInt32, {3}});
  writer.append(from_values<int>({4, 5}));
  EXPECT_TRUE(mentions(refusal([&] { writer.commit(); }), "still lacks 1"));
  EXPECT_FALSE(std::filesystem::exists(path("a.npy")));
  writer.append(from_values<int>({6}));
  writer.commit();
  EXPECT_EQ(contents("a.npy"), npy_bytes(dict("<i4", "3,"), bytes_of(Ints{4, 5, 6})));
}

TEST_F(Npy, BadFilesAreRefusedWithTheirCause) {
  const std::pair<std::string, const char*> cases[] = {
      {npy_bytes(dict("<f4", "3,"), "12345678"), "is truncated"},
      {npy_bytes(dict("<f4", "3,"), "").substr(0, 30), "is truncated"},
      {npy_bytes(dict("|O", "3,"), ""), "pickled"},
      {npy_bytes(dict("<V2", "3,"), ""), "use safetensors"},
      {npy_bytes(dict("<U5", "3,"), ""), "\"<U5\""},
      {npy_bytes(dict("<l", "3,"), ""), "width varies"},
      {npy_bytes(dict("", "3,"), ""), "holds the dtype"},
      {npy_bytes("{'descr': [('x', '<f4')], 'shape': (1,)}", ""), "structured"},
      {npy_bytes(dict("<f4", "-1,"), ""), "in place of a size"},
      {npy_bytes(dict("<f4", "2 3"), ""), "in place of a comma"},
      {npy_bytes(dict("<f4", "99999999999999999999,"), ""), "in place of a size"},
      {npy_bytes(dict("<f4", "4294967296, 4294967296"), ""), "impossibly large"},
      {npy_bytes(dict("<f4", "1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1"), "1234"), "16 axes"},
      {npy_bytes("{'descr': '<f4', 'shape': ()}", "1234"), "needs descr, fortran_order"},
      {npy_bytes("{'descr", ""), "in place of a string"},
      {npy_bytes(dict("<f4", "") + "x", "1234"), "in place of its end"},
      {npy_bytes(dict("<f4", ""), "1234", 4), "version 4.0"},
      {std::string("\x93NUMPY\2\0\xff\xff\xff\xff", 12), "past the limit"},
      {"PK\3\4 an archive", ".npz"},
  };
  for (const auto& bad : cases) {
    EXPECT_TRUE(mentions(refusal([&] { load_npy(write("a.npy", bad.first)); }), bad.second));
  }
}

}  // namespace
}  // namespace plait::test
