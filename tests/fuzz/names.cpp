// The parsers of dtypes, devices, layouts, memory formats and specs, all on the same text.

#include <optional>

#include "tests/fuzz/target.h"

namespace plait::test::fuzz {
namespace {

template <class Value>
std::optional<Value> parsed(Value (*parse)(std::string_view), std::string_view text) {
  std::optional<Value> value;
  succeeds([&] {
    try {
      value = parse(text);
    } catch (const ParseError& error) {
      require(error.code() == ErrorCode::Parse && text.find(error.found()) != std::string::npos,
              "a ParseError holds a part of the text");
      throw;
    } catch (const Error&) {
      require(false, "a parser throws only ParseError");
    }
  });
  return value;
}

template <class Value>
std::optional<Value> check(Value (*parse)(std::string_view), std::string_view text) {
  std::optional<Value> value = parsed(parse, text);
  std::string loud = " \t";
  for (const char c : text) loud += c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  require(parsed(parse, loud + "\r\n") == value, "letter case and outer spaces are ignored");
  if (value) {
    require(parsed(parse, to_string(*value)) == value, "what is printed parses back");
    require(parsed(parse, "torch." + to_string(*value)) == value, "torch. may come first");
  }
  return value;
}

/// Each run of digits after the first `mark`.
Dims numbers_after(char mark, std::string_view text) {
  Dims numbers;
  bool in_number = false;
  for (const char c : text.substr(std::min(text.find(mark), text.size()))) {
    const bool digit = c >= '0' && c <= '9';
    if (digit && !in_number) numbers.push_back(0);
    if (digit) numbers[numbers.size() - 1] = numbers.back() * 10 + (c - '0');
    in_number = digit;
  }
  return numbers;
}

void run(Choices& choices) {
  const std::string_view text = choices.rest();
  check(parse_scalar_type, text);
  check(parse_layout, text);
  check(parse_memory_format, text);
  if (const auto device = check(parse_device, text)) {
    const Dims typed = numbers_after(':', text);
    require(typed.empty() ? !device->index() : typed == Dims{device->index().value_or(0)},
            "the index is as typed");
  }
  if (const auto spec = check(parse_tensor_spec, text)) {
    require(numbers_after('[', text) == spec->sizes, "the sizes are as typed");
    succeeds([&] { spec->nbytes(); });
  }

  TensorSpec spec = {choices.among(kScalarTypes)};
  for (std::int64_t rank = choices.between(0, kMaxRank); rank > 0; --rank) {
    spec.sizes.push_back(choices.mostly(0, 255) & INT64_MAX);
  }
  require(parsed(parse_tensor_spec, to_string(spec)) == spec, "every spec parses back");
}

std::vector<std::string> seeds() {
  return {"f32[1, 2, 3]",
          "torch.bfloat16[]",
          "e4m3fn[9223372036854775807,0,]",
          "cuda:127",
          " CPU ",
          "cpu:0",
          "sparse_coo",
          "half",
          "channels_last_3d",
          "u8[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]"};
}

}  // namespace

const Target kNames = {"names", run, seeds};

}  // namespace plait::test::fuzz
