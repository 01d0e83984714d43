// A plan that has been through all the passes, and how it is described.
#include "worker/plan/graph.h"

#include "tests/unit/plan/flows.h"

namespace millrace::topology {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Describe, ShowsExpressionsAndWhyARepartitionIsThere) {
  Builder builder;
  const CelList cel = {{"groupBy", expr::Expression::compile("value.a +\n  value.b\n", {"value"})}};
  stream(builder).group_by(at("groupBy"), Function(cel, value_of)).count(at("count"), {});
  EXPECT_EQ(describe_text(*builder.build({"app"})), R"(Sub-topology in
   1. in: read in -> 2
   2. f: groupBy -> 3
        groupBy: value.a + value.b
   3. f: write app-f-count-repartition

Sub-topology f-count-repartition
   1. f: read app-f-count-repartition -> 2
   2. f: count [f-count]

Repartitions
  app-f-count-repartition, because
    flow f, step groupBy changes the key
    flow f, step count needs all records of a key in one task

Stores
  f-count (key-value, string -> long)

Internal topics
  app-f-count-repartition
  app-f-count-changelog
)");
}

TEST(Describe, ExplainsEveryKindOfRepartition) {
  const struct {
    void (*define)(Builder&);
    const char* reason;
  } cases[] = {
      {[](Builder& b) { stream(b).repartition(at("mine"), 2); }, "step mine asks for it"},
      {[](Builder& b) { count(stream(b).process(at("process"), {})); }, "step process may change the key"},
      {[](Builder& b) { count(stream(b).merge(at("merge"), {b.stream({"ids"}, {{"ids"}, serde::long_format()})})); },
       "step merge mixes keys of different formats"},
      {[](Builder& b) { join_by_foreign_key(table(b), table(b, "more")); },
       "step join keys each row by its foreign key"},
      {[](Builder& b) {
         const Stream in = stream(b);
         join(in, rekey(in));
       },
       "in-order-repartition, because\n    flow f, step join needs these records in time order"},
  };
  for (const auto& [define, reason] : cases) {
    Builder builder;
    define(builder);
    EXPECT_THAT(describe_text(*builder.build({"app"})), HasSubstr(reason));
  }
}

TEST(Graph, IsNotChangedByLaterSteps) {
  Builder builder;
  const Table counts = count(rekey(stream(builder)));
  const auto before = builder.build({"app"});
  join(counts, builder.table({"ids", "table"}, {{"ids"}, serde::long_format()}, {}));
  EXPECT_EQ(before->for_workers().tables.front().key_format->name(), "string");
  EXPECT_EQ(builder.build({"app"})->for_workers().tables.front().key_format->name(), "long");
}

TEST(Builder, TopicsThatFeedOneStoreMustHaveEqualPartitions) {
  Builder builder;
  const Stream both = builder.stream(at("stream"), {.topics = {"a", "b"}});
  both.group_by_key(at("groupByKey")).count(at("count"), {});
  const Table rows = builder.table({"rows", "table"}, {.topics = {"c"}}, {});
  builder.stream({"other", "stream"}, {.topics = {"d", "e"}})
      .then({"other", "selectKey"}, steps::Map{.key = value_of})
      .join({"other", "join"}, rows, JoinType::kInner, [](auto&, const Value& left, auto&) { return left; });
  EXPECT_THAT(builder.build({"app"})->layout().copartitioned,
              ElementsAre(ElementsAre("a", "b"), ElementsAre("app-other-join-repartition", "c")));
}

TEST(Builder, ADiagramKeepsNamesAsText) {
  Builder builder;
  stream(builder).then({"main", "filter", "a\"]\n<b>"}, steps::Filter{always});
  EXPECT_THAT(describe_mermaid(*builder.build({"app"})),
              AllOf(HasSubstr(R"(step1["main: filter a#34;]#10;#60;b#62;"])"), HasSubstr("step0 --> step1")));
}

}  // namespace
}  // namespace millrace::topology
