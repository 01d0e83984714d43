#include "common/kafka/wire/channel.h"

#include <poll.h>

#include <algorithm>
#include <span>
#include <utility>

#include "common/kafka/wire/greeting.h"

namespace millrace::kafka::wire {
namespace {

constexpr std::size_t kSizeBytes = sizeof(std::int32_t);
// Most responses come whole in one read of this size.
constexpr std::size_t kReadBytes = std::size_t{16} << 10U;

}  // namespace

void Channel::send(const Api& api, Version version, const std::function<void(Writer&, Version)>& write) {
  const bool flexible = version >= api.first_flexible;
  const auto correlation_id = static_cast<std::int32_t>(++requests_ & 0x7FFFFFFFU);
  auto request = std::make_unique<Outgoing>();
  Writer header(request->own, false);
  header.int32(0);  // The size.
  header.int16(api.key);
  header.int16(version);
  header.int32(correlation_id);
  header.string(client_id_);
  Writer body(request->own, flexible, &request->shared);
  body.tags();
  write(body, version);

  const std::string_view own = request->own;
  std::size_t size = own.size() - kSizeBytes;
  std::size_t from = 0;
  for (const SharedBytes& shared : request->shared) {
    request->pieces.insert(request->pieces.end(), {own.substr(from, shared.at - from), shared.bytes});
    size += shared.bytes.size();
    from = shared.at;
  }
  request->pieces.push_back(own.substr(from));
  std::erase(request->pieces, std::string_view());
  std::string prefix;
  append_big_endian(prefix, static_cast<std::int32_t>(size));
  std::ranges::copy(prefix, request->own.begin());

  outgoing_.push_back(std::move(request));
  // A client must be able to read the answer to a version of ApiVersions that the broker does not know.
  awaited_.push_back({correlation_id, flexible && api.key != kApiVersionsApi.key});
}

bool Channel::flush() {
  bool took_any = false;
  while (!outgoing_.empty()) {
    Outgoing& request = *outgoing_.front();
    std::size_t bytes = socket_.write(std::span(request.pieces).subspan(request.written));
    if (bytes == 0) break;
    took_any = true;
    while (bytes > 0) {
      std::string_view& piece = request.pieces[request.written];
      const std::size_t taken = std::min(bytes, piece.size());
      piece.remove_prefix(taken);
      bytes -= taken;
      if (piece.empty()) ++request.written;
    }
    if (request.written == request.pieces.size()) outgoing_.pop_front();
  }
  return took_any;
}

std::optional<std::string_view> Channel::receive(std::size_t most_bytes) {
  drop_handed_out();
  for (;;) {
    std::size_t wanted = kReadBytes;
    if (incoming_.size() >= kSizeBytes) {
      const std::size_t size = read_big_endian<std::uint32_t>(incoming_.view());
      if (size > most_bytes) throw Malformed("it is too large; the listener may need TLS, or may not be Kafka's");
      wanted = kSizeBytes + size;
      if (incoming_.size() >= wanted) {
        handed_out_ = wanted;
        return body_of(incoming_.view().substr(kSizeBytes, size));
      }
    }
    incoming_.reserve(wanted);
    const std::size_t bytes = socket_.read({incoming_.data() + incoming_.size(), wanted - incoming_.size()});
    if (bytes == 0) return std::nullopt;
    incoming_.extend(bytes);
    received_bytes_ += bytes;
  }
}

// An idle connection must not keep the memory of its largest response.
void Channel::drop_handed_out() {
  const std::string_view rest = incoming_.view().substr(handed_out_);
  if (std::exchange(handed_out_, 0) == 0) return;
  if (rest.empty() && incoming_.capacity() <= kReadBytes) return incoming_.clear();
  ByteBuffer kept;
  kept.append(rest);
  incoming_ = std::move(kept);
}

std::string_view Channel::body_of(std::string_view response) {
  if (awaited_.empty()) throw Malformed("nothing asked for it");
  const Awaited awaited = awaited_.front();
  awaited_.pop_front();
  Reader header(response, awaited.tagged_header);
  if (header.int32() != awaited.correlation_id) throw Malformed("it answers another request");
  header.tags();
  return header.rest();
}

short Channel::events() const { return !outgoing_.empty() || socket_.waits_to_write() ? POLLIN | POLLOUT : POLLIN; }

}  // namespace millrace::kafka::wire
