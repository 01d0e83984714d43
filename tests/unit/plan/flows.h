#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "worker/plan/builder.h"
#include "worker/plan/passes.h"

// Short ways to write flows, for tests that only look at their plans. A step's name is also its kind, and all are in
// the flow f of the app `app`.
namespace millrace::topology {

using Lines = std::vector<std::string>;

inline const Windows kTumbling{.size = 10, .advance = 10};
inline const Windows kSessions{.kind = WindowKind::kSession, .size = 10};

inline Origin at(const char* kind) { return {"f", kind}; }
inline Value value_of(const Record& record) { return record.value; }
inline bool always(const Record& /*record*/) { return true; }
inline Value left_of(const Record& /*record*/, const Value& left, const Value& /*right*/) { return left; }
inline Value keep_first(const Record& /*record*/, const Value& first) { return first; }

// The flow and a table's store are named after the topic.
inline Stream stream(Builder& builder, const char* topic = "in") {
  return builder.stream({topic, "stream"}, {{topic}});
}
inline Table table(Builder& builder, const char* topic = "rows") {
  return builder.table({topic, "table"}, {{topic}}, {});
}

inline Stream rekey(const Stream& stream, const char* kind = "rekey") {
  return stream.then(at(kind), steps::Map{.key = value_of});
}
inline Table count(const Stream& stream, const char* kind = "count") {
  return stream.group_by_key(at("group")).count(at(kind), {});
}
inline Table count(const Stream& stream, const Windows& windows, const char* kind = "count") {
  return stream.group_by_key(at("group")).window(at("window"), windows).count(at(kind), {});
}
inline Stream changes(const Table& table) { return table.to_stream(at("toStream")); }
inline Stream join(const Stream& stream, const Table& table, const char* kind = "join",
                   JoinType type = JoinType::kInner) {
  return stream.join(at(kind), table, type, left_of);
}
inline Stream join(const Stream& left, const Stream& right, JoinType type = JoinType::kInner) {
  return left.join(at("join"), right, type, {.before = 5, .after = 5}, left_of, {});
}
inline Table join(const Table& left, const Table& right) {
  return left.join(at("join"), right, JoinType::kInner, left_of, {});
}
inline Table join_by_foreign_key(const Table& left, const Table& right) {
  return left.join_by_foreign_key(at("join"), right, JoinType::kInner, value_of, left_of, {});
}

// "f-count" for the topic app-f-count-repartition. Users' topics stay as they are.
inline std::string short_name(std::string_view topic) {
  constexpr std::string_view kStart = "app-";
  constexpr std::string_view kEnd = "-repartition";
  if (!topic.ends_with(kEnd)) return std::string(topic);
  return std::string(topic.substr(kStart.size(), topic.size() - kStart.size() - kEnd.size()));
}

// One row of a pass's table: some flows, and the lines that its test should make of their plan.
struct Case {
  const char* name;
  void (*define)(Builder&);
  Lines want;
};

using Pass = LogicalPlan (*)(LogicalPlan);

inline void check(std::initializer_list<Pass> passes, Lines (*show)(const LogicalPlan&),
                  std::initializer_list<Case> cases) {
  for (const Case& row : cases) {
    SCOPED_TRACE(row.name);
    Builder builder;
    row.define(builder);
    LogicalPlan plan = builder.logical_plan({"app"});
    try {
      for (const Pass pass : passes) plan = pass(std::move(plan));
    } catch (const BuildError& error) {
      EXPECT_EQ(Lines{"refused: " + error.problem()}, row.want);
      continue;
    }
    EXPECT_EQ(show(plan), row.want);
  }
}

}  // namespace millrace::topology
