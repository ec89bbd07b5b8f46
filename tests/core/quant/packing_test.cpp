#include <plait/io/safetensors.h>
#include <plait/nn/weight.h>
#include <plait/plait.h>

#include <fstream>

#include "tests/core/io/scratch_files.h"

namespace plait::test {
namespace {

std::int64_t resident_file_pages() {
  std::int64_t all = 0;
  std::int64_t resident = 0;
  std::int64_t of_files = 0;
  std::ifstream("/proc/self/statm") >> all >> resident >> of_files;
  return of_files;
}

class Packing : public testing::Test, protected ScratchFiles {};

TEST_F(Packing, LeavesNoPagesOfTheMappedFileResident) {
  io::save_safetensors({{"weight", ones({4096, 2048})}}, path("weight.safetensors"));
  const Tensor mapped = io::load_safetensors(path("weight.safetensors")).at("weight");
  const std::int64_t before = resident_file_pages();
  const nn::Weight packed = nn::Weight(mapped).packed();
  const std::int64_t after_packing = resident_file_pages();
  EXPECT_TRUE(packed.dequantize().equal(mapped));  // which reads the file again
  EXPECT_LT(after_packing - before, (resident_file_pages() - before) / 2);
}

}  // namespace
}  // namespace plait::test
