#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "common/base/bytes.h"
#include "worker/serde/registry/registry.h"

namespace millrace::serde {

// The start of a key or value in Confluent's wire format: a zero, and the schema's id in four bytes. A format keeps one
// of these, and reads and writes only what follows. Threads may share it. Both directions throw RegistryError.
class WireHeader {
 public:
  // `format` is for messages, and must outlive this.
  WireHeader(std::string_view format, std::shared_ptr<Registry> registry, Subject subject)
      : format_(format), registry_(std::move(registry)), subject_(std::move(subject)) {}

  // Takes the header off `bytes`, and gives the schema that it names, as Registry::schema does.
  const ParsedSchema& read(std::string_view& bytes) const {
    if (bytes.size() < kBytes || bytes.front() != '\0') refuse();
    const auto id = read_big_endian<std::int32_t>(bytes.substr(1));
    bytes.remove_prefix(kBytes);
    return registry_->schema(*subject_.type, id);
  }

  // Appends the header for the subject's schema, and gives that schema.
  const ParsedSchema& write(std::string& out) const {
    const RegisteredSchema* registered = registered_;
    if (registered == nullptr) registered_ = registered = &registry_->resolve(subject_);
    out += '\0';
    append_big_endian(out, registered->id);
    return *registered->schema;
  }

 private:
  static constexpr std::size_t kBytes = 5;

  [[noreturn]] void refuse() const {
    throw expr::ValueError("it does not start with a zero and a schema id, as the format `" + std::string(format_) +
                           "` needs; check which format the topic has");
  }

  std::string_view format_;
  std::shared_ptr<Registry> registry_;
  Subject subject_;
  mutable std::atomic<const RegisteredSchema*> registered_ = nullptr;
};

}  // namespace millrace::serde
