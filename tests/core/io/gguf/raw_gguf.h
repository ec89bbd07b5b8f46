#pragma once

// GGUF files made byte by byte, without the code under test.

#include <cstdint>
#include <string>
#include <vector>

#include "tests/core/io/raw_files.h"

namespace plait::test::raw_gguf {

// The numbers of types in a file.
enum ValueType : std::uint32_t {
  kU8 = 0,
  kU16 = 2,
  kU32 = 4,
  kI32,
  kFloat,
  kFlag,
  kText,
  kList,
  kU64
};
enum TensorType : std::uint32_t {
  kF32 = 0,
  kF16,
  kQ4_0,
  kQ8_0 = 8,
  kQ4_K = 12,
  kIQ2_XXS = 16,
  kI8 = 24
};

inline std::string u32(std::uint32_t value) { return bytes_of<std::uint32_t>({value}); }
inline std::string u64(std::uint64_t value) { return bytes_of<std::uint64_t>({value}); }
inline std::string text(const std::string& bytes) { return u64(bytes.size()) + bytes; }

inline std::string list(std::uint32_t type, std::uint64_t count, const std::string& elements) {
  return u32(type) + u64(count) + elements;
}

inline std::string key(const std::string& name, std::uint32_t type, const std::string& value) {
  return text(name) + u32(type) + value;
}

/// `sizes` are as the file lists them, innermost first.
inline std::string info(const std::string& name, const std::vector<std::uint64_t>& sizes,
                        std::uint32_t type, std::uint64_t offset) {
  return text(name) + u32(sizes.size()) + bytes_of(sizes) + u32(type) + u64(offset);
}

inline std::string padded(std::string bytes, std::size_t alignment = 32) {
  bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
  return bytes;
}

inline std::string start(std::uint64_t tensors, std::uint64_t keys, std::uint32_t version = 3) {
  return "GGUF" + u32(version) + u64(tensors) + u64(keys);
}

inline std::string file(const std::vector<std::string>& keys, const std::vector<std::string>& infos,
                        const std::string& data = "", std::size_t alignment = 32) {
  std::string header = start(infos.size(), keys.size());
  for (const std::string& one : keys) header += one;
  for (const std::string& one : infos) header += one;
  return padded(header, alignment) + data;
}

/// A part of a split file, with one float. The first also has the key `first`.
inline std::string part(std::uint16_t number, std::uint16_t count, const std::string& name,
                        float value, std::uint32_t tensors) {
  std::vector<std::string> keys = {key("split.no", kU16, bytes_of<std::uint16_t>({number})),
                                   key("split.count", kU16, bytes_of<std::uint16_t>({count})),
                                   key("split.tensors.count", kI32, u32(tensors))};
  if (number == 0) keys.push_back(key("first", kFlag, "\1"));
  return file(keys, {info(name, {1}, kF32, 0)}, bytes_of<float>({value}));
}

/// A Q8_0 block with the scale 0.5, whose codes count up from `first`.
inline std::string q8_0_block(int first) {
  std::string block = bytes_of<std::uint16_t>({0x3800});
  for (int i = 0; i < 32; ++i) block += static_cast<char>(first + i);
  return block;
}

/// Every kind of value; `f`, float32 [2, 3]; `odd`, IQ2_XXS [1, 256]; and `q`, Q8_0 [2, 32] with
/// the values -16, -15.5 .. 15.5. It ends with the last byte of `q`.
inline std::string sample() {
  return file({key("count", kU32, u32(7)), key("name", kText, text("tiny")),
               key("nested", kList, list(kList, 2, list(kU8, 2, "\1\2") + list(kText, 0, ""))),
               key("scores", kList, list(kFloat, 2, bytes_of<float>({0.5F, -1}))),
               key("tokens", kList, list(kText, 3, text("a") + text("") + text("\xff!")))},
              {info("f", {3, 2}, kF32, 0), info("odd", {256, 1}, kIQ2_XXS, 32),
               info("q", {32, 2}, kQ8_0, 128)},
              padded(bytes_of<float>({0, 1, 2, 3, 4, 5})) + padded(std::string(66, 'x')) +
                  q8_0_block(-32) + q8_0_block(0));
}

}  // namespace plait::test::raw_gguf
