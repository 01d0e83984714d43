// An input is a broker's response: a byte for the kind of request, a byte for its version, and the body. With a kind
// that the client never sends, the rest is a SCRAM server's two messages, with a newline between them.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "common/kafka/wire/committed_batches.h"
#include "common/kafka/wire/fetch_messages.h"
#include "common/kafka/wire/greeting.h"
#include "common/kafka/wire/metadata.h"
#include "common/kafka/wire/produce_messages.h"
#include "common/kafka/wire/sasl.h"
#include "common/kafka/wire/socket.h"
#include "tests/fuzz/target.h"

namespace millrace::fuzz {
namespace {

namespace wire = kafka::wire;
using wire::Reader;
using wire::Version;

using Parsers = std::vector<std::pair<wire::Api, std::function<void(Reader, Version)>>>;

void read_fetch(Reader in, Version version) {
  for (const wire::FetchedPartition& partition : wire::read_fetch_response(in, version).partitions) {
    require(wire::committed_batches(partition, 0, false).next_offset >= 0, "a reader never goes back");
  }
}

void read_metadata(Reader in, Version version) {
  wire::Metadata known;
  wire::merge(known, wire::read_metadata_response(in, version));
  wire::merge(known, wire::read_metadata_response(in, version));
  for (const auto& [name, topic] : known.topics) {
    require(known.partition(name, static_cast<int>(topic.partitions.size())).leader < 0,
            "a partition that is not listed has no leader");
  }
}

Parsers parsers() {
  Parsers all{
      {wire::kFetchApi, read_fetch},
      {wire::kMetadataApi, read_metadata},
      {wire::kEpochEndApi, [](Reader in, Version) { wire::read_epoch_end_response(in); }},
      {wire::kApiVersionsApi, wire::read_api_versions_response},
      {wire::kSaslHandshakeApi, [](Reader in, Version) { wire::read_sasl_handshake_response(in); }},
      {wire::kSaslAuthenticateApi, wire::read_sasl_authenticate_response},
  };
  for (const wire::Message& message : std::vector<wire::Message>{
           wire::FindCoordinator{}, wire::InitProducerId{}, wire::Produce{}, wire::AddPartitionsToTxn{},
           wire::AddOffsetsToTxn{}, wire::TxnOffsetCommit{}, wire::EndTxn{}}) {
    wire::Api api = wire::api_of(message, wire::TransactionProtocol::kFirst);
    api.newest = wire::api_of(message, wire::TransactionProtocol::kSecond).newest;
    all.emplace_back(api, [message](Reader in, Version version) {
      require(wire::read_answer(in, version, message).partitions.size() <= in.rest().size(),
              "an answer is no longer than its bytes");
    });
  }
  return all;
}

void read_as_scram(std::string_view input) {
  const auto scram = wire::begin_scram({.mechanism = "SCRAM-SHA-256", .username = "user", .password = "secret"}, "n");
  std::ignore = scram->first_message();
  const std::size_t cut = std::min(input.find('\n'), input.size());
  const bool is_satisfied = accepts<wire::ConnectionError>([&] {
    std::ignore = scram->answer(input.substr(0, cut));
    std::ignore = scram->answer(input.substr(std::min(cut + 1, input.size())));
  });
  require(!is_satisfied, "a server that does not know the password is refused");
}

void read_as_response(std::string_view input) {
  static const Parsers all = parsers();
  if (input.size() < 2) return;
  const auto found = std::ranges::find(all, input[0], [](const auto& each) { return each.first.key; });
  if (found == all.end()) return read_as_scram(input.substr(1));
  const wire::Api& api = found->first;
  const Version version = std::clamp<Version>(input[1], api.oldest, api.newest);
  const Reader body(input.substr(2), version >= api.first_flexible);
  accepts<wire::Malformed>([&] { found->second(body, version); });
}

}  // namespace
}  // namespace millrace::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  millrace::fuzz::read_as_response(millrace::fuzz::text_of(data, size));
  return 0;
}
