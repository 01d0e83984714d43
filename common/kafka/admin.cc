#include "common/kafka/admin.h"

#include <fmt/format.h>

#include <memory>
#include <span>

#include "common/kafka/broker_monitor.h"

namespace millrace::kafka {
namespace {

// librdkafka returns arrays through a pointer and a count.
template <typename Getter, typename Source>
auto items(Getter getter, Source* source) {
  std::size_t count = 0;
  auto* first = getter(source, &count);
  return std::span(first, count);
}

std::span<const rd_kafka_topic_partition_t> items(const rd_kafka_topic_partition_list_t* list) {
  return {list->elems, static_cast<std::size_t>(list->cnt)};
}

// Objects to pass as an array of pointers.
template <typename T, auto Destroy>
class Arguments {
 public:
  T* add(T* object) {
    owned_.emplace_back(object);
    return pointers_.emplace_back(object);
  }
  T** data() { return pointers_.data(); }

 private:
  std::vector<Owned<T, Destroy>> owned_;
  std::vector<T*> pointers_;
};

PartitionList list_with_offset(const std::set<Partition>& partitions, std::int64_t offset) {
  Offsets offsets;
  for (const Partition& partition : partitions) offsets[partition] = offset;
  return to_partition_list(offsets);
}

void check(const rd_kafka_topic_partition_t& result, std::string_view doing) {
  if (result.err == RD_KAFKA_RESP_ERR_NO_ERROR) return;
  throw Error(result.err, fmt::format("{} of topic {} partition {}", doing, result.topic, result.partition));
}

void check(const rd_kafka_error_t* error, std::string_view doing) {
  if (error != nullptr) kafka::check(rd_kafka_error_code(error), doing);
}

// A group that does not exist is as good as an empty one.
void check_group(const rd_kafka_error_t* error, std::string_view doing) {
  if (error != nullptr && rd_kafka_error_code(error) != RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND) check(error, doing);
}

}  // namespace

// The options and reply queue of one call.
class Admin::Request {
 public:
  explicit Request(Admin& admin) : Request(admin.client_, admin.timeout_ms_, -1) {}

  // librdkafka gives up after `timeout_ms`, and `reply` after `wait_ms` unless that is negative.
  Request(Client& client, Millis timeout_ms, Millis wait_ms)
      : client_(client),
        wait_ms_(wait_ms),
        options_(rd_kafka_AdminOptions_new(client_.handle(), RD_KAFKA_ADMIN_OP_ANY)),
        queue_(rd_kafka_queue_new(client_.handle())) {
    rd_kafka_AdminOptions_set_request_timeout(options(), static_cast<int>(timeout_ms), nullptr, 0);
    rd_kafka_AdminOptions_set_operation_timeout(options(), static_cast<int>(timeout_ms), nullptr, 0);
  }

  [[nodiscard]] rd_kafka_t* handle() const { return client_.handle(); }
  [[nodiscard]] rd_kafka_AdminOptions_t* options() const { return options_.get(); }
  [[nodiscard]] rd_kafka_queue_t* queue() const { return queue_.get(); }

  // For a request that only reads. librdkafka picks its broker once and waits for it even after it has left the
  // cluster, so once one has, `send` is repeated until any of the requests is answered.
  void send_until_answered(const std::function<void()>& send) {
    constexpr int kRepeatMs = 500;
    bool departed = false;
    send();
    for (;;) {
      departed = departed || BrokerMonitor::of(client_).broker_departed();
      reply_.reset(rd_kafka_queue_poll(queue(), kRepeatMs));
      if (reply_) return;
      if (departed) send();
    }
  }

  // Valid as long as the request.
  const rd_kafka_event_t* reply(std::string_view doing) {
    if (!reply_) reply_.reset(rd_kafka_queue_poll(queue(), static_cast<int>(wait_ms_)));
    const rd_kafka_resp_err_t code = reply_ ? rd_kafka_event_error(reply_.get()) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return reply_.get();
    const bool unreachable = code == RD_KAFKA_RESP_ERR__TIMED_OUT || code == RD_KAFKA_RESP_ERR__TRANSPORT;
    throw Error(code, doing, unreachable ? client_.last_connection_error() : "");
  }

 private:
  Client& client_;
  Millis wait_ms_;
  Owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options_;
  QueueHandle queue_;
  Owned<rd_kafka_event_t, rd_kafka_event_destroy> reply_;
};

// In librdkafka 2.14, a request that times out while it waits for the coordinator is freed twice when the coordinator
// comes back, and one that gets NOT_COORDINATOR leaves the wrong broker cached. So these requests never time out inside
// librdkafka, and they have a client of their own that is replaced after a failure. It is a consumer with a group,
// which it never joins: without one, librdkafka crashes when a request for offsets finds that the coordinator has
// moved.
template <typename Ask>
auto Admin::ask_coordinator(const std::string& group, Ask ask) {
  constexpr Millis kNeverMs = 3'600'000;
  constexpr Millis kWaitStepMs = 1000;
  const std::scoped_lock lock(coordinator_mutex_);
  if (!coordinator_client_) {
    Config config = config_;
    config["group.id"] = group;
    config["enable.auto.commit"] = "false";
    coordinator_client_.emplace(RD_KAFKA_CONSUMER, config);
  }
  try {
    Request request(*coordinator_client_, kNeverMs, std::min(timeout_ms_, kWaitStepMs * (coordinator_failures_ + 1)));
    auto answer = ask(request);
    coordinator_failures_ = 0;
    return answer;
  } catch (const Error& error) {
    if (error.code() == RD_KAFKA_RESP_ERR_UNSTABLE_OFFSET_COMMIT) throw;
    coordinator_failures_ += error.code() == RD_KAFKA_RESP_ERR__TIMED_OUT ? 1 : 0;
    coordinator_client_.reset();
    throw;
  }
}

void Admin::require_accepted() {
  if (const auto cause = BrokerMonitor::of(client_).lasting_refusal()) {
    throw Error(RD_KAFKA_RESP_ERR__AUTHENTICATION, "open a connection", *cause);
  }
}

std::map<std::string, TopicIdentity> Admin::describe_topics(const std::set<std::string>& names) {
  if (names.empty()) return {};
  std::vector<const char*> pointers;
  pointers.reserve(names.size());
  for (const std::string& name : names) pointers.push_back(name.c_str());
  const Owned<rd_kafka_TopicCollection_t, rd_kafka_TopicCollection_destroy> collection(
      rd_kafka_TopicCollection_of_topic_names(pointers.data(), pointers.size()));
  Request request(*this);
  rd_kafka_DescribeTopics(client_.handle(), collection.get(), request.options(), request.queue());

  std::map<std::string, TopicIdentity> found;
  for (const auto* topic : items(rd_kafka_DescribeTopics_result_topics, request.reply("describe topics"))) {
    const std::string name = rd_kafka_TopicDescription_name(topic);
    const rd_kafka_error_t* error = rd_kafka_TopicDescription_error(topic);
    if (error != nullptr && rd_kafka_error_code(error) == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) continue;
    check(error, "describe topic " + name);
    found[name] = {rd_kafka_Uuid_base64str(rd_kafka_TopicDescription_topic_id(topic)),
                   static_cast<int>(items(rd_kafka_TopicDescription_partitions, topic).size())};
  }
  return found;
}

std::set<std::string> Admin::topic_names() {
  const rd_kafka_metadata_t* reply = nullptr;
  const rd_kafka_resp_err_t code =
      rd_kafka_metadata(client_.handle(), /*all_topics=*/1, nullptr, &reply, static_cast<int>(timeout_ms_));
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) throw Error(code, "list topics", client_.last_connection_error());
  const std::unique_ptr<const rd_kafka_metadata_t, decltype(&rd_kafka_metadata_destroy)> metadata(
      reply, &rd_kafka_metadata_destroy);
  std::set<std::string> names;
  for (const auto& topic : std::span(metadata->topics, static_cast<std::size_t>(metadata->topic_cnt))) {
    names.insert(topic.topic);
  }
  return names;
}

std::map<std::string, TopicConfig> Admin::topic_configs(const std::set<std::string>& names) {
  if (names.empty()) return {};
  Arguments<rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy> resources;
  for (const std::string& name : names)
    resources.add(rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, name.c_str()));
  Request request(*this);
  rd_kafka_DescribeConfigs(client_.handle(), resources.data(), names.size(), request.options(), request.queue());

  std::map<std::string, TopicConfig> configs;
  for (const auto* resource : items(rd_kafka_DescribeConfigs_result_resources, request.reply("read topic settings"))) {
    const std::string name = rd_kafka_ConfigResource_name(resource);
    if (rd_kafka_ConfigResource_error(resource) == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) continue;
    kafka::check(rd_kafka_ConfigResource_error(resource), "read the settings of topic " + name);
    for (const auto* entry : items(rd_kafka_ConfigResource_configs, resource)) {
      const char* value = rd_kafka_ConfigEntry_value(entry);
      if (value == nullptr) continue;
      configs[name].values[rd_kafka_ConfigEntry_name(entry)] = value;
      if (rd_kafka_ConfigEntry_source(entry) == RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG) {
        configs[name].overridden.insert(rd_kafka_ConfigEntry_name(entry));
      }
    }
  }
  return configs;
}

void Admin::alter_topic_config(const std::string& topic, const Config& config) {
  const std::string doing = "change the settings of topic " + topic;
  Arguments<rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy> resources;
  auto* resource = resources.add(rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str()));
  for (const auto& [name, value] : config) {
    const ErrorHandle error(rd_kafka_ConfigResource_add_incremental_config(
        resource, name.c_str(), RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET, value.c_str()));
    check(error.get(), doing);
  }
  Request request(*this);
  rd_kafka_IncrementalAlterConfigs(client_.handle(), resources.data(), 1, request.options(), request.queue());

  for (const auto* result : items(rd_kafka_IncrementalAlterConfigs_result_resources, request.reply(doing))) {
    const rd_kafka_resp_err_t code = rd_kafka_ConfigResource_error(result);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) continue;
    const char* detail = rd_kafka_ConfigResource_error_string(result);
    throw Error(code, doing, detail != nullptr ? detail : "");
  }
}

void Admin::create_topics(const std::vector<NewTopic>& topics, std::optional<int> replication_factor) {
  request_topics(topics, replication_factor, false);
}

void Admin::validate_topic(const NewTopic& topic, std::optional<int> replication_factor) {
  request_topics({topic}, replication_factor, true);
}

void Admin::request_topics(const std::vector<NewTopic>& topics, std::optional<int> replication_factor,
                           bool validate_only) {
  if (topics.empty()) return;
  Arguments<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> arguments;
  for (const NewTopic& topic : topics) {
    rd_kafka_NewTopic_t* created =
        rd_kafka_NewTopic_new(topic.name.c_str(), topic.partitions, replication_factor.value_or(-1), nullptr, 0);
    if (created == nullptr) throw Error(RD_KAFKA_RESP_ERR__INVALID_ARG, "create topic " + topic.name);
    arguments.add(created);
    for (const auto& [name, value] : topic.config) rd_kafka_NewTopic_set_config(created, name.c_str(), value.c_str());
  }
  Request request(*this);
  kafka::check(rd_kafka_AdminOptions_set_validate_only(request.options(), validate_only ? 1 : 0, nullptr, 0),
               "create topics");
  rd_kafka_CreateTopics(client_.handle(), arguments.data(), topics.size(), request.options(), request.queue());

  for (const auto* result : items(rd_kafka_CreateTopics_result_topics, request.reply("create topics"))) {
    const rd_kafka_resp_err_t code = rd_kafka_topic_result_error(result);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR || code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS) continue;
    const char* detail = rd_kafka_topic_result_error_string(result);
    throw Error(code, fmt::format("create topic {}", rd_kafka_topic_result_name(result)),
                detail != nullptr ? detail : "");
  }
}

void Admin::delete_topics(const std::set<std::string>& names) {
  if (names.empty()) return;
  Arguments<rd_kafka_DeleteTopic_t, rd_kafka_DeleteTopic_destroy> arguments;
  for (const std::string& name : names) arguments.add(rd_kafka_DeleteTopic_new(name.c_str()));
  Request request(*this);
  rd_kafka_DeleteTopics(client_.handle(), arguments.data(), names.size(), request.options(), request.queue());

  for (const auto* result : items(rd_kafka_DeleteTopics_result_topics, request.reply("delete topics"))) {
    const rd_kafka_resp_err_t code = rd_kafka_topic_result_error(result);
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) continue;
    kafka::check(code, fmt::format("delete topic {}", rd_kafka_topic_result_name(result)));
  }
}

Offsets Admin::list_offsets(const std::set<Partition>& partitions, Boundary boundary) {
  const std::int64_t position =
      boundary == Boundary::kStart ? RD_KAFKA_OFFSET_SPEC_EARLIEST : RD_KAFKA_OFFSET_SPEC_LATEST;
  Offsets offsets = find_offsets(partitions, position, boundary == Boundary::kStableEnd);
  if (offsets.size() != partitions.size()) throw Error(RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE, "list offsets");
  return offsets;
}

Offsets Admin::offsets_at(const std::set<Partition>& partitions, Millis timestamp) {
  // The ends first, so that a record that arrives in between is not passed over.
  Offsets ends = list_offsets(partitions, Boundary::kStableEnd);
  Offsets offsets = find_offsets(partitions, timestamp, true);
  offsets.merge(ends);
  return offsets;
}

Offsets Admin::find_offsets(const std::set<Partition>& partitions, std::int64_t position, bool committed_only) {
  if (partitions.empty()) return {};
  const PartitionList list = list_with_offset(partitions, position);
  Request request(*this);
  const auto isolation =
      committed_only ? RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED : RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED;
  check(ErrorHandle(rd_kafka_AdminOptions_set_isolation_level(request.options(), isolation)).get(), "list offsets");
  request.send_until_answered(
      [&] { rd_kafka_ListOffsets(client_.handle(), list.get(), request.options(), request.queue()); });

  Offsets offsets;
  for (const auto* info : items(rd_kafka_ListOffsets_result_infos, request.reply("list offsets"))) {
    const rd_kafka_topic_partition_t& result = *rd_kafka_ListOffsetsResultInfo_topic_partition(info);
    check(result, "list the offsets");
    // librdkafka reports no error for a leader that it could not ask, and this must not pass for "no such offset".
    if (result.offset == RD_KAFKA_OFFSET_INVALID) {
      throw Error(RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE,
                  fmt::format("list the offsets of topic {} partition {}", result.topic, result.partition),
                  "its leader did not answer");
    }
    if (result.offset >= 0) offsets[{result.topic, result.partition}] = result.offset;
  }
  return offsets;
}

CommittedOffsets Admin::committed_offsets(const std::string& group, const std::set<Partition>& partitions,
                                          bool stable) {
  const PartitionList list = list_with_offset(partitions, RD_KAFKA_OFFSET_INVALID);
  Arguments<rd_kafka_ListConsumerGroupOffsets_t, rd_kafka_ListConsumerGroupOffsets_destroy> arguments;
  arguments.add(rd_kafka_ListConsumerGroupOffsets_new(group.c_str(), list.get()));
  const std::string doing = "read the offsets of group " + group;
  return ask_coordinator(group, [&](Request& request) {
    check(ErrorHandle(rd_kafka_AdminOptions_set_require_stable_offsets(request.options(), stable ? 1 : 0)).get(),
          doing);
    rd_kafka_ListConsumerGroupOffsets(request.handle(), arguments.data(), 1, request.options(), request.queue());

    CommittedOffsets committed;
    for (const auto* result : items(rd_kafka_ListConsumerGroupOffsets_result_groups, request.reply(doing))) {
      check(rd_kafka_group_result_error(result), doing);
      for (const rd_kafka_topic_partition_t& entry : items(rd_kafka_group_result_partitions(result))) {
        check(entry, "read the committed offset");
        if (entry.offset < 0) continue;
        Committed& offset = committed[{entry.topic, entry.partition}] = {entry.offset};
        if (entry.metadata != nullptr) offset.metadata.assign(static_cast<char*>(entry.metadata), entry.metadata_size);
      }
    }
    return committed;
  });
}

std::set<std::string> Admin::group_members(const std::string& group) {
  const char* name = group.c_str();
  const std::string doing = "describe group " + group;
  return ask_coordinator(group, [&](Request& request) {
    rd_kafka_DescribeConsumerGroups(request.handle(), &name, 1, request.options(), request.queue());

    std::set<std::string> members;
    for (const auto* description : items(rd_kafka_DescribeConsumerGroups_result_groups, request.reply(doing))) {
      check_group(rd_kafka_ConsumerGroupDescription_error(description), doing);
      for (std::size_t i = 0; i < rd_kafka_ConsumerGroupDescription_member_count(description); ++i) {
        members.insert(rd_kafka_MemberDescription_client_id(rd_kafka_ConsumerGroupDescription_member(description, i)));
      }
    }
    return members;
  });
}

void Admin::delete_group(const std::string& group) {
  Arguments<rd_kafka_DeleteGroup_t, rd_kafka_DeleteGroup_destroy> arguments;
  arguments.add(rd_kafka_DeleteGroup_new(group.c_str()));
  const std::string doing = "delete group " + group;
  ask_coordinator(group, [&](Request& request) {
    rd_kafka_DeleteGroups(request.handle(), arguments.data(), 1, request.options(), request.queue());
    for (const auto* result : items(rd_kafka_DeleteGroups_result_groups, request.reply(doing))) {
      check_group(rd_kafka_group_result_error(result), doing);
    }
    return true;
  });
}

void Admin::delete_records_before(const Offsets& offsets) {
  if (offsets.empty()) return;
  const PartitionList list = to_partition_list(offsets);
  Arguments<rd_kafka_DeleteRecords_t, rd_kafka_DeleteRecords_destroy> arguments;
  arguments.add(rd_kafka_DeleteRecords_new(list.get()));
  Request request(*this);
  rd_kafka_DeleteRecords(client_.handle(), arguments.data(), 1, request.options(), request.queue());
  for (const auto& result : items(rd_kafka_DeleteRecords_result_offsets(request.reply("delete records")))) {
    check(result, "delete the old records");
  }
}

}  // namespace millrace::kafka
