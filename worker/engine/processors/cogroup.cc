#include "worker/engine/processors/cogroup.h"

#include <memory>
#include <string_view>
#include <utility>

#include "worker/engine/processors/support.h"

namespace millrace::processors {
namespace {

class Cogroup final : public Processor {
 public:
  Cogroup(Context& context, std::vector<Folder> adds, const std::function<Factory(Folder)>& aggregation)
      : adds_(std::move(adds)) {
    const Folder add = [this](const Record& record, const Value& so_far) { return adds_[port_](record, so_far); };
    aggregation_ = aggregation(add)(context);
  }

  void process(const Record& record) override { process_on(0, record); }
  void process_on(Port port, const Record& record) override {
    port_ = port;
    aggregation_->process(record);
  }
  void flush() override { aggregation_->flush(); }
  void advance_time(Millis stream_time) override { aggregation_->advance_time(stream_time); }
  [[nodiscard]] bool awaits_time() const override { return aggregation_->awaits_time(); }
  void resume() override { aggregation_->resume(); }
  bool forget(std::string_view key, Millis time) override { return aggregation_->forget(key, time); }

 private:
  std::vector<Folder> adds_;
  Port port_ = 0;  // Of the record in hand.
  std::unique_ptr<Processor> aggregation_;
};

}  // namespace

Factory cogroup(std::vector<Folder> adds, std::function<Factory(Folder add)> aggregation) {
  return maker_of<Cogroup>(std::move(adds), std::move(aggregation));
}

}  // namespace millrace::processors
