// A program of someone else's, which only copies and saves.
#include <plait/io/safetensors.h>
#include <plait/plait.h>

#include <iostream>

int main() {
  std::uint8_t pixels[2 * 2 * 3] = {10, 20, 30, 11, 21, 31, 12, 22, 32, 13, 23, 33};
  auto frame = plait::from_blob(pixels, {2, 2, 3});  // height, width, channel; not copied

  // One pass reorders the axes and converts the values.
  auto batch = plait::zeros({8, 3, 2, 2}, {.dtype = plait::kFloat16});
  batch.select(0, 0).copy_(frame.permute({2, 0, 1}));

  plait::io::save_safetensors({{"batch", batch}}, "batch.safetensors");
  auto loaded = plait::io::load_safetensors("batch.safetensors").at("batch");
  std::cout << loaded.select(0, 0).flatten(1) << '\n';
}
