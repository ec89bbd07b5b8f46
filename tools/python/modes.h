#pragma once

// The options that Python names with strings.

#include <plait/message.h>
#include <plait/nn/weight.h>

#include <initializer_list>
#include <string>
#include <utility>

namespace plait::python {

template <class Mode>
Mode parse_mode(const char* operation, const std::string& text,
                std::initializer_list<std::pair<const char*, Mode>> modes) {
  std::string names;
  for (const auto& [name, mode] : modes) {
    if (text == name) return mode;
    names += (names.empty() ? "" : ", ") + std::string(name);
  }
  fail(ErrorCode::InvalidArgument, operation, quote(text), " is not one of ", names);
}

inline nn::LinearOptions linear_options(const Tensor& bias, const std::string& activation,
                                        const Tensor& multiplier, const Tensor& residual,
                                        const std::string& precision) {
  using enum nn::Activation;
  const auto function = parse_mode<nn::Activation>(
      "linear", activation,
      {{"none", None}, {"relu", Relu}, {"gelu", Gelu}, {"gelu_tanh", GeluTanh}, {"silu", Silu}});
  return {bias, function, multiplier, residual, parse_precision(precision)};
}

}  // namespace plait::python
