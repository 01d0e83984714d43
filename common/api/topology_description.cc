#include <algorithm>
#include <stdexcept>
#include <utility>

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

// So are these, which an earlier Millrace passes over. Changing one needs a new kMeaningVersion.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipe, steps, expressions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FieldMeaning, function, measure, expressions, keeps_rows, dropped)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Meaning, role, place, step, fields, part_of, default_name, renamed_from, origins,
                                   through, placed_by, recipe, above, below, sinks, unfillable)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Passage, form, before, after, stores, sinks, sources)
// This one outlives the meanings' versions, since it says where the state is.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Lineage, stored_as, was, fill, left_at)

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

void add_meanings(const TopologyDescription& description, json& out) {
  const auto says_more = [](const auto& store) { return store.second.meaning || store.second.lineage != Lineage{}; };
  if (std::ranges::none_of(description.stores, says_more) && description.passages.empty() &&
      description.past_inputs.empty() && description.past_storage.empty()) {
    return;
  }
  for (const auto& [name, store] : description.stores) {
    if (store.meaning) out["stores"][name]["meaning"] = *store.meaning;
    if (store.lineage != Lineage{}) out["stores"][name]["lineage"] = store.lineage;
  }
  out["meaning_version"] = kMeaningVersion;
  out["passages"] = description.passages;
  out["past_inputs"] = description.past_inputs;
  out["past_storage"] = description.past_storage;
}

void read_meanings(const json& in, TopologyDescription& description) {
  if (!in.contains("meaning_version")) return;
  const bool understood = in.at("meaning_version").get<int>() == kMeaningVersion;
  for (auto& [name, store] : description.stores) {
    const json& stored = in.at("stores").at(name);
    if (understood && stored.contains("meaning")) stored.at("meaning").get_to(store.meaning.emplace());
    if (stored.contains("lineage")) stored.at("lineage").get_to(store.lineage);
  }
  if (understood) in.at("passages").get_to(description.passages);
  in.at("past_inputs").get_to(description.past_inputs);
  in.at("past_storage").get_to(description.past_storage);
}

}  // namespace

std::string to_text(const TopologyDescription& description) {
  json out = description;
  add_meanings(description, out);
  return encode_versioned(std::move(out), kFormat);
}

std::optional<TopologyDescription> parse_description(std::string_view text) {
  try {
    const json in = decode(text);
    auto description = in.get<TopologyDescription>();
    read_meanings(in, description);
    return description;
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
