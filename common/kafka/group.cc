#include "common/kafka/group.h"

#include <cstdint>
#include <tuple>

#include "common/base/log.h"

namespace millrace::kafka {
namespace {

// A broker that is away cannot be told, and notices by itself.
constexpr Millis kLeaveTimeoutMs = 2000;
constexpr Millis kAbsenceMs = 2000;
constexpr std::int16_t kLeaveGroupApi = 13;

bool is_refusal(rd_kafka_resp_err_t code) {
  return code == RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT || code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ||
         code == RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL || code == RD_KAFKA_RESP_ERR_GROUP_MAX_SIZE_REACHED ||
         code == RD_KAFKA_RESP_ERR__FATAL;
}

// It asks librdkafka's main thread, and so returns only once that has finished what it was doing.
bool has_member_id(rd_kafka_t* handle) {
  char* const id = rd_kafka_memberid(handle);
  const bool has_one = id != nullptr && *id != '\0';
  if (id != nullptr) rd_kafka_mem_free(handle, id);
  return has_one;
}

// Also called for a request that has failed.
rd_kafka_resp_err_t note_answer(rd_kafka_t*, int, const char*, std::int32_t, std::int16_t api_key, std::int16_t,
                                std::int32_t, std::size_t, std::int64_t, rd_kafka_resp_err_t, void* leave_answered) {
  if (api_key == kLeaveGroupApi) *static_cast<std::atomic<bool>*>(leave_answered) = true;
  return RD_KAFKA_RESP_ERR_NO_ERROR;
}

rd_kafka_resp_err_t intercept(rd_kafka_t* handle, const rd_kafka_conf_t*, void* leave_answered, char*, std::size_t) {
  return rd_kafka_interceptor_add_on_response_received(handle, "group", note_answer, leave_answered);
}

void serve_event(rd_kafka_t* handle, int timeout_ms) {
  if (rd_kafka_message_t* event = rd_kafka_consumer_poll(handle, timeout_ms)) rd_kafka_message_destroy(event);
}

}  // namespace

GroupMembership::GroupMembership(const Config& config, const std::string& topic, Wakeup& wakeup)
    : topic_(topic), client_(RD_KAFKA_CONSUMER, config, [this](rd_kafka_conf_t* conf) {
        rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
        rd_kafka_conf_interceptor_add_on_new(conf, "group", intercept, &leave_answered_);
      }) {
  check(rd_kafka_poll_set_consumer(client_.handle()), "join the group");
  events_.emplace(rd_kafka_queue_get_consumer(client_.handle()), wakeup);
  join();
}

void GroupMembership::join() {
  rejoin_at_.reset();
  check(rd_kafka_subscribe(client_.handle(), to_partition_list({{{topic_, RD_KAFKA_PARTITION_UA}, 0}}).get()),
        "join the group");
}

void GroupMembership::step_down() {
  check(rd_kafka_unsubscribe(client_.handle()), "leave the group");
  rejoin_at_ = steady_clock_ms() + kAbsenceMs;
}

GroupMembership::~GroupMembership() {
  leave();
  end_callbacks();
}

// Unsubscribing waits for a rebalance to end, and then leaves. A close would not do. In a rebalance it tells the broker
// nothing, and can crash librdkafka before 2.14.2; and once begun, it makes the client's end wait for the broker too.
void GroupMembership::leave() {
  rd_kafka_t* const handle = client_.handle();
  const Millis deadline = steady_clock_ms() + kLeaveTimeoutMs;
  leave_answered_ = false;
  const bool was_member = has_member_id(handle);
  if (rd_kafka_unsubscribe(handle) != RD_KAFKA_RESP_ERR_NO_ERROR || (!was_member && !has_member_id(handle))) return;
  while (!leave_answered_ && steady_clock_ms() < deadline) serve_event(handle, 1);
}

// A client that ends with an assignment in its queue drops it, and then waits for ever for `on_rebalance` to accept it.
// So librdkafka is told to accept those to come by itself, and those that it has queued by then are served. It promises
// nothing of changes to a running client, but it reads this setting at each rebalance, and a test checks that.
void GroupMembership::end_callbacks() {
  rd_kafka_t* const handle = client_.handle();
  rd_kafka_conf_set_events(const_cast<rd_kafka_conf_t*>(rd_kafka_conf(handle)), 0);  // NOLINT(*-const-cast)
  std::ignore = has_member_id(handle);
  while (events_->has_more()) serve_event(handle, 0);
}

void GroupMembership::poll() {
  if (rejoin_at_ && steady_clock_ms() >= *rejoin_at_) join();
  while (rd_kafka_message_t* event = rd_kafka_consumer_poll(client_.handle(), 0)) {
    const Message owner(event);
    if (is_refusal(event->err)) throw Error(event->err, "join the group", rd_kafka_message_errstr(event));
    if (event->err != RD_KAFKA_RESP_ERR_NO_ERROR) log::debug("group: {}", rd_kafka_message_errstr(event));
  }
}

void GroupMembership::on_rebalance(rd_kafka_t* handle, rd_kafka_resp_err_t event,
                                   rd_kafka_topic_partition_list_t* partitions, void* client) {
  const bool given = event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
  auto* member = static_cast<Member*>(static_cast<Client*>(client));
  member->joined = member->joined || given;
  if (partitions->cnt > 0) {
    member->leads = given;
    partitions->elems->offset = RD_KAFKA_OFFSET_END;
  }
  const ErrorHandle ignored(given ? rd_kafka_incremental_assign(handle, partitions)
                                  : rd_kafka_incremental_unassign(handle, partitions));
  if (given) rd_kafka_pause_partitions(handle, partitions);
}

}  // namespace millrace::kafka
