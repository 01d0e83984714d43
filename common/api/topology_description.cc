#include <stdexcept>

#include "common/api/topic_policy.h"
#include "common/base/stored_json.h"

namespace millrace::api {

using json = StoredJson;

// These member names are the stored format: renaming one needs a new kFormat.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Input, repartition, start_latest)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Subtopology, inputs, stores, partitions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Store, kind, windows, key_format, value_format, logged, inputs, partitions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TopologyDescription, subtopologies, stores, repartition_topics, own_topics,
                                   users_topics)

void to_json(json& out, const TopicPolicy& policy) {
  out = {{"name", policy.name}, {"prefixes", policy.prefixes}};
  if (policy.read_prefixes) out["read_prefixes"] = *policy.read_prefixes;
  if (policy.write_prefixes) out["write_prefixes"] = *policy.write_prefixes;
  if (policy.call_urls) out["call_urls"] = *policy.call_urls;
}

void from_json(const json& in, TopicPolicy& policy) {
  in.at("name").get_to(policy.name);
  in.at("prefixes").get_to(policy.prefixes);
  if (in.contains("read_prefixes")) in.at("read_prefixes").get_to(policy.read_prefixes.emplace());
  if (in.contains("write_prefixes")) in.at("write_prefixes").get_to(policy.write_prefixes.emplace());
  if (in.contains("call_urls")) in.at("call_urls").get_to(policy.call_urls.emplace());
}

namespace {

constexpr int kMaxDepth = 8;

json decode(std::string_view text) {
  if (text.size() > kMaxTextBytes) throw std::invalid_argument("it is larger than 1 MiB");
  return decode_versioned(text, kMaxDepth, kFormat, "it has format {} and this version reads up to {}");
}

}  // namespace

std::string to_text(const TopologyDescription& description) { return encode_versioned(description, kFormat); }

std::optional<TopologyDescription> parse_description(std::string_view text) {
  try {
    return decode(text).get<TopologyDescription>();
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

std::string to_text(const Policies& policies) { return encode_versioned({{"policies", policies}}, kFormat); }

Policies parse_policies(std::string_view text) {
  try {
    return decode(text).at("policies").get<Policies>();
  } catch (const json::exception& error) {
    throw std::invalid_argument(error.what());
  }
}

}  // namespace millrace::api
