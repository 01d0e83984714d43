#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <utility>

namespace millrace::serde {

// The schema registry cannot give what is needed, for now. It is no fault of the record, so `onError` must not take it.
class RegistryError : public std::runtime_error {
 public:
  RegistryError(std::string reason, const std::string& message)
      : std::runtime_error(message), reason(std::move(reason)) {}

  // RegistryUnreachable, AuthenticationFailed, NotAuthorized, TlsFailed, SchemaMissing or SchemaRejected.
  std::string reason;
  // Set by Registry, and valid while that lives. It repeats the request, and throws as long as the error lasts.
  std::function<void()> ask_again;
};

}  // namespace millrace::serde
