#pragma once

// Borrows checked at run time, across threads: among the views of one storage that may overlap,
// there are many readers or one writer. They are advisory, so a Tensor used directly goes
// unchecked, and they never wait. Ending a borrow publishes the thread's writes to whoever borrows
// next; it does not wait for a GPU.

#include <plait/attributes.h>
#include <plait/tensor.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace plait {
namespace detail {

struct Loan;
struct BorrowAccess;

struct PLAIT_API EndLoan {
  void operator()(Loan* loan) const noexcept;
};

}  // namespace detail

/// Holds a borrow, and the data, until it is destroyed or released; any thread may do that. Views
/// taken from its tensor are covered only until then.
class PLAIT_API BorrowGuard {
 public:
  /// Read-only if the borrow is shared. These throw once the guard is released or moved from.
  const Tensor& operator*() const;
  const Tensor* operator->() const { return &**this; }
  Tensor tensor() const { return **this; }

  void release() noexcept { loan_.reset(); }

 private:
  friend struct detail::BorrowAccess;
  BorrowGuard() = default;

  std::unique_ptr<detail::Loan, detail::EndLoan> loan_;
};

/// Hands out a strided tensor only through guards. Borrows belong to the storage, so all cells over
/// its views see each other's; two calls of `from_blob` make two storages.
class PLAIT_API TensorCell {
 public:
  /// `name` is for error messages.
  explicit TensorCell(Tensor tensor, std::string name = {});

  /// Throws `ErrorCode::Borrow` while a view that may overlap is borrowed for writing.
  [[nodiscard]] BorrowGuard borrow() const;
  /// Throws `ErrorCode::Borrow` while a view that may overlap is borrowed at all, and
  /// `ErrorCode::ReadOnly` for a read-only tensor.
  [[nodiscard]] BorrowGuard borrow_mut() const;

  /// These return nothing where the others throw.
  [[nodiscard]] std::optional<BorrowGuard> try_borrow() const;
  [[nodiscard]] std::optional<BorrowGuard> try_borrow_mut() const;

  /// `overlap` is not `No`.
  bool aliases(const TensorCell& other) const;

  /// This cell, if its tensor is on the CPU. It never copies data.
  std::optional<TensorCell> try_cpu() const;

  TensorSpec spec() const { return tensor_.spec(); }
  Device device() const { return tensor_.device(); }
  std::string name() const { return name_; }

 private:
  friend struct detail::BorrowAccess;

  Tensor tensor_;
  std::string name_;
};

struct BorrowRequest {
  std::vector<TensorCell> read = {};
  std::vector<TensorCell> write = {};
};

/// Several borrows taken in one step, all or none: no other thread ever sees only some of them.
///
///     MultiBorrow held({.read = {a, b}, .write = {out}});
class PLAIT_API MultiBorrow {
 public:
  /// Throws as `borrow` and `borrow_mut` do, also for a conflict within the request.
  explicit MultiBorrow(const BorrowRequest& request);
  [[nodiscard]] static std::optional<MultiBorrow> try_borrow(const BorrowRequest& request);

  MultiBorrow(MultiBorrow&&) noexcept = default;
  MultiBorrow& operator=(MultiBorrow&&) noexcept = default;

  /// The tensor of the request's `read[i]`, which is read-only, or of its `write[i]`. These throw
  /// if there is no such entry, and after `release`.
  const Tensor& read(std::size_t i) const;
  const Tensor& write(std::size_t i) const;

  void release() noexcept { guards_.clear(); }

 private:
  MultiBorrow() = default;

  std::vector<BorrowGuard> guards_;  // the readers first
  std::size_t readers_ = 0;
};

}  // namespace plait
