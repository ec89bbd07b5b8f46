#pragma once

// Files made byte by byte, without the code under test, in a folder that lasts for one test.

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

namespace plait::test {

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

inline std::string safetensors_bytes(const std::string& json, const std::string& data = "") {
  return bytes_of<std::uint64_t>({json.size()}) + json + data;
}

/// A header's member for one tensor.
inline std::string member(const std::string& name, const std::string& dtype,
                          const std::string& shape, std::int64_t begin, std::int64_t end) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape +
         R"(],"data_offsets":[)" + std::to_string(begin) + ',' + std::to_string(end) + "]}";
}

inline std::string file_of_one_float(const std::string& name, float value) {
  return safetensors_bytes('{' + member(name, "F32", "", 0, 4) + '}', bytes_of<float>({value}));
}

inline std::string npy_bytes(const std::string& dict, const std::string& data, char version = 1) {
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  const std::string header = dict + std::string(63 - (8 + length_bytes + dict.size()) % 64, ' ');
  return std::string("\x93NUMPY") + version + '\0' +
         bytes_of<std::uint64_t>({header.size() + 1}).substr(0, length_bytes) + header + '\n' +
         data;
}

/// A base for fixtures, beside GoogleTest's own.
class ScratchFiles {
 protected:
  using Names = std::set<std::string>;

  ScratchFiles() {
    std::string pattern = std::filesystem::temp_directory_path() / "plait-test-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot create " + pattern);
    folder_ = pattern;
  }
  ~ScratchFiles() { std::filesystem::remove_all(folder_); }

  std::filesystem::path path(const std::string& name) const { return folder_ / name; }

  std::filesystem::path write(const std::string& name, const std::string& bytes) const {
    std::filesystem::create_directories(path(name).parent_path());
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
  }

  std::string contents(const std::string& name) const {
    std::string bytes(std::filesystem::file_size(path(name)), '\0');
    std::ifstream(path(name), std::ios::binary)
        .read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
    return bytes;
  }

  /// Hidden files too.
  Names listing() const {
    Names names;
    for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
      names.insert(entry.path().filename());
    }
    return names;
  }

  /// Every file's name and contents.
  std::map<std::string, std::string> snapshot() const {
    std::map<std::string, std::string> files;
    for (const std::string& name : listing()) files[name] = contents(name);
    return files;
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace plait::test
