#include "common/kafka/wire/clients.h"

#include <memory>

#include "common/kafka/wire/sink.h"
#include "common/kafka/wire/source.h"

namespace millrace::kafka::wire {
namespace {

class BuiltInClients final : public Clients {
 public:
  std::unique_ptr<Source> make_source(const Config& config) override { return wire::make_source(config); }

  std::unique_ptr<Sink> make_sink(const Config& config, Millis timeout_ms) override {
    return wire::make_sink(config, timeout_ms);
  }

  [[nodiscard]] bool paces_fetches() const override { return true; }
};

}  // namespace

Clients& built_in_clients() {
  static BuiltInClients only;
  return only;
}

}  // namespace millrace::kafka::wire
