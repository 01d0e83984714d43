#include "common/api/params.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

#include "common/api/reader.h"
#include "common/api/values.h"

namespace millrace::spec {
namespace {

constexpr std::size_t kMaxNameLength = 63;
constexpr std::size_t kMaxKeyLength = 253;
constexpr std::string_view kSecretExample = "write {secretName: my-secret, key: my-key}";

bool is_identifier(std::string_view name) {
  const auto is_letter = [](char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  return !name.empty() && name.size() <= kMaxNameLength && is_letter(name.front()) &&
         std::ranges::all_of(name, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); });
}

Param read_secret_key(Reader& reader, const Node& entry) {
  reader.object(&entry, {"secretName", "key"});
  const Node* key = reader.required(entry, "key", "my-key");
  // A bad name leaves it a secret all the same, so that the expressions which read it are still checked.
  Param param{.secret_name = read_object_name(reader, reader.required(entry, "secretName", "my-secret")).value_or("?"),
              .key = reader.name(key, kMaxKeyLength).value_or("")};
  if (param.key.starts_with("..")) reader.report(*key, "is not a key of a Secret", "do not start it with two dots");
  return param;
}

}  // namespace

std::map<std::string, Param> read_params(Reader& reader, const Node* node) {
  std::map<std::string, Param> params;
  for (const Node& entry : reader.entries(node)) {
    if (params.size() == kMaxParams) {
      reader.report(*node, fmt::format("has more than {} entries", kMaxParams), "put some into one list or map");
      break;
    }
    if (!is_identifier(entry.name)) {
      reader.report(entry, "is not a name that an expression can use",
                    fmt::format("use up to {} ASCII letters, digits and '_', with no digit first", kMaxNameLength));
      continue;
    }
    if (!is_set(&entry)) reader.report(entry, "has no value", "give one; for the empty string, write \"\"");
    if (entry.find("secretKeyRef") != nullptr || entry.find("valueFrom") != nullptr) {
      reader.report(entry, "is not how a param names a Secret", std::string(kSecretExample));
    }
    // As in a container's `env`. Taken for a map, it would fail only once records come.
    const Node* wrapped = entry.children.size() == 1 ? entry.find("value") : nullptr;
    params[entry.name] = entry.find("secretName") != nullptr
                             ? read_secret_key(reader, entry)
                             : Param{.json = to_json(wrapped != nullptr ? *wrapped : entry)};
  }
  return params;
}

}  // namespace millrace::spec
