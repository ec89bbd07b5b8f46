#include "tests/tools/cli/command.h"

#include <plait/io/safetensors.h>
#include <plait/plait.h>

#include <sstream>

namespace plait::test {
namespace {

TEST_F(Command, InfoShowsTheBuildAndTheMachine) {
  const std::string text = output_of({"info"});
  for (const std::string& part : {version(), simd_targets()[0], std::string("threads")}) {
    EXPECT_TRUE(mentions(text, part));
  }
  EXPECT_TRUE(mentions(text, "devices      cpu"));
}

TEST_F(Command, HelpSucceedsAndMisuseIsStatusTwo) {
  EXPECT_TRUE(mentions(output_of({"--help"}), "plait convert model.safetensors"));
  EXPECT_TRUE(mentions(output_of({"explain", "--help"}), "--permute"));
  EXPECT_EQ(output_of({"--version"}), "plait " + version() + "\n");
  EXPECT_TRUE(
      mentions(error_of({"convert", "in"}, 2), "OUT is required; see plait convert --help"));
  EXPECT_TRUE(mentions(error_of({"frob\x1bnicate"}, 2), "frob\\u001bnicate"));
  for (const Arguments& arguments : {Arguments{"covert"}, {"covert", "in", "out", "--dtype=f16"}}) {
    EXPECT_TRUE(mentions(error_of(arguments, 2),
                         "\"covert\" is not a command; use one of info, inspect, convert,"));
  }
  EXPECT_TRUE(mentions(error_of({"bench", "--flip", "0"}, 2), "SPEC is required"));
}

TEST_F(Command, InspectListsTensorsAsATableOrJson) {
  write("a", safetensors_bytes(R"({"__metadata__":{"format":"pt"},)" +
                                   member("w", "F32", "20,30", 0, 2400) + ',' +
                                   member("m", "F4", "2,2", 2400, 2402) + '}',
                               std::string(2402, 'x')));
  EXPECT_EQ(output_of({"inspect", "a"}), R"(a: safetensors
  format: pt

dtype    shape       size  name
F4       [2, 2]       2 B  m
float32  [20, 30]  2.4 kB  w

F4        1 tensor    4 elements     2 B
float32   1 tensor  600 elements  2.4 kB
total    2 tensors  604 elements  2.4 kB
)");
  EXPECT_EQ(output_of({"inspect", "--json", "a"}), R"({
  "format": "safetensors",
  "metadata": {"format": "pt"},
  "tensors": [
    {"name": "m", "dtype": "F4", "shape": [2, 2], "bytes": 2},
    {"name": "w", "dtype": "float32", "shape": [20, 30], "bytes": 2400}
  ],
  "elements": 604,
  "bytes": 2402
}
)");
}

TEST_F(Command, InspectTakesNpyWhateverItsName) {
  write("w.dat", npy_bytes("{'descr': '>i2', 'fortran_order': True, 'shape': (1, 2), }", "1234"));
  const std::string text = output_of({"inspect", "w.dat"});
  EXPECT_TRUE(mentions(text, "w.dat: .npy, Fortran order, big-endian"));
  EXPECT_TRUE(mentions(text, "int16  [1, 2]   4 B  w\n"));
  write("page.npy", "<html>");
  EXPECT_TRUE(mentions(error_of({"inspect", "page.npy"}), "is not a .npy file: it is a web page"));
}

TEST_F(Command, NamesCannotDriveTheTerminal) {
  const std::string name = "a\x1b[2J\r\n\x7f\xc2\x9b\xe2\x80\xae\"\\\xc3\xa9";
  io::save_safetensors({{name, full({}, 1e9)}}, path("a\x1b\xff"), {{name, name}});
  EXPECT_TRUE(mentions(output_of({"inspect", "a\x1b\xff", "--json"}),
                       R"("name": "a\u001b[2J\u000d\n\u007f\u009b\u202e\"\\)"
                       "\xc3\xa9\""));
  const Outcome converted = run({"convert", "a\x1b\xff", "b\x1b", "--dtype", "f16"});
  const std::string shown = output_of({"inspect", "a\x1b\xff"}) + converted.out + converted.err;
  EXPECT_EQ(shown.find_first_of("\x1b\r\x7f\x9b\xae\xff"), std::string::npos) << shown;
  EXPECT_EQ(io::load_safetensors(path("b\x1b")).count(name), 1U);
}

TEST_F(Command, ExplainShowsGeometryAndPlan) {
  EXPECT_EQ(output_of({"explain", "f32[8,3,224,224]", "--permute", "0,2,3,1", "--dtype", "f16"}),
            R"(step               spec                 strides                  offset
source             f32[8, 3, 224, 224]  [150528, 50176, 224, 1]       0
--permute 0,2,3,1  f32[8, 224, 224, 3]  [150528, 224, 1, 50176]       0

size        1,204,224 elements, 4.8 MB
contiguous  no, but it is dense with its axes in the order [0, 3, 1, 2]
overlap     no: each element has its own address

plan for a copy into a contiguous f16[8, 224, 224, 3]:
interleave: 3 channels, from planes to packed groups
converting float32 to float16 in the same pass
loops [8, 50176, 3] with source strides [150528, 1, 50176] and destination strides [150528, 3, 1]
cpu engine: tiled
)");
}

TEST_F(Command, ExplainAppliesViewsInTheOrderTyped) {
  const std::pair<Arguments, const char*> cases[] = {
      {{"--slice", "0,1:3", "--transpose", "0,1", "--slice", "0,::-2"},
       "f32[3, 2]  [-2, 6]      11"},
      {{"--transpose", "0,1", "--slice", "0,1,3,1", "--flip", "-1"}, "f32[2, 4]  [1, -6]      19"},
      {{"--view", "-1,3", "--select=0,-1"}, "f32[3]     [1]          21"},
      {{"--permute", "(1, 0)", "--narrow", "0,2,1", "--squeeze", "0"},
       "f32[4]     [6]           2"},
      {{"--unsqueeze", "0", "--expand", "[5,-1,-1]"}, "overlap     yes"},
      {{"--view", "2,4,3", "--permute", "2,0,1", "--unsqueeze", "0"}, "it is channels_last\n"},
      {{"--as-strided", "4,4/3,4"}, "overlap     no"},
      {{"--slice", "1,:0"}, "nothing: there are no elements"},
  };
  for (const auto& [options, expected] : cases) {
    Arguments arguments = {"explain", "f32[4,6]"};
    arguments.insert(arguments.end(), options.begin(), options.end());
    EXPECT_TRUE(mentions(output_of(arguments), expected));
  }
}

TEST_F(Command, ExplainNeedsNoMemoryForItsTensor) {
  EXPECT_TRUE(mentions(output_of({"explain", "--transpose", "0,1", "f64[100000000,100000000]"}),
                       "80.0 PB"));
}

TEST_F(Command, BadViewsGetOneLine) {
  const std::pair<Arguments, const char*> cases[] = {
      {{"explain", "f32[4,x]"}, "\"x\""},
      {{"explain", "f32[4,6]", "--permute", "0,0"}, "permute"},
      {{"explain", "f32[4,6]", "--select", "1"}, "--select takes DIM,INDEX"},
      {{"explain", "f32[4,6]", "--slice", "1,2"}, "--slice takes"},
      {{"explain", "f32[4,6]", "--flip", "99999999999999999999"}, "whole numbers"},
      {{"explain", "f32[4,6]", "--transpose", "0,1", "--view", "24"}, "without copying"},
      {{"explain", "f32[4,6]", "--dtype", "qint8"}, "such as int8 in place of qint8"},
      {{"bench", "qint8[4,6]", "--dtype", "f32"}, "leave out --dtype"},
      {{"bench", "f32[0]"}, "no elements"},
      {{"bench", "f64[100000000,100000000]"}, "time a smaller shape"},
      {{"bench", "f32[4]", "--device", "cuda:127"}, "cuda"},
  };
  for (const auto& [arguments, cause] : cases) EXPECT_TRUE(mentions(error_of(arguments), cause));
}

TEST_F(Command, BenchTimesTheUsersViewBesideMemcpy) {
  const std::string text =
      output_of({"bench", "f32[64,32]", "--transpose", "0,1", "--dtype", "bf16", "--threads", "1"});
  EXPECT_TRUE(mentions(text, "1 thread."));
  EXPECT_TRUE(mentions(text, "GB/s  memcpy"));
  const std::string label = "--transpose 0,1  f32[64, 32]  bf16";
  ASSERT_TRUE(mentions(text, label));
  double time = 0;
  std::string unit;
  std::istringstream(text.substr(text.find(label) + label.size())) >> time >> unit;
  EXPECT_GT(time, 0);
  EXPECT_TRUE(unit.ends_with('s'));
}

}  // namespace
}  // namespace plait::test
