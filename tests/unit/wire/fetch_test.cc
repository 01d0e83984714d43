// The decisions and parsers behind the built-in source and its connections.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/api/spec_reader.h"
#include "common/kafka/diagnosis.h"
#include "common/kafka/wire/committed_batches.h"
#include "common/kafka/wire/fetch_session.h"
#include "common/kafka/wire/sasl.h"
#include "common/kafka/wire/settings.h"
#include "tests/unit/wire/scripted_broker.h"

namespace millrace::kafka::wire {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Optional;
using testing::ThrowsMessage;

std::vector<std::int64_t> base_offsets(const CommittedBatches& found) {
  std::vector<std::int64_t> offsets;
  for (const Batch& batch : found.batches) offsets.push_back(batch.base_offset);
  return offsets;
}

std::string of(std::int64_t producer, std::int64_t offset) {
  return make_batch({.offset = offset, .values = {"v"}, .producer = producer});
}

std::string marker(std::int64_t producer, std::int64_t offset, bool commits) {
  return make_batch({.offset = offset, .producer = producer, .commits = commits});
}

TEST(CommittedBatches, LeavesOutMarkersAndOnlyTheTransactionsThatWereAborted) {
  const std::string log = of(1, 10) + of(2, 11) + of(-1, 12) + marker(1, 13, true) + of(1, 14) + marker(2, 15, false) +
                          of(2, 16) + marker(1, 17, false) + of(1, 18) + marker(2, 19, true);
  // Producer 2's began before the fetch.
  const auto found = committed_batches({.aborted = {{1, 14}, {2, 3}}, .batches = log}, 10, true);
  EXPECT_THAT(base_offsets(found), ElementsAre(10, 12, 16, 18));
  EXPECT_EQ(found.next_offset, 20);
}

TEST(CommittedBatches, StepsOverTheGapsAndEmptyBatchesOfACompactedLog) {
  std::string emptied = make_batch({.offset = 20, .values = {"v"}, .epoch = 3}).substr(0, batch_format::kHeaderBytes);
  overwrite<std::int32_t>(emptied, batch_format::kLengthAt, batch_format::kHeaderBytes - batch_format::kLeaderEpochAt);
  overwrite<std::int32_t>(emptied, batch_format::kLastOffsetDeltaAt, 9);
  overwrite<std::int32_t>(emptied, batch_format::kRecordCountAt, 0);
  sign(emptied);
  const std::string log = of(-1, 1) + make_batch({4, {"a", "b"}}) + of(-1, 11) + emptied;
  const auto found = committed_batches({.batches = log}, 5, true);
  EXPECT_THAT(base_offsets(found), ElementsAre(4, 11));
  EXPECT_EQ(found.next_offset, 30);
  EXPECT_EQ(found.last_epoch, 3);
}

TEST(CommittedBatches, ABatchThatIsCutOffIsLeftForTheNextFetch) {
  const std::string second = of(-1, 1);
  for (std::size_t size = 0; size < second.size(); ++size) {
    const std::string log = of(-1, 0) + second.substr(0, size);
    const auto found = committed_batches({.batches = log}, 0, true);
    EXPECT_EQ(found.next_offset, 1);
    EXPECT_FALSE(found.damage);
    EXPECT_EQ(found.next_batch_bytes, size < batch_format::kLeaderEpochAt ? 0 : second.size());
  }
}

TEST(CommittedBatches, DamageThatWouldHideRecordsIsFound) {
  std::string as_marker = of(-1, 1);
  as_marker[batch_format::kAttributesAt + 1] |= batch_format::kControlBit;
  for (const std::string& damaged : {as_marker, make_batch({0, {"a", "b"}})}) {
    const std::string log = of(-1, 0) + damaged;
    const auto found = committed_batches({.batches = log}, 0, true);
    EXPECT_TRUE(found.damage);
    EXPECT_EQ(found.next_offset, 1);
  }
}

class Session : public testing::Test {
 protected:
  // Partition N is at offsets[N], or left out where that is negative.
  FetchRequest next(const std::vector<std::int64_t>& offsets) {
    FetchRequest request;
    for (int index = 0; const std::int64_t offset : offsets) {
      if (offset >= 0) request.partitions.push_back({{"t", index}, {offset}});
      ++index;
    }
    session.shorten(request);
    return request;
  }

  FetchSession session;
  const std::vector<std::int64_t> idle = std::vector<std::int64_t>(FetchSession::kLeastPartitions);
};

TEST_F(Session, NamesOnlyWhatHasChanged) {
  EXPECT_EQ(next({0, 0}).session_epoch, FetchRequest::kNoSession);
  EXPECT_EQ(next(idle).partitions.size(), idle.size());
  session.answered({.session_id = 7});
  EXPECT_THAT(next(idle).partitions, IsEmpty());
  session.answered({.session_id = 7});
  const FetchRequest request = next({0, 5, -1, 0, 0, 0, 0, 0, 0});
  EXPECT_EQ(std::pair(request.session_id, request.session_epoch), std::pair(7, 2));
  EXPECT_THAT(request.partitions, ElementsAre(testing::Key(Partition{"t", 1}), testing::Key(Partition{"t", 8})));
  EXPECT_THAT(request.forgotten, ElementsAre(Partition{"t", 2}));
}

TEST_F(Session, BeginsAgainAfterAnyDoubt) {
  for (const FetchResponse& doubt : {FetchResponse{.error = kTransport}, FetchResponse{.error = kFetchSessionNotFound},
                                     FetchResponse{.error = kInvalidFetchSessionEpoch}, FetchResponse{}}) {
    next(idle);
    session.answered({.session_id = 7});
    next(idle);
    session.answered(doubt);
    const FetchRequest request = next(idle);
    EXPECT_EQ(request.session_epoch, 0);
    EXPECT_EQ(request.partitions.size(), idle.size());
  }
}

TEST(MergeMetadata, KeepsANewerLeaderUnlessTheTopicWasMadeAnew) {
  const auto with = [](char id, PartitionMetadata leader) { return Metadata{{}, {{"t", {kNoError, {id}, {leader}}}}}; };
  Metadata known = with(1, {2, 5});
  merge(known, with(1, {1, 4}));
  EXPECT_EQ(known.partition("t", 0).leader, 2);
  merge(known, with(2, {3, 0}));
  EXPECT_EQ(known.partition("t", 0).leader, 3);
  EXPECT_LT(known.partition("t", 1).leader, 0);
}

TEST(ProtocolReader, RefusesLengthsThatPassTheEnd) {
  using namespace std::string_view_literals;
  EXPECT_THROW(Reader("\x7f\xff\xff\xff"sv, false).array(), Malformed);
  EXPECT_THROW(Reader("\xff\xfe"sv, false).string(), Malformed);
  EXPECT_THROW(Reader("\x05xyz"sv, true).bytes(), Malformed);
  EXPECT_THROW(Reader("\xff\xff\xff\xff\xff\x01"sv, true).unsigned_varint(), Malformed);
  EXPECT_THROW(Reader("\x01\x00\x09x"sv, true).tags(), Malformed);
}

// The exchange of RFC 7677, section 3.
class ScramTest : public testing::Test {
 protected:
  static constexpr std::string_view kChallenge =
      "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";

  std::unique_ptr<SaslExchange> scram = begin_scram({"SCRAM-SHA-256", "user", "pencil"}, "rOprNGfwEbeRWgbNEkqO");
};

TEST_F(ScramTest, ProvesThePasswordAndTakesTheBrokersProof) {
  EXPECT_EQ(scram->first_message(), "n,,n=user,r=rOprNGfwEbeRWgbNEkqO");
  EXPECT_THAT(scram->answer(kChallenge),
              Optional(testing::EndsWith(",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=")));
  EXPECT_EQ(scram->answer("v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="), std::nullopt);
  EXPECT_EQ(begin_scram({"SCRAM-SHA-512", "a=b,c"}, "n")->first_message(), "n,,n=a=3Db=2Cc,r=n");
}

TEST_F(ScramTest, RefusesABrokerThatDoesNotKnowThePasswordOrWeakensTheProof) {
  const auto refused = ThrowsMessage<ConnectionError>(testing::Truly(is_refused_connection));
  EXPECT_THAT([&] { return scram->answer("r=other,s=AA==,i=4096"); }, refused);
  EXPECT_THAT([&] { return scram->answer("r=rOprNGfwEbeRWgbNEkqOx,s=AA==,i=1"); }, refused);
  ASSERT_TRUE(scram->answer(kChallenge));
  for (const char* proof : {"v=7rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=", "v=", ""}) {
    EXPECT_THAT([&] { return scram->answer(proof); }, refused);
  }
}

TEST(Settings, ServersMayHaveBracketsASchemeOrNoPort) {
  EXPECT_THAT(
      parse_servers("a:1, [::1]:2,SSL://b:3,c,::1"),
      ElementsAre(Address{"a", 1}, Address{"::1", 2}, Address{"b", 3}, Address{"c", 9092}, Address{"::1", 9092}));
  EXPECT_THROW(parse_servers("a:b"), std::invalid_argument);
}

TEST(Settings, NoSecuritySettingIsIgnored) {
  for (const char* name : {"ssl.crl.location", "ssl.cipher.suites", "ssl.key.password", "sasl.oauthbearer.method"}) {
    EXPECT_THAT(why_not_honoured({{name, "x"}}), Optional(HasSubstr(name)));
  }
  EXPECT_THAT(why_not_honoured({{"security.protocol", "SASL_SSL"}}), Optional(HasSubstr("GSSAPI")));
  const ConnectionSettings settings({{"bootstrap.servers", "a"}, {"security.protocol", "SASL_SSL"}});
  EXPECT_TRUE(settings.tls && settings.sasl);
  EXPECT_THROW(ConnectionSettings({{"bootstrap.servers", "a"}, {"security.protocol", "tls"}}), std::invalid_argument);
}

TEST(Settings, AllThatAManifestMaySetAreHonoured) {
  Config allowed;
  for (const spec::ClientSetting& setting : spec::client_settings()) allowed[std::string(setting.name)] = "1";
  allowed["compression.type"] = "lz4";
  EXPECT_GT(allowed.size(), 10);
  EXPECT_EQ(why_not_honoured(allowed), std::nullopt);
}

TEST(Settings, AValueThatOnlyLibrdkafkaTakesIsNotHonoured) {
  EXPECT_THAT(why_not_honoured({{"linger.ms", "0.5"}}), Optional(HasSubstr("linger.ms")));
  EXPECT_THAT(why_not_honoured({{"compression.type", "LZ4"}}), Optional(HasSubstr("compression.type")));
}

}  // namespace
}  // namespace millrace::kafka::wire
