#include "common/kafka/wire/dial.h"

#include <fmt/format.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "common/identity/renewing.h"
#include "common/kafka/login.h"
#include "common/kafka/wire/sasl.h"

namespace millrace::kafka::wire {
namespace {

constexpr std::size_t kMostGreetingBytes = std::size_t{1} << 20U;
constexpr int kMostSaslRounds = 16;
// While a name has more addresses, one that does not answer gets only so long.
constexpr Millis kAddressPatienceMs = 2000;
// A broker closes the connection of a client that logs in again within a second.
constexpr Millis kShortestSessionMs = 1100;
constexpr Millis kLongestSessionMs = 86'400'000;

// The steps, one after another.
class Opening {
 public:
  Opening(const Dialer& dialer, const Address& address, const PollWakeup& cancelled)
      : dialer_(dialer),
        address_(address),
        cancelled_(cancelled),
        deadline_(steady_clock_ms() + dialer.settings.setup_timeout_ms) {}

  Session open() {
    Socket socket = connect();
    if (dialer_.tls) {
      socket.begin_tls(*dialer_.tls, address_.host);
      while (!socket.shake_hands()) await(socket.descriptor(), socket.waits_to_write() ? POLLOUT : POLLIN, deadline_);
    }
    Session session{Channel(std::move(socket), dialer_.settings.client_id)};
    for (const Version version : {kApiVersionsApi.newest, kApiVersionsApi.oldest}) {
      const Reader response = call(session, kApiVersionsApi, version, write_api_versions_request);
      session.versions = read_api_versions_response(response, version);
      if (session.versions.error != kUnsupportedVersion) break;
    }
    if (session.versions.error != kNoError) throw Error(session.versions.error, "ask for the broker's versions");
    return session;
  }

  void log_in(Session& session, const SaslSettings& settings) {
    // The credential comes first, so that the broker does not wait for an identity provider.
    const std::unique_ptr<SaslExchange> exchange = begin_sasl(settings, dialer_.login.get(), address_.host);
    std::optional<std::string> message = exchange->first_message();
    name_mechanism(session, settings.mechanism);
    const Version version = version_of(session, kSaslAuthenticateApi);
    const auto write = [&](Writer& out, Version /*version*/) {
      out.bytes(*message);
      out.tags();
    };
    SaslChallenge challenge;
    for (int round = 0; message; ++round) {
      if (round == kMostSaslRounds) throw Malformed("its SASL exchange does not end");
      challenge = read_sasl_authenticate_response(call(session, kSaslAuthenticateApi, version, write), version);
      if (challenge.error != kNoError) throw ConnectionError("SASL authentication error: " + challenge.message);
      message = exchange->answer(challenge.bytes);
    }
    session.log_in_again_at.reset();
    if (challenge.session_ms <= 0) return;
    // The rest of the session is for the requests that are under way by then.
    const Millis used_ms = std::min(challenge.session_ms, kLongestSessionMs) * 4 / 5;
    session.log_in_again_at = steady_clock_ms() + std::max(used_ms, kShortestSessionMs);
  }

 private:
  Socket connect() {
    addrinfo hints{};
    hints.ai_family = dialer_.settings.address_family;
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    if (const int error = ::getaddrinfo(address_.host.c_str(), std::to_string(address_.port).c_str(), &hints, &found)) {
      throw ConnectionError(fmt::format("its name cannot be resolved: {}", ::gai_strerror(error)));
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
    std::vector<const addrinfo*> peers;
    for (const addrinfo* peer = found; peer != nullptr; peer = peer->ai_next) peers.push_back(peer);
    for (std::size_t tried = 1;; ++tried) {
      const bool last = tried == peers.size();
      try {
        Socket socket(*peers[tried - 1], dialer_.settings);
        await(socket.descriptor(), POLLOUT,
              last ? deadline_ : std::min(deadline_, steady_clock_ms() + kAddressPatienceMs));
        socket.require_connected();
        return socket;
      } catch (const ConnectionError&) {
        if (last) throw;
      }
    }
  }

  void name_mechanism(Session& session, const std::string& mechanism) {
    const SaslHandshake handshake =
        read_sasl_handshake_response(call(session, kSaslHandshakeApi, version_of(session, kSaslHandshakeApi),
                                          [&](Writer& out, Version /*version*/) { out.string(mechanism); }));
    if (handshake.error == kUnsupportedSaslMechanism) {
      throw ConnectionError(
          fmt::format("Unsupported SASL mechanism {}: the listener offers {}", mechanism, handshake.mechanisms));
    }
    if (handshake.error != kNoError) {
      throw ConnectionError(
          fmt::format("SASL {} mechanism handshake failed with error {}", mechanism, handshake.error));
    }
  }

  static Version version_of(const Session& session, const Api& api) {
    const Version version = session.versions.choose(api);
    if (version < 0) throw Error(kTooOld, "log in", why_too_old(api));
    return version;
  }

  // The reader is valid until the next call.
  Reader call(Session& session, const Api& api, Version version, const std::function<void(Writer&, Version)>& write) {
    Channel& channel = session.channel;
    channel.send(api, version, write);
    for (;; await(channel.descriptor(), channel.events(), deadline_)) {
      // Reading comes first: a broker that refuses a certificate says so, and then takes no more.
      if (const auto body = channel.receive(kMostGreetingBytes)) return {*body, version >= api.first_flexible};
      channel.flush();
    }
  }

  void await(int descriptor, short events, Millis deadline) const {
    std::array<pollfd, 2> polled{{{descriptor, events, 0}, {cancelled_.descriptor(), POLLIN, 0}}};
    while (polled[0].revents == 0) {
      const Millis left = deadline - steady_clock_ms();
      if (left <= 0 || polled[1].revents != 0) throw ConnectionError("the connection was not set up in time");
      ::poll(polled.data(), polled.size(), static_cast<int>(left));
    }
  }

  const Dialer& dialer_;
  const Address& address_;
  const PollWakeup& cancelled_;
  Millis deadline_;
};

Dial::Outcome dial(const Dialer& dialer, const Address& address, std::optional<Session> session,
                   const PollWakeup& cancelled) {
  try {
    Opening opening(dialer, address, cancelled);
    if (!session) session = opening.open();
    if (dialer.settings.sasl) opening.log_in(*session, *dialer.settings.sasl);
    return {std::move(session)};
  } catch (const identity::LoginError& error) {
    return {std::nullopt, kTransport, fmt::format("{}{}", kLoginFailure, error.what())};
  } catch (const Error& error) {
    return {std::nullopt, error.code() == kTooOld ? kTooOld : kTransport, error.what()};
  } catch (const std::exception& error) {
    return {std::nullopt, kTransport, error.what()};
  }
}

}  // namespace

Dialer::Dialer(const Config& config) : settings(config), login(Login::shared_by(config)) {
  if (settings.tls) tls.emplace(*settings.tls);
}

Dial::Dial(const Dialer& dialer, Address address, std::optional<Session> session, const PollWakeup& on_done)
    : thread_([this, &dialer, &on_done, address = std::move(address), session = std::move(session)]() mutable {
        outcome_ = dial(dialer, address, std::move(session), cancelled_);
        done_ = true;
        on_done.signal();
      }) {}

Dial::~Dial() {
  cancel();
  thread_.join();
}

}  // namespace millrace::kafka::wire
