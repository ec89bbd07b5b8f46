// Products of awkward shapes, as others that suit the tiles or the threads better.

#include <utility>

#include "cpu/matmul/driver.h"
#include "cpu/ops/floats.h"

namespace plait::cpu {
namespace {

constexpr std::int64_t kMostSlabs = 16;
// So that a slab's sums are small beside what it reads.
constexpr std::int64_t kLeastSlab = 128;
// With more results than this, the threads have enough to share without slabs.
constexpr std::int64_t kFewResults = 8192;

/// With its sides exchanged.
class Transposed : public Product {
 public:
  explicit Transposed(const Product& original) : Product(original), original_(original) {
    std::swap(rows, columns);
  }

  Operands at(std::int64_t entry) const override {
    const Operands given = original_.at(entry);
    return {given.out.transposed(),
            given.right.data,
            {given.left},
            given.bias.transposed(),
            given.multiplier.transposed(),
            given.residual.transposed()};
  }

 private:
  const Product& original_;
};

/// A batch of equal parts of one product's depth. Each writes a row of `sums`.
class Slabs : public Product {
 public:
  Slabs(const Product& whole, std::int64_t count, const Matrix& sums)
      : Product(whole), whole_(whole.at(0)), sums_(sums) {
    batch = count;
    depth /= count;
    activation = nn::Activation::None;
  }

  Operands at(std::int64_t slab) const override {
    return {{sums_.row(slab), columns * sums_.first.step},
            whole_.left.from(0, slab * depth),
            {whole_.right.data.from(0, slab * depth)}};
  }

 private:
  Operands whole_;
  Matrix sums_;
};

/// Adds those up and finishes them, a row at a time, as a product by ones.
class SlabTotals : public Product {
 public:
  SlabTotals(const Product& whole, std::int64_t count, const Matrix& sums)
      : Product(whole), whole_(whole.at(0)), sums_(sums) {
    batch = std::exchange(rows, 1);
    depth = count;
    std::fill_n(ones_, count, 1.F);
  }

  Operands at(std::int64_t row) const override {
    return {whole_.out.from(row, 0),
            {float_row(const_cast<float*>(ones_))},
            {sums_.from(0, row * columns).transposed()},
            whole_.bias.from(row, 0),
            whole_.multiplier.from(row, 0),
            whole_.residual.from(row, 0)};
  }

 private:
  Operands whole_;
  Matrix sums_;
  float ones_[kMostSlabs] = {};
};

/// Threads share the depth if the results are few, and either that is long or sharing the columns
/// would cut the runs of memory short. The count depends on nothing but the product.
std::int64_t slabs_for(const Product& product, const Matrix& right) {
  const bool lies_across = right.pitch == element_size(right.first.dtype) && product.rows <= 3;
  if (product.type != kFloat32 || product.batch > 1 ||
      product.rows * product.columns > kFewResults ||
      !(lies_across || product.depth > 64 * std::max<std::int64_t>(product.columns, kLeastSlab))) {
    return 1;
  }
  std::int64_t count = std::min(kMostSlabs, product.depth / kLeastSlab);
  while (count > 1 && product.depth % count != 0) --count;
  return count;
}

}  // namespace

void multiply_exactly(const Product& product, const Context& context) {
  const detail::WeightView right = product.at(0).right;
  if (right.is_packed || right.format != nn::WeightFormat::Dense) {
    return multiply_by_tiles(product, context);
  }
  // So that the longer side fills the panels.
  if (product.columns < kPanelRows && product.rows > product.columns) {
    return multiply_exactly(Transposed(product), context);
  }
  const std::int64_t slabs = slabs_for(product, right.data);
  if (slabs <= 1) return multiply_by_tiles(product, context);
  const std::int64_t bytes = product.rows * product.columns * std::int64_t{sizeof(float)};
  const detail::Scratch scratch(context, slabs * bytes);
  const Matrix sums = {{scratch.data(), kFloat32, sizeof(float)}, bytes};
  multiply_by_tiles(Slabs(product, slabs, sums), context);
  multiply_by_tiles(SlabTotals(product, slabs, sums), context);
}

}  // namespace plait::cpu
