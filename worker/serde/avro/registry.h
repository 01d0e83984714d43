#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "common/base/guarded.h"
#include "worker/serde/avro/registry_client.h"

namespace millrace::serde::avro {

// The schema that a topic's keys or values are written in.
struct Subject {
  std::string name;
  std::string json;                      // From the manifest. Empty for the subject's latest version.
  std::shared_ptr<const Schema> schema;  // Of `json`.
  bool may_register = false;             // Whether the topic is the app's to write.
};

// A schema registry, and what has been learnt from it. Threads may share it. It is asked nothing until a record needs
// it. Both calls throw RegistryProblem.
class Registry {
 public:
  // Beyond either, the schemas that were used longest ago are forgotten.
  static constexpr std::size_t kMaxCachedSchemas = 1000;
  static constexpr std::size_t kMaxCachedBytes = std::size_t{4} << 20U;  // Of their text.

  explicit Registry(const RegistryAccess& access);

  // Valid until this thread's next call. Throws expr::ValueError if no usable Avro schema has that id.
  const Schema& schema(std::int32_t id);

  // The first answer holds, and stays valid, for as long as the registry lives.
  const RegisteredSchema& resolve(const Subject& subject);

 private:
  struct Entry {
    std::shared_ptr<const Schema> schema;
    std::string fault;      // Why there is none.
    Millis expires_at = 0;  // On the steady clock; 0 for never.
    std::uint64_t used_at = 0;
  };
  struct Cache {
    std::map<std::int32_t, Entry> entries;
    std::size_t bytes = 0;
    std::uint64_t uses = 0;
  };

  Entry entry(std::int32_t id);
  Entry fetch(std::int32_t id);
  RegisteredSchema fetch(const Subject& subject);

  const std::uint64_t serial_;  // Tells this one's schemas from another's in a thread's own cache.
  RegistryClient client_;
  Guarded<Cache> cache_;
  Guarded<std::map<std::pair<std::string, std::string>, RegisteredSchema>> subjects_;  // By name and JSON.
};

}  // namespace millrace::serde::avro
