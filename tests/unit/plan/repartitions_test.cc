// The passes that place repartition topics, and settle what crosses them.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tests/unit/plan/flows.h"

namespace millrace::topology {
namespace {

std::string kinds(const LogicalPlan& plan, const std::vector<NodeId>& nodes) {
  Lines all;
  for (const NodeId id : nodes) all.push_back(plan.nodes[id].at.kind);
  return fmt::to_string(fmt::join(all, ","));
}

const steps::WriteRepartition& writer(const LogicalPlan& plan, const PlacedRepartition& repartition) {
  return std::get<steps::WriteRepartition>(plan.nodes[repartition.sink].step);
}

// "TOPIC: CHANGED BY > NEEDED BY"
Lines reasons(const LogicalPlan& plan) {
  Lines lines;
  for (const PlacedRepartition& placed : plan.repartitions) {
    lines.push_back(fmt::format("{}: {} > {}", short_name(placed.topic.topic), kinds(plan, placed.changed_by),
                                kinds(plan, placed.needed_by)));
  }
  return lines;
}

TEST(PlaceRepartitions, PutsOneBetweenAChangeOfKeyAndAStepThatNeedsTheKey) {
  check({place_repartitions}, reasons,
        {
            {"the key stays", [](Builder& b) { count(stream(b).then(at("filter"), steps::Filter{always})); }, {}},
            {"nothing needs the new key", [](Builder& b) { rekey(stream(b)).to(at("to"), {"out"}); }, {}},
            {"an aggregation",
             [](Builder& b) { count(rekey(stream(b)).then(at("filter"), steps::Filter{always})); },
             {"f-count: rekey > count"}},
            {"the last change counts",
             [](Builder& b) { count(rekey(rekey(stream(b)), "again")); },
             {"f-count: again > count"}},
            {"once is enough",
             [](Builder& b) { count(rekey(stream(b)).dedupe(at("dedupe"), value_of, 5, {})); },
             {"f-dedupe: rekey > dedupe"}},
            {"toTable", [](Builder& b) { rekey(stream(b)).to_table(at("table"), {}); }, {"f-table: rekey > table"}},
            {"the user's own serves",
             [](Builder& b) { count(rekey(stream(b)).repartition(at("mine"), 3)); },
             {"f-mine: rekey > "}},
            {"a user's processor",
             [](Builder& b) { count(stream(b).process(at("process"), {})); },
             {"f-count: process > count"}},
            {"one that keeps the key",
             [](Builder& b) { count(stream(b).process(at("process"), {.keeps_key = true})); },
             {}},
            {"both sides of a merge",
             [](Builder& b) {
               const Stream one = rekey(stream(b), "one");
               count(one.merge(at("merge"), {rekey(stream(b, "more"), "other")}));
             },
             {"f-count: one,other > count"}},
            {"a merge of two key formats",
             [](Builder& b) {
               count(stream(b).merge(at("merge"), {b.stream({"ids"}, {{"ids"}, serde::long_format()})}));
             },
             {"f-count: merge > count"}},
            {"a global table needs none",
             [](Builder& b) {
               rekey(stream(b)).join(at("join"), b.global_table({"g", "table"}, {{"g"}}, {}), JoinType::kInner, {},
                                     left_of);
             },
             {}},
            {"one side of a stream join",
             [](Builder& b) { join(stream(b), rekey(stream(b, "more"))); },
             {"f-join-right: rekey > join"}},
            {"a grouped table",
             [](Builder& b) { table(b).group_by(at("groupBy"), value_of).count(at("count"), {}); },
             {"f-count: groupBy > count"}},
            {"a foreign key",
             [](Builder& b) { join_by_foreign_key(table(b), table(b, "more")); },
             {"f-join-response: join > join", "f-join-subscription: join > join"}},
        });
}

TEST(PlaceRepartitions, SharesTopicsAsKafkaStreamsDoes) {
  check({place_repartitions}, reasons,
        {
            {"joins share the first name by alphabet",
             [](Builder& b) {
               const Stream keyed = rekey(stream(b));
               const Table rows = table(b);
               for (const char* kind : {"m", "a", "z"}) join(keyed, rows, kind);
             },
             {"f-a: rekey > m,a,z"}},
            {"but not across key formats",
             [](Builder& b) {
               const Stream keyed = rekey(stream(b));
               join(keyed, table(b), "a");
               join(keyed, b.table({"ids", "table"}, {{"ids"}, serde::long_format()}, {}), "b");
             },
             {"f-a: rekey > a", "f-b: rekey > b"}},
            {"a self-join",
             [](Builder& b) {
               const Stream keyed = rekey(stream(b));
               join(keyed, keyed);
             },
             {"f-join-left: rekey > join"}},
            {"a named grouping",
             [](Builder& b) {
               const Grouped groups = stream(b).group_by({"f", "groupBy", "named"}, value_of);
               for (const char* kind : {"a", "b"}) groups.count(at(kind), {});
             },
             {"named: groupBy > a,b"}},
            {"a grouping without a name",
             [](Builder& b) {
               const Grouped groups = stream(b).group_by(at("groupBy"), value_of);
               for (const char* kind : {"a", "b"}) groups.count(at(kind), {});
             },
             {"f-a: groupBy > a", "f-b: groupBy > b"}},
            {"two groupings with one name",
             [](Builder& b) {
               const Stream keyed = rekey(stream(b));
               for (const char* kind : {"a", "b"}) keyed.group_by_key({"f", "group", "named"}).count(at(kind), {});
             },
             {"refused: the repartition topic name named is taken by flow f, step named (group)"}},
        });
}

TEST(PlaceRepartitions, NumbersParentsFirstAndRunsChildrenByRank) {
  const auto edges = [](const LogicalPlan& plan) {
    Lines lines;
    for (const Node& node : plan.nodes) {
      lines.push_back(node.at.kind);
      for (const auto& [child, port] : node.children) lines.back() += fmt::format(" {}:{}", child, port);
      if (node.late) lines.back() += fmt::format(" late {}", *node.late);
    }
    for (const LogicalTable& rows : plan.tables) lines.push_back(fmt::format("{} at {}", rows.store, rows.node));
    return lines;
  };
  check({place_repartitions}, edges,
        {
            {"later nodes move up",
             [](Builder& b) {
               stream(b)
                   .group_by(at("by"), value_of)
                   .window(at("window"), kTumbling, Sink{"late"})
                   .count(at("count"), {});
             },
             {"stream 1:0", "by 2:0", "by", "by 4:0", "count late 5", "window", "f-count at 4"}},
            {"a port is kept",
             [](Builder& b) {
               const Stream in = stream(b);
               join(in, rekey(in));
             },
             {"stream 1:0 4:0", "rekey 2:0", "join", "join 4:1", "join"}},
            {"ranks",
             [](Builder& b) {
               const Stream in = stream(b);
               in.to({.flow = "f", .kind = "second", .rank = 2}, {"out"});
               in.to({.flow = "f", .kind = "first", .rank = 1}, {"out"});
             },
             {"stream 2:0 1:0", "second", "first"}},
        });
}

TEST(KeepNullKeys, OnlyWhereALaterStepTakesThem) {
  const auto kept = [](const LogicalPlan& plan) {
    Lines lines;
    for (const PlacedRepartition& placed : plan.repartitions) {
      if (!writer(plan, placed).drops_null_keys) lines.push_back(short_name(placed.topic.topic));
    }
    return lines;
  };
  check({place_repartitions, keep_null_keys}, kept,
        {
            {"an inner join", [](Builder& b) { join(rekey(stream(b)), table(b)); }, {}},
            {"a left join", [](Builder& b) { join(rekey(stream(b)), table(b), "join", JoinType::kLeft); }, {"f-join"}},
            {"two topics before an outer join",
             [](Builder& b) { join(rekey(stream(b).repartition(at("mine"), 2)), stream(b, "more"), JoinType::kOuter); },
             {"f-join-left", "f-mine"}},
            {"after a left join",
             [](Builder& b) { count(rekey(join(stream(b), table(b), "join", JoinType::kLeft))); },
             {}},
            {"a foreign key",
             [](Builder& b) { join_by_foreign_key(table(b), table(b, "more")); },
             {"f-join-response", "f-join-subscription"}},
        });
}

TEST(Copartition, GroupsTheTopicsWhoseKeysMeet) {
  const auto groups = [](const LogicalPlan& plan) {
    Lines lines;
    for (Lines group : plan.copartitioned) {
      for (std::string& topic : group) topic = short_name(topic);
      lines.push_back(fmt::to_string(fmt::join(group, " ")));
    }
    return lines;
  };
  check({place_repartitions, copartition}, groups,
        {
            {"a merge alone", [](Builder& b) { stream(b).merge(at("merge"), {stream(b, "more")}); }, {}},
            {"one store", [](Builder& b) { count(b.stream(at("stream"), {{"a", "b"}})); }, {"a b"}},
            {"a table without a store", [](Builder& b) { b.table(at("table"), {{"a", "b"}}, {}); }, {}},
            {"a table with one", [](Builder& b) { b.table(at("table"), {{"a", "b"}}, {.name = "rows"}); }, {"a b"}},
            {"a repartition stands in",
             [](Builder& b) { join(rekey(b.stream(at("stream"), {{"a", "b"}})), table(b)); },
             {"f-join rows"}},
            {"groups that overlap",
             [](Builder& b) {
               const Table rows = table(b);
               join(stream(b, "a"), rows, "one");
               join(stream(b, "b"), rows, "other");
             },
             {"a b rows"}},
            {"a foreign key",
             [](Builder& b) { join_by_foreign_key(table(b), table(b, "more")); },
             {"f-join-response rows", "f-join-subscription more"}},
        });
}

TEST(CombineCounts, WhereRecordsAreOnlyCountedAndNoCountIsNeededButTheLast) {
  const auto combined = [](const LogicalPlan& plan) {
    Lines lines;
    for (const PlacedRepartition& placed : plan.repartitions) {
      if (!std::get<steps::ReadRepartition>(plan.nodes[placed.source].step).only_counted) continue;
      lines.emplace_back(writer(plan, placed).combines ? "combined" : "one by one");
    }
    return lines;
  };
  check({place_repartitions, merge_updates, cut_subtopologies, order_by_time, combine_counts}, combined,
        {
            {"a count", [](Builder& b) { count(rekey(stream(b))); }, {"combined"}},
            {"every count is needed",
             [](Builder& b) { count(changes(count(rekey(stream(b)))), "again"); },
             {"one by one"}},
            {"a join looks the counts up",
             [](Builder& b) { join(stream(b, "more"), count(rekey(stream(b)))); },
             {"one by one"}},
            {"windows", [](Builder& b) { count(rekey(stream(b)), kTumbling); }, {}},
            {"a reduction",
             [](Builder& b) { stream(b).group_by(at("by"), value_of).aggregate(at("reduce"), Reduce{keep_first}, {}); },
             {}},
            {"a named grouping",
             [](Builder& b) { stream(b).group_by({"f", "by", "named"}, value_of).count(at("count"), {}); },
             {}},
            {"the user's own topic", [](Builder& b) { count(rekey(stream(b)).repartition(at("mine"), 2)); }, {}},
            {"a grouped table", [](Builder& b) { table(b).group_by(at("by"), value_of).count(at("count"), {}); }, {}},
        });
}

}  // namespace
}  // namespace millrace::topology
