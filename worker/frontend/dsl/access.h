#pragma once

#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "millrace/app.h"
#include "worker/plan/builder.h"

namespace millrace::detail {

struct Hosted;
struct SchemaAccess;

// What the library's sources may see behind its public classes.
struct Access {
  static const expr::Value& value(const Datum& datum) {
    return *std::launder(reinterpret_cast<const expr::Value*>(datum.storage_.data()));
  }
  static expr::Value& value(Datum& datum) {
    return *std::launder(reinterpret_cast<expr::Value*>(datum.storage_.data()));
  }
  static Datum datum(expr::Value content) {
    Datum datum;
    value(datum) = std::move(content);
    return datum;
  }

  static RecordView view(const topology::Record& record) { return RecordView(&record); }
  static const topology::Record& record(const RecordView& view) {
    return *static_cast<const topology::Record*>(view.record_);
  }

  static const std::vector<Registration>& registrations(const Processors& processors) {
    return processors.registrations_;
  }
  static std::shared_ptr<const topology::Graph> build(const Topology& topology, topology::AppOptions options);
  static SchemaAccess& schemas(const Topology& topology);
  static expr::Params& params(Topology& topology);
  static Hosted hosted(const App& app);
};

const serde::FormatPtr& format_of(Format format);
topology::AppOptions options_of(const Settings& settings);
topology::StoreOptions options_of(const StoreOptions& options);
std::vector<Header> headers_of(std::span<const HeaderView> views);
std::vector<HeaderView> views_of(const std::vector<Header>& headers);

// With `plain`, it forwards users' objects as their serdes write them, so that expressions can read them.
topology::UserStep user_step(const topology::Origin& at, MakeProcessor make, const ProcessorOptions& options,
                             bool plain);

// Runs a user's code. Whatever it throws is the record's fault.
template <typename Call>
auto blaming_the_record(const Call& call) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw expr::ValueError(error.what());
  } catch (...) {
    throw expr::ValueError("an exception that is no std::exception");
  }
}

}  // namespace millrace::detail
