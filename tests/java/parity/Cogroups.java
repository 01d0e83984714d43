package parity;

import static parity.Formats.JSON;
import static parity.Formats.untyped;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Function;
import org.apache.kafka.streams.kstream.Aggregator;
import org.apache.kafka.streams.kstream.CogroupedKStream;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Initializer;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.TimeWindows;
import parity.Aggregations.InWindows;

/** The `cogroup` step. */
final class Cogroups {
  private static int groupings;

  private Cogroups() {}

  /** {@code own} is the name of the flow that has the step, and {@code flows} finds the others. */
  static Flow cogroup(Flow flow, String own, JsonNode step, Function<String, Flow> flows) {
    InWindows windows = flow.dsl() instanceof InWindows windowed ? windowed : null;
    Map<String, Flow> others = new LinkedHashMap<>();
    step.get("add").fieldNames().forEachRemaining(name -> {
      if (!name.equals(own)) others.put(name, flows.apply(name));
    });
    KGroupedStream<Object, Object> first = windows == null ? grouped(flow) : windows.grouped();
    CogroupedKStream<Object, Object> all = first.cogroup(adder(step, own));
    others.forEach((name, other) -> all.cogroup(grouped(other), adder(step, name)));

    Initializer<Object> init = Aggregations.initializer(step);
    Flow result = windows == null ? flow.then(all.aggregate(init, flow.store(step, JSON)))
        : new Flow(inWindows(all, windows, step, Aggregations.windowStore(flow, windows, step, JSON)), windows.keys());
    return step.has("trueOldValues") ? result.then(TrueOldValues.asLastSent(result.table())) : result;
  }

  private static KTable<?, Object> inWindows(
      CogroupedKStream<Object, Object> all, InWindows windows, JsonNode step, Materialized<?, ?, ?> store) {
    Initializer<Object> init = Aggregations.initializer(step);
    if (windows.definition() instanceof SessionWindows sessions) {
      return all.windowedBy(sessions).aggregate(init, Aggregations.merger(step), Aggregations.inWindows(store));
    }
    return (windows.definition() instanceof SlidingWindows sliding ? all.windowedBy(sliding)
        : all.windowedBy((TimeWindows) windows.definition())).aggregate(init, Aggregations.inWindows(store));
  }

  /** Without names of their own, the inputs would share one repartition topic. */
  private static KGroupedStream<Object, Object> grouped(Flow flow) {
    if (!(flow.dsl() instanceof KStream)) return untyped(flow.dsl());
    return flow.stream().groupByKey(Grouped.with("cogrouped-" + ++groupings, flow.keys(), JSON));
  }

  private static Aggregator<Object, Object, Object> adder(JsonNode step, String flow) {
    return Aggregations.aggregator(step.get("add").get(flow));
  }
}
