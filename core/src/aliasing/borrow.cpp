// Live borrows are kept in a table beside the storages and not in them, so that tensors which are
// never borrowed pay nothing.

#include <plait/borrow.h>
#include <plait/overlap.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <map>
#include <mutex>
#include <span>
#include <utility>

#include "core/src/base/message.h"
#include "core/src/tensor/extents.h"
#include "core/src/tensor/tensor_access.h"

namespace plait {
namespace {

using detail::fail;
using detail::Loan;
using detail::TensorAccess;

/// The loans of one kind on one storage, by their first byte. Only those that start within
/// `longest` of a new loan can meet it, so borrowing each of many rows takes no quadratic time.
struct Loans {
  std::multimap<std::int64_t, const Loan*> by_start;
  std::int64_t longest = 0;
};

struct Account {
  Loans readers;
  Loans writers;
};

// Threads that borrow from different storages seldom meet at one of this many locks.
constexpr int kShardBits = 5;
constexpr std::size_t kShards = 1 << kShardBits;

struct alignas(64) Shard {
  std::mutex mutex;
  std::map<const detail::Storage*, Account> accounts;
};

// Never destroyed, as static guards outlive `main`. A forked child must not inherit a lock from a
// thread that it does not have.
std::array<Shard, kShards>& shards() {
  static auto* const instance = [] {
    auto* created = new std::array<Shard, kShards>;
    const auto lock = [] {
      for (Shard& shard : shards()) shard.mutex.lock();
    };
    const auto unlock = [] {
      for (Shard& shard : shards()) shard.mutex.unlock();
    };
    pthread_atfork(lock, unlock, unlock);
    return created;
  }();
  return *instance;
}
[[maybe_unused]] const auto& made_before_any_fork = shards();

}  // namespace

struct detail::Loan {
  Loan(const Tensor& source, std::string cell_name, bool for_writing)
      : tensor(for_writing ? source : source.as_read_only()),
        name(std::move(cell_name)),
        writes(for_writing) {
    const Reach reach = checked_reach("borrow", tensor.sizes(), tensor.strides());
    start = (tensor.storage_offset() + reach.low) * tensor.element_size();
    length = (reach.high - reach.low + 1) * tensor.element_size();
  }

  const Storage* storage() const { return &TensorAccess::storage(tensor); }
  std::size_t shard_index() const {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;  // spreads aligned addresses
    return reinterpret_cast<std::uintptr_t>(storage()) * kGoldenRatio >> (64 - kShardBits);
  }

  Tensor tensor;  // keeps the storage, so that no other gets its address
  std::string name;
  bool writes;
  std::int64_t start = 0;  // in bytes, as is `length`
  std::int64_t length = 0;
  Loans* list = nullptr;  // where it is entered, if it is
  decltype(Loans::by_start)::iterator entry;
};

namespace {

// Down to ShardLocks, the caller holds the lock of the loan's shard.

const Loan* first_overlap(const Loans& loans, const Loan& wanted) {
  for (auto it = loans.by_start.upper_bound(wanted.start - loans.longest);
       it != loans.by_start.end() && it->first < wanted.start + wanted.length; ++it) {
    if (overlap(it->second->tensor, wanted.tensor) != Overlap::No) return it->second;
  }
  return nullptr;
}

/// Enters the loan in the table; or returns the one that is in its way.
const Loan* enter(Loan& loan) {
  decltype(Loans::by_start) entry = {{loan.start, &loan}};  // first, or an empty account could stay
  Account& account = shards()[loan.shard_index()].accounts[loan.storage()];
  const Loan* rival = first_overlap(account.writers, loan);
  if (rival == nullptr && loan.writes) rival = first_overlap(account.readers, loan);
  if (rival != nullptr) return rival;

  Loans& list = loan.writes ? account.writers : account.readers;
  loan.entry = list.by_start.insert(entry.extract(entry.begin()));
  loan.list = &list;
  list.longest = std::max(list.longest, loan.length);
  return nullptr;
}

void strike(Loan& loan) noexcept {
  if (loan.list == nullptr) return;
  std::exchange(loan.list, nullptr)->by_start.erase(loan.entry);
  auto& accounts = shards()[loan.shard_index()].accounts;
  const auto it = accounts.find(loan.storage());
  if (it->second.readers.by_start.empty() && it->second.writers.by_start.empty())
    accounts.erase(it);
}

/// Locks in rising order, so that two requests cannot deadlock.
class ShardLocks {
 public:
  explicit ShardLocks(std::bitset<kShards> wanted) {
    for (std::size_t i = 0; i < kShards; ++i) {
      if (wanted[i]) locks_[i] = std::unique_lock(shards()[i].mutex);
    }
  }

 private:
  std::unique_lock<std::mutex> locks_[kShards];
};

std::string describe(const Loan& loan) {
  return detail::join_text(loan.name.empty() ? "" : detail::quote(loan.name) + " ", loan.tensor,
                           " (strides ", loan.tensor.strides(), ", offset ",
                           loan.tensor.storage_offset(), ")");
}

std::string conflict(const Loan& wanted, const Loan& rival, bool same_request) {
  const bool certain = overlap(wanted.tensor, rival.tensor) == Overlap::Yes;
  return detail::join_text(
      "cannot ", wanted.writes ? "write " : "read ", describe(wanted), ": it ",
      certain ? "overlaps " : "may overlap ", describe(rival), ", which ",
      same_request ? "this request also borrows for " : "is borrowed for ",
      rival.writes ? "writing" : "reading",
      same_request ? "; ask for it once, or clone() one of them" : "; release that guard first");
}

}  // namespace

struct detail::BorrowAccess {
  enum class OnRefusal { Throw, Return };

  /// A guard whose loan is not granted yet.
  static BorrowGuard application(const TensorCell& cell, bool writes) {
    TensorAccess::check_defined("borrow", cell.tensor_);
    BorrowGuard guard;
    guard.loan_.reset(new Loan(cell.tensor_, cell.name_, writes));
    return guard;
  }

  static std::vector<BorrowGuard> applications(const BorrowRequest& request) {
    std::vector<BorrowGuard> guards;
    guards.reserve(request.read.size() + request.write.size());
    for (const TensorCell& cell : request.read) guards.push_back(application(cell, false));
    for (const TensorCell& cell : request.write) guards.push_back(application(cell, true));
    return guards;
  }

  /// Grants all of the loans or none.
  static bool grant(const char* operation, std::span<const BorrowGuard> guards,
                    OnRefusal on_refusal) {
    std::bitset<kShards> shards;
    for (const BorrowGuard& guard : guards) {
      const Loan& loan = *guard.loan_;
      if (loan.writes && loan.tensor.is_read_only()) {
        if (on_refusal == OnRefusal::Return) return false;
        fail(ErrorCode::ReadOnly, operation, describe(loan),
             " is read-only; borrow it for reading, or clone() it");
      }
      shards.set(loan.shard_index());
    }

    const ShardLocks locks(shards);
    const auto take_back = [&] {
      for (const BorrowGuard& guard : guards) strike(*guard.loan_);
    };
    try {
      for (const BorrowGuard& guard : guards) {
        const Loan* rival = enter(*guard.loan_);
        if (rival == nullptr) continue;
        if (on_refusal == OnRefusal::Return) {
          take_back();
          return false;
        }
        const bool own = std::any_of(guards.begin(), guards.end(),
                                     [&](const BorrowGuard& g) { return g.loan_.get() == rival; });
        fail(ErrorCode::Borrow, operation, conflict(*guard.loan_, *rival, own));
      }
    } catch (...) {
      take_back();
      throw;
    }
    return true;
  }

  static BorrowGuard borrow(const char* operation, const TensorCell& cell, bool writes) try {
    BorrowGuard guard = application(cell, writes);
    grant(operation, {&guard, 1}, OnRefusal::Throw);
    return guard;
  } catch (const std::bad_alloc&) {
    throw_heap_exhausted(operation);
  }

  static std::optional<BorrowGuard> try_borrow(const TensorCell& cell, bool writes) try {
    BorrowGuard guard = application(cell, writes);
    if (!grant("try_borrow", {&guard, 1}, OnRefusal::Return)) return std::nullopt;
    return guard;
  } catch (const std::bad_alloc&) {
    throw_heap_exhausted("try_borrow");
  }
};

using detail::BorrowAccess;

void detail::EndLoan::operator()(Loan* loan) const noexcept {
  if (loan->list != nullptr) {
    const std::lock_guard lock(shards()[loan->shard_index()].mutex);
    strike(*loan);
  }
  delete loan;  // outside the lock: it may free the storage, which runs users' code
}

const Tensor& BorrowGuard::operator*() const {
  if (!loan_) {
    fail(ErrorCode::Borrow, "BorrowGuard", "the guard was released or moved from; borrow again");
  }
  return loan_->tensor;
}

TensorCell::TensorCell(Tensor tensor, std::string name)
    : tensor_(std::move(tensor)), name_(std::move(name)) {
  TensorAccess::check_strided("TensorCell", tensor_);
}

BorrowGuard TensorCell::borrow() const { return BorrowAccess::borrow("borrow", *this, false); }

BorrowGuard TensorCell::borrow_mut() const {
  return BorrowAccess::borrow("borrow_mut", *this, true);
}

std::optional<BorrowGuard> TensorCell::try_borrow() const {
  return BorrowAccess::try_borrow(*this, false);
}

std::optional<BorrowGuard> TensorCell::try_borrow_mut() const {
  return BorrowAccess::try_borrow(*this, true);
}

bool TensorCell::aliases(const TensorCell& other) const {
  return overlap(tensor_, other.tensor_) != Overlap::No;
}

std::optional<TensorCell> TensorCell::try_cpu() const try {
  if (!tensor_.is_cpu()) return std::nullopt;
  return *this;
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("try_cpu");
}

MultiBorrow::MultiBorrow(const BorrowRequest& request) try
    : guards_(BorrowAccess::applications(request)), readers_(request.read.size()) {
  BorrowAccess::grant("MultiBorrow", guards_, BorrowAccess::OnRefusal::Throw);
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("MultiBorrow");
}

std::optional<MultiBorrow> MultiBorrow::try_borrow(const BorrowRequest& request) try {
  MultiBorrow held;
  held.guards_ = BorrowAccess::applications(request);
  held.readers_ = request.read.size();
  if (!BorrowAccess::grant("MultiBorrow", held.guards_, BorrowAccess::OnRefusal::Return)) {
    return std::nullopt;
  }
  return held;
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("MultiBorrow");
}

const Tensor& MultiBorrow::read(std::size_t i) const {
  const std::size_t count = std::min(readers_, guards_.size());
  if (i >= count)
    fail(ErrorCode::OutOfRange, "read", "no entry ", i, " among the ", count, " held");
  return *guards_[i];
}

const Tensor& MultiBorrow::write(std::size_t i) const {
  const std::size_t count = guards_.size() - std::min(readers_, guards_.size());
  if (i >= count)
    fail(ErrorCode::OutOfRange, "write", "no entry ", i, " among the ", count, " held");
  return *guards_[readers_ + i];
}

}  // namespace plait
