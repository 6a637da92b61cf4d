#include "ops/tensor/ragged.h"

#include "graphs.h"
#include "lowering/slices/slice_rule.h"
#include "ops/neural/attention.h"
#include "ops/shape/axes.h"
#include "rewrite/matching/rewrites.h"
#include "runtime/executor.h"

namespace headrace::testing {
namespace {

constexpr std::int64_t samples = 5;
constexpr std::int64_t tokens = 7;
constexpr std::int64_t width = 8;

/// A projection, a function of its heads, and their attention. With a mask it runs on ragged rows.
void expand_block(Expansion& node) {
  Value* mask = node.optional_input(1);
  Value* rows = mask == nullptr ? nullptr : node.apply(FindRows(), {mask});

  const auto mark = [&](Value* result, std::size_t packed_inputs, bool rows_lead) {
    Node& producer = *result->producer;
    if (rows != nullptr) {
      std::vector<bool> is_packed(packed_inputs, true);
      is_packed.resize(producer.inputs.size());
      std::vector<Value*> inputs = producer.inputs;
      inputs.push_back(rows);

      Graph& graph = node.scope().graph();
      graph.redefine(producer, graph.intern(Ragged(*producer.op, is_packed, rows_lead)), inputs);
    }
    return Term(node, result);
  };

  Value* x = rows == nullptr ? node.input(0) : node.apply(PackRows(), {node.input(0), rows});
  const Term projected =
      mark(node.apply("MatMul", {x, node.constant(random_floats({width, width}))}), 1, true);
  const Term heads = permute_axes(split_axis(projected, 2, 2), {0, 2, 1, 3});
  const Term queries = mark(heads.then(Function::tanh), 1, false);
  const Term keys = permute_axes(heads, {0, 1, 3, 2});

  const Term mixed = mark(node.apply(FusedAttention({}), {queries, keys, heads}), 3, false);
  const Term result = permute_axes(mixed, {0, 2, 1, 3});
  node.set_output(rows == nullptr ? result : node.apply(UnpackRows(), {result, rows}));
}

std::vector<float> run_block(const std::vector<Tensor>& inputs, std::int64_t slice_size = 0) {
  Registries registries = builtin_registries();
  registries.operators.add("", "Block", 1, &expand_block);

  ModelSource source = source_of({}, {{.type = "Block", .outputs = {"y"}}});
  for (const Tensor& input : inputs) {
    const std::string name = std::to_string(source.graph.inputs.size());
    source.graph.inputs.push_back(
        {name, input.dtype(), std::vector<Dimension>(input.shape().size())});
    source.graph.nodes[0].inputs.push_back(name);
  }

  const auto graph = import_graph(source, registries.operators);
  Target target = cpu_target(registries);
  bool is_sliced = false;
  if (slice_size > 0) {
    const auto tuner = [&](std::int64_t /*k*/, std::int64_t /*b*/, std::int64_t extent) {
      is_sliced = is_sliced || extent == samples;
      return std::pair(slice_size, 1);
    };
    target.slicing = std::make_shared<SliceSettings>(SliceSettings{cpu::device(), 0, tuner});
    find_slice_regions(*graph);
  }

  const LoadedProgram loaded(lower(GraphPart::whole(*graph), target), cpu::device());
  std::array<CallOutput, 1> outputs;
  Executor(loaded).run(inputs, outputs);
  EXPECT_EQ(is_sliced, slice_size > 0);
  return values_of<float>(outputs[0].tensor);
}

TEST(RaggedRows, GiveEachSampleTheBitsOfItsLiveTokensAlone) {
  const std::string live =
      "1111000"
      "0000000"
      "0000011"
      "1011010"
      "1111111";
  const Tensor x = random_floats({samples, tokens, width}, 2);
  Tensor mask = Tensor::empty(DataType::boolean, {samples, tokens});
  std::ranges::transform(live, mask.values<bool>().begin(), [](char flag) { return flag == '1'; });

  std::vector<float> expected(x.element_count());
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    std::vector<std::int64_t> places;
    std::vector<float> alone;
    for (std::int64_t place = sample * tokens * width; place < (sample + 1) * tokens * width;
         ++place) {
      if (live[place / width] == '1') {
        places.push_back(place);
        alone.push_back(x.values<float>()[place]);
      }
    }

    const std::vector<float> result =
        run_block({Tensor::from(alone, {1, std::ssize(alone) / width, width})});
    for (std::size_t index = 0; index < places.size(); ++index) {
      expected[places[index]] = result[index];
    }
  }

  for (const std::int64_t slice_size : {0, 1, 2, 3}) {
    EXPECT_EQ(run_block({x, mask}, slice_size), expected) << slice_size;
  }
}

}  // namespace
}  // namespace headrace::testing
