#include <gmock/gmock.h>

#include "common/api/compatibility.h"
#include "worker/frontend/manifest/compile.h"
#include "worker/plan/topology_description.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/group/admission_rules.h"
#include "worker/runtime/restore/state_stamps.h"

namespace millrace::runtime {
namespace {

using api::TopologyDescription;
using assignment::AppRecord;
using testing::HasSubstr;
using testing::Optional;
using testing::ThrowsMessage;

TopologyDescription app_of(const std::string& flows) {
  const spec::Parsed parsed = spec::parse_manifest(
      "{apiVersion: millrace.dev/v1alpha1, kind: StreamApp, metadata: {name: a}, spec: {applicationId: app, topology: "
      "[" +
          flows + "]}}",
      "test", {.needs_kafka = false});
  const topology::CompiledManifest compiled = topology::compile_manifest(parsed.app);
  if (!compiled.topology) throw std::invalid_argument(to_string(parsed.problems) + to_string(compiled.problems));
  return topology::description_of(*compiled.topology);
}

std::string flow(const std::string& steps, const std::string& source = "topic: in") {
  return "{name: f, stream: {" + source + "}, steps: [" + steps + "]}";
}

const std::string kCount = "{count: {store: s}}";

std::string windowed(const std::string& window) { return flow("{window: {" + window + "}}, " + kCount); }

TEST(Compatibility, RefusesWhatWouldMisreadAStore) {
  const std::string sum = "{reduce: {store: s, add: acc + value}}";
  const auto repartitioned = [](const char* count) {
    return flow(std::string("{repartition: {partitions: ") + count + "}, name: r}, {to: {topic: out}}");
  };
  const std::array<std::string, 3> cases[] = {
      {flow(kCount), windowed("tumbling: 5m"), "kind would change from keyValue to window"},
      {windowed("tumbling: 5m"), windowed("tumbling: 6m"), "from 300000ms to 360000ms"},
      {windowed("tumbling: 5m"), windowed("sliding: 5m"), "to sliding 300000ms"},
      {windowed("tumbling: 5m"), windowed("hopping: {size: 5m, advance: 1m}"), "every 60000ms"},
      {windowed("session: 5m"), windowed("session: 1m"), "gap of 60000ms"},
      {flow(kCount), flow(sum), "value format would change from long"},
      {flow(kCount), flow(kCount, "topic: in, key: long"), "key format would change from string to long"},
      {flow(kCount), flow(kCount, "topic: other"), "input would change from in to other"},
      {flow(kCount), flow("{groupBy: value.team}, " + kCount), "to app-s-repartition"},
      {repartitioned("2"), repartitioned("3"), "app-r-repartition has 2 partitions, and would need 3"},
  };
  for (const auto& [stored, next, words] : cases) {
    EXPECT_THAT(why_incompatible(app_of(stored), app_of(next)), Optional(HasSubstr(words)));
  }
}

TEST(Compatibility, ComparesWhatOnlyWorkersAndProgramsKnow) {
  const TopologyDescription offline = app_of(flow(kCount));
  const auto wide = [&](int tasks) { return with_partitions(offline, {.subtopologies = {{"f", {tasks}}}}); };
  EXPECT_EQ(why_incompatible(wide(2), offline), std::nullopt);
  EXPECT_THAT(why_incompatible(wide(2), wide(3)), Optional(HasSubstr("partitions would change from 2 to 3")));
  EXPECT_EQ(why_other_tasks(wide(2), wide(3)), std::nullopt);
  TopologyDescription unlogged = offline;
  unlogged.stores.at("s").logged = false;
  EXPECT_THAT(why_incompatible(offline, unlogged), Optional(HasSubstr("switched off")));
}

TEST(Compatibility, TellsChangesThatRollFromThoseThatNeedARestart) {
  const std::string other = "{name: g, stream: {topic: more}, steps: [{to: {topic: out}}]}";
  const struct {
    std::string stored, next;
    std::optional<std::string> other_tasks;
  } cases[] = {
      {flow(kCount), flow("{filter: 'true'}, " + kCount + ", {to: {topic: out}}")},
      {windowed("tumbling: 5m"), windowed("tumbling: 5m, grace: 1m, retention: 1h")},
      {windowed("tumbling: 5m"), windowed("hopping: {size: 5m, advance: 5m}")},
      {flow(kCount) + "," + other, other + "," + flow(kCount)},
      {flow(kCount), flow(kCount) + "," + other, "sub-topology g is new"},
      {flow(kCount) + "," + other, flow(kCount), "sub-topology g is gone"},
      {flow(kCount), flow(kCount, "topic: [in, more]"), "sub-topology f has other inputs"},
      {flow(kCount), flow("{count: {store: renamed}}"), "sub-topology f has other stores"},
  };
  for (const auto& [stored, next, other_tasks] : cases) {
    EXPECT_EQ(why_incompatible(app_of(stored), app_of(next)), std::nullopt) << next;
    EXPECT_EQ(why_other_tasks(app_of(stored), app_of(next)), other_tasks) << next;
  }
}

TEST(TopologyDescription, SurvivesAsTextAndRefusesOtherText) {
  const TopologyDescription app = app_of(flow("{groupBy: value.team}, " + kCount + ", {to: {topic: out}}"));
  EXPECT_THAT(app.own_topics, testing::ElementsAre("app-s-changelog", "app-s-repartition"));
  EXPECT_THAT(app.users_topics, testing::ElementsAre("in", "out"));
  std::string text = to_text(app);
  EXPECT_EQ(api::parse_description(text), app);
  for (const std::string& bad : {std::string("{}"), std::string(100'000, '['), text + std::string(1 << 20, ' '),
                                 text.replace(text.find("\"format\":1"), 10, "\"format\":2")}) {
    EXPECT_EQ(api::parse_description(bad), std::nullopt);
  }
}

TEST(AppRecord, RemembersWhatEarlierVersionsMade) {
  AppRecord record = with_version({}, app_of(flow(kCount)), {.snapshots = spec::Snapshots{.url = "s3://b/old/"}});
  record = with_version(record, app_of("{name: g, stream: {topic: in}, steps: [{count: {store: t}}]}"), {});
  EXPECT_THAT(record.description.own_topics, testing::ElementsAre("app-s-changelog", "app-t-changelog"));
  EXPECT_THAT(record.subtopologies, testing::ElementsAre("f", "g"));
  EXPECT_THAT(record.snapshot_urls, testing::ElementsAre("s3://b/old"));
  EXPECT_EQ(why_incompatible(record.description, app_of(flow(kCount))), std::nullopt);
  EXPECT_EQ(history_for(app_of(windowed("tumbling: 5m")), record).stored_as.at("s"), "s-2");
}

TEST(AppRecord, AWorkerGoesOnOnlyUnderARecordThatSuitsIt) {
  const AppRecord admitted = with_version({.revision = 5, .generation = "g"}, app_of(flow(kCount)), {});
  const auto under = [&](const std::function<void(AppRecord&)>& change) {
    AppRecord record = admitted;
    ++record.revision;
    change(record);
    return [&admitted, record] { require_still_admitted(admitted, record); };
  };
  EXPECT_NO_THROW(under([](AppRecord& record) { record.description.users_topics.insert("out"); })());
  EXPECT_NO_THROW(under([](AppRecord& record) { record = {.revision = 4, .unfinished = "reset"}; })());
  EXPECT_THAT(under([](AppRecord& record) { record.unfinished = "cleanup"; }),
              ThrowsMessage<TryAgain>(HasSubstr("run `millrace cleanup` again")));
  EXPECT_THROW(under([](AppRecord& record) { record.generation = "h"; })(), TryAgain);
  EXPECT_THROW(under([](AppRecord& record) { record.description.subtopologies["new"]; })(), TryAgain);
  EXPECT_THROW(under([](AppRecord& record) { record.description.stores["s"].kind = "window"; })(), TryAgain);
}

TEST(AppRecord, CannotClaimATopicThatTheAppCouldNotHaveMade) {
  for (const char* topic : {"app-s-changelog", "app-s-repartition"}) EXPECT_TRUE(has_own_name(topic, "app"));
  for (const char* topic : {"app-orders", "apple-s-changelog", "orders"}) EXPECT_FALSE(has_own_name(topic, "app"));
}

TEST(StateStamps, LocalStateOutlastsARestartButNotAResetOrAGlobalTablesNewFormat) {
  namespace fs = std::filesystem;
  const fs::path path = fs::path(testing::TempDir()) / ("stamps-" + std::to_string(getpid()));
  LocalState state(path, nullptr);
  const StateFolder& folder = state.folder();
  // Says whether the task's state and the global table's were kept, and then makes both again.
  const auto start = [&](const char* generation, const char* format) {
    discard_outdated_state(state, generation, {.global_tables = {{"t", {.name = "g", .value_format = format}}}});
    return std::pair(!fs::create_directories(folder.of_task({"f", 0})), !fs::create_directories(folder.of_global("g")));
  };
  start("one", "json");
  EXPECT_EQ(start("one", "json"), std::pair(true, true));
  EXPECT_EQ(start("one", "long"), std::pair(true, false));
  EXPECT_EQ(start("two", "long"), std::pair(false, false));
  fs::remove_all(path);
}

}  // namespace
}  // namespace millrace::runtime
