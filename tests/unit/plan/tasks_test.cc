// The passes that cut a plan into tasks and order their inputs.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tests/unit/plan/flows.h"

namespace millrace::topology {
namespace {

TEST(CutSubtopologies, KeepsTogetherWhatSharesAnEdgeAStoreOrAnInput) {
  const auto parts = [](const LogicalPlan& plan) {
    Lines lines;
    for (const TaskWiring& task : plan.tasks) {
      lines.push_back(task.subtopology.name + " reads");
      for (const InputTopic& input : task.subtopology.inputs) lines.back() += " " + short_name(input.topic);
    }
    return lines;
  };
  check({place_repartitions, cut_subtopologies}, parts,
        {
            {"nothing in common",
             [](Builder& b) {
               stream(b, "b");
               stream(b, "a");
             },
             {"b reads b", "a reads a"}},
            {"a repartition",
             [](Builder& b) { count(rekey(stream(b))); },
             {"in reads in", "f-count-repartition reads f-count"}},
            {"a store",
             [](Builder& b) {
               const Table rows = table(b);
               join(stream(b), rows);
             },
             {"in reads rows in"}},
            {"an input",
             [](Builder& b) {
               for (const char* flow : {"z", "a"}) b.stream({flow, "stream"}, {{"in"}});
             },
             {"a reads in"}},
            {"a global table",
             [](Builder& b) {
               const GlobalTableHandle rows = b.global_table({"g", "table"}, {{"g"}}, {});
               for (const char* topic : {"a", "b"})
                 stream(b, topic).join(at("join"), rows, JoinType::kInner, {}, left_of);
             },
             {"a reads a", "b reads b"}},
            {"an unknown store",
             [](Builder& b) { stream(b).process(at("process"), {.stores = {"none"}}); },
             {"refused: there is no store \"none\""}},
            {"an internal topic as a sink",
             [](Builder& b) { changes(count(stream(b))).to(at("to"), {"app-f-count-changelog"}); },
             {"refused: app-f-count-changelog is one of the app's internal topics"}},
        });
}

// A line for each lane: its inputs, with a * if sorted, and whether it takes records early.
Lines lanes(const LogicalPlan& plan) {
  Lines lines;
  for (const TaskWiring& task : plan.tasks) {
    for (const Lane& lane : task.subtopology.lanes) {
      Lines words;
      for (const std::size_t index : lane.inputs) {
        const InputTopic& input = task.subtopology.inputs[index];
        words.push_back(short_name(input.topic) + (input.sorted ? "*" : ""));
      }
      if (lane.lead_ms > 0) words.emplace_back("early");
      if (!lane.holders.empty()) words.emplace_back("holds");
      lines.push_back(fmt::to_string(fmt::join(words, " ")));
    }
  }
  if (!plan.wanted_detours.empty()) lines.emplace_back("wants a detour");
  return lines;
}

void join_with_own_copies(Builder& builder) {
  const Stream in = stream(builder);
  join(in, rekey(in));
}

TEST(OrderByTime, SortsWhatLeadsToAStepThatDependsOnTime) {
  check({place_repartitions, merge_updates, cut_subtopologies, order_by_time}, lanes,
        {
            {"no step depends on time", [](Builder& b) { count(rekey(stream(b))); }, {"in", "f-count"}},
            {"windows alone", [](Builder& b) { count(rekey(stream(b)), kTumbling); }, {"in", "f-count* early"}},
            {"timestamps are set before them",
             [](Builder& b) {
               const auto shifted = [](const Record& record) { return record.timestamp + 1; };
               count(stream(b).then(at("map"), steps::Map{.key = value_of, .timestamp = shifted}), kTumbling);
             },
             {"in", "f-count*"}},
            {"a join merges its inputs",
             [](Builder& b) {
               const Stream keyed = rekey(stream(b));
               join(keyed, table(b));
             },
             {"in", "rows f-join*"}},
            {"results are held on the way",
             [](Builder& b) {
               const Table finals = count(stream(b), kTumbling).suppress_until_window_closes(at("suppress"));
               count(rekey(changes(finals)), kTumbling, "again");
             },
             {"in holds", "f-again*"}},
            {"the app reads its own sink",
             [](Builder& b) {
               stream(b).to(at("to"), {"out"});
               count(stream(b, "out"), kTumbling);
             },
             {"in", "out*"}},
            {"but as a table",
             [](Builder& b) {
               stream(b).to(at("to"), {"out"});
               count(changes(table(b, "out")), kTumbling);
             },
             {"in", "out"}},
            {"an input must not wait for itself", join_with_own_copies, {"in", "f-join-right*", "wants a detour"}},
        });
}

TEST(AddDetours, LetsRecordsWaitForTheirOwnCopies) {
  check({place_repartitions, merge_updates, cut_subtopologies, order_by_time, add_detours, cut_subtopologies,
         order_by_time},
        lanes,
        {
            {"none is wanted", [](Builder& b) { count(rekey(stream(b))); }, {"in", "f-count"}},
            {"one is", join_with_own_copies, {"in", "f-join-right* f-join-left-in-order*"}},
            {"its name is taken",
             [](Builder& b) {
               join_with_own_copies(b);
               stream(b, "more").repartition({"f", "repartition", "f-join-left-in-order"}, 1);
             },
             {"in", "f-join-right* f-join-left-in-order-too*", "more", "f-join-left-in-order"}},
        });
}

}  // namespace
}  // namespace millrace::topology
