#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/api/topology_description.h"

// The part of a tenant's policy that is checked against the topology. For an app with its own image, only the workers
// have that. The check catches mistakes; only the broker's ACLs stop a malicious program.
namespace millrace::api {

// An app's topics, without the internal ones.
struct TopicUse {
  std::set<std::string> read;     // Inputs and global tables.
  std::set<std::string> written;  // Outputs, late records and dead letters.
  std::set<std::string> called;   // The URLs of `call` steps, with {} for what records fill in.
  bool operator==(const TopicUse&) const = default;
};

struct TopicPolicy {
  using Prefixes = std::vector<std::string>;

  std::string name;   // For messages.
  Prefixes prefixes;  // Each topic must start with one. Empty allows any.
  // Where these are set, a topic that is read, or written, must also start with one of them.
  std::optional<Prefixes> read_prefixes;
  std::optional<Prefixes> write_prefixes;
  std::optional<Prefixes> call_urls;  // Where this is set, each URL that is called must be under one of them.
  bool operator==(const TopicPolicy&) const = default;
};

// All of them must hold.
using Policies = std::vector<TopicPolicy>;

// Names the topics that are not allowed, with the remedy; or nothing.
std::optional<std::string> why_forbidden(const TopicUse& topics, const Policies& policies);

// True only if `wider` allows every use of a topic that `narrower` does.
bool allows_all_of(const Policies& wider, const Policies& narrower);

// The file that `millrace worker --policy` takes.
std::string to_text(const Policies& policies);

// Throws std::invalid_argument for text that is damaged, longer than kMaxTextBytes or of a newer format.
Policies parse_policies(std::string_view text);

}  // namespace millrace::api
