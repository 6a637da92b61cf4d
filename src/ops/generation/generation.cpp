#include "ops/generation/generation.h"

#include "graph/import.h"
#include "lowering/emit/conversion.h"
#include "lowering/emit/nested_call.h"
#include "lowering/lower.h"
#include "ops/shape/axes.h"

namespace headrace {
namespace {

struct GenerationSetup {
  SearchSettings settings;
  std::vector<DecoderInput> decoder_inputs;
};

/// One run of the node. The kernel's inputs are the decoder, the scorer, the setup and the node's
/// inputs, and its outputs are the two callers and the node's outputs.
class Steps {
 public:
  explicit Steps(const KernelContext& context)
      : context_(context),
        setup_(context.input<GenerationSetup>(2)),
        decoder_(context.output<Caller>(0)),
        scorer_(context.output<Caller>(1)) {
    std::size_t next = 3;
    for (Tensor* input : inputs_.all()) {
      *input = context.input<Tensor>(next++);
    }
    while (values_.size() < setup_.decoder_inputs.size()) {
      values_.push_back(context.input<Tensor>(next++));
    }
  }

  void run() {
    const Tensor first = scores_of(inputs_.first_logits);
    const SearchRequest request(setup_.settings, inputs_, first.shape()[1]);
    const std::unique_ptr<Search> search =
        request.has_beams ? make_beam_search(request) : make_greedy_search(request);

    search->advance(repeat_for_beams(first, request).values<float>());
    while (!search->is_done()) {
      const Tensor scores = scores_of(decode(*search, request));
      if (scores.shape() != Shape{request.rows(), request.vocabulary}) {
        fail<InputError>("the decoder must score {} tokens in {} rows, but gives the shape {}",
                         request.vocabulary, request.rows(), to_string(scores.shape()));
      }
      search->advance(scores.values<float>());
    }

    std::size_t next = 2;
    for (const Tensor& result : search->finish()) {
      context_.output<Tensor>(next++) = result;
    }
  }

 private:
  Tensor decode(const Search& search, const SearchRequest& request) {
    for (std::size_t index = 0; index < values_.size(); ++index) {
      values_[index] = setup_.decoder_inputs[index].next(values_[index], search, request);
      decoder_.inputs()[index] = values_[index];
    }
    decoder_.call(context_);

    std::size_t next = 1;
    for (std::size_t index = 0; index < values_.size(); ++index) {
      if (setup_.decoder_inputs[index].role == DecoderInput::Role::cache) {
        values_[index] = decoder_.take_output(next++);
      }
    }
    return decoder_.take_output(0);
  }

  Tensor scores_of(const Tensor& logits) {
    if (logits.shape().size() != 3 || logits.shape()[1] == 0) {
      fail<InputError>("it needs logits with three axes for one token or more, but has {}",
                       to_string(logits.shape()));
    }
    scorer_.inputs()[0] = logits;
    scorer_.call(context_);
    return scorer_.take_output(0);
  }

  const KernelContext& context_;
  const GenerationSetup& setup_;
  Caller& decoder_;
  Caller& scorer_;
  SearchInputs<Tensor> inputs_;
  std::vector<Tensor> values_;
};

/// Inputs: the `SearchInputs`, then one for each input of the decoder.
class Generation final : public Operation {
 public:
  Generation(std::shared_ptr<Graph> decoder, std::shared_ptr<Graph> scorer, GenerationSetup setup)
      : decoder_(std::move(decoder)),
        scorer_(std::move(scorer)),
        setup_(std::move(setup)),
        has_effect_(decoder_->has_effect()) {}

  bool is_dynamic() const override { return true; }

  bool has_effect() const override { return has_effect_; }

  void infer(Inference& rule) const override {
    rule.set_type(DataType::int32);
    rule.set_rank(setup_.settings.has_beams ? 3 : 2);
    for (std::size_t output = 1; output < rule.output_count(); ++output) {
      rule.set_type(DataType::float32, output);
      rule.set_rank(output == 1 ? 2 : 4, output);
    }
  }

  void convert(Conversion& node, Emitter& emit) const override {
    // The scores of all steps take hundreds of megabytes.
    GenerationSetup setup = setup_;
    setup.settings.keeps_scores = node.output_count() > 2 && node.node().outputs[2]->is_used();

    // The search overwrites the scores, so they must be no one else's.
    Target target = emit.target();
    target.passes_values_on = false;
    const auto load = [&](const Graph& graph) {
      return emit_load(emit, lower(GraphPart::whole(graph), target)).id;
    };

    const KernelFunction run = [](const KernelContext& context) { Steps(context).run(); };
    node.set_lowered_outputs(
        emit_dynamic(emit,
                     {.kernel = {"generate", run, &create_callers<2>, nullptr, has_effect_},
                      .inputs = {load(*decoder_), load(*scorer_), emit.constant(setup).id},
                      .results = {Result::of<Caller>(), Result::of<Caller>()}},
                     node.lowered_inputs(), node.output_count()));
  }

 private:
  std::shared_ptr<Graph> decoder_;
  std::shared_ptr<Graph> scorer_;
  GenerationSetup setup_;
  bool has_effect_;
};

/// From logits [rows, tokens, vocabulary] to the last token's float32 scores. As a program of its
/// own, it runs on the device's kernels.
std::shared_ptr<Graph> build_scorer(Expansion& node, DataType dtype, std::int64_t vocabulary,
                                    bool normalizes) {
  const auto list = [](std::int64_t number) { return Tensor::from(Integers{number}, {1}); };
  const auto step = [](std::string type, std::vector<std::string> inputs, std::string output,
                       Attributes attributes = {}) {
    return NodeSource{.type = std::move(type),
                      .inputs = std::move(inputs),
                      .outputs = {std::move(output)},
                      .attributes = std::move(attributes)};
  };

  GraphSource graph{
      .inputs = {{"logits", dtype, std::vector<Dimension>(3, std::int64_t{-1})}},
      .outputs = {{.name = "scores"}},
      .constants = {{"last", Tensor::from(Integers{-1}, {})},
                    {"zero", list(0)},
                    {"one", list(1)},
                    {"vocabulary", list(vocabulary > 0 ? vocabulary : INT64_MAX)}},
      .nodes = {step("Gather", {"logits", "last"}, "padded", {{"axis", std::int64_t{1}}}),
                step("Slice", {"padded", "zero", "vocabulary", "one"}, "stored"),
                step("Cast", {"stored"}, "floats",
                     {{"to", static_cast<std::int64_t>(DataType::float32)}}),
                step(normalizes ? "LogSoftmax" : "Identity", {"floats"}, "scores")}};
  return import_graph({.graph = std::move(graph), .opsets = {{"", newest_opset}}},
                      node.scope().registry());
}

/// Each step's outputs must be of the first step's types.
void check_outputs(const Graph& decoder, const FirstStep& step) {
  const auto require = [&](std::size_t output, DataType dtype) {
    const NamedValue& given = decoder.outputs()[output];
    if (!given.value->facts.is_array() || given.value->facts.dtype != dtype) {
      fail<ModelError>("its decoder's output '{}' must be a tensor of {}", given.name, dtype);
    }
  };

  std::size_t next = 0;
  require(next++, step.logits->facts.dtype);
  for (std::size_t index = 0; index < step.inputs.size(); ++index) {
    const Value* value = step.values[index];
    if (value != nullptr && !value->facts.is_array()) {
      fail<ModelError>("its subgraphs must give tensors");
    }
    if (step.inputs[index].role == DecoderInput::Role::cache) {
      require(next, step.inputs[index].facts.dtype);
      require(next++, value->facts.dtype);
    }
  }
}

}  // namespace

std::vector<Value*> add_generation(Expansion& node, const SearchSettings& settings, FirstStep step,
                                   SearchInputs<Value*> inputs, std::int64_t vocabulary) {
  std::vector<Facts> facts(step.inputs.size());
  std::ranges::transform(step.inputs, facts.begin(), &DecoderInput::facts);
  Subgraph decoder =
      node.scope().file().build_subgraph(node.definition().subgraph("decoder"), facts);
  check_outputs(*decoder.graph, step);

  inputs.prompts = step.prompts;
  inputs.first_logits = slice_axis({node, step.logits}, 1, -1, INT64_MAX);

  std::vector<Value*> values;
  for (Value** input : inputs.all()) {
    if (*input != nullptr && !(*input)->facts.is_array()) {
      fail<ModelError>("its inputs must be tensors");
    }
    values.push_back(*input);
  }
  values.append_range(step.values);
  values.append_range(decoder.captured);
  step.inputs.resize(step.inputs.size() + decoder.captured.size());

  return node.add_unique(
      std::make_shared<Generation>(
          std::move(decoder.graph),
          build_scorer(node, step.logits->facts.dtype, vocabulary, settings.has_beams),
          GenerationSetup{settings, std::move(step.inputs)}),
      std::move(values), settings.has_beams ? 3 : 1);
}

}  // namespace headrace
