#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "headrace/extension.h"
#include "headrace/mock.h"
#include "headrace/observer.h"
#include "headrace/provenance.h"
#include "headrace/selection.h"
#include "headrace/session.h"
#include "headrace/stream.h"
#include "headrace/summary.h"
#include "headrace/tensor.h"
#include "headrace/value_info.h"

namespace headrace {

class BoundCall;
class Engine;
class GraphBuilder;

/// Whether runs of operators take large tensors a slice at a time. Results do not depend on it.
struct Slicing {
  /// Gives the size of a slice and the window, which is how many slices are in flight. A slice of
  /// `size` indices has a working set of `k * size + b` bytes, and one of `extent` or more means no
  /// slicing. It is called for each region at each new set of shapes, on any thread.
  using Tuner = std::function<std::pair<std::int64_t, int>(std::int64_t k, std::int64_t b,
                                                           std::int64_t extent)>;

  // NOLINTNEXTLINE(google-explicit-constructor): it makes `.slicing = false` work
  Slicing(bool is_on = true) : is_on(is_on) {}

  /// The same size and window for every region. Throws `InputError` if either is below 1.
  Slicing(std::int64_t size, int window);

  /// In place of the built-in tuner.
  static Slicing tuned_by(Tuner tuner);

  bool is_on = true;
  Tuner tuner{};
};

struct LoadOptions {
  /// The most threads that one call may use, the caller's included. By default, as many as the
  /// process may run at once.
  std::optional<int> threads{};

  /// "cpu", or in a build with CUDA, "cuda" or "cuda:N".
  std::string device = "cpu";

  /// "fp32", or "bf16" to round the operands of matrix products, convolutions and attention to
  /// bfloat16, or "int8" to quantize products with weights as they run. Tensors are float32 either
  /// way. A GPU also has "fp16" and "tf32".
  std::string precision = "fp32";

  /// With `false`, the graph is lowered as written, without rewrites.
  bool optimize = true;

  /// The values to compute, inner ones too. By default, the graph's outputs.
  std::vector<std::string> outputs{};

  /// Outputs to return only a part of. Only what that part needs is computed.
  std::map<std::string, Selection> select{};

  /// Makes outputs zero at the tokens that attention's mask hides, so that those need not be
  /// computed. The load throws `UnsupportedError` if there is no such mask, or if a node mixes them
  /// into the others.
  bool skip_padding = false;

  /// The most logical streams that the graph's independent branches are spread over. By default,
  /// a branch gets another stream only where that is likely to pay. Results do not depend on it.
  std::optional<int> streams{};

  Slicing slicing{};

  /// Inputs to keep as variables of the session. Their outputs are returned only on request.
  State state{};

  /// Goes in front of the name of each of the model's variables.
  std::string state_prefix{};

  /// Whether nodes that Headrace cannot run get stand-ins, which yield zeros.
  std::variant<bool, Mock> mock = false;

  /// Further operators and converters, for this model alone. Of two with one name, the later wins.
  std::vector<Plugin> plugins{};

  /// The most bytes that the model may take at once: its graph, its weights, and all that its calls
  /// compute, until they return it. A load or a call that needs more throws `OutOfMemory`.
  std::optional<std::int64_t> memory_limit{};

  /// The contents of external data files, by the location that the model gives. They are used in
  /// place of those files, and need only last until the load returns.
  std::map<std::string, std::span<const std::byte>> external_data{};

  /// Where external data files are, in place of the model's own folder. A model from bytes has none
  /// otherwise.
  std::filesystem::path external_data_folder{};

  /// Is asked for each dense initializer of the file by name, those of subgraphs too. If it gives a
  /// tensor, which must have the same type and shape, the model takes a copy of that and does not
  /// read the file's data.
  std::function<Tensor(const std::string& name)> find_initializer{};

  /// Is asked for each axis of the file's tensor inputs, with its denotation if it has one. What it
  /// gives holds as if the file had declared that.
  std::function<Dimension(const Dimension& declared, const std::string& denotation)>
      override_dimension{};

  /// For the random operators that have no seed of their own. With one, every load gives the same
  /// series of results.
  std::optional<std::uint64_t> seed{};

  /// Whether to fill in `Provenance::checksum`, which hashes the files as they are read.
  bool checksum = false;
};

struct RunOptions {
  /// Which of the model's outputs to compute. By default, all.
  std::vector<std::string> outputs{};

  /// The caller's buffers for some of the outputs: contiguous, of the exact type and shape, and
  /// apart from each other and from the inputs. The one exception is
  /// `Model::updated_input`. A call that fails may have written to
  /// them.
  TensorMap out{};

  /// Whose variables the call reads and assigns. By default, the model's own.
  std::optional<Session> session{};

  /// Stops the call with `DeadlineExceeded` this long after `run` or `submit`.
  std::optional<Seconds> timeout{};

  /// The stream to queue the call on. By default `submit` uses one that the session has, and `run`
  /// none.
  std::optional<Stream> stream{};

  /// In place of `stream`: one for each of the model's logical streams. Each logical stream starts
  /// after the work that its stream has so far, and later work on any of them follows the call.
  std::vector<Stream> streams{};

  /// Is told of each kernel that the call runs.
  std::shared_ptr<Observer> observer{};

  /// A request to stop, from any thread, ends the call with `Cancelled` and leaves its variables as
  /// they were. One that comes too late for that has no effect.
  std::stop_token stop_token{};
};

/// The members are as in `RunOptions`, and hold for all the calls together.
struct RunManyOptions {
  /// One for each call, and no two the same. A model without variables needs none.
  std::vector<Session> sessions{};

  std::vector<std::string> outputs{};
  std::optional<Seconds> timeout{};
  std::stop_token stop_token{};
};

/// An input's shape, or the input itself where its values decide a shape.
using PlanInput = std::variant<Shape, Tensor>;

/// What a call would do, found without computing it.
struct Plan {
  struct Output {
    std::string name;

    /// Absent when it depends on the data.
    std::optional<Shape> shape;
  };

  std::vector<Output> outputs;

  /// Memory for intermediate values, up to the first shape that depends on the data.
  std::size_t arena_bytes = 0;

  /// The nodes that have stand-ins. If there are any, a call's results mean nothing.
  std::vector<MockedNode> mocked{};

  /// A part of the graph that can run in slices. These are diagnostics, and free to change.
  struct Region {
    /// A tensor within a slice: its logical shape, and the strides that it is stored with.
    struct Operand {
      Shape shape;
      Strides strides;
    };

    struct Node {
      std::string name;
      std::vector<Operand> inputs;
      std::vector<Operand> outputs;
    };

    /// Slices that have the same shapes, such as all but the last.
    struct Slices {
      /// Where each starts, out of the extent.
      std::vector<std::int64_t> origins;
      std::vector<Node> nodes;
    };

    /// "batch", "tokens" or "rows".
    std::string kind;

    /// Whether it lies within the batch region before it, and so sees one slice of that.
    bool is_inner = false;

    std::vector<std::string> nodes;

    /// Of the first node's output.
    std::size_t axis = 0;
    std::int64_t extent = 0;

    /// A slice's working set is `bytes_per_index * slice_size + shared_bytes`.
    std::int64_t bytes_per_index = 0;
    std::int64_t shared_bytes = 0;

    std::int64_t slice_size = 0;
    std::int64_t slice_count = 1;
    int window = 1;

    /// Empty for one slice, which is the plain path.
    std::vector<Slices> slices{};
  };

  std::vector<Region> regions{};
};

/// A loaded model. Copies share it, and any number of threads may call it at once.
class Model {
 public:
  /// Loads an ONNX file. Once this returns, the model no longer depends on any file.
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {});

  /// Loads the bytes of an ONNX file. Any external data, or its folder, must be in the options.
  static Model load(std::span<const std::byte> bytes, const LoadOptions& options = {});

  static Model load(const GraphBuilder& graph, const LoadOptions& options = {});

  /// The inputs that a call must give.
  const std::vector<ValueInfo>& inputs() const;

  const std::vector<ValueInfo>& outputs() const;

  /// All that a call may give: `inputs`, then the variables, then the initializers that the file
  /// lists as inputs. The first call that overrides an initializer lowers the model a second time.
  const std::vector<ValueInfo>& accepted_inputs() const;

  /// All that a call may request: `outputs`, then those that `LoadOptions::state` has paired.
  const std::vector<ValueInfo>& accepted_outputs() const;

  /// Positions in those two lists. They throw an `InputError` that lists the names there are.
  std::size_t input_index(std::string_view name) const;
  std::size_t output_index(std::string_view name) const;

  /// The input that may be the very buffer of that output, which then updates it in place. Both are
  /// positions in those lists.
  std::optional<std::size_t> updated_input(std::size_t output) const;

  /// Empty for a model from a `GraphBuilder`.
  const Provenance& provenance() const;

  const Summary& summary() const;

  /// The file's key-value pairs.
  const std::map<std::string, std::string>& metadata() const;

  /// What whoever loaded the model should be told, such as that it has stand-ins.
  const std::vector<std::string>& warnings() const;

  /// The session of calls that name none.
  const Session& session() const;

  /// How many logical streams a call uses.
  std::size_t stream_count() const;

  /// Returns the outputs in the graph's order. They belong to the caller and share memory with
  /// nothing else. Inputs may have any strides, and are not written unless they are buffers too.
  TensorMap run(const TensorMap& inputs, const RunOptions& options = {}) const;

  /// Makes several calls together, which read the weights once. Their sizes may differ. Each result
  /// has the bits that `run` would give. If one call fails, no session changes.
  std::vector<TensorMap> run_many(std::span<const TensorMap> inputs,
                                  const RunManyOptions& options = {}) const;

  /// Queues the call and returns at once. It keeps the model and the tensors alive, but memory that
  /// a tensor does not own must last until the future is done.
  Future submit(const TensorMap& inputs, const RunOptions& options = {}) const;

  /// Variables that `inputs` lacks are as the session has them, by default the model's own.
  Plan plan(const std::map<std::string, PlanInput>& inputs,
            const std::optional<Session>& session = {}) const;

 private:
  friend class BoundCall;
  friend Model model_of(std::shared_ptr<const Engine> engine);

  explicit Model(std::shared_ptr<const Engine> engine);

  /// A call's results are named before it runs, since nothing may fail once it has assigned its
  /// variables.
  TensorMap name_results(const BoundCall& call) const;
  static void take_results(BoundCall& call, TensorMap& results);

  std::shared_ptr<const Engine> engine_;
};

}  // namespace headrace
