#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/kafka/wire/byte_buffer.h"
#include "common/kafka/wire/protocol.h"
#include "common/kafka/wire/socket.h"

namespace millrace::kafka::wire {

// Frames requests and responses on a socket, and never blocks. Its calls throw ConnectionError or Malformed, and it is
// then of no more use.
class Channel {
 public:
  Channel(Socket socket, std::string client_id) : socket_(std::move(socket)), client_id_(std::move(client_id)) {}

  // Queues a request.
  void send(const Api& api, Version version, const std::function<void(Writer&, Version)>& write);

  // Writes what the socket takes. Returns whether it took any.
  bool flush();

  // The body of the next response, once all of it has come. It is valid until the next call. Call this until it gives
  // none, since more may have been read than `poll` knows of.
  std::optional<std::string_view> receive(std::size_t most_bytes);

  [[nodiscard]] std::uint64_t received_bytes() const { return received_bytes_; }
  [[nodiscard]] int descriptor() const { return socket_.descriptor(); }
  // For `poll`.
  [[nodiscard]] short events() const;

 private:
  struct Outgoing {
    std::string own;
    std::vector<SharedBytes> shared;
    std::vector<std::string_view> pieces;
    std::size_t written = 0;  // Whole pieces.
  };
  struct Awaited {
    std::int32_t correlation_id = 0;
    bool tagged_header = false;
  };

  void drop_handed_out();
  std::string_view body_of(std::string_view response);

  Socket socket_;
  std::string client_id_;
  std::uint32_t requests_ = 0;
  std::deque<std::unique_ptr<Outgoing>> outgoing_;
  std::deque<Awaited> awaited_;
  ByteBuffer incoming_;
  std::size_t handed_out_ = 0;  // At the front of `incoming_`.
  std::uint64_t received_bytes_ = 0;
};

}  // namespace millrace::kafka::wire
