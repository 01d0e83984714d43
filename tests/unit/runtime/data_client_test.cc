#include "worker/runtime/config/data_client.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <stdexcept>
#include <string>

#include "common/kafka/wire/errors.h"

namespace millrace::runtime {
namespace {

constexpr auto kBuiltIn = spec::DataClient::kBuiltIn;
constexpr auto kLibrdkafka = spec::DataClient::kLibrdkafka;
using testing::HasSubstr;

std::string choice(const WorkerOptions& options, const char* variable = nullptr) {
  const DataClientStatus status = DataClient(options, variable).status();
  return status.name + ": " + status.reason;
}

TEST(DataClient, TheManifestComesBeforeTheEnvironment) {
  EXPECT_EQ(choice({}), "builtIn: it is the default");
  EXPECT_EQ(choice({}, "librdkafka"), "librdkafka: MILLRACE_DATA_CLIENT asks for it");
  EXPECT_EQ(choice({.data_client = kLibrdkafka}, "builtIn"), "librdkafka: spec.kafka.dataClient asks for it");
  EXPECT_THROW(choice({}, "java"), std::invalid_argument);
}

TEST(DataClient, ASettingThatOnlyLibrdkafkaHasIsNeverIgnored) {
  WorkerOptions options{.consumer_config = {{"ssl.crl.location", "/revoked"}}};
  EXPECT_EQ(choice(options), "librdkafka: only librdkafka has the setting ssl.crl.location");
  options.data_client = kBuiltIn;
  EXPECT_THAT([&] { choice(options); }, testing::ThrowsMessage<std::invalid_argument>(HasSubstr("ssl.crl.location")));
}

TEST(DataClient, OnlyAutoFallsBackAndOnlyForAnOldBroker) {
  const kafka::Error too_old(kafka::wire::kTooOld, "fetch");
  EXPECT_FALSE(DataClient({.data_client = kBuiltIn}, nullptr).falls_back_on(too_old));
  DataClient client({}, nullptr);
  EXPECT_FALSE(client.falls_back_on({kafka::kTimedOut, "fetch"}));
  EXPECT_TRUE(client.falls_back_on(too_old));
  EXPECT_EQ(&client.clients(), &kafka::librdkafka_clients());
  EXPECT_THAT(client.status().reason, HasSubstr("too old"));
  EXPECT_FALSE(client.falls_back_on(too_old));
}

}  // namespace
}  // namespace millrace::runtime
