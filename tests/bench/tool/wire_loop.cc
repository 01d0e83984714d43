#include "tests/bench/tool/wire_loop.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "common/base/bytes.h"
#include "common/kafka/wire/batch_builder.h"
#include "common/kafka/wire/batch_reader.h"
#include "common/kafka/wire/produce_errors.h"
#include "common/kafka/wire/produce_messages.h"
#include "common/kafka/wire/protocol.h"

namespace millrace::bench {
namespace {

namespace wire = kafka::wire;

constexpr wire::Api kFetchApi{"Fetch", 1, 4, 4, 12};
constexpr std::int32_t kFetchBytes = 1 << 20;  // For each partition.
constexpr std::int32_t kFetchWaitMs = 50;
constexpr std::size_t kBatchBytes = 512 << 10;
constexpr int kMostAttempts = 500;

// Blocks, with one request at a time. Waiting costs no CPU time, and that is all that the loop is measured by.
class Connection {
 public:
  explicit Connection(const std::string& address) : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
    const std::size_t colon = address.find(':');
    sockaddr_in broker{};
    broker.sin_family = AF_INET;
    broker.sin_port = htons(static_cast<std::uint16_t>(std::stoi(address.substr(colon + 1))));
    if (inet_pton(AF_INET, address.substr(0, colon).c_str(), &broker.sin_addr) != 1) {
      throw std::invalid_argument(address + " is no IPv4 address");
    }
    const int on = 1;
    check(setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0);
    check(connect(socket_, reinterpret_cast<const sockaddr*>(&broker), sizeof broker) == 0);
  }
  ~Connection() { close(socket_); }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // In the API's newest version. The result reads from `response`.
  template <typename WriteBody>
  wire::Reader call(const wire::Api& api, wire::ByteBuffer& response, const WriteBody& write_body) {
    const bool flexible = api.newest >= api.first_flexible;
    request_.clear();
    wire::Writer header(request_, false);
    header.int32(0);  // The size, once it is known.
    header.int16(api.key);
    header.int16(api.newest);
    header.int32(0);  // The correlation id.
    header.string("wire-loop");
    wire::Writer body(request_, flexible);
    body.tags();
    write_body(body);
    const std::uint32_t size = htonl(static_cast<std::uint32_t>(request_.size() - sizeof size));
    request_.replace(0, sizeof size, reinterpret_cast<const char*>(&size), sizeof size);
    check(send(socket_, request_.data(), request_.size(), MSG_NOSIGNAL) == std::ssize(request_));

    receive(response, sizeof size);
    receive(response, read_big_endian<std::uint32_t>(response.view()));
    wire::Reader in(response.view(), flexible);
    in.int32();
    in.tags();
    return in;
  }

 private:
  static void check(bool worked) {
    if (!worked) throw std::system_error(errno, std::generic_category(), "the connection to the broker failed");
  }

  void receive(wire::ByteBuffer& into, std::size_t bytes) const {
    into.clear();
    check(recv(socket_, into.room(bytes), bytes, MSG_WAITALL) == static_cast<ssize_t>(bytes));
    into.extend(bytes);
  }

  int socket_;
  std::string request_;
};

class WireLoop {
 public:
  WireLoop(Topic input, std::string output, const std::string& group)
      : input_(std::move(input)),
        output_(std::move(output)),
        group_(group),
        connection_(input_.bootstrap),
        sender_{.transactional_id = group, .protocol = wire::TransactionProtocol::kSecond},
        partitions_(static_cast<std::size_t>(input_.partitions)) {
    // A new broker makes its coordinators' topics when it is first asked for them.
    ask(wire::FindCoordinator{wire::CoordinatorKind::kGroup, group});
    ask(wire::FindCoordinator{wire::CoordinatorKind::kTransaction, group});
    sender_.producer = ask(wire::InitProducerId{kTimeoutMs}).producer;
  }

  void fetch_and_copy() {
    wire::Reader in = connection_.call(kFetchApi, fetched_, [this](wire::Writer& out) { write_fetch(out); });
    in.int32();  // The throttle time.
    for (std::size_t topics = in.array(); topics > 0; --topics) {
      in.string();
      for (std::size_t partitions = in.array(); partitions > 0; --partitions) {
        const int index = in.int32();
        if (const kafka::ErrorCode error = in.int16(); error != wire::kNoError) throw kafka::Error(error, "fetch");
        in.int64();  // The high watermark.
        in.int64();  // The last stable offset.
        if (in.array() > 0) throw std::runtime_error("the input has aborted transactions");
        copy(index, in.bytes());
      }
    }
  }

  void commit() {
    if (!std::exchange(has_copied_, false)) return;
    kafka::CommittedOffsets offsets;
    for (int index = 0; index < input_.partitions; ++index) {
      produce(index);
      offsets[{input_.name, index}] = {partition(index).next_offset};
      partition(index).sequence = 0;  // Each transaction has an epoch of its own.
    }
    ask(wire::TxnOffsetCommit{group_, std::move(offsets)});
    sender_.producer = ask(wire::EndTxn{}).producer;
  }

 private:
  struct Progress {
    std::int64_t next_offset = 0;
    std::int32_t sequence = 0;
    wire::BatchBuilder builder;
  };

  Progress& partition(int index) { return partitions_.at(static_cast<std::size_t>(index)); }

  void write_fetch(wire::Writer& out) {
    out.int32(-1);  // No replica.
    out.int32(kFetchWaitMs);
    out.int32(1);
    out.int32(kFetchBytes * input_.partitions);
    out.int8(1);  // read_committed.
    out.array(1);
    out.string(input_.name);
    out.array(partitions_.size());
    for (int index = 0; index < input_.partitions; ++index) {
      out.int32(index);
      out.int64(partition(index).next_offset);
      out.int32(kFetchBytes);
    }
  }

  void copy(int index, std::string_view batches) {
    Progress& progress = partition(index);
    while (const std::optional<wire::Batch> batch = wire::take_batch(batches)) {
      wire::check_crc(*batch);
      const bool is_compressed = batch->codec != wire::Codec::kNone;
      expanded_.clear();
      if (is_compressed) wire::expand_body(*batch, decompressor_, expanded_);
      records_.clear();
      wire::read_records(*batch, is_compressed ? expanded_.view() : batch->body, progress.next_offset, records_);
      for (const kafka::Record& record : records_) {
        while (!progress.builder.append(record.key, record.value, record.timestamp, {}, kBatchBytes)) {
          if (progress.builder.count() == 0) throw std::runtime_error("a record is larger than a batch");
          produce(index);
        }
      }
      progress.next_offset = batch->last_offset + 1;
      has_copied_ = true;
    }
  }

  void produce(int index) {
    Progress& progress = partition(index);
    const std::int32_t count = progress.builder.count();
    if (count == 0) return;
    auto batch = std::make_shared<wire::ByteBuffer>(progress.builder.finish(compressor_, scratch_));
    wire::stamp_batch(batch->span(), sender_.producer, progress.sequence, true);
    progress.sequence = wire::sequence_after(progress.sequence, count);
    ask(wire::Produce{{{{output_, index}, std::move(batch)}}, kTimeoutMs});
  }

  // Asks again while a coordinator is loading, or the last transaction is still ending.
  wire::Answer ask(const wire::Message& message) {
    const wire::Api api = wire::api_of(message, sender_.protocol);
    const auto write = [&](wire::Writer& out) { wire::write_request(out, api.newest, sender_, message); };
    for (int attempt = 1;; ++attempt) {
      wire::Answer answer = wire::read_answer(connection_.call(api, answered_, write), api.newest, message);
      kafka::ErrorCode error = answer.error;
      for (const wire::PartitionAnswer& part : answer.partitions) {
        if (part.error != wire::kNoError) error = part.error;
      }
      if (error == wire::kNoError) return answer;
      if (wire::remedy_for(error) == wire::Remedy::kNone || attempt == kMostAttempts) {
        throw kafka::Error(error, api.name);
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(wire::retry_delay_ms(attempt)));
    }
  }

  Topic input_;
  std::string output_;
  std::string group_;
  Connection connection_;
  wire::Sender sender_;
  std::vector<Progress> partitions_;
  bool has_copied_ = false;  // Since the last commit.
  wire::Decompressor decompressor_;
  wire::Compressor compressor_{wire::Codec::kLz4};
  wire::ByteBuffer fetched_;
  wire::ByteBuffer answered_;
  wire::ByteBuffer expanded_;
  wire::ByteBuffer scratch_;
  std::vector<kafka::Record> records_;
};

}  // namespace

void run_wire_loop(const Topic& input, const std::string& output, const std::string& group, Millis commit_ms) {
  WireLoop loop(input, output, group);
  for (;;) {
    for (const Millis due = steady_clock_ms() + commit_ms; steady_clock_ms() < due;) loop.fetch_and_copy();
    loop.commit();
  }
}

}  // namespace millrace::bench
