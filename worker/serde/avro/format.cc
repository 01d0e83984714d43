#include "worker/serde/avro/format.h"

#include <fmt/format.h>

#include <atomic>

#include "common/kafka/murmur2.h"
#include "worker/serde/avro/codec.h"
#include "worker/value/json.h"

namespace millrace::serde::avro {
namespace {

using expr::Value;

constexpr std::size_t kHeaderBytes = 5;

// Stored, in the record of an app's stores: never change it.
std::string name_for(const Schema* schema) {
  if (schema == nullptr) return std::string(kAvro);
  return fmt::format("{}:{:08x}", kAvro, static_cast<std::uint32_t>(kafka::murmur2(schema->canonical())));
}

// As in JSON, a null that was written out is no tombstone.
Value not_tombstone(Value value) { return value.is_null() ? Value::borrowed_json("null") : std::move(value); }

class WireFormat final : public Format {
 public:
  WireFormat(std::shared_ptr<Registry> registry, Subject subject)
      : registry_(std::move(registry)), subject_(std::move(subject)), name_(name_for(subject_.schema.get())) {}

  [[nodiscard]] std::string_view name() const override { return name_; }

  [[nodiscard]] Value decode(std::string_view bytes) const override {
    if (bytes.size() < kHeaderBytes || bytes.front() != '\0') {
      throw expr::ValueError(
          "it does not start with a zero and a schema id, as the format `avro` needs; check which format the topic "
          "has");
    }
    const Schema& written = registry_->schema(read_big_endian<std::int32_t>(bytes.substr(1)));
    Value value = read(written, bytes.substr(kHeaderBytes));
    if (subject_.schema && subject_.schema->canonical() != written.canonical()) {
      value = conform(*subject_.schema, value, Origin::kAnotherSchema);
    }
    return not_tombstone(std::move(value));
  }

  void encode(const Value& value, std::string& out) const override {
    const RegisteredSchema* registered = registered_;
    if (registered == nullptr) registered_ = registered = &registry_->resolve(subject_);
    out += '\0';
    append_big_endian(out, registered->id);
    write(*registered->schema, value, Origin::kFlow, out);
  }

 private:
  std::shared_ptr<Registry> registry_;
  Subject subject_;
  std::string name_;
  mutable std::atomic<const RegisteredSchema*> registered_ = nullptr;
};

class OfflineFormat final : public Format {
 public:
  explicit OfflineFormat(std::shared_ptr<const Schema> schema)
      : schema_(std::move(schema)), name_(name_for(schema_.get())) {}

  [[nodiscard]] std::string_view name() const override { return name_; }
  [[nodiscard]] Value decode(std::string_view bytes) const override {
    return not_tombstone(fitted(Value::borrowed_json(bytes)));
  }
  void encode(const Value& value, std::string& out) const override { expr::append_json(out, fitted(value)); }

 private:
  [[nodiscard]] Value fitted(const Value& value) const {
    return schema_ ? conform(*schema_, value, Origin::kFlow) : value;
  }

  std::shared_ptr<const Schema> schema_;
  std::string name_;
};

}  // namespace

FormatPtr make_format(std::shared_ptr<Registry> registry, Subject subject) {
  if (!registry) return std::make_shared<const OfflineFormat>(std::move(subject.schema));
  return std::make_shared<const WireFormat>(std::move(registry), std::move(subject));
}

}  // namespace millrace::serde::avro
