#pragma once

// What the tests of files share: raw_files.h, and checks of messages.

#include <gtest/gtest.h>

#include <string>

#include "tests/core/io/raw_files.h"

namespace plait::test {

inline testing::AssertionResult mentions(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in: " << text;
}

/// The message of the exception that `action` throws.
template <class Action>
std::string refusal(const Action& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace plait::test
