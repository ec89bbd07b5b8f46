#include <plait/borrow.h>

#include <atomic>
#include <random>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

class Borrow : public DeviceTest {};
PLAIT_TEST_ON_EVERY_DEVICE(Borrow);

TEST_P(Borrow, ManyReadersOrOneWriter) {
  const TensorCell cell(zeros({4}, on_device()));
  {
    const BorrowGuard first = cell.borrow();
    const BorrowGuard second = cell.borrow();
    EXPECT_ERROR(ReadOnly, "read-only", first->fill_(1));
    EXPECT_ERROR(Borrow, "is borrowed for reading", cell.borrow_mut());
    EXPECT_FALSE(cell.try_borrow_mut());
  }
  BorrowGuard writer = cell.borrow_mut();
  writer->fill_(2);
  EXPECT_ERROR(Borrow, "is borrowed for writing", cell.borrow());
  EXPECT_FALSE(cell.try_borrow());
  EXPECT_FALSE(cell.try_borrow_mut());
  writer.release();
  EXPECT_ERROR(Borrow, "released or moved from", *writer);
  EXPECT_TRUE(equal(*cell.borrow(), full({4}, 2)));
}

TEST_P(Borrow, TryCpuNeverCopies) {
  const TensorCell cell(zeros({4}, on_device()));
  const std::optional<TensorCell> host = cell.try_cpu();
  ASSERT_EQ(host.has_value(), device().is_cpu());
  EXPECT_TRUE(!host || host->aliases(cell));
}

TEST(BorrowOnHost, AConflictNamesBothTensors) {
  const Tensor x = zeros({4, 6});
  const BorrowGuard row = TensorCell(x.select(0, 1), "row\n1").borrow();
  EXPECT_ERROR(Borrow,
               R"(borrow_mut: cannot write f32[4] (strides [6], offset 2): it overlaps "row\x0a1" )"
               "f32[6] (strides [1], offset 6), which is borrowed for reading; release",
               TensorCell(x.select(1, 2)).borrow_mut());
}

TEST(BorrowOnHost, ViewsConflictExactlyWhenTheyShareAnElement) {
  const Tensor x = arange(48, {kInt32}).view({6, 8});
  std::mt19937 random(5);
  const auto below = [&](int count) { return static_cast<int>(random() % count); };
  struct Held {
    BorrowGuard guard;
    std::set<int> elements;
    bool writes;
  };
  std::vector<Held> held;
  int refusals = 0;
  for (int round = 0; round < 2000; ++round) {
    if (held.size() > 4) held.erase(held.begin() + below(5));
    Tensor view = x.slice(0, below(6), below(7), 1 + below(3));
    view = view.slice(1, below(8), std::nullopt, below(2) == 0 ? 3 : -2);
    const std::vector<int> elements = view.to_vector<int>();
    const bool writes = below(2) == 0;
    bool free = true;
    for (const Held& other : held) {
      for (const int e : elements)
        free &= !((writes || other.writes) && other.elements.contains(e));
    }
    auto guard = writes ? TensorCell(view).try_borrow_mut() : TensorCell(view).try_borrow();
    ASSERT_EQ(guard.has_value(), free) << round;
    if (guard) held.push_back({std::move(*guard), {elements.begin(), elements.end()}, writes});
    refusals += free ? 0 : 1;
  }
  EXPECT_GT(refusals, 100);
}

TEST(BorrowOnHost, ViewsOfAnotherDtypeConflictByteByByte) {
  const Tensor x = zeros({2});
  const BorrowGuard first = TensorCell(x.select(0, 0)).borrow_mut();
  EXPECT_FALSE(TensorCell(x.reinterpret(kUInt8).select(0, 3)).try_borrow());
  EXPECT_TRUE(TensorCell(x.reinterpret(kUInt8).select(0, 4)).try_borrow());
}

TEST(BorrowOnHost, SeparateWrappersAliasButKeepSeparateBorrows) {
  float data[2] = {};
  const TensorCell a(from_blob(data, {2}));
  const TensorCell b(from_blob(data, {2}));
  EXPECT_TRUE(a.aliases(b));
  EXPECT_FALSE(a.aliases(TensorCell(zeros({2}))));
  const BorrowGuard guard = a.borrow_mut();
  EXPECT_TRUE(b.try_borrow_mut());
}

TEST(BorrowOnHost, AGuardMovesAndOutlivesItsCell) {
  const TensorCell cell(ones({2}));
  BorrowGuard guard = cell.borrow_mut();
  std::optional<BorrowGuard> moved = std::move(guard);
  EXPECT_FALSE(cell.try_borrow());
  *moved = TensorCell(full({1}, 7)).borrow();
  EXPECT_TRUE(cell.try_borrow_mut());
  EXPECT_EQ(moved->tensor().item<int>(), 7);
}

TEST(BorrowOnHost, RefusesWhatCannotBeBorrowed) {
  const TensorCell cell(ones({2}).as_read_only(), "weights");
  EXPECT_ERROR(ReadOnly, R"("weights" f32[2])", cell.borrow_mut());
  EXPECT_FALSE(cell.try_borrow_mut());
  EXPECT_ERROR(InvalidArgument, "not defined", TensorCell(Tensor()));
  EXPECT_ERROR(Unsupported, "to_dense()", TensorCell(ones({2}).to_sparse()));
}

TEST(BorrowOnHost, MultiBorrowTakesAllOrNone) {
  const Tensor x = arange(4);
  const TensorCell low(x.narrow(0, 0, 2), "low");
  const TensorCell high(x.narrow(0, 2, 2), "high");
  const TensorCell all(x, "all");
  EXPECT_ERROR(Borrow, "this request also borrows for writing",
               MultiBorrow({.read = {low}, .write = {high, all}}));
  {
    const BorrowGuard rival = high.borrow();
    EXPECT_FALSE(MultiBorrow::try_borrow({.write = {low, high}}));
    EXPECT_TRUE(low.try_borrow_mut());
  }
  MultiBorrow held({.read = {low, low}, .write = {high}});
  held.write(0).copy_(held.read(1));
  EXPECT_TRUE(held.read(0).is_read_only());
  EXPECT_FALSE(all.try_borrow());
  EXPECT_ERROR(OutOfRange, "no entry 1 among the 1 held", held.write(1));
  held.release();
  EXPECT_ERROR(OutOfRange, "no entry 0", held.read(0));
  EXPECT_EQ(all.borrow_mut()->to_vector<int>(), (std::vector{0, 1, 0, 1}));
}

// The counters are plain integers, so a lost update shows in the totals, and a race under TSan.
TEST(BorrowOnHost, ThreadsExcludeEachOtherAndSeeEachOthersWrites) {
  constexpr int kThreads = 4;
  constexpr int kRounds = 500;
  const Tensor a = zeros({}, {kInt32});
  const Tensor b = zeros({}, {kInt32});
  std::atomic<int> torn = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int t = 0; t < kThreads; ++t) {
      threads.emplace_back([&, t] {
        const std::vector both = {TensorCell(t % 2 == 0 ? a : b), TensorCell(t % 2 == 0 ? b : a)};
        for (int done = 0; done < kRounds; std::this_thread::yield()) {
          if (const auto held = MultiBorrow::try_borrow({.read = both})) {
            torn += held->read(0).item<int>() != held->read(1).item<int>() ? 1 : 0;
          }
          if (const auto held = MultiBorrow::try_borrow({.write = both})) {
            const int next = held->write(0).item<int>() + 1;
            held->write(0).fill_(next);
            std::this_thread::yield();
            held->write(1).fill_(next);
            ++done;
          }
        }
      });
    }
  }
  EXPECT_EQ(torn, 0);
  EXPECT_EQ(a.item<int>(), kThreads * kRounds);
}

}  // namespace
}  // namespace plait::test
