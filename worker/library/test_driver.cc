#include "millrace/test_driver.h"

#include <fmt/format.h>

#include <map>

#include "worker/engine/processors/tables.h"
#include "worker/frontend/dsl/access.h"
#include "worker/frontend/dsl/schemas.h"
#include "worker/state/buffer/store_reader.h"
#include "worker/testkit/driver.h"

namespace millrace {
namespace {

using detail::Access;

struct Written {
  std::optional<std::string> key;
  std::optional<std::string> value;
  Timestamp timestamp = 0;
  std::optional<Window> window;
  std::vector<Header> headers;
};

Written copy_of(const topology::DriverOutput& output) {
  Written written{std::optional<std::string>(output.key), std::optional<std::string>(output.value), output.timestamp,
                  std::nullopt, detail::headers_of(output.headers)};
  if (output.window) written.window = {output.window->start, output.window->end};
  return written;
}

detail::Datum decoded(const serde::FormatPtr& format, NullableBytes bytes) {
  return Access::datum(serde::decode(*format, bytes).owned());
}

std::optional<Window> window_of(const state::StoreDefinition& store, const state::RowId& row) {
  const std::optional<state::WindowBounds> window = store.window_of(row.view());
  return window ? std::optional(Window{window->start, window->end}) : std::nullopt;
}

}  // namespace

struct TestDriver::Impl {
  Impl(std::shared_ptr<const topology::Graph> built, Millis now)
      : graph(std::move(built)),
        wall_clock(now),
        driver(graph, {.wall_clock = now, .answer_call = std::bind_front(&Impl::answer, this)},
               [this](const topology::DriverOutput& output) {
                 outputs[std::string(output.topic)].push_back(copy_of(output));
               }) {}

  [[nodiscard]] topology::CallAnswer answer(const topology::CallDefinition& call,
                                            const topology::CallRequest& request) const {
    if (!answer_call) throw std::runtime_error("a TestDriver makes no request; give it answer_calls");
    CallResponse response =
        answer_call({call.method, request.url, {request.headers.begin(), request.headers.end()}, request.body});
    return {.status = response.status, .body = std::move(response.body)};
  }

  std::function<CallResponse(const HttpRequest&)> answer_call;
  std::shared_ptr<const topology::Graph> graph;
  Millis wall_clock;
  std::map<std::string, std::vector<Written>> outputs;
  topology::Driver driver;
};

TestDriver::TestDriver(const Topology& topology, Settings settings, std::optional<Timestamp> wall_clock) {
  if (Access::schemas(topology).on_broker) {
    throw std::invalid_argument("a TestDriver asks no registry; construct the Topology without one");
  }
  if (settings.application_id.empty()) settings.application_id = "test";
  impl_ = std::make_unique<Impl>(Access::build(topology, detail::options_of(settings)),
                                 wall_clock.value_or(wall_clock_ms()));
}

TestDriver::~TestDriver() = default;

void TestDriver::pipe_any(const std::string& topic, const detail::AnyRecord& record, detail::Formats formats) {
  std::string key;
  std::string value;
  impl_->driver.pipe({topic, serde::encode(*detail::format_of(formats.key), Access::value(record.key), key),
                      serde::encode(*detail::format_of(formats.value), Access::value(record.value), value),
                      record.timestamp, detail::views_of(record.headers)});
}

std::vector<detail::AnyRecord> TestDriver::read_any(const std::string& topic, detail::Formats formats) {
  if (!impl_->graph->writes(topic)) {
    throw std::invalid_argument(fmt::format("no flow writes the topic {:?}", topic));
  }
  std::vector<detail::AnyRecord> records;
  for (Written& written : std::exchange(impl_->outputs[topic], {})) {
    records.push_back({decoded(detail::format_of(formats.key), written.key),
                       decoded(detail::format_of(formats.value), written.value), written.timestamp, written.window,
                       std::move(written.headers)});
  }
  return records;
}

std::vector<detail::AnyRecord> TestDriver::rows_any(const std::string& store) const {
  const topology::StoreSpec* spec = impl_->graph->store(store);
  if (spec == nullptr) throw std::invalid_argument(fmt::format("there is no store {:?}; `describe` lists them", store));
  const std::shared_ptr<const state::StoreReader> reader = impl_->driver.store(store);
  std::vector<detail::AnyRecord> records;
  for (state::RowRange range;;) {
    const state::RowPage page = reader->read(range);
    for (const state::Row& row : page.rows) {
      const expr::Value value = processors::visible_row(spec->value_format->decode(row.value)).owned();
      records.push_back({decoded(spec->key_format, row.id.key),
                         Access::datum(value),
                         row.timestamp,
                         window_of(spec->definition, row.id),
                         {}});
      range.after = row.id;
    }
    if (!page.more) return records;
  }
}

void TestDriver::answer_calls(std::function<CallResponse(const HttpRequest&)> answer) {
  impl_->answer_call = std::move(answer);
}

void TestDriver::advance_wall_clock(Duration by) {
  if (by.count() < 0) throw std::invalid_argument("the wall clock cannot go back");
  impl_->wall_clock += by.count();
  impl_->driver.set_wall_clock(impl_->wall_clock);
}

void TestDriver::drain() { impl_->driver.drain(); }

std::uint64_t TestDriver::dropped(const std::string& reason) const {
  std::uint64_t records = 0;
  impl_->driver.for_each_drop_count([&](const topology::DropCount& count) {
    if (count.reason == reason) records += count.records;
  });
  return records;
}

}  // namespace millrace
