#include <plait/factories.h>
#include <plait/geometry.h>
#include <plait/io/npy.h>

#include <algorithm>

#include "core/src/io/input_file.h"
#include "core/src/io/npy/header.h"
#include "core/src/io/output_file.h"
#include "core/src/tensor/tensor_access.h"

namespace plait::io {
namespace {

// The most of a Fortran-order file that is held at once while it is reordered.
constexpr std::int64_t kWindowBytes = 4 << 20;
// Reading through a gap of this size costs about as much as a second system call.
constexpr std::int64_t kGapBytes = 8 << 10;

template <std::size_t kWidth>
void reverse_each(std::byte* data, std::size_t nbytes) {
  for (std::size_t i = 0; i < nbytes; i += kWidth) std::reverse(data + i, data + i + kWidth);
}

void swap_bytes(const Tensor& dense) {
  auto* data = static_cast<std::byte*>(dense.mutable_data_ptr());
  const std::int64_t width = element_size(to_real_type(dense.scalar_type()));
  if (width == 2) reverse_each<2>(data, dense.nbytes());
  if (width == 4) reverse_each<4>(data, dense.nbytes());
  if (width == 8) reverse_each<8>(data, dense.nbytes());
}

Dims reversed(Dims dims) {
  std::reverse(dims.begin(), dims.end());
  return dims;
}

/// Reads boxes of a Fortran-order array, whose last axis has the largest stride.
class FortranReader {
 public:
  FortranReader(const detail::InputFile& file, const detail::NpyHeader& header)
      : file_(file),
        header_(header),
        width_(element_size(header.spec.dtype)),
        strides_(reversed(contiguous_strides(reversed(header.spec.sizes)))),
        window_(empty({std::min(kWindowBytes / width_, header.spec.numel())},
                      {.dtype = header.spec.dtype})) {}

  /// Cuts a row-major range into boxes: each is a range of one axis, and all of the later ones.
  void read(std::int64_t first, const Tensor& flat) const {
    const Dims& sizes = header_.spec.sizes;
    const Dims steps = contiguous_strides(sizes);
    for (std::int64_t done = 0; done < flat.numel();) {
      const std::int64_t position = first + done;
      const std::int64_t left = flat.numel() - done;
      Dims box = sizes;
      std::int64_t start = 0;
      for (std::size_t axis = 0;; ++axis) {
        const std::int64_t index = position / steps[axis] % sizes[axis];
        start += index * strides_[axis];
        box[axis] = 1;
        if (position % steps[axis] != 0 || steps[axis] > left) continue;
        box[axis] = std::min(sizes[axis] - index, left / steps[axis]);
        read_box(start, flat.narrow(0, done, box[axis] * steps[axis]).view(box));
        done += box[axis] * steps[axis];
        break;
      }
    }
  }

 private:
  void read_box(std::int64_t start, const Tensor& box) const {
    const Dims sizes = box.sizes();
    // The first `dense` axes are read in one go, gaps and all; the rest take a read for each index.
    std::size_t dense = 0;
    std::int64_t run = 1;
    for (; dense < sizes.size(); ++dense) {
      if (sizes[dense] > 1 && (strides_[dense] - run) * width_ > kGapBytes) break;
      run += (sizes[dense] - 1) * strides_[dense];
    }
    Dims packed = strides_;
    std::int64_t held = run;
    for (std::size_t axis = dense; axis < sizes.size(); ++axis) {
      packed[axis] = held;
      held *= sizes[axis];
    }
    if (held > window_.numel()) return read_halves(start, box);

    auto* window = static_cast<std::byte*>(window_.mutable_data_ptr());
    for (std::int64_t at = 0; at < held; at += run) {
      std::int64_t from = start;
      for (std::size_t axis = dense; axis < sizes.size(); ++axis) {
        from += at / packed[axis] % sizes[axis] * strides_[axis];
      }
      file_.read(header_.data_offset + from * width_, window + at * width_, run * width_);
    }
    box.copy_(window_.as_strided(sizes, packed));
  }

  void read_halves(std::int64_t start, const Tensor& box) const {
    std::int64_t axis = box.dim() - 1;
    while (box.size(axis) == 1) --axis;
    const std::int64_t half = box.size(axis) / 2;
    read_box(start, box.slice(axis, 0, half));
    read_box(start + half * strides_[axis], box.slice(axis, half));
  }

  const detail::InputFile& file_;
  const detail::NpyHeader& header_;
  std::int64_t width_;
  Dims strides_;
  Tensor window_;
};

}  // namespace

bool is_npy(const std::filesystem::path& path) {
  return detail::load_with_retry(
      [&] { return detail::sniff_format(detail::InputFile(path)) == FileFormat::Npy; });
}

struct NpyFile::State {
  explicit State(const std::filesystem::path& path)
      : file(path), header(detail::read_npy_header(file)) {}

  detail::InputFile file;
  detail::NpyHeader header;
};

NpyFile::NpyFile(const std::filesystem::path& path)
    : state_(detail::load_with_retry([&] { return std::make_shared<State>(path); })) {}

TensorSpec NpyFile::spec() const { return state_->header.spec; }
bool NpyFile::is_fortran_order() const { return state_->header.fortran_order; }
bool NpyFile::is_big_endian() const { return state_->header.big_endian; }

bool NpyFile::has_trailing_data() const {
  const auto& [file, header] = *state_;
  return file.size() - header.data_offset > static_cast<std::int64_t>(header.spec.nbytes());
}

Tensor NpyFile::tensor() const {
  return detail::load_with_retry([&] {
    const auto& [file, header] = *state_;
    TensorSpec stored = header.spec;
    if (header.fortran_order) stored.sizes = reversed(stored.sizes);
    Tensor data;
    if (header.big_endian) {
      data = empty(stored.sizes, {.dtype = stored.dtype});
      file.read(header.data_offset, data.mutable_data_ptr(),
                static_cast<std::int64_t>(data.nbytes()));
      swap_bytes(data);
    } else {
      data = file.tensor(header.data_offset, stored);
    }
    if (header.fortran_order) data = data.as_strided(header.spec.sizes, reversed(data.strides()));
    return data.as_read_only();
  });
}

void NpyFile::read(std::int64_t first, const Tensor& part) const {
  detail::load_with_retry([&] {
    const auto& [file, header] = *state_;
    void* out = detail::check_part(header.spec, first, part);
    if (part.numel() == 0) return;
    if (header.fortran_order && header.spec.sizes.size() > 1) {
      FortranReader(file, header).read(first, part.view({-1}));
    } else {
      file.read(header.data_offset + first * part.element_size(), out,
                static_cast<std::int64_t>(part.nbytes()));
    }
    if (header.big_endian) swap_bytes(part);
  });
}

struct NpyWriter::State {
  TensorSpec spec;
  detail::OutputFile file;
  detail::Extent extent;
};

NpyWriter::NpyWriter(const std::filesystem::path& path, const TensorSpec& spec) try {
  const auto nbytes = static_cast<std::int64_t>(spec.nbytes());
  const std::string header = detail::format_npy_header(spec);
  detail::OutputFile file(path, header, nbytes);
  const auto start = static_cast<std::int64_t>(header.size());
  state_ = std::make_unique<State>(State{spec, std::move(file), {start, start + nbytes}});
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("save");
}

NpyWriter::NpyWriter(NpyWriter&&) noexcept = default;
NpyWriter& NpyWriter::operator=(NpyWriter&&) noexcept = default;
NpyWriter::~NpyWriter() = default;

NpyWriter::State& NpyWriter::open_state() const {
  if (state_) return *state_;
  detail::fail(ErrorCode::InvalidArgument, "save", "this writer has finished; make another");
}

void NpyWriter::append(const Tensor& part, const Context& context) try {
  State& state = open_state();
  state.file.append(state.extent, state.spec, "the array", part, context);
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("save");
}

void NpyWriter::commit() try {
  const State& state = open_state();
  detail::check_complete(state.extent, state.spec, "the array");
  const std::unique_ptr<State> finished = std::move(state_);
  finished->file.commit();
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("save");
}

Tensor load_npy(const std::filesystem::path& path) { return NpyFile(path).tensor(); }

void save_npy(const Tensor& tensor, const std::filesystem::path& path, const Context& context) {
  detail::TensorAccess::check_strided("save", tensor);
  NpyWriter writer(path, tensor.spec());
  writer.append(tensor, context);
  writer.commit();
}

}  // namespace plait::io
