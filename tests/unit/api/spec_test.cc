// What the command line cannot show. Messages for bad manifests are tested in tests/cli.
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "common/api/stream_app.h"
#include "common/base/units.h"

namespace millrace::spec {
namespace {

using Texts = std::map<std::string, std::string>;

constexpr std::string_view kFull = R"(
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: revenue, namespace: shop}
spec:
  kafka:
    bootstrapServers: "a:1, [::1]:2"
    replicationFactor: 3
    config: {compression.type: lz4, fetch.min.bytes: 10, socket.keepalive.enable: true}
  guarantee: atLeastOnce
  onError: &errors {action: deadLetter, topic: dlq}
  image: shop/app:1
  commitInterval: 1s
  sessionTimeout: 1m30s
  idleAdvance: 30s
  replicas: 0
  threads: 4
  standby: {minReplicas: 1}
  suspend: true
  autoscaling: {maxReplicas: 8, scaleInAfter: 1m, sleepAfter: 2m, recommendOnly: true}
  reprocess: {id: again, from: "1970-01-01T01:00:01+01:00"}
  resources: {limits: {cpu: 1, memory: 256Mi}}
  storage: {size: 1Gi, storageClassName: fast}
  podTemplate:
    metadata: {labels: {team: pay}}
    spec: {nodeSelector: {disk: "1"}, terminationGracePeriodSeconds: 60}
)";

TEST(Spec, ReadsEveryFieldAlikeFromYamlAndFromAnApiObject) {
  Problems problems;
  const std::string json = to_json(parse_yaml(kFull, problems).at(0));
  for (const auto& [app, found] : {parse_manifest(kFull, "app.yaml"), parse_api_object(json)}) {
    ASSERT_EQ(to_string(found), "");
    EXPECT_EQ(app.application_id, "shop.revenue");
    EXPECT_EQ(app.kafka.bootstrap_servers, "a:1,[::1]:2");
    EXPECT_EQ(app.kafka.replication_factor, 3);
    EXPECT_EQ(app.kafka.producer_config, (Texts{{"compression.type", "lz4"}, {"socket.keepalive.enable", "true"}}));
    EXPECT_EQ(app.kafka.consumer_config, (Texts{{"fetch.min.bytes", "10"}, {"socket.keepalive.enable", "true"}}));
    EXPECT_EQ(app.guarantee, Guarantee::kAtLeastOnce);
    EXPECT_EQ(app.on_error.topic, "dlq");
    EXPECT_EQ(std::tuple(app.commit_interval_ms, app.session_timeout_ms, app.idle_advance_ms),
              std::tuple(1000, 90'000, 30'000));
    EXPECT_EQ(std::tuple(app.replicas, app.threads, app.standby.max_replicas, app.suspend), std::tuple(0, 4, 1, true));
    EXPECT_EQ(app.resources.limits, (Texts{{"cpu", "1"}, {"memory", "256Mi"}}));
    EXPECT_TRUE(app.storage.persistent);
    const Autoscaling scaling = app.autoscaling.value_or(Autoscaling());
    EXPECT_EQ(std::tuple(scaling.scale_in_after_ms, scaling.sleep_after_ms, scaling.recommend_only),
              std::tuple(60'000, 120'000, true));
    EXPECT_EQ(app.reprocess.value_or(Reprocess()).from_ms, 1000);
    EXPECT_EQ(app.pod_template.labels, (Texts{{"team", "pay"}}));
    EXPECT_EQ(app.pod_template.spec_json, R"({"nodeSelector":{"disk":"1"},"terminationGracePeriodSeconds":60})");
  }
}

// The spec is given as the inside of a JSON object.
Parsed parse_spec(const std::string& fields) {
  return parse_api_object(R"({"metadata": {"name": "a"}, "spec": {"kafka": {"bootstrapServers": "k"}, )" + fields +
                          "}}");
}

// The defaults are released, so a change to the table of fields must not move one unnoticed.
TEST(Spec, FillsInTheDefaults) {
  const auto [app, problems] =
      parse_spec(R"("image": "i", "autoscaling": {"maxReplicas": 2}, "snapshots": {"url": "s3://b"})");
  ASSERT_EQ(to_string(problems), "");
  EXPECT_EQ(app.application_id, "default.a");
  EXPECT_EQ(std::tuple(app.guarantee, app.on_error.action, app.deletion_policy),
            std::tuple(Guarantee::kExactlyOnce, ErrorAction::kFail, DeletionPolicy::kRetain));
  EXPECT_EQ(std::tuple(app.commit_interval_ms, app.session_timeout_ms), std::tuple(100, 6000));
  EXPECT_EQ(std::tuple(app.replicas, app.threads, app.standby.min_replicas, app.standby.max_replicas, app.suspend),
            std::tuple(1, 1, 0, 0, false));
  EXPECT_EQ(std::tuple(app.storage.size, app.storage.persistent, app.pod_template.spec_json),
            std::tuple("10Gi", false, "{}"));
  EXPECT_FALSE(app.idle_advance_ms || app.recovery_target_ms || app.kafka.replication_factor || app.kafka.tls ||
               app.kafka.sasl || app.schema_registry || app.reprocess || app.topology);
  const Autoscaling& scaling = app.autoscaling.value();
  EXPECT_EQ(std::tuple(scaling.min_replicas, scaling.target_utilization, scaling.catch_up_time_ms,
                       scaling.scale_in_after_ms, scaling.sleep_after_ms, scaling.recommend_only),
            std::tuple(1, 70, 120'000, 300'000, 300'000, false));
  const Snapshots& snapshots = app.snapshots.value();
  EXPECT_EQ(std::tuple(snapshots.instance_metadata, snapshots.keep, snapshots.interval_ms),
            std::tuple(false, 3, 600'000));
  EXPECT_EQ(snapshots.bandwidth_bytes_per_second, 32U << 20U);
}

TEST(Spec, AnApiObjectsProblemsComeInTheOrderOfReading) {
  const Parsed parsed = parse_spec(R"("guarantee": "x", "image": "a b", "recoveryTarget": "x", "reprocess": {},
      "storage": {"size": "x", "storageClassName": "X"}, "snapshots": {"url": "s3://b", "region": "X", "secretName": "X"})");
  std::vector<std::string> fields;
  for (const Problem& problem : parsed.problems) fields.push_back(problem.field);
  EXPECT_EQ(fields, (std::vector<std::string>{"spec.image", "spec.guarantee", "spec.storage.storageClassName",
                                              "spec.storage.size", "spec.reprocess.id", "spec.recoveryTarget",
                                              "spec.snapshots.secretName", "spec.snapshots.region"}));
}

TEST(Spec, AnApiObjectsProblemsHaveNoFileOrLine) {
  const Parsed parsed = parse_api_object(R"({"metadata": {"name": "a", "future": 1}, "spec": {"image": "i"}})");
  EXPECT_EQ(to_string(parsed.problems),
            "spec.kafka.bootstrapServers: is required; write, for example, `bootstrapServers: kafka:9092`");
  for (const char* text : {"", "null", "[]", "7", "{", R"({"spec": []})"}) {
    EXPECT_FALSE(parse_api_object(text).problems.empty()) << text;
  }
}

TEST(Spec, DamagedTextGivesProblemsWithRemediesOrAWholeApp) {
  constexpr std::string_view kNoise = "{}[]:,-&*!'\"\n #|>?%\\";
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  for (int round = 0; round < 2000; ++round) {
    std::string text(kFull);
    for (int edit = 0; edit < 3; ++edit)
      text.replace(random() % text.size(), random() % 4, 1, kNoise[random() % kNoise.size()]);
    const Parsed parsed = parse_manifest(text, "app.yaml");
    for (const Problem& problem : parsed.problems) ASSERT_FALSE(problem.remedy.empty()) << text;
    ASSERT_TRUE(!parsed.problems.empty() || !parsed.app.kafka.bootstrap_servers.empty()) << text;
  }
}

TEST(Units, Durations) {
  const std::pair<const char*, Millis> cases[] = {
      {"0", 0}, {"250ms", 250}, {"1h30m", 5'400'000}, {"7d", 604'800'000}, {"1m1ms", 60'001}};
  for (const auto& [text, length] : cases) {
    EXPECT_EQ(parse_duration(text), length);
    EXPECT_EQ(format_duration(length), text);
  }
  for (const char* text :
       {"", "5", "m", "-1s", "1.5h", "1s1m", "1s1s", "5M", "1 s", "365001d", "99999999999999999999s"}) {
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
  }
}

TEST(Units, Times) {
  EXPECT_EQ(parse_time("2026-03-01T00:00:00.25Z"), 1'772'323'200'250);
  for (const char* text :
       {"", "2026-03-01", "2026-03-01T00:00:00", "2026-02-30T00:00:00Z", "1969-12-31T23:59:59Z", "infinite-future"}) {
    EXPECT_EQ(parse_time(text), std::nullopt) << text;
  }
}

TEST(Units, Quantities) {
  const std::pair<const char*, std::int64_t> cases[] = {
      {"256Mi", 268'435'456}, {"1.5G", 1'500'000'000}, {"1e3", 1000}, {"1500m", 2}};
  for (const auto& [text, bytes] : cases) EXPECT_EQ(parse_bytes(text), bytes);
  for (const char* text : {"", "Mi", "-1", "1MB", "1 Mi", "inf", "1e3Mi", "1e999", "8Ei"}) {
    EXPECT_EQ(parse_bytes(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace millrace::spec
