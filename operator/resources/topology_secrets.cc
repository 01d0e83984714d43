#include "operator/resources/topology_secrets.h"

#include <vector>

namespace millrace::op {

std::map<std::string, SecretUse> topology_secrets(const Json& spec) {
  std::map<std::string, SecretUse> secrets;
  for (const Json& param : at(spec, "params")) {
    const std::string name = text_at(param, "secretName");
    if (name.empty()) continue;
    secrets[name].keys.insert(text_at(param, "key"));
    // The calls of a program's own topology can use only the Secrets that params have had mounted.
    secrets[name].by_call = at(spec, "topology").is_null();
  }
  for (std::vector<const Json*> lists = {&at(spec, "topology")}; !lists.empty();) {
    const Json& flows = *lists.back();
    lists.pop_back();
    for (const Json& flow : flows) {
      for (const Json& step : at(flow, "steps")) {
        if (const std::string name = text_at(step, "call.secretName"); !name.empty()) secrets[name].by_call = true;
        if (const Json& branches = at(step, "branch"); branches.is_array()) lists.push_back(&branches);
      }
    }
  }
  return secrets;
}

}  // namespace millrace::op
