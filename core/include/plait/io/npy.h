#pragma once

// NumPy's .npy files, versions 1 to 3. Errors are as in <plait/io/safetensors.h>.

#include <plait/attributes.h>
#include <plait/tensor.h>

#include <cstdint>
#include <filesystem>
#include <memory>

namespace plait::io {

/// Whether the file starts as a .npy file does, whatever its name. Throws if it cannot be read.
PLAIT_API bool is_npy(const std::filesystem::path& path);

/// An open file, of which only the header has been read. Threads may share one.
class PLAIT_API NpyFile {
 public:
  explicit NpyFile(const std::filesystem::path& path);

  TensorSpec spec() const;
  bool is_fortran_order() const;
  bool is_big_endian() const;
  /// Whether bytes follow the array, as when `numpy.save` has added more to an open file.
  bool has_trailing_data() const;

  /// A read-only view of the mapped file, which it keeps alive; a copy if the data is big-endian or
  /// misaligned. Fortran order shows in its strides. Touching it after another program has
  /// truncated the file raises SIGBUS.
  Tensor tensor() const;

  /// Fills `part`, a contiguous CPU tensor of the file's dtype, from element `first` on, counting
  /// in row-major order whatever the file's. It maps nothing, and a changed file is an error.
  void read(std::int64_t first, const Tensor& part) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Writes one tensor piece by piece. Nothing appears at `path` before `commit`, and a writer that
/// is dropped sooner leaves nothing behind. One thread at a time may use it.
class PLAIT_API NpyWriter {
 public:
  /// Throws for a dtype that NumPy lacks, such as bfloat16.
  NpyWriter(const std::filesystem::path& path, const TensorSpec& spec);

  NpyWriter(NpyWriter&&) noexcept;
  NpyWriter& operator=(NpyWriter&&) noexcept;
  ~NpyWriter();

  /// Adds the elements of `part`, in row-major order. It may have any sizes, strides and device.
  void append(const Tensor& part, const Context& context = {});

  /// Puts the file in place. Throws if elements are missing.
  void commit();

 private:
  struct State;
  State& open_state() const;

  std::unique_ptr<State> state_;
};

/// `NpyFile(path).tensor()`
PLAIT_API Tensor load_npy(const std::filesystem::path& path);

/// Writes row-major order, from any strides and device. The file appears whole or not at all.
PLAIT_API void save_npy(const Tensor& tensor, const std::filesystem::path& path,
                        const Context& context = {});

}  // namespace plait::io
