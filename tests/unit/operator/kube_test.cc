#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "operator/kube/credentials.h"
#include "operator/kube/election.h"
#include "operator/kube/work_queue.h"
#include "operator/model/encoding.h"

namespace millrace::op {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const ObjectName kA{"shop", "a"};
const ObjectName kB{"shop", "b"};

TEST(Schedule, HandsOutEachNameOnceAndTheLongestDueFirst) {
  Schedule schedule;
  schedule.add(kA, 30);
  schedule.add(kB, 20);
  schedule.add(kA, 10);
  schedule.add(kA, 40);
  EXPECT_EQ(schedule.take(9), std::nullopt);
  EXPECT_EQ(schedule.take(50), kA);
  EXPECT_EQ(schedule.take(50), kB);
  EXPECT_EQ(schedule.take(50), std::nullopt);
}

TEST(Schedule, ANamespaceThatHasItsShareOutHoldsUpNoOther) {
  const ObjectName other{"bank", "a"};
  Schedule schedule(1);
  schedule.add(kA, 1);
  schedule.add(kB, 2);
  schedule.add(other, 3);
  EXPECT_EQ(schedule.take(10), kA);
  EXPECT_EQ(schedule.take(10), other);
  EXPECT_EQ(schedule.take(10), std::nullopt);
  schedule.finish(kA, true, 10);
  EXPECT_EQ(schedule.take(10), kB);
}

TEST(Schedule, ANameAddedWhileItIsOutComesBackAfterARest) {
  Schedule schedule;
  schedule.add(kA, 0);
  schedule.take(0);
  schedule.add(kA, 1);
  EXPECT_EQ(schedule.take(5), std::nullopt);
  schedule.finish(kA, true, 5);
  EXPECT_EQ(schedule.next_due(), 5 + Schedule::kRestMs);
}

TEST(Schedule, RetriesLaterAfterEachFailureUntilASuccess) {
  Schedule schedule;
  Millis now = 0;
  schedule.add(kA, now);
  for (const Millis wait : {100, 200, 400, 800, 1600, 3200, 6400, 12'800, 25'600, 30'000, 30'000}) {
    ASSERT_EQ(schedule.take(now), kA);
    schedule.finish(kA, false, now);
    now += wait;
    EXPECT_EQ(schedule.next_due(), now);
  }
  schedule.take(now);
  schedule.finish(kA, true, now);
  EXPECT_EQ(schedule.next_due(), std::nullopt);
}

TEST(Lease, IsClaimedOnlyWhenFreeOursOrExpired) {
  const Json held = *claim_lease(Json(), kA, "other", 0, 0);
  Json released = held;
  released["spec"].erase("holderIdentity");
  const struct {
    const char* name;
    Json lease;
    std::string candidate;
    Millis unchanged_ms;
    std::optional<std::int64_t> transitions;
  } cases[] = {
      {"absent", Json(), "me", 0, 0},
      {"held, however old its renewTime looks", held, "me", kLeaseDurationMs - 1, std::nullopt},
      {"expired", held, "me", kLeaseDurationMs, 1},
      {"released", released, "me", 0, 1},
      {"ours", held, "other", 0, 0},
  };
  for (const auto& each : cases) {
    const Json claim = claim_lease(each.lease, kA, each.candidate, each.unchanged_ms, 86'400'123).value_or(Json());
    EXPECT_EQ(integer_at(claim, "spec.leaseTransitions"), each.transitions) << each.name;
    if (!each.transitions) continue;
    EXPECT_EQ(text_at(claim, "spec.holderIdentity"), each.candidate) << each.name;
    EXPECT_EQ(text_at(claim, "spec.renewTime"), "1970-01-02T00:00:00.123000Z") << each.name;
  }
}

TEST(Base64, KeepsEveryLength) {
  for (const char* text : {"", "a", "ab", "abc", "abcd"}) EXPECT_EQ(from_base64(to_base64(text)), text);
  EXPECT_EQ(to_base64("ab"), "YWI=");
  EXPECT_EQ(from_base64("a b!"), std::nullopt);
}

class CredentialFiles : public ::testing::Test {
 protected:
  CredentialFiles() { std::filesystem::create_directories(folder_); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string write(const std::string& name, const std::string& text) {
    std::ofstream(folder_ + "/" + name) << text;
    return folder_ + "/" + name;
  }

  Credentials load(const std::string& cluster, const std::string& user) {
    return kubeconfig_credentials(write("config", R"(
current-context: b
contexts: [{name: a, context: {}}, {name: b, context: {cluster: c, user: u, namespace: shop}}]
clusters: [{name: c, cluster: {)" + cluster + "}}]\nusers: [{name: u, user: {" +
                                                      user + "}}]"));
  }

  std::string folder_ = ::testing::TempDir() + "millrace-" + random_hex(8);
};

TEST_F(CredentialFiles, InAClusterFollowTheTokenAsItIsReplaced) {
  write("ca.crt", "authority");
  write("namespace", "system");
  write("token", "first\n");
  const Credentials credentials = in_cluster_credentials("fd00::1", "443", folder_);
  EXPECT_EQ(credentials.server, "https://[fd00::1]:443");
  EXPECT_EQ(credentials.namespace_name, "system");
  EXPECT_EQ(credentials.current_token(), "first");
  write("token", "second");
  EXPECT_EQ(credentials.current_token(), "second");
}

TEST_F(CredentialFiles, InAKubeconfigAreEmbeddedOrBesideIt) {
  write("ca.crt", "authority");
  const Credentials credentials =
      load("server: 'https://api.test/', certificate-authority: ca.crt", "client-key-data: a2V5, token: t");
  EXPECT_EQ(credentials.server, "https://api.test");
  EXPECT_EQ(credentials.tls.authorities_pem, "authority");
  EXPECT_EQ(credentials.tls.key_pem, "key");
  EXPECT_EQ(credentials.current_token(), "t");
  EXPECT_EQ(credentials.namespace_name, "shop");
}

TEST_F(CredentialFiles, ThatCannotBeHonouredAreRefused) {
  const std::string server = "server: 'https://api.test'";
  const struct {
    std::string cluster, user, message;
  } cases[] = {
      {"server: 'http://api.test'", "", "https://"},
      {server + ", insecure-skip-tls-verify: true", "", "insecure-skip-tls-verify"},
      {server + ", certificate-authority: absent.crt", "", "cannot read"},
      {server, "exec: {command: login}", "'exec' is not supported"},
      {server, "client-key-data: '!'", "not base64"},
      {server, "[", "not one YAML document"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { load(each.cluster, each.user); }, ThrowsMessage<CredentialsError>(HasSubstr(each.message)));
  }
}

}  // namespace
}  // namespace millrace::op
