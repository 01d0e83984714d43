#include "common/kafka/wire/greeting.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>

#include "common/base/text.h"

namespace millrace::kafka::wire {
namespace {

constexpr std::uint32_t kFeaturesEpochTag = 1;
constexpr std::uint32_t kFinalizedFeaturesTag = 2;
constexpr std::size_t kMaxMessageBytes = 500;

int read_transaction_version(Reader& features) {
  int level = 0;
  for (std::size_t left = features.array(); left > 0; --left) {
    const std::string_view name = features.string();
    const int newest = features.int16();
    features.int16();  // The oldest.
    features.tags();
    if (name == "transaction.version") level = newest;
  }
  return level;
}

}  // namespace

Version ApiVersions::choose(const Api& api) const {
  const auto found = by_key.find(api.key);
  if (found == by_key.end()) return -1;
  const Version newest = std::min(api.newest, found->second.newest);
  return newest >= std::max(api.oldest, found->second.oldest) ? newest : Version{-1};
}

void ApiVersions::narrow(const ApiVersions& other) {
  std::erase_if(by_key, [&](const auto& each) { return !other.by_key.contains(each.first); });
  for (auto& [key, range] : by_key) {
    const Range& its = other.by_key.at(key);
    range = {std::max(range.oldest, its.oldest), std::min(range.newest, its.newest)};
  }
  if (other.features_epoch <= features_epoch) return;
  features_epoch = other.features_epoch;
  transaction_version = other.transaction_version;
}

void write_api_versions_request(Writer& out, Version version) {
  if (version < kApiVersionsApi.first_flexible) return;
  out.string("millrace");
  out.string("1");
  out.tags();
}

ApiVersions read_api_versions_response(Reader in, Version version) {
  ApiVersions versions{.error = in.int16()};
  if (versions.error != kNoError) return versions;
  for (std::size_t left = in.array(); left > 0; --left) {
    ApiVersions::Range& range = versions.by_key[in.int16()];
    range.oldest = in.int16();
    range.newest = in.int16();
    in.tags();
  }
  if (version > 0) in.int32();  // The throttle time.
  in.tags([&](std::uint32_t tag, Reader& field) {
    if (tag == kFeaturesEpochTag) versions.features_epoch = field.int64();
    if (tag == kFinalizedFeaturesTag) versions.transaction_version = read_transaction_version(field);
  });
  return versions;
}

std::string why_too_old(const Api& api) {
  return fmt::format("the broker offers none of versions {} to {} of {}, which the built-in client needs", api.oldest,
                     api.newest, api.name);
}

SaslHandshake read_sasl_handshake_response(Reader in) {
  SaslHandshake handshake{.error = in.int16()};
  for (std::size_t left = in.array(); left > 0 && handshake.mechanisms.size() < kMaxMessageBytes; --left) {
    if (!handshake.mechanisms.empty()) handshake.mechanisms += ',';
    handshake.mechanisms += spec::printable(in.string().substr(0, kMaxMessageBytes));
  }
  return handshake;
}

SaslChallenge read_sasl_authenticate_response(Reader in, Version version) {
  SaslChallenge challenge{.error = in.int16()};
  challenge.message = spec::printable(in.string().substr(0, kMaxMessageBytes));
  challenge.bytes = in.bytes();
  if (version > 0) challenge.session_ms = in.int64();
  return challenge;
}

}  // namespace millrace::kafka::wire
