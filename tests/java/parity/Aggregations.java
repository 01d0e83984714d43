package parity;

import static parity.Catalogue.find;
import static parity.Formats.JSON;
import static parity.Formats.LONG;
import static parity.Formats.STRING;
import static parity.Formats.duration;
import static parity.Formats.untyped;

import com.fasterxml.jackson.databind.JsonNode;
import java.math.BigDecimal;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Aggregator;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Initializer;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KGroupedTable;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Merger;
import org.apache.kafka.streams.kstream.Reducer;
import org.apache.kafka.streams.kstream.SessionWindowedKStream;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindowedKStream;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.processor.StateStore;
import parity.Catalogue.Expression;

/** Grouping, windows, aggregation and suppression. */
final class Aggregations {
  /** A stream between its window step and its aggregation. */
  record InWindows(KGroupedStream<Object, Object> grouped, Object definition, Serde<Object> keys, JsonNode window) {}

  private Aggregations() {}

  static Flow groupBy(Flow flow, Expression by) {
    if (flow.isTable()) {
      return flow.then(flow.table().groupBy(
          (key, value) -> KeyValue.pair(inWindowOf(key, Stateless.keyOf(by, new Scope(key, value))), value),
          Grouped.with(flow.keys(), JSON)));
    }
    return new Flow(Stateless.droppingFailedTombstones(flow.stream(), by)
        .groupBy((key, value) -> Stateless.keyOf(by, new Scope(key, value)), Grouped.with(STRING, JSON)), STRING);
  }

  static Flow groupByKey(Flow flow) {
    if (flow.isTable()) return groupBy(flow, scope -> scope.key);
    return flow.dsl() instanceof KStream ? flow.then(flow.stream().groupByKey(Grouped.with(flow.keys(), JSON))) : flow;
  }

  static Flow window(Flow flow, JsonNode window) {
    KGroupedStream<Object, Object> grouped = untyped(groupByKey(flow).dsl());
    Duration grace = duration(window.path("grace"));
    if (window.has("session")) {
      SessionWindows sessions = SessionWindows.ofInactivityGapAndGrace(duration(window.get("session")), grace);
      Serde<Object> keys = untyped(WindowedSerdes.sessionWindowedSerdeFrom(String.class));
      return flow.then(new InWindows(grouped, sessions, keys, window));
    }
    JsonNode hopping = window.path("hopping");
    Duration size = duration(window.has("hopping") ? hopping.get("size")
        : window.get(window.has("sliding") ? "sliding" : "tumbling"));
    Duration advance = window.has("hopping") ? duration(hopping.get("advance")) : size;
    Object definition = window.has("sliding") ? SlidingWindows.ofTimeDifferenceAndGrace(size, grace)
        : TimeWindows.ofSizeAndGrace(size, grace).advanceBy(advance);
    Serde<Object> keys = untyped(WindowedSerdes.timeWindowedSerdeFrom(String.class, size.toMillis()));
    return flow.then(new InWindows(grouped, definition, keys, window));
  }

  static Flow aggregate(Flow input, String kind, JsonNode step) {
    Flow flow = groupByKey(input);
    Flow result = flow.dsl() instanceof InWindows windows
        ? new Flow(ofWindows(flow, windows, kind, step), windows.keys())
        : flow.then(flow.dsl() instanceof KGroupedTable ? ofTable(flow, kind, step) : ofStream(flow, kind, step));
    return step.has("trueOldValues") ? result.then(TrueOldValues.asLastSent(result.table())) : result;
  }

  static Flow suppress(Flow flow, JsonNode step) {
    Suppressed<Object> suppressed = step.has("timeLimit")
        ? Suppressed.untilTimeLimit(duration(step.get("timeLimit")), untyped(Suppressed.BufferConfig.unbounded()))
        : untyped(step.has("waitsLonger") ? ClosingTimes.untilWindowCloses(duration(step.get("waitsLonger")))
            : Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()));
    return flow.then(step.has("trueOldValues")
        ? TrueOldValues.ofSuppression(flow.table(), table -> table.suppress(suppressed))
        : flow.table().suppress(suppressed));
  }

  private static Object inWindowOf(Object oldKey, Object key) {
    return key != null && oldKey instanceof Windowed<?> windowed ? new Windowed<>(key, windowed.window()) : key;
  }

  private static Object ofStream(Flow flow, String kind, JsonNode step) {
    KGroupedStream<Object, Object> grouped = untyped(flow.dsl());
    return switch (kind) {
      case "count" -> grouped.count(counts(flow.store(step, LONG)));
      case "reduce" -> grouped.reduce(reducer(step.get("add")), flow.store(step, JSON));
      default -> grouped.aggregate(initializer(step), adder(step), flow.store(step, JSON));
    };
  }

  private static Object ofTable(Flow flow, String kind, JsonNode step) {
    KGroupedTable<Object, Object> grouped = untyped(flow.dsl());
    return switch (kind) {
      case "count" -> grouped.count(counts(flow.store(step, LONG)));
      case "reduce" -> grouped.reduce(reducer(step.get("add")), reducer(step.get("subtract")), flow.store(step, JSON));
      default ->
          grouped.aggregate(initializer(step), adder(step), aggregator(step.get("subtract")), flow.store(step, JSON));
    };
  }

  private static Object ofWindows(Flow flow, InWindows windows, String kind, JsonNode step) {
    Materialized<Object, Object, StateStore> store = windowStore(flow, windows, step, kind.equals("count") ? LONG : JSON);
    if (windows.definition() instanceof SessionWindows gap) {
      SessionWindowedKStream<Object, Object> sessions = windows.grouped().windowedBy(gap);
      return switch (kind) {
        case "count" -> sessions.count(counts(inWindows(store)));
        case "reduce" -> sessions.reduce(reducer(step.get("add")), inWindows(store));
        default -> sessions.aggregate(initializer(step), adder(step), merger(step), inWindows(store));
      };
    }
    TimeWindowedKStream<Object, Object> timed = windows.definition() instanceof SlidingWindows sliding
        ? windows.grouped().windowedBy(sliding) : windows.grouped().windowedBy((TimeWindows) windows.definition());
    return switch (kind) {
      case "count" -> timed.count(counts(inWindows(store)));
      case "reduce" -> timed.reduce(reducer(step.get("add")), inWindows(store));
      default -> timed.aggregate(initializer(step), adder(step), inWindows(store));
    };
  }

  static Materialized<Object, Object, StateStore> windowStore(
      Flow flow, InWindows windows, JsonNode step, Serde<Object> values) {
    Materialized<Object, Object, StateStore> store = flow.store(step, values);
    return windows.window().has("retention") ? store.withRetention(duration(windows.window().get("retention"))) : store;
  }

  private static <S extends StateStore> Materialized<Object, Long, S> counts(Materialized<Object, Object, S> store) {
    return untyped(store);
  }

  static <S extends StateStore> Materialized<Object, Object, S> inWindows(Materialized<?, ?, ?> store) {
    return untyped(store);
  }

  private static Reducer<Object> reducer(JsonNode text) {
    Expression function = find(text);
    return (acc, value) -> function.apply(new Scope(null, value).acc(acc));
  }

  static Aggregator<Object, Object, Object> aggregator(JsonNode text) {
    Expression function = find(text);
    return (key, value, acc) -> function.apply(new Scope(key, value).acc(acc));
  }

  static Initializer<Object> initializer(JsonNode step) {
    if (step.has("fields")) return () -> null;
    Expression function = find(step.get("init"));
    return () -> function.apply(new Scope(null, null));
  }

  private static Aggregator<Object, Object, Object> adder(JsonNode step) {
    if (!step.has("fields")) return aggregator(step.get("add"));
    return (key, value, acc) -> {
      Map<String, Object> one = new HashMap<>();
      step.get("fields").forEachEntry((name, field) ->
          one.put(name, field.has("count") ? (Object) 1L : find(field.elements().next()).apply(new Scope(key, value))));
      return combine(step, (Map<?, ?>) acc, one);
    };
  }

  static Merger<Object, Object> merger(JsonNode step) {
    if (step.has("fields")) {
      return (key, left, right) -> combine(step, (Map<?, ?>) left, (Map<?, ?>) right);
    }
    Expression function = find(step.get("merge"));
    return (key, left, right) -> function.apply(new Scope(key, null).sides(left, right));
  }

  /** Adds up two partial results of a `fields` aggregate, passing over nulls. */
  private static Object combine(JsonNode step, Map<?, ?> left, Map<?, ?> right) {
    if (left == null) return right;
    Map<String, Object> both = new HashMap<>();
    step.get("fields").forEachEntry((name, field) ->
        both.put(name, combine(field.fieldNames().next(), left.get(name), right.get(name), step.has("exactSums"))));
    return both;
  }

  private static Object sum(Number left, Number right, boolean exact) {
    if (left instanceof Long && right instanceof Long) return left.longValue() + right.longValue();
    if (!exact) return left.doubleValue() + right.doubleValue();
    return new BigDecimal(left.toString()).add(new BigDecimal(right.toString())).doubleValue();
  }

  private static Object combine(String function, Object left, Object right, boolean exact) {
    if (left == null || right == null) return left == null ? right : left;
    Comparable<Object> comparable = untyped(left);
    return switch (function) {
      case "count", "sum" -> sum((Number) left, (Number) right, exact);
      case "min" -> comparable.compareTo(right) <= 0 ? left : right;
      case "max" -> comparable.compareTo(right) >= 0 ? left : right;
      default -> throw new UnsupportedOperationException("the field function " + function);
    };
  }
}
