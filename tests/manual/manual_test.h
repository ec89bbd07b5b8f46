#pragma once

// What the tests that extract.cmake makes from the manual run in.

#include <gtest/gtest.h>
#include <plait/plait.h>

#include <filesystem>
#include <iostream>
#include <sstream>
#include <string>
#include <version>

#include "tests/core/io/scratch_files.h"
#include "tests/support/device_test.h"

#if !__has_include(<Eigen/Core>)
#define PLAIT_MANUAL_LACKS_EIGEN "Eigen's headers were not found"
#endif
#if !defined(__cpp_lib_mdspan) && !__has_include(<cuda/std/mdspan>)
#define PLAIT_MANUAL_LACKS_MDSPAN "there is no <mdspan>, and CCCL's headers were not found"
#endif

/// Runs a page in an empty folder, and collects what it prints.
class Manual : public testing::Test, plait::test::ScratchFiles {
 protected:
  Manual() { std::filesystem::current_path(path("")); }
  ~Manual() override {
    std::cout.rdbuf(terminal_);
    std::filesystem::current_path(first_folder_);
  }

  void TearDown() override { EXPECT_EQ(printed(), "") << "the page does not show this output"; }

  /// Since the last call.
  std::string printed() { return std::move(output_).str(); }

 private:
  std::filesystem::path first_folder_ = std::filesystem::current_path();
  std::stringbuf output_;
  std::streambuf* terminal_ = std::cout.rdbuf(&output_);
};

class CudaManual : public Manual {
 protected:
  void SetUp() override { plait::test::require_cuda(); }
};
