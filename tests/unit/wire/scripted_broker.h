#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "common/kafka/wire/batch_builder.h"
#include "common/kafka/wire/batch_format.h"
#include "common/kafka/wire/batch_reader.h"
#include "common/kafka/wire/fetch_messages.h"
#include "common/kafka/wire/greeting.h"
#include "common/kafka/wire/metadata.h"
#include "common/kafka/wire/socket.h"

namespace millrace::kafka::wire {

struct BatchShape {
  std::int64_t offset = 0;
  std::vector<std::string> values;
  Codec codec = Codec::kNone;
  std::int32_t epoch = 0;
  std::int64_t producer = -1;   // Otherwise it is in a transaction.
  std::optional<bool> commits;  // Makes it a marker.
};

template <typename Int>
void overwrite(std::string& bytes, std::size_t at, Int number) {
  std::string field;
  append_big_endian(field, number);
  bytes.replace(at, field.size(), field);
}

inline void sign(std::string& batch) { overwrite(batch, batch_format::kCrcAt, batch_format::checksum(batch)); }

inline std::string make_batch(const BatchShape& shape) {
  BatchBuilder builder;
  const std::string marker_key{0, 0, 0, static_cast<char>(shape.commits.value_or(false))};
  if (shape.commits) std::ignore = builder.append(marker_key, "", 0, {}, SIZE_MAX);
  for (const std::string& value : shape.values) std::ignore = builder.append("k", value, 0, {}, SIZE_MAX);
  Compressor compressor(shape.codec);
  ByteBuffer scratch;
  ByteBuffer built = builder.finish(compressor, scratch);
  stamp_batch(built.span(), {shape.producer, 0}, 0, shape.producer >= 0);
  std::string batch(built.view());
  overwrite(batch, batch_format::kBaseOffsetAt, shape.offset);
  overwrite(batch, batch_format::kLeaderEpochAt, shape.epoch);
  if (shape.commits) batch[batch_format::kAttributesAt + 1] |= batch_format::kControlBit;
  sign(batch);
  return batch;
}

// Brokers on loopback for readers of the topic "t". They hold a fetch that may wait until it has records, however long
// that takes, so a reader that depends on a time-out hangs.
class ScriptedCluster {
 public:
  struct Log {
    std::vector<std::string> batches;
    std::int64_t end = 0;
    NodeId leader = 0;
    std::int32_t epoch = 0;
    std::int64_t last_epoch_end = -1;
    NodeId preferred_replica = -1;  // For a reader with a rack.
  };
  struct State {
    std::vector<Log> logs;
    Version newest_fetch = kFetchApi.newest;
    ErrorCode topic_error = kNoError;
    std::optional<NodeId> silent;   // It answers nothing, and is not listed.
    std::optional<NodeId> failing;  // It answers fetches with an error.
    int polls_held = 0;
    std::map<NodeId, std::size_t> served_bytes;
  };

  ScriptedCluster(int brokers, std::size_t partitions) : state_{std::vector<Log>(partitions)} {
    for (NodeId node = 0; node < brokers; ++node) {
      const int listener = listeners_.emplace_back(::socket(AF_INET, SOCK_STREAM, 0)).number();
      sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
      socklen_t size = sizeof address;
      auto* any = reinterpret_cast<sockaddr*>(&address);
      if (::bind(listener, any, size) != 0 || ::listen(listener, 64) != 0) throw std::runtime_error("cannot listen");
      ::getsockname(listener, any, &size);
      ports_.push_back(ntohs(address.sin_port));
      acceptors_.emplace_back([this, node, listener] { accept(node, listener); });
    }
  }

  ~ScriptedCluster() {
    for (const Descriptor& listener : listeners_) ::shutdown(listener.number(), SHUT_RDWR);
    acceptors_.clear();
    change([this](State&) { stopping_ = true; });
    for (const Descriptor& client : clients_) ::shutdown(client.number(), SHUT_RDWR);
    servers_.clear();
  }
  ScriptedCluster(const ScriptedCluster&) = delete;
  ScriptedCluster& operator=(const ScriptedCluster&) = delete;

  [[nodiscard]] std::string bootstrap() const { return "127.0.0.1:" + std::to_string(ports_.front()); }

  void change(const std::function<void(State&)>& edit) {
    const std::scoped_lock lock(mutex_);
    edit(state_);
    changed_.notify_all();
  }

  [[nodiscard]] bool await(const std::function<bool(const State&)>& holds) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, std::chrono::seconds(30), [&] { return holds(state_); });
  }

  void append(std::size_t partition, std::vector<std::string> values, Codec codec = Codec::kNone) {
    change([&](State& state) {
      Log& log = state.logs[partition];
      log.batches.push_back(make_batch({log.end, values, codec, log.epoch}));
      log.end += std::ssize(values);
    });
  }

 private:
  struct Asked {
    std::size_t index = 0;
    FetchPosition position;
  };

  void accept(NodeId node, int listener) {
    for (int client = 0; (client = ::accept(listener, nullptr, nullptr)) >= 0;) {
      const std::scoped_lock lock(mutex_);
      clients_.emplace_back(client);
      servers_.emplace_back([this, node, client] { serve(node, client); });
    }
  }

  static bool receive(int client, std::string& into, std::size_t size) {
    into.resize(size);
    return ::recv(client, into.data(), size, MSG_WAITALL) == std::ssize(into);
  }

  void serve(NodeId node, int client) {
    for (std::string request; receive(client, request, 4) && receive(client, request, read_big_endian<int>(request));) {
      Reader header(request, false);
      const std::int16_t key = header.int16();
      header.int16();  // Each request has only the one version that is offered.
      std::string response(4, '\0');
      append_big_endian(response, header.int32());
      header.string();
      Reader in(header.rest(), true);
      in.tags();
      Writer out(response, true);
      if (key != kApiVersionsApi.key) out.tags();
      {
        std::unique_lock lock(mutex_);
        if (key == kApiVersionsApi.key) list_versions(out);
        if (key == kMetadataApi.key) describe(out);
        if (key == kEpochEndApi.key) tell_epoch_end(in, out);
        if (key == kFetchApi.key) fetch(node, in, out, lock);
        changed_.notify_all();
        changed_.wait(lock, [&] { return stopping_ || state_.silent != node; });
      }
      out.tags();
      overwrite(response, 0, static_cast<std::int32_t>(response.size() - 4));
      ::send(client, response.data(), response.size(), MSG_NOSIGNAL);
    }
  }

  void list_versions(Writer& out) const {
    out.int16(kNoError);
    out.array(3);
    for (const Api& api : {kMetadataApi, kEpochEndApi, kFetchApi}) {
      out.int16(api.key);
      out.int16(0);
      out.int16(api.key == kFetchApi.key ? state_.newest_fetch : api.newest);
      out.tags();
    }
    out.int32(0);
  }

  void describe(Writer& out) const {
    out.int32(0);
    out.array(ports_.size() - (state_.silent ? 1 : 0));
    for (NodeId node = 0; node < std::ssize(ports_); ++node) {
      if (state_.silent == node) continue;
      out.int32(node);
      out.string("127.0.0.1");
      out.int32(ports_[static_cast<std::size_t>(node)]);
      out.string(std::nullopt);
      out.tags();
    }
    out.string("cluster");
    out.int32(0);
    out.array(1);
    out.int16(static_cast<std::int16_t>(state_.topic_error));
    out.string("t");
    out.uuid({1});
    out.boolean(false);
    out.array(state_.logs.size());
    for (std::int32_t index = 0; const Log& log : state_.logs) {
      out.int16(kNoError);
      for (const std::int32_t field : {index++, log.leader, log.epoch}) out.int32(field);
      for (int lists = 0; lists < 3; ++lists) out.array(0);
      out.tags();
    }
    out.int32(0);
    out.tags();
  }

  void tell_epoch_end(Reader& in, Writer& out) const {
    in.int32();
    in.array();
    in.string();
    in.array();
    const std::int32_t index = in.int32();
    in.int32();
    out.int32(0);
    out.array(1);
    out.string("t");
    out.array(1);
    out.int16(kNoError);
    out.int32(index);
    out.int32(in.int32());
    out.int64(state_.logs.at(static_cast<std::size_t>(index)).last_epoch_end);
    out.tags();
    out.tags();
  }

  static std::vector<Asked> read_partitions(Reader& in) {
    std::vector<Asked> all;
    for (std::size_t topics = in.array(); topics > 0; --topics) {
      in.string();
      for (std::size_t left = in.array(); left > 0; --left) {
        Asked& asked = all.emplace_back(Asked{static_cast<std::size_t>(in.int32())});
        asked.position.leader_epoch = in.int32();
        asked.position.offset = in.int64();
        in.raw(12);
        asked.position.max_bytes = in.int32();
        in.tags();
      }
      in.tags();
    }
    return all;
  }

  [[nodiscard]] ErrorCode error_for(NodeId node, const Asked& asked) const {
    const Log& log = state_.logs.at(asked.index);
    if (asked.position.leader_epoch < log.epoch) return kFencedLeaderEpoch;
    if (state_.failing == node || (log.leader != node && log.preferred_replica != node)) return kNotLeaderOrFollower;
    return asked.position.offset > log.end ? kBrokerOffsetOutOfRange : kNoError;
  }

  // As a broker does, it cuts the log off at the limit, except in the first batch of the response.
  static std::string read_log(const Log& log, std::int64_t offset, std::size_t limit, bool is_first) {
    std::string bytes;
    for (std::string_view batch : log.batches) {
      const Batch header = *take_batch(batch);
      if (header.last_offset < offset) continue;
      if (bytes.empty() && is_first) limit = std::max(limit, header.bytes.size());
      bytes += header.bytes;
      if (bytes.size() >= limit) break;
    }
    return bytes.substr(0, limit);
  }

  void fetch(NodeId node, Reader& in, Writer& out, std::unique_lock<std::mutex>& lock) {
    in.int32();
    const bool may_wait = in.int32() > 0;
    in.int32();
    const auto most_bytes = static_cast<std::size_t>(in.int32());
    in.raw(9);
    const std::vector<Asked> partitions = read_partitions(in);
    in.array();  // It has no sessions, so nothing is forgotten.
    const bool has_rack = !in.string().empty();
    const auto has_news = [&](const Asked& asked) {
      return error_for(node, asked) != kNoError || asked.position.offset < state_.logs[asked.index].end;
    };
    if (may_wait) {
      ++state_.polls_held;
      changed_.notify_all();
      changed_.wait(lock, [&] { return stopping_ || std::ranges::any_of(partitions, has_news); });
      --state_.polls_held;
    }
    out.raw(std::string(10, '\0'));  // No throttle, error or session.
    out.array(1);
    out.string("t");
    out.array(partitions.size());
    std::size_t bytes = 0;
    for (const Asked& asked : partitions) {
      const Log& log = state_.logs[asked.index];
      const ErrorCode error = error_for(node, asked);
      const NodeId replica = has_rack && node == log.leader ? log.preferred_replica : -1;
      const std::size_t limit =
          std::min<std::size_t>(asked.position.max_bytes, most_bytes - std::min(most_bytes, bytes));
      const std::string batches =
          error != kNoError || replica >= 0 ? "" : read_log(log, asked.position.offset, limit, bytes == 0);
      bytes += batches.size();
      out.int32(static_cast<std::int32_t>(asked.index));
      out.int16(static_cast<std::int16_t>(error));
      for (const std::int64_t offset : {log.end, log.end, std::int64_t{0}}) out.int64(offset);
      out.array(0);
      out.int32(replica);
      out.bytes(batches);
      out.tags();
    }
    out.tags();
    state_.served_bytes[node] += bytes;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  State state_;
  bool stopping_ = false;
  std::vector<int> ports_;
  std::list<Descriptor> listeners_;
  std::list<Descriptor> clients_;
  std::list<std::jthread> acceptors_;
  std::list<std::jthread> servers_;
};

}  // namespace millrace::kafka::wire
