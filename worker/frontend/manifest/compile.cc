#include "worker/frontend/manifest/compile.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/text.h"
#include "worker/expr/cel/params.h"
#include "worker/frontend/manifest/step.h"

namespace millrace::topology {
namespace manifest {
namespace {

using spec::Node;

// Looking a row up runs the steps of every table that it is made from. Joining a table with itself doubles them.
constexpr std::size_t kMaxTableSteps = 2 * kMaxSteps;

// A source or a step. Its index in the manifest's order is its Origin::rank.
struct WrittenStep {
  const StepKind* kind = nullptr;  // Null if the step could not be made out.
  const Node* argument = nullptr;
  std::string name;
};

struct Branch {
  std::size_t parent = 0;
  std::size_t index = 0;
};

struct WrittenFlow {
  std::string name;
  int line = 0;
  std::optional<Branch> branch;
  std::vector<std::size_t> steps;  // The source comes first, unless the flow is a branch.
  std::optional<Flow> result;
  std::size_t table_steps = 0;  // In the tables that it is made from, counting a table each time it is used.
};

spec::Words names_of(const std::vector<StepKind>& kinds) {
  spec::Words names;
  for (const StepKind& kind : kinds) names.push_back(kind.name);
  return names;
}

// First notes every flow and step, so that names can be used before they are defined. Then builds the flows in the
// manifest's order, each after those that it names.
class Compiler final : public Compilation {
 public:
  Compiler(const spec::StreamApp& app, const ProcessorRegistry& processors, CompiledManifest& result)
      : Compilation(app, processors, result) {
    for (const StepKind& kind : stateful_step_kinds()) step_kinds_.push_back(kind);
    step_kinds_.push_back({"call", compile_call});
  }

  void compile(const Node& topology) {
    const std::span<const Node> flows = reader.list(&topology);
    if (flows.empty())
      reader.report(topology, "has no flows", "add one, such as {name: orders, stream: {topic: orders}}");
    for (const Node& flow : flows) note_flow(flow);
    if (flows_.size() > kMaxFlows || steps_.size() > kMaxSteps) {
      reader.report(topology, fmt::format("has more than {} flows or {} steps", kMaxFlows, kMaxSteps), "split the app");
      return;
    }
    for (std::size_t flow = 0; flow < flows_.size(); ++flow) build(flow);
    if (reader.reported() > 0) return;
    try {
      AppOptions options = app_options(app);
      options.topology_json = spec::to_json(topology);
      result.topology = builder.build(std::move(options));
    } catch (const BuildError& error) {
      const auto rank = static_cast<std::size_t>(error.at().rank);
      const bool located = !error.at().flow.empty() && rank < steps_.size();
      reader.report(located ? *steps_[rank].argument : topology, error.problem(), error.remedy());
    }
  }

  Flow resolve(const Node* reference) override {
    const std::optional<std::string> name = reader.text(reference);
    if (!name || reader.is_full()) return Broken{};
    const auto found = by_name_.find(*name);
    if (found == by_name_.end()) {
      spec::Words names;
      for (const auto& entry : by_name_) names.push_back(entry.first);
      reader.report(*reference, "no flow is named " + spec::excerpt(*name), spec::offer(*name, names, "flows"));
      return Broken{};
    }
    if (const std::optional<std::string> cycle = cycle_through(found->second)) {
      reader.report(*reference, "makes a cycle: " + *cycle,
                    "a flow's name stands for its last step, so split the flow in two");
      return Broken{};
    }
    Flow flow = build(found->second);
    if (std::holds_alternative<Table>(flow) && !use_table(*reference, flows_[found->second])) return Broken{};
    if (!std::holds_alternative<std::vector<Stream>>(flow)) return flow;
    reader.report(*reference, spec::excerpt(*name) + " ends in a branch, and so has no single result",
                  "name one of its branches");
    return Broken{};
  }

 private:
  std::size_t add_flow(const Node& node, std::optional<Branch> branch) {
    const Node* name_node = reader.required(node, "name", "orders");
    const std::string name = reader.name(name_node, kMaxNameLength).value_or("");
    if (!name.empty() && !by_name_.emplace(name, flows_.size()).second) {
      const int line = flows_[by_name_[name]].line;
      reader.report(*name_node,
                    spec::excerpt(name) + " already names a flow or a branch" +
                        (line > 0 ? fmt::format(", on line {}", line) : ""),
                    "rename one of them");
    }
    flows_.push_back({.name = name, .line = node.line, .branch = branch});
    return flows_.size() - 1;
  }

  void add_step(std::size_t flow, const std::vector<StepKind>& kinds, const Node* argument, std::string name) {
    const auto is_written = [&](const StepKind& kind) { return argument != nullptr && kind.name == argument->name; };
    const auto kind = std::find_if(kinds.begin(), kinds.end(), is_written);
    flows_[flow].steps.push_back(steps_.size());
    steps_.push_back({.kind = kind == kinds.end() ? nullptr : &*kind, .argument = argument, .name = std::move(name)});
  }

  void note_flow(const Node& node) {
    reader.object(&node, {"name", "stream", "table", "globalTable", "from", "steps"});
    const std::size_t flow = add_flow(node, std::nullopt);
    add_step(flow, source_kinds_, reader.one_of(node, names_of(source_kinds_)), "");
    note_steps(flow, node.find("steps"));
  }

  void note_steps(std::size_t flow, const Node* steps) {
    for (const Node& item : reader.list(steps)) {
      const Node* argument = argument_of(item);
      add_step(flow, step_kinds_, argument, reader.name(item.find("name"), kMaxNameLength).value_or(""));
      if (argument == nullptr || argument->name != "branch") continue;
      std::size_t index = 0;
      for (const Node& branch : reader.list(argument)) {
        reader.object(&branch, {"name", "when", "steps"});
        note_steps(add_flow(branch, Branch{.parent = flow, .index = index++}), branch.find("steps"));
      }
    }
  }

  // The entry of a step's map that says what it does, or null.
  const Node* argument_of(const Node& item) {
    const spec::Words kinds = names_of(step_kinds_);
    if (item.kind != Node::Kind::kMap) {
      const bool is_kind = std::find(kinds.begin(), kinds.end(), item.text) != kinds.end();
      reader.report(item, "is not a step",
                    is_kind ? "write `" + item.text + ": {}`" : "write `kind: argument`, with a space after the colon");
      return nullptr;
    }
    const Node* argument = nullptr;
    for (const Node& entry : item.children) {
      if (entry.name == "name") continue;
      if (std::find(kinds.begin(), kinds.end(), entry.name) == kinds.end()) {
        reader.report(entry, argument == nullptr ? "unknown step" : "unknown field",
                      argument == nullptr
                          ? spec::remedy_for_unknown(entry, kinds, "steps")
                          : "only `name` may stand beside a step; indent it to put it under `" + argument->name + "`");
      } else if (argument != nullptr) {
        reader.report(entry, "is a second step in one item", "start it with \"- \"");
      } else {
        argument = &entry;
      }
    }
    if (item.children.size() == (item.find("name") != nullptr ? 1U : 0U)) {
      reader.report(item, "has no step", "add one of: " + spec::comma_separated(kinds));
    }
    return argument;
  }

  bool use_table(const Node& reference, const WrittenFlow& table) {
    std::size_t& steps = flows_[building_.back()].table_steps;
    steps += table.steps.size() + table.table_steps;
    if (steps <= kMaxTableSteps) return true;
    reader.report(reference,
                  fmt::format("brings the steps of the tables behind this flow to more than {}", kMaxTableSteps),
                  "join each table once, or write one to a topic and read that");
    return false;
  }

  // "a -> b -> a", if building `flow` would need a flow that is being built.
  [[nodiscard]] std::optional<std::string> cycle_through(std::size_t flow) const {
    std::string tail;
    for (std::optional<std::size_t> needed = flow; needed && !flows_[*needed].result;) {
      const WrittenFlow& written = flows_[*needed];
      tail += written.name;
      const auto start = std::find(building_.begin(), building_.end(), *needed);
      if (start != building_.end()) {
        std::string cycle;
        for (auto link = start; link != building_.end(); ++link) cycle += flows_[*link].name + " -> ";
        return cycle + tail;
      }
      tail += " -> ";
      needed = written.branch ? std::optional(written.branch->parent) : std::nullopt;
    }
    return std::nullopt;
  }

  Flow build(std::size_t index) {
    WrittenFlow& written = flows_[index];
    if (written.result) return *written.result;
    building_.push_back(index);
    Flow flow = written.branch ? start_of(*written.branch) : Flow();
    for (const std::size_t rank : written.steps) flow = build_step(written, rank, flow);
    building_.pop_back();
    written.result = flow;
    return flow;
  }

  Flow start_of(const Branch& branch) {
    const Flow parent = build(branch.parent);
    const auto* streams = std::get_if<std::vector<Stream>>(&parent);
    return streams == nullptr ? Flow(Broken{}) : Flow(streams->at(branch.index));
  }

  Flow build_step(const WrittenFlow& flow, std::size_t rank, const Flow& input) {
    const WrittenStep& step = steps_[rank];
    if (step.kind == nullptr) return Broken{};
    Origin at{
        .flow = flow.name, .kind = std::string(step.kind->name), .name = step.name, .rank = static_cast<int>(rank)};
    try {
      const Flow output = step.kind->compile(Step(*this, *step.argument, std::move(at), input));
      // Without a name, whatever the builder said of this flow would only confuse.
      return flow.name.empty() ? Broken{} : output;
    } catch (const BuildError& error) {
      reader.report(*step.argument, error.problem(), error.remedy());
      return Broken{};
    }
  }

  std::vector<StepKind> source_kinds_ = source_kinds();
  std::vector<StepKind> step_kinds_ = stateless_step_kinds();
  std::vector<WrittenFlow> flows_;
  std::vector<WrittenStep> steps_;
  std::map<std::string, std::size_t> by_name_;
  std::vector<std::size_t> building_;  // Each needs the next.
};

std::shared_ptr<const expr::Params> params_of(const spec::StreamApp& app) {
  auto params = std::make_shared<expr::Params>();
  for (const auto& [name, param] : app.params) {
    params->by_name[name] = {param.is_secret() ? param.secret_value : param.json, param.is_secret()};
  }
  return params;
}

ErrorAction action_of(spec::ErrorAction action) {
  if (action == spec::ErrorAction::kFail) return ErrorAction::kFail;
  return action == spec::ErrorAction::kSkip ? ErrorAction::kSkip : ErrorAction::kDeadLetter;
}

}  // namespace
}  // namespace manifest

AppOptions app_options(const spec::StreamApp& app) {
  return {.application_id = app.application_id,
          .on_error = {.action = manifest::action_of(app.on_error.action), .dead_letter_topic = app.on_error.topic},
          .idle_advance = app.idle_advance_ms,
          .params = manifest::params_of(app)};
}

CompiledManifest compile_manifest(const spec::StreamApp& app, const ProcessorRegistry& processors,
                                  std::shared_ptr<serde::Registry> registry, bool on_broker) {
  CompiledManifest result;
  manifest::Compiler compiler(app, processors, result);
  compiler.schema_registry = std::move(registry);
  compiler.on_broker = on_broker;
  if (app.topology) compiler.compile(*app.topology);
  spec::sort_by_line(result.problems);
  return result;
}

}  // namespace millrace::topology
