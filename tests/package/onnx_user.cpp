// A program of someone else's, on plait::onnx.
#include <plait/onnx.h>

int main() {
  // y = Neg(x), in opset 13.
  constexpr std::string_view kFile =
      "\x08\x08\x3a\x17\x0a\x0b\x0a\x01x\x12\x01y\x22\x03Neg\x5a\x03\x0a\x01x\x62\x03\x0a\x01y\x42"
      "\x02\x10\x0d";
  const auto model = plait::onnx::Model::load(std::as_bytes(std::span(kFile)));
  return model.run({{"x", plait::ones(1)}})["y"].item<float>() == -1 ? 0 : 1;
}
