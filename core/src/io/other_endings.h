#pragma once

#include <string_view>

namespace plait::detail {

/// A safetensors or .npy file under one of these names would mislead whoever opens it next, so what
/// chooses the format for its user refuses them.
inline constexpr std::string_view kOtherEndings[] = {".bin", ".ckpt", ".gguf", ".h5", ".json",
                                                     ".npz", ".onnx", ".pkl",  ".pt", ".pth"};

}  // namespace plait::detail
