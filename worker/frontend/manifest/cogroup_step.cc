#include "worker/frontend/manifest/cogroup_step.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace millrace::topology::manifest {
namespace {

using spec::Node;

// With the `groupByKey` that is implied. Nothing for what has no records to add.
std::optional<Grouped> records_of(const Step& step, const Flow& flow) {
  if (const auto* grouped = std::get_if<Grouped>(&flow)) return *grouped;
  const auto* stream = std::get_if<Stream>(&flow);
  if (stream == nullptr) return std::nullopt;
  return stream->group_by_key({.flow = step.at().flow, .kind = "groupByKey", .rank = step.at().rank});
}

// The name of an entry of `add` stands for a flow.
Flow flow_named_by(const Step& step, const Node& entry) {
  if (entry.name == step.at().flow) return step.input();
  const Node reference{
      .kind = Node::Kind::kScalar, .text = entry.name, .quoted = true, .path = entry.path, .line = entry.line};
  return step.compilation().resolve(&reference);
}

Joiner read_merge(const Step& step) {
  const auto* grouped = std::get_if<Grouped>(&step.input());
  if (grouped != nullptr && grouped->opens_windows() && grouped->windows()->kind == WindowKind::kSession) {
    return step.joiner(step.required_expression("merge", "left + right"));
  }
  if (!std::holds_alternative<Broken>(step.input())) step.forbid({"merge"}, "applies only to a `window` of sessions");
  return {};
}

}  // namespace

Flow compile_cogroup(const Step& step) {
  spec::Reader& reader = step.reader();
  step.fields({"store", "init", "add", "merge"});
  const StoreOptions store = step.store();
  Fold fold{.init = step.function(step.required_expression("init", "\"0\""), Operands::kNone),
            .merge = read_merge(step)};
  const std::string example = fmt::format("{{{}: acc + value, refunds: acc - value}}", step.at().flow);
  const Node* add = step.required("add", example);
  if (add == nullptr) return Broken{};

  std::vector<CogroupInput> inputs;
  bool is_broken = false;
  for (const Node& entry : reader.entries(add)) {
    Folder folder = step.folder(&entry);
    const Flow flow = flow_named_by(step, entry);
    if (const std::optional<Grouped> records = records_of(step, flow)) {
      inputs.push_back({entry.name, *records, std::move(folder)});
    } else if (std::holds_alternative<Broken>(flow) || entry.name == step.at().flow) {
      is_broken = true;
    } else {
      reader.report(entry, fmt::format("names {}, and only streams can be cogrouped", noun_of(flow)),
                    "read it as a `stream`, or end its flow with `toStream: {}`");
    }
  }
  const std::optional<Grouped> own = records_of(step, step.input());
  if (!own) return step.refuse_input();
  if (is_broken || !step.ready()) return Broken{};

  // A flow that only continues another may go by that one's name.
  auto first = std::ranges::find(inputs, step.at().flow, &CogroupInput::name);
  if (first == inputs.end()) {
    first = std::ranges::find_if(inputs, [&](const CogroupInput& input) { return own->has_records_of(input.records); });
  }
  if (first == inputs.end()) {
    reader.report(*add, "has no expression for this flow's own records", "write, for example, " + example);
    return Broken{};
  }
  first->records = *own;
  std::rotate(inputs.begin(), first, first + 1);
  return own->cogroup(step.at(), std::move(fold), inputs, store);
}

}  // namespace millrace::topology::manifest
