#include <variant>

#include "common/api/topic_pattern.h"
#include "common/base/duration.h"
#include "millrace/decimal.h"
#include "worker/frontend/dsl/access.h"
#include "worker/frontend/dsl/call.h"
#include "worker/frontend/dsl/schemas.h"
#include "worker/plan/graph.h"
#include "worker/plan/origin_variables.h"
#include "worker/plan/routed_formats.h"
#include "worker/plan/without_fields.h"
#include "worker/value/decimal.h"
#include "worker/value/json.h"

namespace millrace::detail {

struct Flow::Impl {
  using Handle = std::variant<topology::Stream, topology::Table, topology::Grouped, topology::GlobalTableHandle>;

  [[nodiscard]] topology::Origin at(const char* kind) const { return {flow, kind, next_name}; }
  [[nodiscard]] Flow then(Handle next) const {
    return Flow(std::make_shared<Impl>(Impl{std::move(next), flow, {}, schemas}));
  }

  [[nodiscard]] bool is_table() const { return std::holds_alternative<topology::Table>(handle); }
  [[nodiscard]] const topology::Stream& stream() const { return std::get<topology::Stream>(handle); }
  [[nodiscard]] const topology::Table& table() const { return std::get<topology::Table>(handle); }
  [[nodiscard]] const topology::Grouped& grouped() const { return std::get<topology::Grouped>(handle); }

  Handle handle;
  std::string flow;
  std::string next_name;
  SchemaAccess* schemas;  // The topology's.
};

namespace {

using expr::Value;
namespace steps = topology::steps;

topology::Function adapt(Function function) {
  if (!function) return {};
  return [function = std::move(function)](const topology::Record& record) {
    return blaming_the_record([&] { return Access::value(function(Access::view(record))); });
  };
}

// Fields compare and add up what a user's function gives, so an object stands for what its serde writes.
topology::Function adapt_for_field(Function function) {
  if (!function) return {};
  return [function = adapt(std::move(function))](const topology::Record& record) {
    const Datum result = Access::datum(function(record));
    if (const auto* decimal = dynamic_cast<const Boxed<Decimal>*>(result.as_object())) {
      return expr::parse_decimal(decimal->content.to_string()).value();
    }
    const Value& value = Access::value(result);
    return value.is(expr::Kind::kOpaque) ? value.as_opaque().to_value() : value;
  };
}

topology::Predicate adapt_predicate(Predicate keep) {
  if (!keep) return {};
  return [keep = std::move(keep)](const topology::Record& record) {
    return blaming_the_record([&] { return keep(Access::view(record)); });
  };
}

topology::Folder adapt(Folder fold) {
  if (!fold) return {};
  return [fold = std::move(fold)](const topology::Record& record, const Value& accumulated) {
    return blaming_the_record([&] { return Access::value(fold(Access::view(record), Access::datum(accumulated))); });
  };
}

topology::Joiner adapt(Joiner join) {
  if (!join) return {};
  return [join = std::move(join)](const topology::Record& record, const Value& left, const Value& right) {
    return blaming_the_record(
        [&] { return Access::value(join(Access::view(record), Access::datum(left), Access::datum(right))); });
  };
}

topology::Partitioner adapt(AnyPartitioner choose) {
  if (!choose) return {};
  return [choose = std::move(choose)](const topology::Record& record, int partitions) {
    return blaming_the_record([&] { return std::optional(choose(Access::view(record), partitions)); });
  };
}

topology::JoinType adapt(JoinType type) {
  if (type == JoinType::kInner) return topology::JoinType::kInner;
  return type == JoinType::kLeft ? topology::JoinType::kLeft : topology::JoinType::kOuter;
}

topology::Windows adapt(const Windows& windows) {
  using topology::WindowKind;
  const WindowKind kind = windows.kind == Windows::Kind::kHopping   ? WindowKind::kHopping
                          : windows.kind == Windows::Kind::kSliding ? WindowKind::kSliding
                                                                    : WindowKind::kSession;
  topology::Windows adapted{kind, bounded_ms(windows.size), bounded_ms(windows.advance), bounded_ms(windows.grace)};
  if (windows.retention) adapted.retention = bounded_ms(*windows.retention);
  adapted.offset = bounded_ms(windows.offset);
  adapted.time_zone = windows.time_zone;
  adapted.cumulates = windows.cumulates;
  adapted.calendar = static_cast<topology::CalendarUnit>(windows.unit);
  if (adapted.calendar != topology::CalendarUnit::kNone) {
    adapted.size = longest_of(adapted.calendar);
    if (!adapted.cumulates) adapted.advance = adapted.size;
  }
  if (windows.windows_at) {
    adapted.own = [windows_at = windows.windows_at](Millis time) {
      std::vector<std::pair<Millis, Millis>> bounds;
      for (const Window& window : blaming_the_record([&] { return windows_at(time); })) {
        bounds.emplace_back(window.start, window.end);
      }
      return bounds;
    };
  }
  return adapted;
}

topology::StoreOptions adapt(const Stored& store) {
  topology::StoreOptions options = options_of(store.options);
  if (store.options.plain_values) options.value_format = format_of(store.value_format);
  return options;
}

topology::Source adapt(const topology::Origin& at, AnySource source, SchemaAccess& access) {
  const std::string topic = source.topics.empty() ? "" : source.topics.front();
  const TopicPart keys{.topic = topic, .of_type = source.formats.key, .is_key = true};
  const TopicPart values{
      .topic = topic, .of_type = source.formats.value, .has_envelope = source.envelope != Envelope::kNone};
  topology::Source adapted{.topics = std::move(source.topics),
                           .key_format = topic_format(at, source.schemas.key, keys, access),
                           .value_format = topic_format(at, source.schemas.value, values, access),
                           .time_rules = {.max_future = bounded_ms(source.max_future), .not_before = source.not_before},
                           .start_latest = source.start_latest,
                           .repartition = source.repartition,
                           .partitioner = adapt(std::move(source.partitioner))};
  if (!source.topic_pattern.empty()) adapted.topic_pattern = api::TopicPattern::name_of(source.topic_pattern);
  if (source.start_at && source.start_before) throw topology::BuildError(at, "has two starts", "give only one");
  if (source.start_at) adapted.start_time = {.ms = *source.start_at};
  if (source.start_before) adapted.start_time = {.ms = bounded_ms(*source.start_before), .before_first_start = true};
  if (source.envelope == Envelope::kDebezium) adapted.envelope = serde::connect::Envelope::kDebezium;
  if (source.envelope == Envelope::kConnect) adapted.envelope = serde::connect::Envelope::kConnect;
  adapted.keep_of_row = adapt(std::move(source.keep_of_row));
  if (source.box) {
    adapted.convert = [box = std::move(source.box)](const Value& value) {
      return blaming_the_record([&] { return Access::value(box(Access::datum(value))); });
    };
  }
  if (source.timestamp) {
    adapted.timestamp = [time = std::move(source.timestamp)](const topology::Record& record) {
      return blaming_the_record([&] { return Value::integer(time(Access::view(record))); });
    };
  }
  return adapted;
}

// Empty unless the subject is named after the topic.
topology::FormatForTopic format_for_topic(const topology::Origin& at, const std::optional<Schema>& schema,
                                          const TopicPart& part, const SchemaAccess& access) {
  if (!schema || (!schema->subject.empty() && schema->subject != "topicRecord")) return {};
  return [at, schema, part, access](const std::string& topic) {
    TopicPart own = part;
    own.topic = topic;
    SchemaAccess unshared = access;
    return topic_format(at, schema, own, unshared);
  };
}

topology::Sink sink_of(const topology::Origin& at, AnySink sink, SchemaAccess& access) {
  if (!sink.topic_from && !sink.topic_prefix.empty()) {
    throw topology::BuildError(at, "has a topic_prefix and no topic_from", "give both, or only a topic");
  }
  const std::string topic = sink.topic_from ? sink.topic_prefix : sink.topic;
  const TopicPart keys{.topic = topic, .of_type = sink.formats.key, .is_key = true, .writes = true};
  const TopicPart values{.topic = topic, .of_type = sink.formats.value, .writes = true};
  topology::Sink adapted{std::move(sink.topic), topic_format(at, sink.schemas.key, keys, access),
                         topic_format(at, sink.schemas.value, values, access), sink.windowed_key,
                         adapt(std::move(sink.partitioner))};
  if (sink.multicaster) {
    adapted.multicaster = [choose = std::move(sink.multicaster)](const topology::Record& record, int partitions) {
      return blaming_the_record([&] { return choose(Access::view(record), partitions); });
    };
  }
  if (!sink.topic_from) return adapted;
  const auto name = [choose = std::move(sink.topic_from)](const topology::Record& record) {
    return blaming_the_record([&] { return Value::string(choose(Access::view(record))); });
  };
  adapted.route = {topic, name,
                   topology::routed_formats(format_for_topic(at, sink.schemas.key, keys, access),
                                            format_for_topic(at, sink.schemas.value, values, access))};
  return adapted;
}

topology::ErrorAction adapt(ErrorAction action) {
  if (action == ErrorAction::kFail) return topology::ErrorAction::kFail;
  return action == ErrorAction::kSkip ? topology::ErrorAction::kSkip : topology::ErrorAction::kDeadLetter;
}

Failure shown_to_users(const topology::Failure& failure) {
  const Failure::Stage stage = failure.stage == topology::Stage::kDecode     ? Failure::Stage::kDecode
                               : failure.stage == topology::Stage::kEvaluate ? Failure::Stage::kEvaluate
                                                                             : Failure::Stage::kProduce;
  Failure shown{.stage = stage,
                .flow = failure.at->flow,
                .step = failure.at->name.empty() ? failure.at->kind : failure.at->name,
                .message = std::string(failure.message),
                .key = std::optional<std::string>(failure.key),
                .value = std::optional<std::string>(failure.value)};
  if (const auto& at = failure.position) shown.position = {std::string(at->topic), at->partition, at->offset};
  return shown;
}

}  // namespace

topology::AppOptions options_of(const Settings& settings) {
  topology::AppOptions options{settings.application_id, {adapt(settings.on_error), settings.dead_letter_topic}};
  if (settings.idle_advance) options.idle_advance = bounded_ms(*settings.idle_advance);
  return options;
}

Flow Flow::named(std::string name) const {
  return Flow(std::make_shared<Impl>(Impl{impl_->handle, impl_->flow, std::move(name), impl_->schemas}));
}

Flow Flow::filter(Predicate keep, const Stored& store) const {
  const topology::Origin at = impl_->at("filter");
  if (impl_->is_table()) return impl_->then(impl_->table().filter(at, adapt_predicate(std::move(keep)), adapt(store)));
  return impl_->then(impl_->stream().then(at, steps::Filter{adapt_predicate(std::move(keep))}));
}

Flow Flow::map_values(Function map, const Stored& store) const {
  const topology::Origin at = impl_->at("mapValues");
  if (impl_->is_table()) return impl_->then(impl_->table().map_values(at, adapt(std::move(map)), adapt(store)));
  return impl_->then(impl_->stream().then(at, steps::MapValues{adapt(std::move(map))}));
}

Flow Flow::group_by(Function key, Function value, Format key_format) const {
  const topology::Origin at = impl_->at("groupBy");
  if (impl_->is_table()) {
    return impl_->then(
        impl_->table().group_by(at, adapt(std::move(key)), adapt(std::move(value)), format_of(key_format)));
  }
  return impl_->then(impl_->stream().group_by(at, adapt(std::move(key)), format_of(key_format)));
}

Flow Flow::remove(std::vector<std::string> fields, const Stored& store) const {
  const topology::Origin at = impl_->at("remove");
  topology::Function without = topology::without_fields(std::move(fields));
  if (impl_->is_table()) return impl_->then(impl_->table().map_values(at, std::move(without), adapt(store)));
  return impl_->then(impl_->stream().then(at, steps::MapValues{std::move(without)}));
}

void Flow::to(AnySink sink) const {
  const topology::Origin at = impl_->at("to");
  impl_->stream().to(at, sink_of(at, std::move(sink), *impl_->schemas));
}

Flow Flow::with_origin(std::function<Datum(const RecordView&, const Position&)> map) const {
  const auto adapted = [map = std::move(map)](const topology::Record& record) {
    const topology::RecordOrigin& origin = topology::known_origin(record);
    const Position position{std::string(origin.topic_name), origin.partition, origin.offset};
    return blaming_the_record([&] { return Access::value(map(Access::view(record), position)); });
  };
  return impl_->then(impl_->stream().then(impl_->at(topology::kWithOriginKind), steps::MapValues{adapted}));
}

Flow Flow::set_header(std::string name, Function value) const {
  steps::EditHeaders edit{.set = {{std::move(name), adapt(std::move(value))}}};
  return impl_->then(impl_->stream().then(impl_->at("setHeaders"), std::move(edit)));
}

Flow Flow::remove_headers(std::vector<std::string> names) const {
  return impl_->then(impl_->stream().then(impl_->at("removeHeaders"), steps::EditHeaders{.remove = std::move(names)}));
}

Flow Flow::peek(Handler look) const {
  const auto adapted = [look = std::move(look)](const topology::Record& record) {
    blaming_the_record([&] { look(Access::view(record)); });
  };
  return impl_->then(impl_->stream().then(impl_->at("peek"), steps::Peek{adapted}));
}

Flow Flow::select_key(Function key, Format key_format) const {
  return impl_->then(impl_->stream()
                         .then(impl_->at("selectKey"), steps::Map{.key = adapt(std::move(key))})
                         .keyed_as(format_of(key_format)));
}

Flow Flow::flat_map_values(Function each) const {
  return impl_->then(impl_->stream().then(impl_->at("flatMapValues"), steps::FlatMap{adapt(std::move(each))}));
}

Flow Flow::flat_map(const char* kind, Function pairs, Format key_format) const {
  const auto part = [](std::size_t index) {
    return [index](const topology::Record&, const Value& pair) { return pair.items()[index]; };
  };
  return impl_->then(impl_->stream()
                         .then(impl_->at(kind), steps::FlatMap{adapt(std::move(pairs)), part(0), part(1)})
                         .keyed_as(format_of(key_format)));
}

std::vector<Flow> Flow::branch(std::vector<Predicate> branches) const {
  std::vector<topology::Predicate> adapted;
  adapted.reserve(branches.size());
  for (Predicate& when : branches) adapted.push_back(adapt_predicate(std::move(when)));
  std::vector<Flow> flows;
  for (const topology::Stream& stream : impl_->stream().branch(impl_->at("branch"), std::move(adapted))) {
    flows.push_back(impl_->then(stream));
  }
  return flows;
}

Flow Flow::merge(const Flow& other, Format key_format) const {
  return impl_->then(
      impl_->stream().merge(impl_->at("merge"), {other.impl_->stream()}).keyed_as(format_of(key_format)));
}

Flow Flow::repartition(std::optional<int> partitions, AnyPartitioner partitioner) const {
  return impl_->then(impl_->stream().repartition(impl_->at("repartition"), partitions, adapt(std::move(partitioner))));
}

Flow Flow::dedupe(Function id, Duration within, const StoreOptions& store) const {
  return impl_->then(
      impl_->stream().dedupe(impl_->at("dedupe"), adapt(std::move(id)), bounded_ms(within), options_of(store)));
}

Flow Flow::sort(Duration grace, const std::string& late_topic, Formats formats, const StoreOptions& store) const {
  std::optional<topology::Sink> late;
  if (!late_topic.empty()) late = {late_topic, format_of(formats.key), format_of(formats.value)};
  return impl_->then(impl_->stream().sort(impl_->at("sort"), bounded_ms(grace), std::move(late), options_of(store)));
}

Flow Flow::stateful(AnyStateful step, const Stored& store) const {
  steps::Stateful adapted{adapt(std::move(step.init)), adapt(std::move(step.update)), adapt(std::move(step.emit))};
  if (step.timeout) {
    adapted.timeout = {bounded_ms(step.timeout->after), step.timeout->clock == Clock::kWallClock,
                       adapt(std::move(step.timeout->emit))};
  }
  return impl_->then(impl_->stream().stateful(impl_->at("stateful"), std::move(adapted), adapt(store)));
}

Flow Flow::ask(const Call& call, MakeRequest request, TakeResponse take) const {
  return impl_->then(
      impl_->stream().call(impl_->at("call"), definition_of(call, std::move(request), std::move(take)), {}));
}

Flow Flow::process(MakeProcessor make, const ProcessorOptions& options, Format key_format) const {
  const topology::Origin at = impl_->at("process");
  return impl_->then(
      impl_->stream().process(at, user_step(at, std::move(make), options, false)).keyed_as(format_of(key_format)));
}

Flow Flow::to_table(const Stored& store) const {
  return impl_->then(impl_->stream().to_table(impl_->at("toTable"), adapt(store)));
}

Flow Flow::group_by_key() const { return impl_->then(impl_->stream().group_by_key(impl_->at("groupByKey"))); }

Flow Flow::window(const Windows& windows, Formats formats) const {
  std::optional<topology::Sink> late;
  if (!windows.late_topic.empty()) late = {windows.late_topic, format_of(formats.key), format_of(formats.value)};
  return impl_->then(impl_->grouped().window(impl_->at("window"), adapt(windows), std::move(late)));
}

Flow Flow::count(const StoreOptions& store) const {
  return impl_->then(impl_->grouped().count(impl_->at("count"), options_of(store)));
}

Flow Flow::aggregate_fields(const std::vector<Field>& fields, const Stored& store) const {
  static_assert(static_cast<int>(FieldKind::kCollect) == static_cast<int>(topology::FieldKind::kCollect));
  topology::Fields adapted;
  for (const Field& field : fields) {
    adapted.push_back({field.name, static_cast<topology::FieldKind>(field.kind), adapt_for_field(field.value),
                       adapt_for_field(field.by), adapt_predicate(field.where), field.limit, field.percent});
  }
  return impl_->then(impl_->grouped().aggregate(impl_->at("aggregate"), std::move(adapted), adapt(store)));
}

Flow Flow::fold(Folding folding, const Stored& store) const {
  const topology::Grouped& groups = impl_->grouped();
  topology::Folder add = adapt(std::move(folding.add));
  topology::Folder subtract = adapt(std::move(folding.subtract));
  if (!folding.init) {
    return impl_->then(
        groups.aggregate(impl_->at("reduce"), topology::Reduce{std::move(add), std::move(subtract)}, adapt(store)));
  }
  const topology::Origin at = impl_->at("aggregate");
  const bool sessions = groups.windows() && groups.windows()->kind == topology::WindowKind::kSession;
  if (sessions && !groups.of_table() && !folding.merge) {
    throw topology::BuildError(at, "sessions must be able to merge", "call aggregate_sessions");
  }
  return impl_->then(groups.aggregate(at,
                                      topology::Fold{adapt(std::move(folding.init)), std::move(add),
                                                     std::move(subtract), adapt(std::move(folding.merge))},
                                      adapt(store)));
}

Flow Flow::cogroup(const std::vector<std::pair<Flow, Folder>>& inputs, Folding folding, const Stored& store) const {
  const topology::Grouped& groups = impl_->grouped();
  const topology::Origin at = impl_->at("cogroup");
  if (groups.opens_windows() && groups.windows()->kind == topology::WindowKind::kSession && !folding.merge) {
    throw topology::BuildError(at, "sessions must be able to merge", "call aggregate_sessions");
  }
  std::vector<topology::CogroupInput> adapted;
  for (const auto& [input, add] : inputs) adapted.push_back({input.impl_->flow, input.impl_->grouped(), adapt(add)});
  topology::Fold fold{.init = adapt(std::move(folding.init)), .merge = adapt(std::move(folding.merge))};
  return impl_->then(groups.cogroup(at, std::move(fold), adapted, adapt(store)));
}

Flow Flow::to_stream() const { return impl_->then(impl_->table().to_stream(impl_->at("toStream"))); }

Flow Flow::suppress(std::optional<Duration> time_limit, const StoreOptions& store) const {
  const topology::Origin at = impl_->at("suppress");
  return impl_->then(time_limit ? impl_->table().suppress_for(at, bounded_ms(*time_limit), options_of(store))
                                : impl_->table().suppress_until_window_closes(at, options_of(store)));
}

Flow Flow::join_streams(const Flow& other, JoinType type, const JoinWindow& window, Joiner joiner,
                        const StoreOptions& store) const {
  const topology::Origin at = impl_->at("join");
  if (store.plain_values)
    throw topology::BuildError(at, "two streams' values cannot be kept plain", "leave plain_values off");
  return impl_->then(
      impl_->stream().join(at, other.impl_->stream(), adapt(type),
                           {bounded_ms(window.before), bounded_ms(window.after), bounded_ms(window.grace)},
                           adapt(std::move(joiner)), options_of(store)));
}

Flow Flow::look_up(const Flow& table, JoinType type, Function key, Joiner joiner) const {
  const topology::Origin at = impl_->at("join");
  if (table.impl_->is_table()) {
    return impl_->then(impl_->stream().join(at, table.impl_->table(), adapt(type), adapt(std::move(joiner))));
  }
  return impl_->then(impl_->stream().join(at, std::get<topology::GlobalTableHandle>(table.impl_->handle), adapt(type),
                                          adapt(std::move(key)), adapt(std::move(joiner))));
}

Flow Flow::look_up_after(const Flow& table, JoinType type, Duration grace, Joiner joiner,
                         const StoreOptions& store) const {
  return impl_->then(impl_->stream().join(impl_->at("join"), table.impl_->table(), adapt(type), bounded_ms(grace),
                                          adapt(std::move(joiner)), options_of(store)));
}

Flow Flow::join_tables(const Flow& other, JoinType type, Function foreign_key, Joiner joiner, const Stored& store,
                       AnyPartitioner partitioner) const {
  const topology::Origin at = impl_->at("join");
  const topology::Table& right = other.impl_->table();
  if (!foreign_key)
    return impl_->then(impl_->table().join(at, right, adapt(type), adapt(std::move(joiner)), adapt(store)));
  topology::Partitioner by_key = adapt(std::move(partitioner));
  if (by_key) {
    // A left join also subscribes the rows that have no foreign key.
    by_key = [choose = by_key](const topology::Record& record, int partitions) {
      return record.key.is_null() ? std::nullopt : choose(record, partitions);
    };
  }
  return impl_->then(impl_->table().join_by_foreign_key(at, right, adapt(type), adapt(std::move(foreign_key)),
                                                        adapt(std::move(joiner)), adapt(store), std::move(by_key)));
}

}  // namespace millrace::detail

namespace millrace {

struct Topology::Impl {
  topology::Builder builder;
  std::function<ErrorAction(const Failure&)> on_error;
  detail::SchemaAccess schemas;
  expr::Params params;
};

Topology::Topology() : impl_(std::make_unique<Impl>()) {}
Topology::Topology(const SchemaRegistry& registry) : Topology() {
  impl_->schemas = {.registry = detail::open_registry(registry), .on_broker = true};
}
Topology::Topology(Topology&&) noexcept = default;
Topology& Topology::operator=(Topology&&) noexcept = default;
Topology::~Topology() = default;

detail::Flow Topology::add(detail::SourceKind kind, std::string flow, detail::AnySource source,
                           const StoreOptions& store) {
  topology::Builder& builder = impl_->builder;
  const topology::Origin at{flow, kind == detail::SourceKind::kStream  ? "stream"
                                  : kind == detail::SourceKind::kTable ? "table"
                                                                       : "globalTable"};
  topology::Source adapted = detail::adapt(at, std::move(source), impl_->schemas);
  const auto start = [&]() -> detail::Flow::Impl::Handle {
    if (kind == detail::SourceKind::kStream) return builder.stream(at, std::move(adapted));
    topology::StoreOptions options = detail::options_of(store);
    if (!adapted.value_format->traits().storable || adapted.keep_of_row) options.value_format = serde::exact_format();
    if (kind == detail::SourceKind::kTable) return builder.table(at, std::move(adapted), options);
    return builder.global_table(at, std::move(adapted), options);
  };
  return detail::Flow(
      std::make_shared<detail::Flow::Impl>(detail::Flow::Impl{start(), std::move(flow), {}, &impl_->schemas}));
}

void Topology::on_error(std::function<ErrorAction(const Failure&)> handler) { impl_->on_error = std::move(handler); }

std::string Topology::param(const std::string& name) const { return detail::param_in(&impl_->params, name); }

void Topology::set_param(const std::string& name, const std::string& value) {
  std::string json;
  expr::append_json_string(json, value);
  impl_->params.by_name[name] = {std::move(json)};
}

expr::Params& detail::Access::params(Topology& topology) { return topology.impl_->params; }

std::string Topology::describe(const std::string& application_id) const {
  return topology::describe_text(*detail::Access::build(*this, {application_id}));
}

detail::SchemaAccess& detail::Access::schemas(const Topology& topology) { return topology.impl_->schemas; }

std::shared_ptr<const topology::Graph> detail::Access::build(const Topology& topology, topology::AppOptions options) {
  if (topology.impl_->on_error) {
    options.on_error.handler = [handler = topology.impl_->on_error](const topology::Failure& failure) {
      return adapt(handler(shown_to_users(failure)));
    };
  }
  options.params = std::make_shared<const expr::Params>(topology.impl_->params);
  return topology.impl_->builder.build(std::move(options));
}

}  // namespace millrace
