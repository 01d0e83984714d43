#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "common/api/reader.h"
#include "worker/frontend/manifest/compile.h"
#include "worker/frontend/manifest/expressions.h"
#include "worker/plan/builder.h"

namespace millrace::topology::manifest {

// Stands for the result of a step that has a problem. Later steps still check their arguments, but build nothing.
struct Broken {};

// What a flow is after some of its steps. Before its source it is nothing.
using Flow = std::variant<std::monostate, Broken, Stream, Table, Grouped, GlobalTableHandle, std::vector<Stream>>;

// "a stream", "a table"...
std::string_view noun_of(const Flow& flow);

// What the steps of one manifest share.
class Compilation {
 public:
  Compilation(const spec::StreamApp& app, const ProcessorRegistry& processors, CompiledManifest& result)
      : app(app), processors(processors), result(result), reader(app.file, result.problems) {}
  virtual ~Compilation() = default;

  // The flow that `reference` names, which is compiled first if need be.
  virtual Flow resolve(const spec::Node* reference) = 0;

  void warn(const spec::Node& at, std::string message, std::string remedy);

  const spec::StreamApp& app;
  const ProcessorRegistry& processors;
  CompiledManifest& result;
  spec::Reader reader;
  std::shared_ptr<const expr::Params> params = app_options(app).params;
  Builder builder;
  std::shared_ptr<serde::Registry> schema_registry;  // Null offline.
  bool on_broker = false;
};

// One source or step, while it is being compiled. The readers take a null pointer for an absent field, and give an
// empty or default result for that and for a bad one. So a step reads all its arguments, and builds only if `ready`.
class Step {
 public:
  Step(Compilation& compilation, const spec::Node& argument, Origin at, Flow input);

  [[nodiscard]] Compilation& compilation() const { return compilation_; }
  [[nodiscard]] spec::Reader& reader() const { return compilation_.reader; }
  [[nodiscard]] const spec::Node& argument() const { return argument_; }
  [[nodiscard]] const Origin& at() const { return at_; }
  [[nodiscard]] const Flow& input() const { return input_; }

  // The argument as a map of these fields, and one of them.
  const spec::Node& fields(const spec::Words& known) const { return reader().object(&argument_, known); }
  [[nodiscard]] const spec::Node* field(std::string_view name) const;
  const spec::Node* required(std::string_view name, std::string_view example) const;
  const spec::Node* required_expression(std::string_view name, std::string_view example) const;  // `null` is one.
  // Reports those of the fields that are given.
  void forbid(const spec::Words& names, const std::string& reason) const;

  // Whether nothing was reported since this step began.
  [[nodiscard]] bool ready() const { return reader().reported() == reported_before_; }

  // The input, if the step is `ready` and the input is a T.
  template <typename T>
  [[nodiscard]] const T* ready_as() const {
    return ready() ? std::get_if<T>(&input_) : nullptr;
  }

  // Reports that the step does not apply to its input, unless that or the step already has a problem.
  [[nodiscard]] Broken refuse_input() const;

  // Adds `step` to a stream if all is `ready`, and refuses any other input.
  [[nodiscard]] Flow on_stream(steps::Any step) const;

  [[nodiscard]] std::optional<Windows> windows() const;

  std::optional<RecordExpression> expression(const spec::Node* node, Operands operands) const;
  Function function(const spec::Node* node, Operands operands = Operands::kValue) const;
  Predicate predicate(const spec::Node* node) const;
  Folder folder(const spec::Node* node, Operands operands = Operands::kValueAndAcc) const;
  Joiner joiner(const spec::Node* node) const;
  ItemFunction item_function(const spec::Node* node) const;

  // The entries of a map that names the fields of a value. There must be one at least.
  std::span<const spec::Node> value_fields(const spec::Node& map, std::string_view example) const;

  [[nodiscard]] StoreOptions store() const;  // From the field `store`.
  Sink sink(const spec::Node& node) const;

 private:
  Compilation& compilation_;
  const spec::Node& argument_;
  Origin at_;
  Flow input_;
  std::size_t reported_before_;
};

// Of flows, steps and stores. With the application id they make the names of topics.
inline constexpr std::size_t kMaxNameLength = 120;

// The item, or the items of a list.
std::span<const spec::Node> one_or_list(spec::Reader& reader, const spec::Node* node);

struct StepKind {
  std::string_view name;
  Flow (*compile)(const Step&);  // May throw BuildError.
};

std::vector<StepKind> source_kinds();
std::vector<StepKind> stateless_step_kinds();
std::vector<StepKind> stateful_step_kinds();
Flow compile_call(const Step& step);

}  // namespace millrace::topology::manifest
