// Many threads inside plait at once. The tsan preset runs these under ThreadSanitizer.

#include <gtest/gtest.h>
#include <plait/interop/dlpack.h>
#include <plait/nn/ops.h>
#include <plait/plait.h>

#include <atomic>
#include <cstring>
#include <functional>
#include <latch>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

namespace plait::test {
namespace {

constexpr int kThreads = 4;
// Enough to be shared among threads, and no multiple of a vector.
constexpr std::int64_t kSide = 331;

void on_threads(int count, const std::function<void(int)>& body) {
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      body(i);
    });
  }
}

Tensor numbered() { return arange(kSide * kSide, {.dtype = kFloat32}).view({kSide, kSide}); }

/// Reads every element on this thread, whichever thread wrote it.
bool is_numbered_by_columns(const Tensor& matrix) {
  const Tensor floats = matrix.to(kFloat32);
  const auto* values = floats.data_ptr<float>();
  for (std::int64_t i = 0; i < kSide * kSide; ++i) {
    const std::int64_t expected = i % kSide * kSide + i / kSide;
    if (values[i] != static_cast<float>(expected)) return false;
  }
  return true;
}

bool transposes(const Tensor& source, ScalarType dtype, const Context& context = {}) {
  return is_numbered_by_columns(
      empty({kSide, kSide}, {.dtype = dtype}).copy_(source.transpose(0, 1), context));
}

class Threads : public ::testing::Test {
 protected:
  Threads() { set_num_threads(3); }
};

TEST_F(Threads, CopyFromOneSourceWhileThePoolChangesSize) {
  const Tensor source = numbered();
  on_threads(kThreads, [&](int thread) {
    for (int i = 0; i < 4; ++i) {
      set_num_threads(1 + (thread + i) % 5);
      EXPECT_TRUE(transposes(source, i % 2 == 0 ? kFloat32 : kInt64));
    }
  });
}

TEST_F(Threads, EveryKindOfParallelJobGivesWhatOneThreadDoes) {
  const Tensor x = numbered();
  const std::function<Tensor()> jobs[] = {
      [&] { return x.flip({1}).to(kFloat64); },
      [&] {
        return x.unsqueeze(0).expand({3, kSide, kSide}).permute({1, 2, 0}).contiguous();
      },
      [&] {
        return full({4, kSide, kSide}, 3);
      },
      [&] {
        const Tensor values = cat({x, x, x});
        const QuantParams params =
            choose_quant_params(values, kQInt8, {.granularity = Granularity::per_channel(1)});
        return dequantize(quantize(values, kQInt8, params), params);
      },
      [&] {
        const Tensor out = empty({1, 40, kSide});
        nn::linear(out, x.narrow(0, 0, 40).unsqueeze(0), x);
        nn::layer_norm(out, out);
        Tensor attended = empty_like(out);
        nn::attention(attended, out, x.unsqueeze(0), x.unsqueeze(0));
        return attended;
      }};
  for (const auto& job : jobs) {
    set_num_threads(1);
    const Tensor expected = job();
    set_num_threads(3);
    on_threads(2, [&](int /*thread*/) { EXPECT_TRUE(job().allclose(expected)); });
  }
}

TEST_F(Threads, TheLastViewFreesTheStorageOnAnyThread) {
  for (int round = 0; round < 50; ++round) {
    std::vector<Tensor> views(kThreads, zeros({kThreads, 2, 2, 2, 2, 2, 2, 2}));
    on_threads(kThreads, [&](int thread) {
      const Tensor mine = from_dlpack(to_dlpack(views[thread].select(0, thread).flip({0})));
      views[thread] = {};
      EXPECT_EQ(mine.fill_(thread).to_vector<int>(), std::vector(128, thread));
    });
  }
}

TEST_F(Threads, BlocksPassBetweenThreadsWhileTheCacheIsTrimmed) {
  const auto cache = cpu_allocator();
  const std::size_t in_use = cache->stats().allocated_bytes;
  {
    const auto arena = std::make_shared<Arena>(16 << 20);
    std::mutex mutex;
    Tensor handed_on;
    on_threads(kThreads, [&](int thread) {
      std::mt19937 random(thread);
      for (int i = 0; i < 300; ++i) {
        const auto count = static_cast<std::int64_t>(1 + random() % 2000);
        Tensor mine =
            full({count}, count, {.dtype = kInt32, .allocator = i % 3 == 0 ? arena : nullptr});
        if (i % 50 == thread) cache->trim();
        if (i % 20 == thread) cache->set_cache_limit(random() % 30000);
        {
          const std::lock_guard lock(mutex);
          std::swap(mine, handed_on);
        }
        if (mine.defined()) {
          EXPECT_EQ(mine.select(0, -1).item<std::int64_t>(), mine.numel());
        }
      }
    });
  }
  EXPECT_EQ(cache->stats().allocated_bytes, in_use);
  cache->set_cache_limit(1 << 30);
}

TEST_F(Threads, BorrowsAloneOrderReadersAndWriters) {
  constexpr int kRounds = 200;
  const Tensor counts = zeros({2, 2}, {.dtype = kInt32});
  const TensorCell rows[] = {TensorCell(counts.select(0, 0)), TensorCell(counts.select(0, 1))};
  const TensorCell whole(counts);
  on_threads(kThreads, [&](int thread) {
    for (int done = 0; done < kRounds; std::this_thread::yield()) {
      if (const auto held = MultiBorrow::try_borrow({.write = {rows[thread % 2]}})) {
        auto* row = held->write(0).mutable_data_ptr<std::int32_t>();
        row[1] = ++row[0];
        ++done;
      }
      if (const auto guard = whole.try_borrow()) {
        EXPECT_TRUE((*guard)->select(1, 0).equal((*guard)->select(1, 1)));
      }
    }
  });
  EXPECT_EQ(counts.to_vector<int>(), std::vector(4, kRounds * kThreads / 2));
}

struct OwnThreads : Executor {
  int concurrency() const override { return 3; }
  void run(int count, Task task) override { on_threads(count, task); }
};

TEST_F(Threads, TasksOfAnExecutorCallPlaitWithThatExecutorOrAnother) {
  const Tensor source = numbered();
  OwnThreads own;
  Executor* const executors[] = {&default_executor(), &own};
  for (Executor* outer : executors) {
    outer->run(4, [&](int task) {
      EXPECT_TRUE(transposes(source, kFloat64, {.executor = executors[task % 2]}));
    });
  }
}

/// A random view of a buffer, whose other elements a second thread writes. Nothing orders that
/// thread before the view's users, so ThreadSanitizer reports any access between the elements.
class ViewWithBusyGaps {
 public:
  ViewWithBusyGaps(std::mt19937& random, ScalarType dtype, const Dims& sizes) {
    Dims order = {0, 1, 2};
    std::shuffle(order.begin(), order.end(), random);
    std::int64_t reach = 1;
    Dims strides = sizes;
    for (const std::int64_t axis : order) {
      const auto gap = static_cast<std::int64_t>(random() % 2 == 0 ? 0 : 1 + random() % 3);
      strides[axis] = reach + gap;
      reach = strides[axis] * sizes[axis];
    }
    const Dims flipped = random() % 4 == 0 ? Dims{order[0]} : Dims();
    const auto view_of = [&](const Tensor& buffer) {
      return buffer.as_strided(sizes, strides, kMargin).flip(flipped);
    };
    buffer_ = ones({reach + 2 * kMargin}, {.dtype = dtype});
    view = view_of(buffer_);
    used_ = zeros_like(buffer_, {.dtype = kBool});
    view_of(used_).fill_(true);
    writer_ = std::jthread([this] { write_gaps(); });
    while (!written_.load(std::memory_order_relaxed)) std::this_thread::yield();
  }

  Tensor view;

 private:
  static constexpr std::int64_t kMargin = 64;

  void write_gaps() {
    const bool* used = used_.data_ptr<bool>();
    auto* bytes = static_cast<std::byte*>(buffer_.mutable_data_ptr());
    const std::int64_t width = buffer_.element_size();
    for (std::int64_t i = 0, count = buffer_.numel(); i < count; ++i) {
      if (!used[i]) std::memset(bytes + i * width, 0, static_cast<std::size_t>(width));
    }
    written_.store(true, std::memory_order_relaxed);
  }

  Tensor buffer_;
  Tensor used_;
  std::atomic<bool> written_ = false;
  std::jthread writer_;
};

TEST_F(Threads, NothingTouchesTheBytesBetweenAViewsElements) {
  constexpr ScalarType kDtypes[] = {kUInt8, kBFloat16, kFloat32, kFloat32, kFloat64, kComplex128};
  constexpr std::int64_t kSizes[] = {1, 2, 3, 4, 7, 16, 37, 70};
  std::mt19937 random(61);
  const auto any_of = [&](const auto& choices) { return choices[random() % std::size(choices)]; };
  for (int i = 0; i < 400; ++i) {
    const Dims sizes = {1 + random() % 3, any_of(kSizes), any_of(kSizes)};
    const ScalarType from = any_of(kDtypes);
    const ScalarType to = i % 2 == 0 ? from : any_of(kDtypes);
    const ViewWithBusyGaps src(random, from, sizes);
    const ViewWithBusyGaps dst(random, to, sizes);
    ASSERT_TRUE(dst.view.fill_(2).copy_(src.view).equal(ones(sizes, {.dtype = to}))) << i;
    if (from != to || (from != kFloat32 && from != kBFloat16)) continue;
    nn::add(dst.view, src.view, src.view);
    ASSERT_TRUE(dequantize(quantize(dst.view, kQInt8, 0.5), 0.5).equal(full(sizes, 2))) << i;
    nn::linear(dst.view, src.view, src.view.select(0, 0).select(0, 0).expand({sizes[2], sizes[2]}));
    ASSERT_TRUE(dst.view.equal(full(sizes, sizes[2], {.dtype = to}))) << i;
  }
}

}  // namespace
}  // namespace plait::test
