#include "operator/decide/tenancy/policy.h"

#include <algorithm>
#include <atomic>
#include <memory>

#include "common/api/url_rule.h"
#include "operator/admission/rotation.h"
#include "operator/controller/app_metrics.h"
#include "operator/controller/policy_reporter.h"
#include "operator/decide/manifest/check.h"
#include "operator/decide/manifest/review.h"
#include "operator/decide/owned/zones.h"
#include "operator/decide/tenancy/admission.h"
#include "operator/decide/tenancy/defaults.h"
#include "operator/decide/tenancy/placement.h"
#include "operator/model/encoding.h"
#include "operator/observe/account_tokens.h"
#include "operator/resources/placement.h"
#include "tests/unit/operator/reconcile_fixture.h"

namespace millrace::op {
namespace {

using api::is_under;

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

Json policy_object(const char* spec, const char* name = "tenants") {
  return {{"metadata", {{"name", name}, {"uid", name}, {"generation", 1}}}, {"spec", Json::parse(spec)}};
}

Selection selection_of(const std::vector<Json>& policies) {
  return select_policies(policies, {{"metadata", {{"name", "shop"}}}});
}

Policy policy_with(const char* spec) { return *selection_of({policy_object(spec)}).governing; }

Json app_with(const char* changes) {
  Json app = Json::parse(kApp);
  app["spec"].merge_patch(Json::parse(changes));
  return app;
}

TEST(Defaults, GiveWayToWhatAManifestSays) {
  const struct {
    const char* defaults;
    const char* manifest;
    const char* field;
    const char* result;
  } cases[] = {
      {R"({"autoscaling": {"maxReplicas": 8}})", R"({"replicas": 3})", "autoscaling", "null"},
      {R"({"autoscaling": {"maxReplicas": 8}})", R"({"replicas": null})", "autoscaling.maxReplicas", "8"},
      {R"({"autoscaling": {"maxReplicas": 8}})", R"({"autoscaling": {"minReplicas": 9}})", "autoscaling.maxReplicas",
       "9"},
      {R"({"standby": {"minReplicas": 2}})", R"({"standby": {"maxReplicas": 0}})", "standby.minReplicas", "0"},
      {R"({"onError": {"action": "deadLetter", "topic": "t"}})", R"({"onError": {"action": "fail"}})", "onError.topic",
       "null"},
      {R"({"onError": {"action": "deadLetter", "topic": "t"}})", R"({"onError": {"action": "deadLetter"}})",
       "onError.topic", R"("t")"},
      {R"({"storage": {"storageClassName": "ssd"}})", R"({"storage": {"persistent": false}})", "storage",
       R"({"persistent": false})"},
      {R"({"storage": {"persistent": false}})", R"({"storage": {"storageClassName": "ssd"}})", "storage.persistent",
       "null"},
      {R"({"resources": {"limits": {"memory": "1Gi"}}})", R"({"resources": {"requests": {"memory": "2Gi"}}})",
       "resources.limits.memory", R"("2Gi")"},
      {R"({"resources": {"requests": {"cpu": 1}}})", R"({"resources": {"limits": {"cpu": 0.5}}})",
       "resources.requests.cpu", "0.5"},
      {R"({"kafka": {"sasl": {"mechanism": "PLAIN", "secretName": "s"}}})",
       R"({"kafka": {"sasl": {"mechanism": "OAUTHBEARER", "oauth": {"audience": "k"}}}})", "kafka.sasl.secretName",
       "null"},
      {R"({"kafka": {"sasl": {"mechanism": "PLAIN", "secretName": "s"}}})",
       R"({"kafka": {"sasl": {"mechanism": "SCRAM-SHA-512"}}})", "kafka.sasl.secretName", R"("s")"},
      {R"({"snapshots": {"url": "azure://c", "endpoint": "https://a.test", "secretName": "s", "keep": 5}})",
       R"({"snapshots": {"url": "s3://b"}})", "snapshots", R"({"url": "s3://b", "keep": 5})"},
  };
  for (const auto& [defaults, manifest, field, result] : cases) {
    const Json app = with_defaults(app_with(manifest), {.defaults = Json::parse(defaults)});
    EXPECT_EQ(at(at(app, "spec"), field), Json::parse(result)) << manifest;
    EXPECT_EQ(check_app(app, inspect_topology).problems, "") << manifest;
  }
}

TEST(UrlRule, AllowsAUrlOrAPathUnderIt) {
  for (const char* rest : {"", "/", "/token", "?p=a%20b", "/token?next=.."}) {
    EXPECT_TRUE(is_under(std::string("https://login.test/shop") + rest, "https://login.test/shop/")) << rest;
  }
  for (const char* rest : {"-2", "/../bank", "/%2e%2e/bank", "/a\\b", "#"}) {
    EXPECT_FALSE(is_under(std::string("https://login.test/shop") + rest, "https://login.test/shop")) << rest;
  }
  EXPECT_FALSE(is_under("https://login.test:8443", "https://login.test"));
  EXPECT_FALSE(is_under("s3://state/shop?x", "s3://state/shop"));
}

TEST(Policy, AllowsOnlyTheLoginsAndThePlacesThatItNames) {
  const char* const open = R"({"allowed": {"tokenUrls": ["https://login.test"], "tokenAudiences": ["kafka"]}})";
  const char* const by_url = R"({"kafka": {"sasl": {"mechanism": "OAUTHBEARER", "secretName": "s",
                                                    "oauth": {"tokenUrl": "https://login.test/token"}}}})";
  const char* const by_account = R"({"schemaRegistry": {"url": "https://r.test", "oauth": {"audience": "kafka"}}})";
  const char* const placed = R"({"placement": {"nodeSelector": {"pool": "a"},
                                               "tolerations": [{"key": "t", "operator": "Exists", "effect": "NoSchedule"}]}})";
  const struct {
    const char* policy;
    const char* manifest;
    const char* refusal;
  } cases[] = {
      {"{}", by_url, "spec.kafka.sasl.oauth.tokenUrl: "},
      {"{}", by_account, "spec.schemaRegistry.oauth.audience: "},
      {open, by_url, ""},
      {open, by_account, ""},
      {R"({"allowed": {"brokers": ["kafka.test"]}})",
       R"({"kafka": {"sasl": {"mechanism": "GSSAPI", "secretName": "s", "kerberos": {"principal": "a@B", "kdc": "kafka.test"}}}})",
       "spec.kafka.sasl.kerberos.kdc: "},
      {R"({"allowed": {"readPrefixes": ["in"], "writePrefixes": ["out"]}})", "{}", ""},
      {R"({"allowed": {"readPrefixes": ["in", "out"]}})", "{}", "spec.topology: policy tenants does not allow writing"},
      {R"({"allowed": {"topicPrefixes": ["out"], "readPrefixes": ["in"]}})",
       R"({"onError": {"action": "deadLetter", "topic": "in.dead"}})", "spec.topology: "},
      {placed, R"({"podTemplate": {"spec": {"nodeSelector": {"pool": "a", "disk": "ssd"}}}})", ""},
      {placed, R"({"podTemplate": {"spec": {"nodeSelector": {"pool": "b"}}}})", "spec.podTemplate.spec.nodeSelector: "},
      {placed, R"({"podTemplate": {"spec": {"tolerations": [{"key": "t", "value": "v", "effect": "NoSchedule"}]}}})",
       ""},
      {placed, R"({"podTemplate": {"spec": {"tolerations": [{"key": "t", "operator": "Exists"}]}}})",
       "spec.podTemplate.spec.tolerations: "},
  };
  for (const auto& [policy, manifest, refusal] : cases) {
    const Screening screening = screen(app_with(manifest), policy_with(policy), false, inspect_topology);
    EXPECT_EQ(screening.app.has_value(), *refusal == '\0') << manifest;
    EXPECT_THAT(screening.refusal.value_or(Fault()).message, StartsWith(refusal)) << manifest;
  }
}

TEST(Policy, AnAuditLearnsTheTopicsOfAnImageFromItsWorkers) {
  const Policy policy = policy_with(R"({"enforcement": "audit", "allowed": {"topicPrefixes": ["shop."]}})");
  Screening screening = screen(app_with(R"({"image": "own", "topology": null})"), policy, false, inspect_topology);
  EXPECT_EQ(audit_findings(screening), "");
  const char* const status = R"({"state": "running", "reads": [{"topic": "shop.in"}], "writes": [{"topic": "bank"}]})";
  add_workers_findings(screening, {Worker{.report = parse_worker_report(status)}});
  EXPECT_THAT(audit_findings(screening), StartsWith("spec.image: policy tenants does not allow the topic bank;"));
}

Json in_pools(const Json& pools) {
  const Json term = {{"matchExpressions", list_of({{"key", "pool"}, {"operator", "In"}, {"values", pools}})}};
  Json placement;
  placement["affinity"]["nodeAffinity"][kRequired]["nodeSelectorTerms"] = list_of(term);
  return placement;
}

TEST(Placement, AnAppsOwnAffinityCannotLeadOutOfIt) {
  Json pod = {{"spec", in_pools(list_of("gpu"))}};
  add_placement(pod, in_pools(list_of("tenants")));
  const Json& terms = required_node_terms(at(pod, "spec.affinity"));
  ASSERT_EQ(terms.size(), 1U);
  EXPECT_EQ(at(terms.front(), "matchExpressions").size(), 2U);
}

TEST(Placement, LeavesAMalformedAffinityForTheApiServerToRefuse) {
  Json pod = Json::parse(R"({"spec": {"affinity": {"nodeAffinity": "near"}}})");
  add_placement(pod, in_pools(list_of("tenants")));
  EXPECT_EQ(at(pod, "spec.affinity.nodeAffinity"), "near");
}

TEST(Placement, KnowsAWiderOne) {
  const Json ever_wider[] = {in_pools(list_of("a")), in_pools(Json::array({"a", "b"})), Json()};
  for (int one = 0; one < 3; ++one) {
    for (int other = 0; other < 3; ++other) {
      EXPECT_EQ(is_wider_placement(ever_wider[one], ever_wider[other]), one >= other) << one << " " << other;
    }
  }
  EXPECT_FALSE(is_wider_placement(Json::object(), Json::parse(R"({"tolerations": [{"key": "t"}]})")));
}

TEST(PodTemplate, KeepsTheRevisionThatTheFirstReleaseGaveIt) {
  const Json app = Json::parse(kApp);
  const Version version = *check_app(app, inspect_topology).version;
  const Json pod =
      pod_template(app, version,
                   {.token = "t",
                    .default_image = "millrace:1",
                    .worker_policy = worker_policy(policy_with(R"({"allowed": {"topicPrefixes": ["i", "o"]}})"), false),
                    .zone_label = "zone",
                    .platform_picks_user = true});
  EXPECT_EQ(annotation(pod, kRevision), "e719d2e8fd") << "an upgrade of the operator would replace every worker";
  EXPECT_FALSE(at(pod, "spec.topologySpreadConstraints").empty());
}

TEST(PodTemplate, AnAppsOwnSpreadingStands) {
  const Json app = app_with(R"({"podTemplate": {"spec": {"topologySpreadConstraints": []}}})");
  const Json pod = pod_template(app, *check_app(app, inspect_topology).version, {});
  EXPECT_TRUE(at(pod, "spec.topologySpreadConstraints").empty() && at(pod, "spec.affinity").is_null());
}

TEST(PodTemplate, AWorkerIsReachedAtEitherKindOfAddress) {
  EXPECT_EQ(worker_endpoint("192.0.2.1"), "192.0.2.1:8080");
  EXPECT_EQ(worker_endpoint("2001:db8::1"), "[2001:db8::1]:8080");
}

class UnderPolicy : public Reconcile {
 protected:
  // Starts the app anew under a policy.
  void start(const char* policy) {
    seen_.pods.clear();
    seen_.stateful_sets.clear();
    replaces_pods(policy);
    start_pod(0);
    start_pod(1);
    step();
  }

  bool replaces_pods(const char* policy) {
    const Screening screening = screen(seen_.app, policy_with(policy), false, inspect_topology);
    const Claim claim{.application_id = "shop.app", .wanted = {"kafka.test:9092"}};
    seen_.admission = admit(screening, {.claim = claim, .own_workers = 2});
    step();
    step();
    const auto is_outdated = [&](const Json& pod) {
      return annotation(pod, kRevision) != annotation(at(set(), "spec.template"), kRevision);
    };
    return at(set(), "spec.replicas") != 2 || std::ranges::any_of(seen_.pods, is_outdated);
  }
};

TEST_F(UnderPolicy, NoChangeOfPrefixesRestartsAnAppThatKeepsToThem) {
  start(R"({"allowed": {"topicPrefixes": ["i", "o"]}})");
  EXPECT_FALSE(replaces_pods(R"({"allowed": {"topicPrefixes": ["i", "o", "x"]}})"));
  EXPECT_FALSE(replaces_pods(R"({"allowed": {"readPrefixes": ["in"], "writePrefixes": ["out"]}})"));
  EXPECT_FALSE(replaces_pods("{}"));
  EXPECT_TRUE(replaces_pods(R"({"allowed": {"topicPrefixes": ["typo"]}})"));
}

TEST_F(UnderPolicy, AnImageIsCheckedAgainOnlyUnderANarrowerOne) {
  edit("/image", "own");
  start(R"({"allowed": {"topicPrefixes": ["i", "o"]}})");
  EXPECT_FALSE(replaces_pods(R"({"allowed": {"topicPrefixes": ["i", "o"], "readPrefixes": ["x"]}})"));
  EXPECT_TRUE(replaces_pods(R"({"allowed": {"topicPrefixes": ["in", "out"]}})"));
}

TEST_F(UnderPolicy, WorkersThatRefusedTheirTopicsGetTheWiderOne) {
  edit("/image", "own");
  start(R"({"allowed": {"topicPrefixes": ["i", "o"]}})");
  seen_.reports.clear();
  for (Json& pod : seen_.pods) {
    stop_container(pod, R"({"state": {"terminated": {"exitCode": 1, "message": "error: PolicyViolation: x"}}})");
  }
  replaces_pods(R"({"allowed": {"topicPrefixes": ["i", "o", "x"]}})");
  EXPECT_THAT(worker_policy_in(at(set(), "spec.template")), HasSubstr(R"("x")"));
}

TEST_F(UnderPolicy, AnAuditReportsAndNeitherStopsNorMoves) {
  start(R"({"placement": {"nodeSelector": {"pool": "a"}}})");
  EXPECT_FALSE(replaces_pods(R"({"enforcement": "audit", "maxWorkers": 1, "allowed": {"brokers": []},
                                 "placement": {"nodeSelector": {"pool": "b"}}})"));
  EXPECT_EQ(ready(), "Running");
  EXPECT_THAT(text_at(seen_.app, "status.tenancy.audit"), HasSubstr("spec.kafka.bootstrapServers: "));
  EXPECT_THAT(text_at(seen_.app, "status.tenancy.audit"), HasSubstr("which leaves this app 1"));
  EXPECT_TRUE(replaces_pods(R"({"placement": {"nodeSelector": {"pool": "b"}}})"));
}

TEST_F(Reconcile, AWorkerIsToldItsZoneOnceItHasANode) {
  seen_.zone_label = "zone";
  step();
  seen_.pods.clear();
  seen_.nodes = {{"n1", {.zone = "north"}}, {"n2", {}}};
  start_pod(0)["spec"]["nodeName"] = "n1";
  start_pod(1)["spec"]["nodeName"] = "n2";
  start_pod(2);
  const std::vector<Json> patches = zone_patches(seen_);
  ASSERT_EQ(patches.size(), 2U);
  EXPECT_EQ(annotation(patches[0], kZone), "north");
  EXPECT_EQ(annotation(patches[1], kZone), kNoZone);
  seen_.pods[0].merge_patch(patches[0]);
  EXPECT_EQ(zone_patches(seen_).size(), 1U);
}

TEST_F(Reconcile, AFaultIsStalledOnceItLastsOrNeedsAnEdit) {
  const auto state = [&] {
    step();
    std::string holding;
    for (const char* type : {"Reconciling", "Stalled"}) {
      if (text_at(condition(seen_.app, type), "status") == "True") holding += type;
    }
    return holding;
  };
  EXPECT_EQ(state(), "");
  seen_.reports.begin()->second->problem = Fault{"TopicMissing", "in"};
  EXPECT_EQ(state(), "Reconciling");
  EXPECT_LE(actions_.recheck_ms.value(), 120'000);
  seen_.now += 120'000;
  EXPECT_EQ(state(), "Stalled");
  EXPECT_EQ(state(), "Stalled");
  EXPECT_EQ(text_at(condition(seen_.app, "Stalled"), "reason"), "TopicMissing");
  edit("/replicas", 3);
  EXPECT_EQ(state(), "Reconciling");
  edit(kFilter, "value.n >");
  EXPECT_EQ(state(), "Stalled");
}

Json request(const Json& object, const Json& before = Json()) {
  return {{"uid", "r"}, {"resource", {{"resource", "streamapps"}}}, {"object", object}, {"oldObject", before}};
}

TEST(Review, RefusesOnlyWhatMakesASpecWorse) {
  const auto is_refused = [](const Json& asked) {
    return needs_review(asked) && !review(asked, {}, false, inspect_topology).refusal.empty();
  };
  const Json good = app_with("{}");
  const Json bad = app_with(R"({"thread": 2})");
  EXPECT_FALSE(is_refused(request(good, bad)));
  EXPECT_TRUE(is_refused(request(bad)));
  EXPECT_TRUE(is_refused(request(bad, good)));
  EXPECT_TRUE(is_refused(request(app_with(R"({"autoscaling": {}})"), good)));
  EXPECT_FALSE(is_refused(request(bad, bad)));
  EXPECT_FALSE(is_refused(request(app_with(R"({"thread": 2, "suspend": true})"), bad)));
  EXPECT_FALSE(is_refused(request(Json(), bad)));
  EXPECT_FALSE(is_refused(request({{"metadata", 1}, {"spec", "x"}})));
  EXPECT_THAT(review(request(good), {}, true, inspect_topology).refusal, HasSubstr("no StreamAppPolicy selects"));
}

TEST(Policy, AnAuditNeverDisplacesOneThatIsEnforced) {
  const Json audit = policy_object(R"({"enforcement": "audit", "priority": 9})", "audit");
  const Selection both = selection_of({audit, policy_object("{}")});
  EXPECT_EQ(both.governing->name, "tenants");
  EXPECT_EQ(both.trials.size(), 1U);
  EXPECT_EQ(selection_of({audit}).governing->name, "audit");
}

TEST(Review, WarnsOfWhatAPolicyOnTrialWouldRefuse) {
  const Json trial = policy_object(R"({"enforcement": "audit", "priority": 9, "allowed": {"brokers": []}})", "next");
  const ReviewVerdict verdict =
      review(request(app_with("{}")), selection_of({trial, policy_object("{}")}), false, inspect_topology);
  EXPECT_EQ(verdict.refusal, "");
  EXPECT_THAT(verdict.warnings,
              ElementsAre(StartsWith("audit: spec.kafka.bootstrapServers: the StreamAppPolicy next")));
}

TEST(Audiences, OfTheApiAreThoseOfTheOperatorsToken) {
  const auto of = [](const std::string& claims) {
    std::string part = to_base64(claims);
    std::erase(part, '=');
    std::ranges::replace(part, '+', '-');
    std::ranges::replace(part, '/', '_');
    return api_audiences({.token = "e30." + part + ".signature"});
  };
  EXPECT_THAT(of(R"({"aud": ["prod", "???a~~~"]})"), ElementsAre("prod", "???a~~~"));
  EXPECT_THAT(of(R"({"aud": "prod1"})"), ElementsAre("prod1"));
  EXPECT_THAT(of("no claims"), IsEmpty());
  EXPECT_THAT(api_audiences({.token = "opaque"}), IsEmpty());
}

TEST(Audiences, OfTheApiAreRefusedInAManifestAStoredVersionAndAReviewWhateverThePolicy) {
  const Policy policy = policy_with(R"({"allowed": {"tokenAudiences": ["prod"]}})");
  for (const char* login : {R"({"kafka": {"sasl": {"mechanism": "OAUTHBEARER", "oauth": {"audience": "prod"}}}})",
                            R"({"schemaRegistry": {"url": "https://registry.test", "oauth": {"audience": "prod"}}})"}) {
    const Json app = app_with(login);
    const Screening elsewhere = screen(app, policy, false, inspect_topology, {"other"});
    ASSERT_TRUE(elsewhere.app) << login;
    const Screening here = screen(app, policy, false, inspect_topology, {"other", "prod"});
    EXPECT_THAT(here.refusal.value().message, HasSubstr("Kubernetes API"));
    EXPECT_THAT(review(request(app), {}, false, inspect_topology, {"prod"}).refusal, HasSubstr("Kubernetes API"));
    const Standing standing{.claim = {.application_id = "shop.app", .wanted = {"kafka.test:9092"}}};
    EXPECT_TRUE(may_run(admit(elsewhere, standing), *elsewhere.app, inspect_topology));
    EXPECT_FALSE(may_run(admit(here, standing), *elsewhere.app, inspect_topology));
  }
}

TEST(Audiences, ThatOfARoleNeedsNoEntryInAPolicyButMustNotBeTheApis) {
  const Json app = app_with(R"({"kafka": {"tls": {}, "sasl": {"mechanism": "AWS_MSK_IAM",
      "aws": {"region": "eu-west-1", "roleArn": "arn:aws:iam::123456789012:role/shop"}}}})");
  EXPECT_TRUE(screen(app, policy_with("{}"), false, inspect_topology).app);
  EXPECT_TRUE(screen(app, policy_with("{}"), false, inspect_topology, {"sts.amazonaws.com"}).refusal);
}

TEST(Rotation, ANewCertificateIsTrustedBeforeItIsServed) {
  constexpr Millis kDay = 86'400'000;
  constexpr Millis kStart = 20'000 * kDay;
  const auto stored = [](const Certificates& certificates, Millis now, const char* host = "hook.ops.svc") {
    return certificates_in({{"data", secret_data(certificates)}}, host, now);
  };
  const Certificates first{make_certificate("hook.ops.svc", kStart)};
  EXPECT_FALSE(needs_renewal(stored(first, kStart), kStart + (240 * kDay)));
  EXPECT_TRUE(needs_renewal(stored(first, kStart, "other.ops.svc"), kStart));
  EXPECT_FALSE(stored(first, kStart + (366 * kDay)).newest);
  const Millis later = kStart + (250 * kDay);
  EXPECT_TRUE(needs_renewal(stored(first, later), later));

  const Certificates both = stored({make_certificate("hook.ops.svc", later), first.newest}, later);
  EXPECT_EQ(certificate_to_serve(both, later + 1000).made_at, kStart);
  EXPECT_EQ(certificate_to_serve(both, later + 60'000).made_at, later);
  const Json trusting = with_ca_bundle({{"webhooks", list_of({{"name", "a"}})}}, both);
  EXPECT_EQ(from_base64(text_at(trusting["webhooks"][0], "clientConfig.caBundle")),
            both.newest->identity.certificate_pem + first.newest->identity.certificate_pem);
  EXPECT_FALSE(
      read_certificate({both.newest->identity.certificate_pem, first.newest->identity.key_pem}, "hook.ops.svc"));
}

TEST(Rotation, AServerTakesUpANewCertificateWithItsNextConnection) {
  const Certificate certificates[] = {make_certificate("localhost", wall_clock_ms()),
                                      make_certificate("localhost", wall_clock_ms()), Certificate()};
  std::atomic<int> served = 0;
  constexpr std::size_t kLimit = 200'000;
  const http::Server server("127.0.0.1:0",
                            [](const http::Request& asked) { return http::Response{.body = asked.body}; },
                            {.max_body_bytes = kLimit, .identity = [&] { return certificates[served].identity; }});
  const auto post = [&](int trusted, std::size_t bytes) {
    return http::Client({.authorities_pem = certificates[trusted].identity.certificate_pem})
        .send({.method = "POST",
               .url = "https://localhost:" + std::to_string(server.port()) + "/validate",
               .body = std::string(bytes, 'x'),
               .timeout_ms = 60'000});
  };
  EXPECT_EQ(post(0, kLimit).body.size(), kLimit);
  EXPECT_EQ(post(0, kLimit + 1).status, 413);
  EXPECT_THROW(post(1, 1), http::ClientError);
  served = 2;
  EXPECT_THROW(post(0, 1), http::ClientError);
  served = 1;
  EXPECT_EQ(post(1, 1).body, "x");
}

TEST(PolicyReporter, WaitsForEveryAppAndListsAHundred) {
  const auto version = [] { return std::make_shared<const std::vector<Json>>(1, policy_object("{}")); };
  const PolicyReporter::Policies old = version();
  const PolicyReporter::Policies policies = version();
  std::vector<ObjectName> apps(150);
  for (std::size_t n = 0; n < apps.size(); ++n) apps[n] = {"shop", std::to_string(n)};
  PolicyReporter reporter;
  reporter.expect(policies, apps, 0);
  for (const ObjectName& app : apps) reporter.record(app, old, {{"tenants", ""}}, 0);
  EXPECT_THAT(reporter.patches(1000), IsEmpty());
  EXPECT_THAT(reporter.patches(60'000), Not(IsEmpty())) << "an app that hangs holds it up only for a while";
  for (const ObjectName& app : apps) reporter.record(app, policies, {{"tenants", app.name == "7" ? "" : "no"}}, 0);
  const Json patch = reporter.patches(1000).at(0);
  EXPECT_EQ(at(patch, "status.apps"), 150);
  EXPECT_EQ(at(patch, "status.breachCount"), 149);
  EXPECT_EQ(at(patch, "status.breaches").size(), 100U);
  reporter.written(patch);
  EXPECT_THAT(reporter.patches(1000), IsEmpty());
  reporter.forget(apps[0]);
  EXPECT_EQ(at(reporter.patches(1000).at(0), "status.breachCount"), 148);
}

TEST(AppMetrics, CountFaultsAndFailuresInARow) {
  AppMetrics metrics;
  const auto observe = [&](const char* reason, int generation = 1) {
    metrics.observe(Json::parse(kApp), {.observed_generation = generation,
                                        .conditions = {{.type = "Ready", .holds = false, .reason = reason}}});
  };
  for (const char* reason : {"Evicted", "VolumeFull", "Starting", "a\"}\n"}) observe(reason);
  for (const bool succeeded : {false, true, false, false}) metrics.record_reconcile({"shop", "app"}, succeeded);
  EXPECT_THAT(metrics.render(), HasSubstr(R"(app_faults_total{namespace="shop",name="app"} 2)"));
  EXPECT_THAT(metrics.render(), HasSubstr(R"(app_failed_reconciles{namespace="shop",name="app"} 2)"));
  EXPECT_THAT(metrics.render(), HasSubstr(R"(app_ready{namespace="shop",name="app",reason="Unknown"} 0)"));
  observe("Running", 0);
  EXPECT_THAT(metrics.render(), HasSubstr(R"(reason="Pending"} 0)"));
}

}  // namespace
}  // namespace millrace::op
