// An operation writes the scene's memory at most once, and as its last step.

#include "tests/support/fault_operations.h"

#include <plait/functional.h>
#include <plait/interop/dlpack.h>
#include <plait/io/npy.h>
#include <plait/nn/ops.h>

#include <utility>

namespace plait::test {
namespace {

/// In new storage, which has been used on no stream.
Tensor wrapped(const Tensor& memory) {
  return from_blob(memory.mutable_data_ptr<float>(), {Scene::kFloats},
                   {.device = memory.device(), .owner = std::make_shared<int>()});
}

/// Of rank 8, whose sizes and strides are on the heap.
Tensor cube(const Tensor& matrix) { return matrix.view(Dims::filled(8, 2)); }
/// No two of its axes can be merged.
Tensor reversed_cube(const Tensor& matrix) {
  return cube(matrix).permute({7, 6, 5, 4, 3, 2, 1, 0});
}

Tensor ids(const Scene& s, std::int64_t count) {
  return arange(count, {.dtype = kInt64, .device = s.options.device, .stream = s.context.stream});
}

}  // namespace

Scene::Scene(const Memory& lasting, Context usual, const std::filesystem::path& folder)
    : memory{wrapped(lasting.own), wrapped(lasting.pageable), wrapped(lasting.pinned),
             wrapped(lasting.other_gpu)},
      context(std::move(usual)),
      non_blocking{.stream = context.stream, .non_blocking = true},
      options{.device = memory.own.device(), .stream = context.stream},
      x(matrix(memory.own, 0)),
      y(matrix(memory.own, 1)),
      out(matrix(memory.own, 2)),
      parts{x, y.transpose(0, 1)},
      request{.read = {TensorCell(x, "a name that is too long to be inline"), TensorCell(cube(y))},
              .write = {TensorCell(out)}},
      named{{"a name that is too long to be inline", parts[1]}, {"cube", cube(x)}},
      metadata{{"note", "a value that is too long to be inline"}},
      entries{io::SafetensorsEntry::of("x", x.spec()), io::SafetensorsEntry::of("y", y.spec())},
      index{.shards = {{"first.safetensors"}, {"second.safetensors"}}, .metadata = {{"a", "[1]"}}},
      npy(folder / "x.npy"),
      safetensors(folder / "x.safetensors"),
      sharded(folder / "x.safetensors.index.json") {
  entries[1].shard = 1;
}

#define GIVES(...) [](Scene& s) -> Tensor { return __VA_ARGS__; }
#define DOES(...) [](Scene& s) { return __VA_ARGS__, Tensor(); }

std::vector<FaultOperation> fault_operations() {
  constexpr auto kOnGpu = FaultOperation::kOnGpu;
  constexpr auto kWithFiles = FaultOperation::kWithFiles;
  return {
      {"zeros", GIVES(zeros({4, 5}, s.options))},
      {"full", GIVES(full(Dims::filled(7, 2), 3, s.options))},
      {"ones_like", GIVES(ones_like(reversed_cube(s.x), s.options))},
      {"arange", GIVES(ids(s, 9))},
      {"from_values", GIVES(from_values<float>({1, 2, 3}, s.options))},
      {"from_blob", GIVES(from_blob(s.x.data_ptr<float>(), Dims::filled(7, 2), {.device = s.x.device()}))},
      {"views", GIVES(cube(s.x).flip({0}).unsqueeze(1).expand({2, 3, 2, 2, 2, 2, 2, 2, 2}).slice(1, 1).select(2, 1).transpose(0, 3).squeeze().reinterpret(kInt32).as_read_only())},
      {"reshape", GIVES(reversed_cube(s.x).reshape({4, -1}, s.context))},
      {"clone", GIVES(s.x.clone(s.context))},
      {"contiguous", GIVES(s.x.transpose(0, 1).contiguous(s.context))},
      {"to a dtype", GIVES(reversed_cube(s.x).to(kBFloat16, s.context))},
      {"copy_", GIVES(s.out.copy_(s.x.transpose(0, 1), s.context))},
      {"copy_ at rank 8", GIVES(cube(s.out).copy_(reversed_cube(s.x), s.context))},
      {"overlapping copy_", GIVES(s.x.copy_(s.x.transpose(0, 1), s.context))},
      {"overlapping copy_ at rank 8", GIVES(cube(s.x).copy_(reversed_cube(s.x), s.context))},
      {"fill_", GIVES(reversed_cube(s.out).fill_(7, s.context))},
      {"zero_", GIVES(cube(s.out).zero_(s.context))},
      {"cat", GIVES(cat(s.parts, 1, s.context))},
      {"stack", GIVES(stack(s.parts, 2, s.context))},
      {"item", DOES(s.x.select(0, 1).select(0, 1).item(s.context))},
      {"equal", DOES(s.x.equal(s.parts[1], s.context))},
      {"allclose", DOES(cube(s.x).allclose(reversed_cube(s.y), 1e-5, 1e-8, false, s.context))},
      {"an arena", [](Scene& s) {
         Arena arena(4096);
         // It owns nothing, and so takes no memory.
         const std::shared_ptr<Allocator> allocator(std::shared_ptr<void>(), &arena);
         const Tensor host = Scene::matrix(s.memory.pageable, 0);
         return host.copy_(host.flip({0}), {.allocator = allocator});
       }},
      {"quantize", GIVES(quantize(s.parts[1], kQUInt4x2, 0.5, 3, s.context))},
      {"per channel", [](Scene& s) {
         const QuantParams params = choose_quant_params(
             s.x, kQUInt8, {.granularity = Granularity::per_channel(1)}, s.context);
         return dequantize(quantize(s.x, kQUInt8, params, s.context), params, {.dtype = kFloat64}, s.context);
       }},
      {"to_sparse", GIVES(s.x.narrow(0, 0, 2).to_sparse(s.context).to(kFloat16, s.context))},
      {"sparse_coo", GIVES(sparse_coo(ids(s, 16).unsqueeze(0), s.x, {20, 16}, s.context).to_dense(s.context))},
      {"sparse zeros", GIVES(zeros({3, 3}, {.device = s.x.device(), .layout = Layout::Sparse}))},
      {"embedding", DOES(nn::embedding(s.out, s.x, ids(s, 16), s.context))},
      {"linear", DOES(nn::linear(s.out, s.x, s.y, s.y.select(0, 0), s.context))},
      {"linear of one row", DOES(nn::linear(s.out.select(0, 0), s.x.select(0, 0), s.parts[1], {}, s.context))},
      {"blocks", [](Scene& s) {
         const nn::Weight weight = nn::Weight::quantize(s.x.view({8, 32}), nn::WeightFormat::Q4_0, s.context);
         return nn::Weight::from_blocks(weight.packed(s.context).data(s.context), weight.format()).dequantize(kFloat16, s.context);
       }},
      {"a scaled weight", [](Scene& s) {
         const nn::Weight weight(s.y.to(kInt8, s.context), {full({}, 0.5)}, s.context);
         nn::linear(s.out, s.x, weight.packed(s.context), {.residual = s.out, .precision = Precision::Fast}, s.context);
         return Tensor();
       }},
      {"layer_norm", DOES(nn::layer_norm(s.x, s.x, s.y.select(1, 0), s.y.select(1, 1), 1e-5, s.context))},
      {"rope", DOES(nn::rope(s.out, s.x, ids(s, 16), {}, s.context))},
      {"attention", [](Scene& s) {
         const auto heads = [](const Tensor& matrix) { return matrix.narrow(0, 0, 2).unsqueeze(0); };
         nn::attention(heads(s.out), heads(s.x), heads(s.y), heads(s.y), {.causal = true}, s.context);
         return Tensor();
       }},
      {"add", DOES(nn::add(cube(s.out), reversed_cube(s.x), cube(s.y), s.context))},
      {"sum", DOES(nn::sum(s.out.select(0, 0), s.x, 0, s.context))},
      {"+=", GIVES(s.x += s.x[0])},
      {"var", GIVES(var(reversed_cube(s.x), {0, 3}, 1, false, {s.context}))},
      {"topk", GIVES(topk(s.x, 3, 0, true, {s.context}).values)},
      {"scatter_add", GIVES(scatter_add(s.x[0], 0, ids(s, 16), s.y[0], {s.context}))},
      {"matmul", GIVES(matmul(s.x, s.y, {s.context, s.x}))},
      {"conv1d", GIVES(functional::conv1d(s.x, s.y.view({4, 16, 4}), {}, {.padding = 1}, s.context))},
      {"borrow", GIVES(s.request.read[0].borrow().tensor())},
      {"try_borrow_mut", GIVES(s.request.write[0].try_borrow_mut().value().tensor())},
      {"MultiBorrow", GIVES(MultiBorrow(s.request).read(1))},
      {"MultiBorrow::try_borrow", GIVES(MultiBorrow::try_borrow(s.request).value().write(0))},
      {"DLPack", GIVES(from_dlpack(to_dlpack(cube(s.x), {.consumer_stream = s.context.stream})))},
      {"legacy DLPack", GIVES(from_legacy_dlpack(to_legacy_dlpack(s.x)))},

      {"a stream and an event", DOES(s.context.stream.wait(Stream::create(CudaDevice(0))), Stream::wrap(nullptr, CudaDevice(0)).record().synchronize()), kOnGpu},
      {"to the GPU", GIVES(s.out.copy_(Scene::matrix(s.memory.pageable, 0), s.context)), kOnGpu},
      {"packed, to the GPU", GIVES(cube(s.out).copy_(reversed_cube(Scene::matrix(s.memory.pageable, 0)).narrow(0, 0, 1), s.non_blocking)), kOnGpu},
      {"from pinned memory", GIVES(s.out.copy_(Scene::matrix(s.memory.pinned, 0), s.non_blocking)), kOnGpu},
      {"to pinned memory", GIVES(Scene::matrix(s.memory.pinned, 2).copy_(s.parts[1], s.non_blocking)), kOnGpu},
      {"unpacked, to the host", GIVES(cube(Scene::matrix(s.memory.pageable, 2)).copy_(s.x.view({-1}).narrow(0, 0, 2), s.context)), kOnGpu},
      {"between GPUs", GIVES(Scene::matrix(s.memory.other_gpu, 2).copy_(s.x)), kOnGpu},
      {"packed, between GPUs", GIVES(s.out.copy_(Scene::matrix(s.memory.other_gpu, 0).select(1, 0), s.context)), kOnGpu},
      {"dropped in flight", [](Scene& s) {
         const Tensor pinned = full({16}, 5, {.allocator = cu::pinned_allocator()});
         const Tensor device = empty({16}, {.device = s.x.device()}).copy_(pinned, s.non_blocking);
         return s.out.copy_(device, s.context);
       }, kOnGpu},

      {"save_npy", DOES(io::save_npy(reversed_cube(s.x), s.npy, s.context)), kWithFiles},
      {"load_npy", GIVES(io::is_npy(s.npy) ? io::load_npy(s.npy) : Tensor()), kWithFiles},
      {"NpyWriter", [](Scene& s) {
         io::NpyWriter writer(s.npy, s.y.spec());
         writer.append(s.parts[1], s.context);
         writer.commit();
         return Tensor();
       }, kWithFiles},
      {"NpyFile::read", DOES(io::NpyFile(s.npy).read(0, Scene::matrix(s.memory.pageable, 2))), kWithFiles},
      {"NpyFile::tensor", GIVES(io::NpyFile(s.npy).tensor()), kWithFiles},
      {"save_safetensors", DOES(io::save_safetensors(s.named, s.safetensors, s.metadata, s.context)), kWithFiles},
      {"load_safetensors", GIVES(io::load_safetensors(s.safetensors).at("cube")), kWithFiles},
      {"SafetensorsFile::bytes", GIVES(io::SafetensorsFile(s.safetensors).bytes("cube")), kWithFiles},
      {"shards", [](Scene& s) {
         auto writer = io::SafetensorsWriter::sharded(s.sharded, std::move(s.entries), s.index);
         writer.append("x", s.x, s.context);
         writer.append("y", s.parts[1], s.context);
         writer.commit();
         return Tensor();
       }, kWithFiles},
      {"an index", GIVES(io::SafetensorsFile(s.sharded).tensor("y")), kWithFiles},
      {"SafetensorsFile::read", DOES(io::SafetensorsFile(s.safetensors).read("cube", 0, Scene::matrix(s.memory.pageable, 2))), kWithFiles},
  };
}

}  // namespace plait::test
