#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/engine/drop_counter.h"
#include "worker/engine/engine.h"
#include "worker/engine/step_probe.h"
#include "worker/plan/lifetime.h"

namespace millrace::topology {

// One node in one task: its processor, and that processor's context.
class Engine::ProcessorNode final : public UserContext {
 public:
  struct Link {
    ProcessorNode* child;
    Port port;
  };

  ProcessorNode(Engine& engine, NodeId id)
      : planned(engine.plan_.nodes[id]),
        drops(planned.at, engine.logs_drops_, lifetime_of(planned.step).history.has_value()),
        probe(engine.probes_, id),
        engine_(engine) {}

  void forward(const Record& record) override {
    if (probe.sent.due()) [[unlikely]] {
      return forward_measured(record);
    }
    if (only_child_ == nullptr) return forward_to_all(record);
    try {
      only_child_->processor->process(record);
    } catch (const expr::ValueError& error) {
      only_child_->fail(record, error);
    }
  }

  void forward_to(std::size_t branch, const Record& record) override {
    ++probe.out;
    if (probe.watched) [[unlikely]] {
      return send_watched({&links.at(branch), 1}, record);
    }
    follow(links.at(branch), record);
  }

  void forward_late(const Record& record) override {
    if (late == nullptr) return;
    const StepProbe::Pause pause(probe);
    follow_watched({late, 0}, record);
  }

  void forward_to_child(std::string_view name, const Record& record) override;

  void count_drop(processors::Drop reason) override { drops.count(reason, position()); }
  void count_late(Millis behind) override { drops.count(processors::Drop::kLate, position(), behind); }

  void fail(const Record& record, const expr::ValueError& error) override;

  // After an exception the engine is not used again.
  void send_held(const std::function<void()>& send) override {
    const auto input = std::exchange(engine_.in_hand_, std::nullopt);
    send();
    engine_.in_hand_ = input;
  }

  [[nodiscard]] processors::StoreLocation store(std::string_view name) override;

  [[nodiscard]] const StoreSpec* store_spec(std::string_view name) const override;

  void flush_task() override {
    for (const std::unique_ptr<ProcessorNode>& node : engine_.nodes_) node->flush();
  }

  void hold_bytes(std::size_t bytes) override { engine_.held_bytes_ += bytes; }

  void request_resume() override {
    if (!std::exchange(asked_to_resume, true)) ++engine_.resumes_asked_;
  }

  std::uint64_t schedule(TimerClock clock, Millis interval, std::function<void(Millis)> fire) override;

  void cancel(std::uint64_t timer) override;

  void request_commit() override { engine_.wants_commit_ = true; }

  [[nodiscard]] processors::SavedTimes& times() override { return saved_times; }
  [[nodiscard]] Millis& order_time() override { return engine_.order_time_; }
  [[nodiscard]] bool takes_early_records() const override { return engine_.takes_early_records_; }
  [[nodiscard]] int partition() const override { return engine_.partition_; }
  [[nodiscard]] bool merges_updates() const override { return engine_.merge_updates_ && planned.merging.allowed; }
  [[nodiscard]] bool feeds_subtraction() const override { return planned.merging.feeds_subtraction; }
  [[nodiscard]] std::size_t slice_size() const override { return engine_.slice_size_; }
  [[nodiscard]] Millis stream_time() const override { return engine_.stream_time_; }
  [[nodiscard]] Millis wall_clock() const override { return engine_.wall_clock_; }
  [[nodiscard]] Millis caught_up_at() const override { return engine_.caught_up_at_; }
  [[nodiscard]] const expr::Params* params() const override { return engine_.plan_.options.params.get(); }
  [[nodiscard]] std::optional<Position> position() const override { return engine_.position(); }

  // For the processor's work apart from taking a record.
  template <typename Work>
  void do_chore(const Work& work) {
    probe.measure(probe.chores, work);
  }
  void flush();
  void add_link(Link link);

  const Node& planned;
  DropCounter drops;
  StepProbe probe;
  std::vector<Link> links;  // Only `add_link` changes them.
  ProcessorNode* late = nullptr;
  processors::SavedTimes saved_times;
  bool asked_to_resume = false;
  bool warned = false;
  std::unique_ptr<processors::Processor> processor;

 private:
  void forward_to_all(const Record& record);
  void forward_measured(const Record& record);
  void send_watched(std::span<const Link> targets, const Record& record);
  void follow_watched(const Link& link, const Record& record);
  static void deliver_sampled(const Link& link, const Record& record, std::uint32_t weight);

  // For a record that is not counted as `sent`.
  static void follow(const Link& link, const Record& record) {
    if (link.child->probe.records.due()) [[unlikely]] {
      return deliver_sampled(link, record, link.child->probe.records.next());
    }
    deliver(link, record);
  }

  static void deliver(const Link& link, const Record& record) {
    try {
      if (link.port == 0) {
        link.child->processor->process(record);
      } else {
        link.child->processor->process_on(link.port, record);
      }
    } catch (const expr::ValueError& error) {
      link.child->fail(record, error);
    }
  }

  Engine& engine_;
  ProcessorNode* only_child_ = nullptr;  // Set if there is just one link, and that to port 0.
  std::uint64_t records_when_flushed_ = 0;
};

}  // namespace millrace::topology
