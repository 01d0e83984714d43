// What the operator does for params and `call` steps.
#include <optional>
#include <string>
#include <vector>

#include "operator/decide/manifest/check.h"
#include "operator/decide/tenancy/admission.h"
#include "operator/decide/tenancy/policy.h"
#include "operator/observe/secret_reader.h"
#include "operator/resources/pods.h"
#include "tests/unit/operator/reconcile_fixture.h"

namespace millrace::op {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

Policy policy_of(const char* spec) {
  const Json policy = {{"metadata", {{"name", "tenants"}}}, {"spec", Json::parse(spec)}};
  return *select_policies({policy}, {{"metadata", {{"name", "shop"}}}}).governing;
}

Json calling(const char* url) {
  Json app = Json::parse(kApp);
  app["spec"]["params"] =
      Json::parse(R"({"users": "https://users.test", "salt": {"secretName": "keys", "key": "salt"}})");
  Json steps = Json::parse(R"([{"branch": [{"name": "all", "steps": [{"call": {"secretName": "users.v1"}}]}]}])");
  steps[0]["branch"][0]["steps"][0]["call"]["url"] = url;
  app["spec"]["topology"][0]["steps"] = steps;
  return app;
}

std::string refusal_of(const Json& app, std::optional<Policy> policy) {
  const Screening screening = screen(app, std::move(policy), false, inspect_topology);
  EXPECT_NE(screening.app.has_value(), screening.refusal.has_value());
  return screening.refusal.value_or(Fault()).message;
}

TEST(CallUrls, APolicyAllowsOnlyThoseThatItLists) {
  const Policy policy = policy_of(R"({"allowed": {"callUrls": ["https://users.test/{namespace}"]}})");
  for (const char* url : {"https://users.test/shop/{key}", "{params.users}/shop?id={key}"}) {
    EXPECT_EQ(refusal_of(calling(url), policy), "") << url;
    EXPECT_EQ(refusal_of(calling(url), std::nullopt), "") << url;
    EXPECT_THAT(refusal_of(calling(url), policy_of("{}")), HasSubstr("allowed.callUrls has none")) << url;
  }
  for (const char* url : {"https://users.test/shop{key}", "https://users.test/{key}", "{params.users}/bank",
                          "http://users.test/shop", "https://users.test.example/shop"}) {
    EXPECT_THAT(refusal_of(calling(url), policy), HasSubstr("does not allow calling")) << url;
  }
}

TEST(CallUrls, TheWorkersOfAnImageCheckThem) {
  const Policy policy = policy_of(R"({"allowed": {"callUrls": ["https://users.test/shop"]}})");
  EXPECT_EQ(worker_policy(policy, /*has_image=*/false), "");
  const api::Policies given = api::parse_policies(worker_policy(policy, /*has_image=*/true));
  EXPECT_FALSE(api::why_forbidden({.called = {"https://users.test/shop/{}"}}, given));
  EXPECT_TRUE(api::why_forbidden({.called = {"https://users.test/bank"}}, given));
  const api::Policies none = topic_policies(policy_of("{}"), /*with_calls=*/true);
  EXPECT_TRUE(api::allows_all_of(given, none));
  EXPECT_FALSE(api::allows_all_of(none, given));
  EXPECT_FALSE(api::allows_all_of(given, {}));
}

TEST(TopologySecrets, ThePlatformsOwnCannotBeRead) {
  const Policy policy = policy_of(R"({"allowed": {"callUrls": ["https://users.test"]},
                                      "defaults": {"kafka": {"tls": {"secretName": "keys"}}}})");
  EXPECT_THAT(refusal_of(calling("https://users.test"), policy), HasSubstr("to read the Secret keys"));
}

TEST(TopologySecrets, NorCanItsLoginForImages) {
  const Policy policy = policy_of(R"({"allowed": {"callUrls": ["https://users.test"]},
                                      "defaults": {"podTemplate": {"spec": {"imagePullSecrets": [{"name": "keys"}]}}}})");
  EXPECT_THAT(refusal_of(calling("https://users.test"), policy), HasSubstr("to read the Secret keys"));
}

TEST(TopologySecrets, AreMountedForWorkersAndReplaceThemOnlyForAKeyThatIsRead) {
  const Json app = calling("https://users.test");
  EXPECT_THAT(secrets_named_by(app), ElementsAre("keys", "users.v1"));
  const Json pod = pod_template(app, *check_app(app, inspect_topology).version, {});
  const Json& worker = at(pod, "spec.containers").at(0);
  std::vector<std::string> paths;
  for (const Json& mount : worker.at("volumeMounts")) paths.push_back(text_at(mount, "mountPath"));
  EXPECT_THAT(paths, Contains("/etc/millrace-secrets/keys"));
  EXPECT_THAT(paths, Contains("/etc/millrace-secrets/users.v1"));
  EXPECT_THAT(to_text(worker.at("args")), HasSubstr(R"("--secrets-dir","/etc/millrace-secrets")"));

  const auto is_read = [&](const char* name, const char* key) {
    const auto digest = [&](const char* value) {
      return secret_digest(app, name, copy_secret({{"data", {{key, value}}}}));
    };
    return digest("YQ==") != digest("Yg==");
  };
  EXPECT_TRUE(is_read("keys", "salt") && is_read("users.v1", "token") && is_read("users.v1", "ca.crt"));
  EXPECT_FALSE(is_read("keys", "token") || is_read("keys", "password") || is_read("users.v1", "salt"));
}

TEST_F(Reconcile, AnOutageOfACalledServiceIsReportedAndUndoesNothing) {
  const auto report = parse_worker_report(R"({"state": "running", "totalTasks": 2, "tasks": [{"role": "active",
      "state": "running", "calls": [{"flow": "f", "step": "call", "outage": "https://u.test answers with status 503"}]}]})");
  WorkerReport& first = *seen_.reports.begin()->second;
  first.call_outage = report->call_outage;
  for (int minute = 0; minute < 30; ++minute) {
    seen_.now += 60'000;
    EXPECT_THAT(step(), IsEmpty());
  }
  EXPECT_EQ(ready(), "CallFailing");
  EXPECT_EQ(ready("message"), "app-0: flow f, step call: https://u.test answers with status 503");
  first.call_outage.clear();
  step();
  EXPECT_EQ(ready(), "Running");
}

TEST_F(Reconcile, AnOutageOfACalledServiceHoldsTheNumberOfWorkers) {
  edit("/autoscaling", {{"maxReplicas", 8}});
  step();
  EXPECT_THAT(text_at(seen_.app, "status.scaling.message"), Not(HasSubstr("CallFailing")));
  seen_.reports.begin()->second->call_outage = "down";
  step();
  EXPECT_EQ(text_at(seen_.app, "status.scaling.reason"), "Holding");
  EXPECT_THAT(text_at(seen_.app, "status.scaling.message"), HasSubstr("CallFailing"));
}

}  // namespace
}  // namespace millrace::op
