#include <plait/io/npy.h>
#include <plait/io/safetensors.h>
#include <plait/plait.h>
#include <termios.h>

#include <cmath>
#include <functional>
#include <thread>

#include "tests/tools/cli/command.h"

namespace plait::test {
namespace {

namespace fs = std::filesystem;
using io::load_safetensors;
using io::save_safetensors;
using Floats = std::vector<float>;

class ConvertCommand : public Command {
 protected:
  Tensor loaded(const std::string& file, const std::string& name) const {
    return load_safetensors(path(file)).at(name);
  }

  void write_shards() const {
    save_safetensors({{"a", arange(2)}}, path("m-00001-of-00002.safetensors"), {{"part", "1"}});
    save_safetensors({{"b", ones({3})}}, path("m-00002-of-00002.safetensors"), {{"part", "2"}});
    write("in.index.json", R"({"metadata": {"total_size": 20, "total_parameters": 5}, "weight_map":
        {"a": "m-00001-of-00002.safetensors", "b": "m-00002-of-00002.safetensors"}})");
  }

  /// Makes an input of several chunks and an earlier output; returns the call that converts one
  /// over the other.
  Arguments long_job() const {
    save_safetensors({{"x", ones({1}).expand({3 << 20})}}, path("in"));
    write("out", "earlier");
    return {"convert", "in", "out", "--dtype", "bf16"};
  }

  /// The same in two shards, of which the first is whole after one chunk.
  Arguments long_sharded_job(const std::string& output) const {
    for (const std::string name : {"a", "b"}) {
      save_safetensors({{name, ones({1}).expand({1'100'000})}}, path("in-" + name));
    }
    write("in.index.json", R"({"weight_map": {"a": "in-a", "b": "in-b"}})");
    for (const char* name :
         {"out.index.json", "out-00001-of-00002.safetensors", "out-00002-of-00002.safetensors"}) {
      write(name, "earlier");
    }
    return {"convert", "in.index.json", output, "--dtype", "bf16"};
  }

  std::vector<Arguments> long_jobs() const {
    return {long_job(), long_sharded_job("out.index.json"), long_sharded_job("in.index.json")};
  }

  /// Runs a long job on a terminal that stops taking output, as after Ctrl-S, so that the command
  /// is certain to be held after its first chunk while `meanwhile` runs.
  Outcome convert_and_disturb(const Arguments& job, const std::function<void(pid_t)>& meanwhile) {
    const int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    EXPECT_TRUE(master >= 0 && grantpt(master) == 0 && unlockpt(master) == 0);
    const int terminal = open(ptsname(master), O_RDWR | O_NOCTTY | O_CLOEXEC);
    tcflow(terminal, TCOOFF);
    const pid_t child = start(job, {terminal});
    wait_until_written(child, 2 << 20);
    meanwhile(child);
    tcflow(terminal, TCOON);
    close(terminal);
    std::string screen;
    for (char c = 0; read(master, &c, 1) == 1;) screen += c;
    close(master);
    Outcome outcome = finish(child);
    outcome.err = screen;
    return outcome;
  }

 private:
  static void wait_until_written(pid_t child, std::int64_t bytes) {
    for (int tries = 0; tries < 20'000; ++tries) {
      std::ifstream counters("/proc/" + std::to_string(child) + "/io");
      std::string label;
      std::int64_t written = 0;
      counters >> label >> written >> label >> written;  // rchar, then wchar
      if (written >= bytes) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    ADD_FAILURE() << "the command wrote nothing";
  }
};

class ConvertCommandOnATerminal : public ConvertCommand {
  void SetUp() override {
    const int master = posix_openpt(O_RDWR | O_NOCTTY);
    if (master < 0) GTEST_SKIP() << "there is no pseudo-terminal; is /dev/pts mounted?";
    close(master);
  }
};

TEST_F(ConvertCommand, ReshardsAnIndexAndRemovesItsStaleShards) {
  save_safetensors({{"a", ones({250})}, {"b", ones({6})}, {"c", ones({500})}}, path("in"));
  output_of({"convert", "in", "m.index.json", "--max-shard-size", "1kB"});
  EXPECT_TRUE(listing().contains("m-00003-of-00003.safetensors"));
  output_of({"convert", "m.index.json", "m.index.json", "--max-shard-size", "1 KiB"});
  EXPECT_EQ(listing(), (Names{"in", "m.index.json", "m-00001-of-00002.safetensors",
                              "m-00002-of-00002.safetensors"}));
  EXPECT_EQ(output_of({"diff", "in", "m.index.json"}), "3 tensors: 3 the same\n");
  EXPECT_TRUE(mentions(error_of({"convert", "in", "out", "--max-shard-size", "1GB"}), "one file"));
  for (const char* size : {"0", "2x", "GB", "1e30", "nan"}) {
    EXPECT_TRUE(
        mentions(error_of({"convert", "in", "o", "--max-shard-size", size}, 2), "not a size"));
  }
}

TEST_F(ConvertCommand, ConvertsFloatsAndLeavesTheRestAlone) {
  write("in",
        safetensors_bytes(
            R"({"__metadata__":{"k":"v"},)" + member("f", "F32", "2", 0, 8) + ',' +
                member("i", "I32", "", 8, 12) + ',' + member("m", "F4", "2,2", 12, 14) + ',' +
                member("s", "F8_E8M0", "1", 14, 15) + ',' + member("z", "F64", "0,3", 15, 15) + '}',
            bytes_of(Floats{1, -2.5}) + "int4" + "mx" + "s"));
  EXPECT_TRUE(mentions(output_of({"convert", "in", "out", "--dtype", "torch.bfloat16"}),
                       "5 tensors, 2 converted to bfloat16"));
  std::string json = R"({"__metadata__":{"k":"v"},)" + member("i", "I32", "", 0, 4) + ',' +
                     member("f", "BF16", "2", 4, 8) + ',' + member("z", "BF16", "0,3", 8, 8) + ',' +
                     member("s", "F8_E8M0", "1", 8, 9) + ',' + member("m", "F4", "2,2", 9, 11) +
                     '}';
  json.resize((json.size() + 7) / 8 * 8, ' ');
  EXPECT_EQ(contents("out"),
            safetensors_bytes(json, "int4" + bytes_of<std::uint16_t>({0x3f80, 0xc020}) + "smx"));
}

TEST_F(ConvertCommand, ATensorOfSeveralChunksKeepsItsOrder) {
  const Tensor x = arange(1'500'001);
  save_safetensors({{"x", x}}, path("in"));
  output_of({"convert", "in", "out", "--dtype", "f64"});
  EXPECT_EQ(loaded("out", "x").scalar_type(), kFloat64);
  EXPECT_EQ(loaded("out", "x").to_vector<float>(), x.to_vector<float>());
}

TEST_F(ConvertCommand, WarnsOfExactlyTheValuesThatOverflowed) {
  Floats values = {464, -464.5, 61439, 61440, 65519, -65520, INFINITY, NAN};
  values.resize(300, 1);
  values.back() = 1e9;
  save_safetensors({{"x", from_values(values)}, {"y", ones({2})}}, path("in"));
  const std::pair<const char*, const char*> cases[] = {
      {"f16", "2 values in 1 tensor overflowed float16 and became infinity, in \"x\""},
      {"e5m2", "4 values in 1 tensor overflowed float8_e5m2 and became infinity"},
      {"e4m3fn", "7 values in 1 tensor overflowed float8_e4m3fn and saturated at +-448"},
      {"e4m3fnuz", "8 values in 1 tensor overflowed float8_e4m3fnuz and became NaN"},
  };
  for (const auto& [dtype, warning] : cases) {
    const Outcome outcome = run({"convert", "in", "out", "--dtype", dtype});
    EXPECT_EQ(outcome.status, 0);
    EXPECT_TRUE(mentions(outcome.err, warning));
  }
  output_of({"convert", "in", "out", "--dtype", "bf16"});
  output_of({"convert", "in", "out", "--dtype", "f64"});
}

TEST_F(ConvertCommand, KeepLeavesMatchingTensorsAlone) {
  save_safetensors({{"a.embed", ones({})}, {"b", ones({})}, {"c[0]", ones({})}}, path("in"));
  output_of({"convert", "--keep", "*embed*", "in", "out", "--keep", "c[0]", "--dtype", "f16"});
  EXPECT_EQ(loaded("out", "a.embed").scalar_type(), kFloat32);
  EXPECT_EQ(loaded("out", "b").scalar_type(), kFloat16);
  EXPECT_EQ(loaded("out", "c[0]").scalar_type(), kFloat32);
  EXPECT_TRUE(mentions(error_of({"convert", "in", "new", "--keep", "embed"}), "matches no tensor"));
}

TEST_F(ConvertCommand, ScalesStandBesideEachWeightMatrix) {
  const Tensor w = from_values<float>({896, -2, 0, 0, 14, 17.5}).view({3, 2}).to(kBFloat16);
  save_safetensors({{"fc.weight", w}, {"fc.bias", w}, {"norm.weight", ones({2})}}, path("in"));

  // 17.5 / 2 lies between the codes 8 and 9; nothing else is rounded.
  const std::string report =
      output_of({"convert", "in", "t", "--dtype", "e4m3fn", "--scale", "tensor"});
  EXPECT_TRUE(mentions(report, "1 converted to float8_e4m3fn with scales"));
  EXPECT_TRUE(mentions(
      report,
      "relative RMS error 0.06% (worst 0.06%, in \"fc.weight\"), largest absolute error 0.5"));
  EXPECT_EQ(loaded("t", "fc.weight").spec(), (TensorSpec{kFloat8_e4m3fn, {3, 2}}));
  EXPECT_EQ(loaded("t", "fc.weight").to_vector<float>(), (Floats{448, -1, 0, 0, 7, 9}));
  EXPECT_TRUE(loaded("t", "fc.weight_scale").equal(full({1}, 2)));
  EXPECT_TRUE(loaded("t", "fc.bias").equal(w));
  EXPECT_EQ(loaded("t", "norm.weight").scalar_type(), kFloat32);
  EXPECT_EQ(load_safetensors(path("t")).size(), 4U);

  output_of({"convert", "in", "c", "--dtype", "e4m3fn", "--scale", "channel"});
  EXPECT_EQ(loaded("c", "fc.weight").to_vector<float>(), (Floats{448, -1, 0, 0, 352, 448}));
  EXPECT_EQ(loaded("c", "fc.weight_scale").spec(), (TensorSpec{kFloat32, {3, 1}}));
  EXPECT_EQ(loaded("c", "fc.weight_scale").to_vector<float>(), (Floats{2, 1, 17.5 / 448}));

  EXPECT_TRUE(mentions(
      run({"convert", "c", "again", "--dtype", "e4m3fn", "--scale", "channel"}).err, "no matrix"));
  EXPECT_EQ(contents("again"), contents("c"));
  EXPECT_TRUE(mentions(output_of({"convert", "c", "wide", "--dtype", "f32"}),
                       "dropped 1 scale tensor; remove any quantization_config"));
  EXPECT_EQ(loaded("wide", "fc.weight").to_vector<float>(), (Floats{896, -2, 0, 0, 13.75, 17.5}));

  save_safetensors({{"w", w}, {"w_scale", ones({1})}}, path("odd"));
  EXPECT_TRUE(mentions(error_of({"convert", "odd", "x", "--dtype", "e4m3fn", "--scale", "tensor"}),
                       "already has scales"));

  write("config.json", "{}");
  EXPECT_TRUE(mentions(run({"convert", "in", "t", "--dtype", "e4m3fn", "--scale", "tensor"}).err,
                       "without a quantization_config"));
}

TEST_F(ConvertCommand, AScaleCoversEveryChunkThatSharesIt) {
  // Rows longer than a chunk, which start with zeros; and chunks of many short rows.
  for (const Dims& sizes : {Dims{2, 700'000}, Dims{7000, 200}}) {
    const Tensor w = zeros(sizes);
    w.select(0, 0).select(0, -1).fill_(-56);
    w.select(0, -1).select(0, -1).fill_(112);
    save_safetensors({{"w", w}}, path("in"));
    output_of({"convert", "in", "t", "--dtype", "e4m3fn", "--scale", "tensor"});
    output_of({"convert", "in", "c", "--dtype", "e4m3fn", "--scale", "channel"});
    EXPECT_EQ(loaded("t", "w_scale").item<float>(), 0.25);
    EXPECT_EQ(loaded("c", "w_scale").slice(0, 0, {}, sizes[0] - 1).to_vector<float>(),
              (Floats{0.125, 0.25}));
    const auto corners = [&](const char* file) {
      return loaded(file, "w").select(1, -1).slice(0, 0, {}, sizes[0] - 1).to_vector<float>();
    };
    EXPECT_EQ(corners("t"), (Floats{-224, 448}));
    EXPECT_EQ(corners("c"), (Floats{-448, 448}));
  }
}

TEST_F(ConvertCommand, ScalesStayInTheShardOfTheirMatrix) {
  save_safetensors({{"a", ones({1})}}, path("0"));
  save_safetensors({{"w", ones({2, 2})}, {"none", ones({0, 2})}}, path("1"));
  write("in", R"({"weight_map": {"a": "0", "w": "1"}})");
  output_of({"convert", "in", "q.index.json", "--dtype", "e4m3fn", "--scale", "channel"});
  EXPECT_TRUE(mentions(contents("q.index.json"), R"("w_scale": "q-00002-of-00002.safetensors")"));
}

TEST_F(ConvertCommand, ScalingRefusesWhatHasNoScale) {
  save_safetensors({{"mask", full({2, 2}, -INFINITY)}, {"w", ones({2, 2})}}, path("in"));
  EXPECT_TRUE(mentions(error_of({"convert", "in", "out", "--dtype", "e4m3fn", "--scale", "tensor"}),
                       "\"mask\" holds NaN"));
  EXPECT_TRUE(mentions(error_of({"convert", "in", "out", "--scale", "tensor"}), "needs a float8"));
  EXPECT_TRUE(mentions(error_of({"convert", "in", "out", "--scale", "row"}, 2), "tensor,channel"));
  output_of({"convert", "in", "out", "--dtype", "e4m3fn", "--scale", "tensor", "--keep", "mask"});
}

TEST_F(ConvertCommand, TheOutputMayBeTheInput) {
  save_safetensors({{"x", arange(3)}, {"y", ones({})}}, path("in"));
  EXPECT_TRUE(mentions(error_of({"convert", "in", "in", "--tensor", "x"}), "lose its other"));
  output_of({"convert", "in", "./in", "--dtype", "f16"});
  EXPECT_EQ(loaded("in", "x").scalar_type(), kFloat16);
  EXPECT_EQ(loaded("in", "x").to_vector<float>(), (Floats{0, 1, 2}));
  EXPECT_EQ(listing(), Names{"in"});
}

TEST_F(ConvertCommand, ShardsAreMergedOrKeptAsTheOutputsNameSays) {
  write_shards();
  output_of({"convert", "in.index.json", "one.safetensors", "--dtype", "f16"});
  EXPECT_EQ(loaded("one.safetensors", "b").to_vector<float>(), (Floats{1, 1, 1}));

  output_of({"convert", "in.index.json", "h.safetensors.index.json", "--dtype", "f16"});
  const io::SafetensorsFile second(path("h-00002-of-00002.safetensors"));
  EXPECT_EQ(second.tensor("b").spec(), (TensorSpec{kFloat16, {3}}));
  EXPECT_EQ(second.metadata().at("part"), "2");
  EXPECT_TRUE(mentions(contents("h.safetensors.index.json"), "\"total_parameters\": 5,"));
  EXPECT_TRUE(mentions(contents("h.safetensors.index.json"), "\"total_size\": 10\n"));

  const Names before = listing();
  output_of({"convert", "in.index.json", "in.index.json", "--dtype", "bf16"});
  EXPECT_EQ(loaded("in.index.json", "a").scalar_type(), kBFloat16);
  EXPECT_EQ(listing(), before);
}

TEST_F(ConvertCommand, NeverOverwritesPartOfAShardedInput) {
  write_shards();
  for (const char* output : {"m-00001-of-00002.safetensors", "m.safetensors.index.json"}) {
    EXPECT_TRUE(mentions(error_of({"convert", "in.index.json", output}), "part of the input"));
  }
}

TEST_F(ConvertCommand, NpyGoesInAndOut) {
  write("w.npy", npy_bytes("{'descr': '>f4', 'fortran_order': True, 'shape': (2, 2), }",
                           bytes_of<std::uint32_t>({0, 0x803f, 0x0040, 0x4040})));
  output_of({"convert", "w.npy", "a.safetensors", "--dtype", "bf16"});
  EXPECT_EQ(loaded("a.safetensors", "w").to_vector<float>(), (Floats{0, 2, 1, 3}));
  EXPECT_TRUE(mentions(error_of({"convert", "a.safetensors", "b.npy"}), "safetensors"));
  output_of({"convert", "a.safetensors", "b.npy", "--dtype", "f32"});
  EXPECT_EQ(contents("b.npy"),
            npy_bytes("{'descr': '<f4', 'fortran_order': False, 'shape': (2, 2), }",
                      bytes_of(Floats{0, 2, 1, 3})));

  write_shards();
  EXPECT_TRUE(mentions(error_of({"convert", "in.index.json", "c.npy"}), "--tensor NAME"));
  EXPECT_TRUE(mentions(error_of({"convert", "in.index.json", "c.npy", "--tensor", "c"}), "\"c\""));
  output_of({"convert", "in.index.json", "c.npy", "--tensor", "b"});
  EXPECT_EQ(io::load_npy(path("c.npy")).to_vector<float>(), (Floats{1, 1, 1}));
}

TEST_F(ConvertCommand, ANpyFileOfSeveralArraysIsNotReplacedByItsFirst) {
  for (const char version : {1, 2}) {
    const std::string one =
        npy_bytes("{'descr': '<f4', 'fortran_order': False, 'shape': ()}", "1234", version);
    write("a.npy", one + one);
    EXPECT_TRUE(mentions(error_of({"convert", "a.npy", "a.npy"}), "would be lost"));
    write("a.npy", one);
    output_of({"convert", "a.npy", "a.npy"});
  }
}

TEST_F(ConvertCommand, BadRequestsGetOneLineAndWriteNothing) {
  save_safetensors({{"x", arange(3)}}, path("in"));
  write("cut", contents("in").substr(0, contents("in").size() - 1));
  write("pointer", "version https://git-lfs.github.com/spec/v1\n");
  const std::pair<Arguments, const char*> cases[] = {
      {{"convert", "cut", "out"}, "is truncated"},
      {{"convert", "pointer", "out"}, "git lfs pull"},
      {{"convert", "miss\ning", "out"}, "No such file"},
      {{"convert", ".", "out"}, "is a folder"},
      {{"convert", "in", "."}, "is a folder"},
      {{"convert", "in", ""}, "not a file name"},
      {{"convert", "in", "out.onnx"}, "does not write"},
      {{"convert", "in", "out", "--dtype", "int8"}, "floating dtype"},
      {{"convert", "in", "out", "--dtype", "qint8"}, "--dtype float8_e4m3fn --scale channel"},
      {{"convert", "in", "out", "--dtype", "float17"}, "float17"},
  };
  for (const auto& [arguments, cause] : cases) EXPECT_TRUE(mentions(error_of(arguments), cause));
}

TEST_F(ConvertCommandOnATerminal, WithNoRoomAtTheStartOrPartwayEveryFileStays) {
  const std::vector<Arguments> jobs = long_jobs();
  const auto before = snapshot();
  const rlimit little = {20'000, 20'000};
  for (const Arguments& job : jobs) {
    for (const Outcome& outcome : {finish(start(job, {.max_file_bytes = little.rlim_cur})),
                                   convert_and_disturb(job, [&](pid_t child) {
                                     prlimit(child, RLIMIT_FSIZE, &little, nullptr);
                                   })}) {
      EXPECT_EQ(outcome.status, 1);
      EXPECT_TRUE(mentions(outcome.err, "make room"));
    }
    EXPECT_TRUE(snapshot() == before) << job[2];
  }
}

TEST_F(ConvertCommandOnATerminal, ShowsProgressOnATerminalAndErasesIt) {
  const Outcome outcome = convert_and_disturb(long_job(), [](pid_t) {});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(mentions(outcome.err, "\r 44% [#######---------] 5.6 MB of 12.6 MB  x"));
  EXPECT_TRUE(outcome.err.ends_with("     \r"));
}

TEST_F(ConvertCommandOnATerminal, ASignalLeavesEveryFileAsItWas) {
  const std::vector<Arguments> jobs = long_jobs();
  const auto before = snapshot();
  const std::pair<int, std::string> signals[] = {
      {SIGINT, "SIGINT"}, {SIGTERM, "SIGTERM"}, {SIGHUP, "SIGHUP"}, {SIGKILL, ""}};
  for (const auto& [number, name] : signals) {
    for (const Arguments& job : jobs) {
      const Outcome outcome =
          convert_and_disturb(job, [sent = number](pid_t child) { kill(child, sent); });
      EXPECT_EQ(outcome.status, -number);
      auto after = snapshot();
      if (number == SIGKILL) {  // it leaves hidden files where there are no nameless ones
        std::erase_if(after, [](const auto& file) { return file.first.ends_with(".tmp"); });
      } else {
        EXPECT_TRUE(mentions(outcome.err, "plait: convert: interrupted by " + name));
      }
      EXPECT_TRUE(after == before) << job[2] << " after signal " << number;
    }
  }
}

TEST_F(ConvertCommandOnATerminal, AnInputThatShrinksIsAnErrorAndNoCrash) {
  const Outcome outcome =
      convert_and_disturb(long_job(), [&](pid_t) { fs::resize_file(path("in"), 1000); });
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(mentions(outcome.err, "shrank while it was being read"));
  EXPECT_EQ(contents("out"), "earlier");
  EXPECT_EQ(listing(), (Names{"in", "out"}));
}

}  // namespace
}  // namespace plait::test
