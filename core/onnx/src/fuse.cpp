// Formulas that exporters write out become one node each. No shapes are known here, so a fused node
// must give what the formula does for any: it looks at them when it runs.

#include "budget.h"
#include "operators/table.h"
#include "pattern.h"

namespace plait::onnx {
namespace {

class Fuser {
 public:
  Fuser(Program& program, Frame& frame, Graph& graph, const std::vector<std::int32_t>& uses)
      : program_(program), frame_(frame), graph_(graph), uses_(uses), match_(program, graph, uses) {
    for (const std::string root : {"Div(x,1.41421356)", "Mul(x,0.70710678)"})
      add_gelu("Erf(" + root + ")", "none");
    for (const std::string cube : {"Pow(x,3)", "Mul(x,Mul(x,x))"}) {
      add_gelu("Tanh(Mul(Add(x,Mul(" + cube + ",0.044715)),0.79788456))", "tanh");
    }
  }

  /// Only the last node of a formula is replaced. The others go if nothing else reads them.
  void run() {
    for (Node& node : graph_.nodes) {
      check_cancelled(frame_.options.context);
      if (node.outputs.size() != 1) continue;
      try_activation(node) || try_norm(node) || try_affine(node) || try_attention(node) ||
          try_integers(node) || try_log_softmax(node) || try_channel_affine(node);
    }
  }

 private:
  void add_gelu(const std::string& curve, const char* approximation) {
    for (const auto& [before, after] : {std::pair("Mul(Mul(x,Add(", ",1)),0.5)"),
                                        {"Mul(Mul(x,0.5),Add(", ",1))"},
                                        {"Mul(x,Mul(Add(", ",1),0.5))"}}) {
      gelus_.emplace_back(before + curve + after, approximation);
    }
  }

  static bool replace(Node& node, const char* op, ValueIds inputs,
                      std::vector<Attribute> attributes = {}) {
    node.op = find_operator(op);
    node.inputs = std::move(inputs);
    node.attributes = std::move(attributes);
    return true;
  }

  bool try_activation(Node& node) {
    if (!node.op->is("Mul")) return false;
    if (match_("Mul(x,Sigmoid(x))", node.outputs[0])) return replace(node, "Swish", {match_['x']});
    for (const auto& [pattern, approximation] : gelus_) {
      if (!match_(pattern, node.outputs[0])) continue;
      return replace(node, "Gelu", {match_['x']},
                     {{.name = "approximate", .strings = {approximation}}});
    }
    return false;
  }

  /// Of a reduction over one axis, which it keeps.
  std::optional<std::int64_t> axis_of(ValueId reduced) const {
    const Node& node = *match_.producer(reduced);
    const Attribute* const keeps = node.find("keepdims");
    if (keeps != nullptr && keeps->ints != Ints{1}) return std::nullopt;
    if (node.input(1) == kAbsent) {
      const Attribute* const axes = node.find("axes");
      return axes != nullptr && axes->ints.size() == 1 ? std::optional(axes->ints[0])
                                                       : std::nullopt;
    }
    const TensorSpec* const axes = match_.spec_of(node.input(1));
    if (axes == nullptr || *axes != TensorSpec{kInt64, 1}) return std::nullopt;
    return program_.constant(node.input(1))->tensor().item<std::int64_t>();
  }

  bool try_norm(Node& node) {
    if (!match_("Mul(d,Reciprocal(r=Sqrt(*)))", node.outputs[0]) &&
        !match_("Mul(d,Div(1,r=Sqrt(*)))", node.outputs[0]) &&
        !match_("Div(d,r=Sqrt(*))", node.outputs[0])) {
      return false;
    }
    ValueId x = match_['d'];
    const ValueId root = match_['r'];
    if (!match_("Sqrt(Add(v=ReduceMean(Pow(d,2),*),e))", root) &&
        !match_("Sqrt(Add(v=ReduceMean(Mul(d,d),*),e))", root)) {
      return false;
    }
    const std::optional<std::int64_t> axis = axis_of(match_['v']);
    const std::optional<double> epsilon = match_.number(match_['e']);
    if (match_['d'] != x || !axis || !epsilon || !(*epsilon > 0 && *epsilon <= 1) ||
        match_.spec_of(match_['e'])->dtype == kFloat64) {
      return false;
    }
    const bool is_centred = match_("Sub(x,m=ReduceMean(x,*))", x) && axis_of(match_['m']) == axis;
    if (is_centred) x = match_['x'];
    return replace(node, "plait.Norm", {x},
                   {{"axis", {*axis}},
                    {"centred", {is_centred}},
                    {"epsilon", {}, {static_cast<float>(*epsilon)}}});
  }

  bool try_log_softmax(Node& node) {
    if (!match_("Sub(d=Sub(x,m=ReduceMax(x,*)),Log(s=ReduceSum(Exp(d),*)))", node.outputs[0]))
      return false;
    const std::optional<std::int64_t> axis = axis_of(match_['m']);
    if (!axis || axis != axis_of(match_['s'])) return false;
    node.opset = 13;
    return replace(node, "LogSoftmax", {match_['x']}, {{"axis", {*axis}}});
  }

  bool try_affine(Node& node) {
    if (!match_("Mul(n=plait.Norm(x),y)", node.outputs[0]) &&
        !match_("Add(n=plait.Norm(x,s),y)", node.outputs[0])) {
      return false;
    }
    if (!match_.is_private(match_['n'])) return false;
    const Node& norm = *match_.producer(match_['n']);
    ValueIds inputs = norm.inputs;
    inputs.push_back(match_['y']);
    return replace(node, "plait.Norm", inputs, norm.attributes);
  }

  /// If `id` is a value times what looks like one number, it becomes that value.
  ValueId take_factor(ValueId& id) {
    if (!match_.is_private(id) || !match_("Mul(a,b)", id)) return kAbsent;
    const ValueId sides[] = {match_['a'], match_['b']};
    for (const int i : {1, 0}) {
      if (!match_.number(sides[i]) && !match_("Sqrt(*)", sides[i]) &&
          !match_("Cast(Sqrt(*))", sides[i]))
        continue;
      id = sides[1 - i];
      return sides[i];
    }
    return kAbsent;
  }

  bool try_attention(Node& node) {
    const bool guards = match_("MatMul(w=Where(IsNaN(p=Softmax(s)),0,p),v)", node.outputs[0]);
    if (!guards && !match_("MatMul(w=p=Softmax(s),v)", node.outputs[0])) return false;
    const ValueId value = match_['v'];
    const ValueId all = match_['s'];
    if (!match_.is_private(match_['w']) || uses_[match_['p']] != (guards ? 2 : 1) ||
        !match_.is_private(all))
      return false;
    const Node& softmax = *match_.producer(match_['p']);
    std::vector<std::pair<ValueId, ValueId>> choices = {{all, kAbsent}};
    if (match_("Add(a,b)", all)) choices = {{match_['a'], match_['b']}, {match_['b'], match_['a']}};
    for (auto [scores, mask] : choices) {
      const ValueId factor = take_factor(scores);
      const ValueId divisor =
          match_.is_private(scores) && match_("Div(s,d)", scores) ? match_['d'] : kAbsent;
      if (divisor != kAbsent) scores = match_['s'];
      if (!match_.is_private(scores) || !match_("MatMul(q,k)", scores)) continue;
      ValueId query = match_['q'];
      ValueId key = match_['k'];
      const ValueId of_query = take_factor(query);
      const ValueId of_key = take_factor(key);
      std::vector<Attribute> attributes = softmax.attributes;
      attributes.push_back({"guards", {guards}});
      // Exporters often add a mask that hides nothing.
      Constant* const fixed = program_.constant(mask);
      constexpr std::int64_t kMostRead = 1 << 26;
      attributes.push_back({"mask_is_zero",
                            {fixed != nullptr && fixed->stored.spec.numel() <= kMostRead &&
                             !any(fixed->tensor()).item<bool>()}});
      node.opset = softmax.opset;
      return replace(node, "plait.Attention",
                     {query, key, value, mask, of_query, of_key, factor, divisor}, attributes);
    }
    return false;
  }

  /// A product of codes whose sums become float32 at once.
  bool try_integers(Node& node) {
    const auto gives_floats = [&] {
      const Attribute* const to = match_.producer(match_['c'])->find("to");
      return to != nullptr && to->ints == Ints{1} && match_.is_private(match_['p']);
    };
    if (match_("c=Cast(p=ConvInteger(*))", node.outputs[0]) && gives_floats()) {
      const Node& convolution = *match_.producer(match_['p']);
      return replace(node, "plait.ConvIntegerToFloat", convolution.inputs, convolution.attributes);
    }
    if (!match_("Mul(c=Cast(p=MatMulInteger(a,b,z,*)),Mul(s,t))", node.outputs[0]) ||
        !gives_floats())
      return false;
    const Node* const quantizer = match_.producer(match_['a']);
    if (quantizer == nullptr || !quantizer->op->is("DynamicQuantizeLinear") ||
        quantizer->outputs.size() != 3 || quantizer->outputs[2] != match_['z']) {
      return false;
    }
    const ValueId of_left = quantizer->outputs[1];
    const ValueId of_right = match_['s'] == of_left   ? match_['t']
                             : match_['t'] == of_left ? match_['s']
                                                      : kAbsent;
    const TensorSpec* const right = match_.spec_of(match_['b']);
    const TensorSpec* const scales = match_.spec_of(of_right);
    if (right == nullptr || right->sizes.size() != 2 || scales == nullptr ||
        (!scales->sizes.empty() && scales->sizes != Dims(1) &&
         scales->sizes != Dims(right->sizes[1]))) {
      return false;
    }
    return replace(node, "com.microsoft.MatMulIntegerToFloat",
                   {match_['a'], match_['b'], of_left, of_right, match_['z'],
                    match_.producer(match_['p'])->input(3)});
  }

  /// A batch norm after a convolution, or a product or sum with a constant for each channel.
  bool try_channel_affine(Node& node) try {
    const bool is_norm = match_("BatchNormalization(c=Conv(x,w,*),s,b,m,v)", node.outputs[0]);
    if (!is_norm && !match_("Mul(c=Conv(x,w,*),s)", node.outputs[0]) &&
        !match_("Add(c=Conv(x,w,*),b)", node.outputs[0]))
      return false;
    const Node& convolution = *match_.producer(match_['c']);
    const TensorSpec* const weight = match_.spec_of(match_['w']);
    if (!match_.is_private(match_['c']) || weight == nullptr || weight->dtype != kFloat32 ||
        weight->sizes.size() < 3)
      return false;
    const std::int64_t rank = std::ssize(weight->sizes);
    const Dims each = weight->sizes[0];
    const Dims spread = joined({each, Dims::filled(rank - 2, 1)});
    const auto suits = [&](ValueId id, bool is_vector) {
      const TensorSpec* const spec = match_.spec_of(id);
      if (spec == nullptr || spec->dtype != kFloat32) return id == kAbsent;
      return is_vector ? spec->sizes == each
                       : spec->sizes == spread || spec->sizes == joined({1, spread});
    };
    if (!suits(convolution.input(2), true) ||
        !std::ranges::all_of(std::string_view("sbmv"),
                             [&](char letter) { return suits(match_[letter], is_norm); })) {
      return false;
    }
    const Call call(frame_, node);
    if (call.flag("training_mode") || !call.flag("spatial", true)) return false;
    const auto vector = [&](ValueId id, double otherwise) {
      return id == kAbsent ? call.full(each, otherwise, kFloat64)
                           : call(frame_.get(id).tensor).reshape(each).to(kFloat64);
    };
    const Term factor =
        vector(match_['s'], 1) /
        (vector(match_['v'], 1) + (is_norm ? call.real("epsilon", 1e-5F) : 0)).map(sqrt);
    const Term shift = (vector(convolution.input(2), 0) - vector(match_['m'], 0)) * factor +
                       vector(match_['b'], 0);
    const ValueId bias = program_.add_constant(shift.to(kFloat32));
    ValueId scaled = match_['w'];
    if (match_['s'] != kAbsent) {
      scaled =
          program_.add_constant(frame_.get(scaled).tensor * factor.to(kFloat32).along(0, rank));
      // So that the weights are never all in memory twice.
      if (match_.is_private(match_['w'])) program_.constants[match_['w']].reset();
    }
    return replace(node, "Conv", {match_['x'], scaled, bias}, convolution.attributes);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    return false;
  }

  Program& program_;
  Frame& frame_;
  Graph& graph_;
  const std::vector<std::int32_t>& uses_;
  Matcher match_;
  std::vector<std::pair<std::string, const char*>> gelus_;
};

}  // namespace

void fuse_formulas(Program& program, const Context& context) {
  Frame frame(program, Device::cpu(), context);
  frame.options.context.allocator = std::make_shared<Budget>(program);
  const std::vector<std::int32_t> uses = count_uses(program);
  for_each_graph(program.graph, [&](Graph& graph) { Fuser(program, frame, graph, uses).run(); });
}

}  // namespace plait::onnx
