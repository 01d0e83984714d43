#pragma once

#include <map>
#include <set>
#include <string>

#include "operator/model/json.h"

namespace millrace::op {

// What an app's params and `call` steps read of one Secret.
struct SecretUse {
  std::set<std::string> keys;  // Of params.
  bool by_call = false;
};

// By the Secret's name. The manifest may be invalid, and so may the names.
std::map<std::string, SecretUse> topology_secrets(const Json& spec);

}  // namespace millrace::op
