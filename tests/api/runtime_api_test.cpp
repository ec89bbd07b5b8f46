// The released API of memory, threads, streams, borrows, quantization, inference, files and
// exchange, used as a program uses it. Programs depend on every line, so later changes may only add
// to this file: one that needs a line edited breaks compatibility.

#include <gtest/gtest.h>
#include <plait/interop/dlpack.h>
#include <plait/io/npy.h>
#include <plait/io/safetensors.h>
#include <plait/nn/ops.h>
#include <plait/plait.h>

#include <cmath>
#include <new>
#include <sstream>
#include <vector>
#include <version>

#include "tests/core/io/scratch_files.h"
#include "tests/support/device_test.h"

#if __has_include(<Eigen/Core>)
#define PLAIT_TEST_EIGEN
#include <plait/interop/eigen.h>
#endif
#if defined(__cpp_lib_mdspan) || __has_include(<cuda/std/mdspan>)
#define PLAIT_TEST_MDSPAN
#include <plait/interop/mdspan.h>
#endif

namespace {

using namespace plait;  // from outside the namespace, as users do
using Floats = std::vector<float>;

Tensor row(const Floats& values) { return from_values(values).view({1, -1}); }

bool holds(const Tensor& tensor, const Floats& values) {
  return allclose(tensor.flatten(), from_values(values), 0, 1e-3);
}

// These two override only what a program must, so they stop compiling if more becomes necessary.
struct OwnAllocator final : Allocator {
  int live = 0;

  void* allocate(std::size_t bytes, std::size_t alignment, const Stream& /*stream*/) override {
    ++live;
    return ::operator new (bytes, std::align_val_t{alignment});
  }
  void deallocate(void* block, std::size_t /*bytes*/, std::size_t alignment,
                  const Stream& /*stream*/) noexcept override {
    --live;
    ::operator delete (block, std::align_val_t{alignment});
  }
};

struct OwnExecutor final : Executor {
  int concurrency() const override { return 2; }
  void run(int count, Task task) override {
    for (int i = 0; i < count; ++i) task(i);
  }
};

TEST(Api, Allocators) {
  const auto own = std::make_shared<OwnAllocator>();
  const Tensor x = ones({4}, {.allocator = own});
  EXPECT_TRUE(own->live == 1 && own->device() == Device::cpu());

  const std::shared_ptr<CachingAllocator> cache = cpu_allocator();
  const Tensor held = empty({1 << 16});
  cache->set_limit(CachingAllocator::kNoLimit);
  cache->set_cache_limit(cache->cache_limit());
  cache->trim();
  const AllocatorStats stats = cache->stats();
  EXPECT_TRUE(cache->limit() == CachingAllocator::kNoLimit && stats.cached_bytes == 0);
  EXPECT_TRUE(stats.allocated_bytes >= held.nbytes() && stats.reserved_bytes >= held.nbytes());
  EXPECT_TRUE(stats.peak_allocated_bytes >= stats.allocated_bytes);
  EXPECT_TRUE(stats.allocations > 0 && stats.system_allocations > 0);

  Arena arena(256);
  arena.deallocate(arena.allocate(16, 8, {}), 16, 8, {});
  EXPECT_TRUE(arena.capacity() == 256 && arena.used() == 0 && arena.peak() == 16);
  alignas(64) char buffer[64];
  EXPECT_TRUE(Arena(buffer, sizeof buffer).device() == Device::cpu());
  const auto fixed = std::make_shared<Arena>(buffer, sizeof buffer, Device::cpu());
  EXPECT_TRUE(x.clone({.allocator = fixed}).data_ptr() == buffer);
}

TEST(Api, Executors) {
  OwnExecutor own;
  int sum = 0;
  own.run(4, [&](int index) { sum += index; });
  EXPECT_TRUE(sum == 6 && holds(ones({1}).clone({.executor = &own}), {1}));
  set_num_threads(num_threads());
  EXPECT_EQ(default_executor().concurrency(), num_threads());
}

TEST(Api, StreamsWithoutAGpu) {
  EXPECT_EQ(cu::device_count() == 0, !cu::unavailable_reason().empty());
  const Stream stream;
  const Event event = stream.record();
  stream.wait(event);
  stream.wait(Stream());
  stream.synchronize();
  event.synchronize();
  EXPECT_TRUE(event.is_reached() && Event().is_reached() && !cu::is_pinned(zeros({1})));
  EXPECT_TRUE(stream.handle() == nullptr && !stream.device() && stream == Stream());
}

struct CudaApi : testing::Test {
  void SetUp() override { test::require_cuda(); }
};

TEST_F(CudaApi, DevicesStreamsAndMemory) {
  const CudaDevice gpu = cu::current_device();
  const cu::DeviceProperties properties = cu::device_properties(gpu);
  EXPECT_TRUE(!properties.name.empty() && properties.compute_capability > 0);
  EXPECT_TRUE(properties.multiprocessors > 0 &&
              properties.memory_bytes > properties.l2_cache_bytes);

  const Stream stream = Stream::create(gpu);
  EXPECT_TRUE(Stream::wrap(stream.handle(), gpu) == stream && stream.device() == gpu);
  const Event start = stream.record(EventOptions{.timing = true});
  const Tensor x = ones({2}, {.device = gpu, .allocator = cu::allocator(gpu), .stream = stream});
  EXPECT_GE(stream.record({.timing = true}).milliseconds_since(start), 0);
  cu::record_stream(x, stream);
  EXPECT_TRUE((cu::accessor<float, 1>(x).data() == cu::mutable_accessor<float, 1>(x).data()));
  EXPECT_TRUE((cu::accessor<float, 1>(x, stream).size(0) == 2));
  EXPECT_TRUE((cu::mutable_accessor<float, 1>(x, stream).size(0) == 2));

  const Tensor host = empty({2}, {.allocator = cu::pinned_allocator()});
  host.copy_(x, {.stream = stream, .non_blocking = true});
  cu::synchronize(gpu);
  EXPECT_TRUE(cu::is_pinned(host) && holds(host, {1, 1}));
}

TEST(Api, Borrows) {
  const TensorCell a(ones({1}), "a");
  const TensorCell b(zeros({1}));
  EXPECT_TRUE(a.name() == "a" && a.spec() == b.spec() && a.device().is_cpu());
  EXPECT_TRUE(a.try_cpu()->aliases(a) && !a.aliases(b));

  BorrowGuard reader = a.borrow();
  EXPECT_TRUE(reader->is_read_only() && equal(*reader, reader.tensor()));
  EXPECT_TRUE(a.try_borrow() && !a.try_borrow_mut());
  reader.release();
  EXPECT_FALSE(a.borrow_mut()->is_read_only());

  const BorrowRequest request{.read = {a}, .write = {b}};
  MultiBorrow held(request);
  EXPECT_TRUE(holds(held.write(0).copy_(held.read(0)), {1}) && !MultiBorrow::try_borrow(request));
  held.release();
  EXPECT_TRUE(MultiBorrow::try_borrow(request));
}

TEST(Api, Quantization) {
  const Granularity rows = Granularity::per_channel(0);
  EXPECT_TRUE(rows.axis() == 0 && rows.scale_sizes({1, 3}) == Dims{1});
  EXPECT_TRUE(Granularity::per_block({2}).block() == Dims{2});
  EXPECT_TRUE(Granularity() == Granularity::per_tensor());
  EXPECT_EQ((std::ostringstream() << rows).str(), to_string(rows));

  const Tensor x = row({0, 1, 15});
  EXPECT_TRUE(holds(dequantize(quantize(x, kQInt8, 0.5), 0.5), {0, 1, 15}));
  EXPECT_TRUE(holds(dequantize(quantize(x, kQInt8, 0.5, 3, {}), 0.5, 3, {}, {}), {0, 1, 15}));
  const QuantParams given{.scale = ones({1}), .zero_point = Tensor(), .granularity = rows};
  EXPECT_TRUE(holds(dequantize(quantize(x, kQUInt8, given), given), {0, 1, 15}));

  const QuantParams chosen = choose_quant_params(
      x, kQUInt4x2, QuantParamsOptions{.granularity = rows, .symmetric = false}, {});
  EXPECT_TRUE(holds(chosen.scale, {1}) && holds(choose_quant_params(x, kQUInt4x2).scale, {1}));
  const DequantizeOptions options{.dtype = kFloat16, .length = 3};
  EXPECT_TRUE(
      holds(dequantize(quantize(x, kQUInt4x2, chosen, {}), chosen, options, {}), {0, 1, 15}));
}

// Each operation is called with its defaults and then with every argument.
TEST(Api, Inference) {
  const Context context;
  const Tensor x = row({3, -4});
  const Tensor out = empty({1, 2});
  const Tensor two = full({2}, 2);
  const Tensor index = ones({1}, {.dtype = kInt64});
  const Tensor table = arange(4).view({2, 2});

  EXPECT_TRUE((nn::embedding(out, table, index), holds(out, {2, 3})));
  EXPECT_TRUE((nn::embedding(out, table.flip({0}), index, context), holds(out, {0, 1})));
  EXPECT_TRUE((nn::linear(out, x, table), holds(out, {-4, -6})));
  EXPECT_TRUE((nn::linear(out, x, table, two, context), holds(out, {-2, -4})));
  EXPECT_TRUE((nn::layer_norm(out, x), holds(out, {1, -1})));
  EXPECT_TRUE((nn::layer_norm(out, x, two, two, 1e-6, context), holds(out, {4, 0})));
  EXPECT_TRUE((nn::rms_norm(out, row({2, -2})), holds(out, {1, -1})));
  EXPECT_TRUE((nn::rms_norm(out, row({2, -2}), two, 12, context), holds(out, {1, -1})));
  EXPECT_TRUE((nn::rope(out, row({1, 0}), index), holds(out, {0.5403F, 0.8415F})));
  const nn::RopeOptions rope{.theta = 100, .interleaved = true};
  EXPECT_TRUE((nn::rope(out, row({0, 1}), index, rope, context), holds(out, {-0.8415F, 0.5403F})));
  EXPECT_TRUE((nn::softmax(out, row({1, 1})), holds(out, {0.5, 0.5})));
  EXPECT_TRUE((nn::softmax(out, row({0, 20}), context), holds(out, {0, 1})));
  EXPECT_TRUE((nn::gelu(out, row({0, 1})), holds(out, {0, 0.8413F})));
  const nn::GeluOptions gelu{.approximate = true};
  EXPECT_TRUE((nn::gelu(out, row({1, 0}), gelu, context), holds(out, {0.8412F, 0})));
  EXPECT_TRUE((nn::silu(out, row({0, 1})), holds(out, {0, 0.7311F})));
  EXPECT_TRUE((nn::silu(out, row({1, 0}), context), holds(out, {0.7311F, 0})));
  EXPECT_TRUE((nn::add(out, x, two), holds(out, {5, -2})));
  EXPECT_TRUE((nn::add(out, x, x, context), holds(out, {6, -8})));
  EXPECT_TRUE((nn::mul(out, x, x), holds(out, {9, 16})));
  EXPECT_TRUE((nn::mul(out, x, two, context), holds(out, {6, -8})));
  EXPECT_TRUE((nn::sum(out, table, 0), holds(out, {2, 4})));
  EXPECT_TRUE((nn::sum(out.view({2}), table, 1, context), holds(out, {1, 5})));
  EXPECT_TRUE((nn::l2_normalize(out, x), holds(out, {0.6F, -0.8F})));
  EXPECT_TRUE((nn::l2_normalize(out, x, 10, context), holds(out, {0.3F, -0.4F})));
  EXPECT_TRUE((nn::argmax(index, x), holds(index, {0})));
  EXPECT_TRUE((nn::argmax(index, x.flip({1}), context), holds(index, {1})));

  const Tensor heads = out.unsqueeze(0);
  const Tensor query = zeros({1, 1, 2});
  const Tensor cache = table.unsqueeze(0);
  EXPECT_TRUE((nn::attention(heads, query, cache, cache), holds(out, {1, 2})));
  const nn::AttentionOptions attention{
      .causal = true, .key_mask = from_values<bool>({false, true}), .scale = 1};
  EXPECT_TRUE((nn::attention(heads, query, cache, cache, attention, context), holds(out, {2, 3})));
}

struct FileApi : testing::Test, test::ScratchFiles {};

TEST_F(FileApi, Npy) {
  io::save_npy(arange(2), path("a.npy"));
  io::save_npy(io::load_npy(path("a.npy")).flip({0}), path("b.npy"), {});
  const io::NpyFile file(path("b.npy"));
  EXPECT_TRUE(io::is_npy(path("b.npy")) && !file.is_fortran_order() && !file.is_big_endian());
  const Tensor part = empty({1});
  file.read(1, part);
  EXPECT_TRUE(holds(file.tensor(), {1, 0}) && holds(part, {0}));

  io::NpyWriter writer(path("c.npy"), file.spec());
  writer.append(ones({1}));
  io::NpyWriter moved = std::move(writer);
  moved.append(full({1}, 2), {});
  moved.commit();
  EXPECT_TRUE(holds(io::load_npy(path("c.npy")), {1, 2}));
}

TEST_F(FileApi, Safetensors) {
  const io::Metadata metadata = {{"key", "value"}};
  io::save_safetensors({{"x", arange(2)}}, path("a"));
  const io::TensorMap tensors = io::load_safetensors(path("a"));
  io::save_safetensors(tensors, path("b"), metadata, {});

  const io::SafetensorsFile file(path("b"));
  const io::SafetensorsEntry* entry = file.find("x");
  EXPECT_TRUE(entry == file.entries().data() && file.metadata() == metadata && !file.index());
  EXPECT_TRUE(entry->scalar_type() == kFloat32 && entry->storage_spec() == arange(2).spec());
  const Tensor part = empty({1});
  file.read("x", 1, part);
  EXPECT_TRUE(holds(file.tensor("x"), {0, 1}) && file.bytes("x").numel() == 8 && holds(part, {1}));

  io::SafetensorsWriter writer(path("c"), {io::SafetensorsEntry::of("y", part.spec())});
  writer.append("y", part);
  writer.commit();
  io::SafetensorsWriter(path("d"), {}, metadata).commit();
  EXPECT_TRUE(io::SafetensorsFile(path("d")).metadata() == metadata);
  for (const io::SafetensorsEntry& only : io::SafetensorsFile(path("c")).entries()) {
    EXPECT_EQ(only.name, "y");
  }

  const io::SafetensorsShard shard{.path = "shard.safetensors", .metadata = metadata};
  writer = io::SafetensorsWriter::sharded(
      path("index.json"), {{.name = "z", .dtype = "F32", .sizes = {1}, .nbytes = 4, .shard = 0}},
      io::SafetensorsIndex{.shards = {shard}, .metadata = {{"step", "1"}}});
  writer.append("z", part, {});
  writer.commit();
  EXPECT_TRUE(io::SafetensorsFile(path("index.json")).index()->shards[0].path == shard.path);
}

TEST(Api, DLPack) {
  const Tensor x = ones({1});
  const DLPackOptions options{.consumer_stream = std::nullopt};
  for (const Tensor& same : {from_dlpack(to_dlpack(x)), from_dlpack(to_dlpack(x, options)),
                             from_legacy_dlpack(to_legacy_dlpack(x)),
                             from_legacy_dlpack(to_legacy_dlpack(x, options))}) {
    EXPECT_EQ(same.data_ptr(), x.data_ptr());
  }
}

TEST(Api, Eigen) {
#ifdef PLAIT_TEST_EIGEN
  const Tensor x = zeros({2});
  mutable_eigen_map<Eigen::VectorXf>(x)(1) = 5;
  const EigenMap<const Eigen::VectorXf> map = eigen_map<Eigen::VectorXf, EigenAnyStride>(x);
  EXPECT_TRUE(holds(from_eigen(map), {0, 5}));
  EXPECT_TRUE(from_eigen(map, std::make_shared<Tensor>(x)).is_read_only());
#else
  GTEST_SKIP() << "Eigen's headers were not found";
#endif
}

TEST(Api, Mdspan) {
#ifdef PLAIT_TEST_MDSPAN
  const Tensor x = arange(2);
  const Mdspan<const float, 1> span = to_mdspan(x.accessor<float, 1>());
  EXPECT_TRUE(holds(from_mdspan(span), {0, 1}));
  EXPECT_TRUE(from_mdspan(span, {.device = Device::cpu()}).is_read_only());
#else
  GTEST_SKIP() << "the standard library has no <mdspan>, and CCCL's headers were not found";
#endif
}

}  // namespace
