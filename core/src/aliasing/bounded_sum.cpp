#include "core/src/aliasing/bounded_sum.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace plait::detail {
namespace {

using Wide = BoundedSum::Wide;

/// The x with `a * x = 1 (mod modulus)`, by Euclid's algorithm; the two are coprime.
std::int64_t modular_inverse(std::int64_t a, std::int64_t modulus) {
  Wide x = 0;
  Wide next_x = 1;
  for (std::int64_t r = modulus, next_r = a % modulus; next_r != 0;) {
    x = std::exchange(next_x, x - (r / next_r) * next_x);
    r = std::exchange(next_r, r % next_r);
  }
  return static_cast<std::int64_t>(x < 0 ? x + modulus : x);
}

}  // namespace

void BoundedSum::add(std::int64_t step, Wide limit) {
  if (step != 0 && limit != 0) terms_[count_++] = {step, limit, 0, 0, 0, 0};
}

// A term whose step is a multiple of a smaller one's, and which that one bridges without a gap, is
// only more of the smaller one. Ordinary views collapse to a few terms this way.
void BoundedSum::simplify() {
  std::sort(terms_, terms_ + count_, [](const Term& a, const Term& b) { return a.step < b.step; });
  int kept = 0;
  for (int i = 0; i < count_; ++i) {
    const Term term = terms_[i];
    Term* host = std::find_if(terms_, terms_ + kept, [&](const Term& smaller) {
      return term.step % smaller.step == 0 && smaller.limit >= term.step / smaller.step - 1;
    });
    if (host != terms_ + kept) {
      host->limit += term.step / host->step * term.limit;
    } else {
      terms_[kept++] = term;
    }
  }
  count_ = kept;
}

Overlap BoundedSum::reaches(Wide target, int& budget) {
  simplify();
  Wide max = 0;
  std::int64_t gcd = 0;
  for (int i = 0; i < count_; ++i) {
    Term& term = terms_[i];
    term.rest_max = max;
    term.rest_gcd = gcd;
    max += term.step * term.limit;
    gcd = std::gcd(gcd, term.step);
    term.period = i == 0 ? 1 : term.rest_gcd / gcd;
    term.inverse = modular_inverse(term.step / gcd, term.period);
  }
  if (target < 0 || target > max) return Overlap::No;
  if (target == 0) return Overlap::Yes;
  return target % gcd == 0 ? search(count_ - 1, target, budget) : Overlap::No;
}

// `target` is within reach of the terms up to `index`, and a multiple of their gcd.
Overlap BoundedSum::search(int index, Wide target, int& budget) const {
  if (index == 0) return Overlap::Yes;
  const Term& term = terms_[index];
  const Wide least = std::max<Wide>(target - term.rest_max + term.step - 1, 0) / term.step;
  const Wide most = std::min(term.limit, target / term.step);
  const Wide residue = target / (term.rest_gcd / term.period) % term.period * term.inverse;
  Wide x = least + (residue + term.period - least % term.period) % term.period;
  for (; x <= most; x += term.period) {
    if (--budget < 0) return Overlap::Unknown;
    const Overlap answer = search(index - 1, target - x * term.step, budget);
    if (answer != Overlap::No) return answer;
  }
  return Overlap::No;
}

}  // namespace plait::detail
