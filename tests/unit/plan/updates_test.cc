// The passes that settle how nodes treat values and updates.
#include <fmt/format.h>

#include "tests/unit/plan/flows.h"

namespace millrace::topology {
namespace {

Table final_counts(const Stream& stream, const Windows& windows = kTumbling) {
  return count(stream, windows).suppress_until_window_closes(at("suppress"));
}

TEST(MergeUpdates, WhereNoLaterStepCouldTell) {
  const auto merging = [](const LogicalPlan& plan) {
    Lines lines;
    for (const Node& node : plan.nodes) {
      if (node.is<steps::Aggregate>() && node.merging.allowed) lines.push_back(node.at.kind);
    }
    return lines;
  };
  check({place_repartitions, merge_updates}, merging,
        {
            {"a sink", [](Builder& b) { changes(count(stream(b))).to(at("to"), {"out"}); }, {"count"}},
            {"its updates are counted", [](Builder& b) { count(changes(count(stream(b))), "again"); }, {"again"}},
            {"also behind a topic", [](Builder& b) { count(rekey(changes(count(stream(b)))), "again"); }, {"again"}},
            {"its rows are counted",
             [](Builder& b) { count(stream(b)).group_by(at("by"), value_of).count(at("again"), {}); },
             {"count", "again"}},
            {"a user's processor", [](Builder& b) { changes(count(stream(b))).process(at("process"), {}); }, {}},
            {"a time limit", [](Builder& b) { count(stream(b)).suppress_for(at("suppress"), 5); }, {}},
            {"final results are counted",
             [](Builder& b) { count(rekey(changes(final_counts(stream(b)))), "again"); },
             {"count", "again"}},
            {"final sessions are counted",
             [](Builder& b) { count(rekey(changes(final_counts(stream(b), kSessions))), "again"); },
             {"again"}},
            {"final results meet a store in their task",
             [](Builder& b) { changes(final_counts(stream(b))).dedupe(at("dedupe"), value_of, 5, {}); },
             {}},
            {"a join looks final results up",
             [](Builder& b) { join(changes(count(stream(b, "more"), kTumbling, "other")), final_counts(stream(b))); },
             {}},
        });
}

TEST(MergeUpdates, NotesTheTablesWhoseOldValuesAreSubtracted) {
  const auto feeding = [](const LogicalPlan& plan) {
    Lines lines;
    for (const Node& node : plan.nodes) {
      if (!node.is_source() && node.merging.feeds_subtraction) lines.push_back(node.at.kind);
    }
    return lines;
  };
  check({place_repartitions, merge_updates}, feeding,
        {
            {"no grouping", [](Builder& b) { count(stream(b)).filter(at("filter"), always); }, {}},
            {"through tables",
             [](Builder& b) { count(stream(b)).filter(at("filter"), always).group_by(at("by"), value_of); },
             {"count", "filter"}},
            {"not through a stream",
             [](Builder& b) { count(changes(count(stream(b))), "again").group_by(at("by"), value_of); },
             {"again"}},
        });
}

TEST(FindDiamonds, MarksJoinsWhoseSidesShareASource) {
  const auto diamonds = [](const LogicalPlan& plan) {
    Lines lines;
    for (const Node& node : plan.nodes) {
      const auto* step = node.as<steps::TableJoin>();
      if (step == nullptr || !step->diamond) continue;
      lines.push_back(
          fmt::format("suppressed: {} {}", step->diamond->left_is_suppressed, step->diamond->right_is_suppressed));
    }
    return lines;
  };
  check({place_repartitions, find_diamonds}, diamonds,
        {
            {"two sources", [](Builder& b) { join(table(b), table(b, "more")); }, {}},
            {"one source",
             [](Builder& b) {
               const Table rows = table(b);
               join(rows, rows.filter(at("filter"), always));
             },
             {"suppressed: false false"}},
            {"a suppression",
             [](Builder& b) {
               const Table rows = table(b);
               join(rows, rows.suppress_for(at("suppress"), 5).filter(at("filter"), always));
             },
             {"suppressed: false true"}},
            {"a store after the suppression",
             [](Builder& b) {
               const Table rows = table(b);
               join(rows, rows.suppress_for(at("suppress"), 5).filter(at("filter"), always, {.name = "kept"}));
             },
             {"suppressed: false false"}},
            {"a topic between them",
             [](Builder& b) {
               const Table rows = table(b);
               join(rows, count(rekey(changes(rows))));
             },
             {}},
        });
}

TEST(ValidateAtSources, OnlyValuesThatMayBeKept) {
  const auto validated = [](const LogicalPlan& plan) {
    Lines lines;
    for (const Node& node : plan.nodes) {
      const auto* read = node.as<steps::ReadTopics>();
      if (read != nullptr && read->validates) lines.push_back(node.at.flow);
    }
    return lines;
  };
  check({place_repartitions, validate_at_sources}, validated,
        {
            {"a copy", [](Builder& b) { stream(b).to(at("to"), {"out"}); }, {}},
            {"a count", [](Builder& b) { count(stream(b)); }, {}},
            {"a repartition", [](Builder& b) { count(rekey(stream(b))); }, {"in"}},
            {"a reduction",
             [](Builder& b) { stream(b).group_by_key(at("by")).aggregate(at("reduce"), Reduce{keep_first}, {}); },
             {"in"}},
            {"the stored side of a join", [](Builder& b) { join(stream(b), table(b)); }, {"rows"}},
            {"a processor with a store",
             [](Builder& b) { stream(b).process(at("process"), {.stores = {"mine"}}); },
             {"in"}},
        });
}

}  // namespace
}  // namespace millrace::topology
