#pragma once

#include <string_view>

#include "worker/value/value.h"

namespace millrace::serde {

// Of a resolved object in a schema or a registry's answer. Null if it is absent, or if that is no object.
inline expr::Value attribute(const expr::Value& object, std::string_view name) {
  const expr::Value* found = object.is(expr::Kind::kMap) ? object.find(expr::Value::borrowed_string(name)) : nullptr;
  return found == nullptr ? expr::Value() : found->resolved();
}

}  // namespace millrace::serde
