package parity;

import static parity.Catalogue.find;
import static parity.Formats.JSON;
import static parity.Formats.STRING;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Branched;
import org.apache.kafka.streams.kstream.BranchedKStream;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import parity.Catalogue.Expression;

/** Builds a manifest's topology with the Kafka Streams DSL, making its calls in the order of the manifest. */
final class Translator {
  private final StreamsBuilder builder = new StreamsBuilder();
  private final Map<String, JsonNode> unbuilt = new LinkedHashMap<>();
  private final Map<String, Flow> built = new HashMap<>();
  private final Map<String, Serde<Object>> valuesByTopic = new HashMap<>();
  private final BiConsumer<Flow, String> sink;

  /** {@code sink} attaches a stream to the output of the given name. */
  Translator(JsonNode flows, BiConsumer<Flow, String> sink) {
    this.sink = sink;
    flows.forEach(flow -> unbuilt.put(flow.get("name").asText(), flow));
    while (!unbuilt.isEmpty()) flow(unbuilt.keySet().iterator().next());
  }

  Topology topology() {
    return builder.build();
  }

  Serde<Object> valuesOf(String topic) {
    return valuesByTopic.get(topic);
  }

  private Flow flow(String name) {
    JsonNode flow = unbuilt.remove(name);
    if (flow != null) built.put(name, steps(start(flow), flow));
    if (!built.containsKey(name)) throw new IllegalArgumentException("no flow is named " + name);
    return built.get(name);
  }

  private Flow start(JsonNode flow) {
    if (flow.has("from")) return flow(flow.get("from").asText());
    JsonNode source = flow.get(flow.has("stream") ? "stream" : flow.has("table") ? "table" : "globalTable");
    List<String> topics = names(source.get("topic"));
    Serde<Object> values = Formats.named(source.path("value"));
    topics.forEach(topic -> valuesByTopic.put(topic, values));
    Consumed<Object, Object> consumed = Consumed.with(STRING, values);
    if (source.has("timestamp")) {
      Expression time = find(source.get("timestamp"));
      consumed = consumed.withTimestampExtractor(
          (record, previous) -> (Long) time.apply(new Scope(record.key(), record.value()).at(record.timestamp())));
    }
    Flow keyed = new Flow(null, STRING);
    if (flow.has("stream")) return keyed.then(builder.stream(topics, consumed));
    if (flow.has("table")) return keyed.then(builder.table(topics.get(0), consumed, keyed.store(source, values)));
    return keyed.then(source.has("store") ? builder.globalTable(topics.get(0), consumed, keyed.store(source, values))
        : builder.globalTable(topics.get(0), consumed));
  }

  /** {@code owner} is a flow or a branch. */
  private Flow steps(Flow start, JsonNode owner) {
    Flow flow = start;
    for (JsonNode step : owner.path("steps")) {
      String kind = step.propertyStream().map(Map.Entry::getKey).filter(key -> !key.equals("name")).findFirst().get();
      flow = kind.equals("cogroup") ? Cogroups.cogroup(flow, owner.get("name").asText(), step.get(kind), this::flow)
          : step(flow, kind, step.get(kind));
    }
    return flow;
  }

  private Flow step(Flow flow, String kind, JsonNode argument) {
    return switch (kind) {
      case "groupBy" -> Aggregations.groupBy(flow, find(argument));
      case "groupByKey" -> Aggregations.groupByKey(flow);
      case "window" -> Aggregations.window(flow, argument);
      case "count", "reduce", "aggregate" -> Aggregations.aggregate(flow, kind, argument);
      case "suppress" -> Aggregations.suppress(flow, argument);
      case "join" -> Joins.join(flow, flow(argument.get("with").asText()), argument);
      case "toStream" -> flow.then(flow.table().toStream());
      case "toTable" -> flow.then(flow.stream().toTable(flow.store(argument, JSON)));
      case "merge" -> merge(flow, names(argument));
      case "branch" -> branch(flow, argument);
      case "to" -> {
        sink.accept(flow.isTable() ? flow.then(flow.table().toStream()) : flow, argument.get("topic").asText());
        yield flow;
      }
      default -> flow.isTable() ? Stateless.onTable(flow, kind, argument) : Stateless.onStream(flow, kind, argument);
    };
  }

  private Flow merge(Flow flow, List<String> others) {
    KStream<Object, Object> merged = flow.stream();
    for (String other : others) merged = merged.merge(flow(other).stream());
    return flow.then(merged);
  }

  private Flow branch(Flow flow, JsonNode branches) {
    BranchedKStream<Object, Object> split = Stateless.droppingFailedTombstones(flow.stream(), scope -> {
      for (JsonNode branch : branches) {
        if (!branch.has("when") || (Boolean) find(branch.get("when")).apply(scope)) break;
      }
      return null;
    }).split();
    for (JsonNode branch : branches) {
      Branched<Object, Object> arm = Branched.withConsumer(
          stream -> built.put(branch.get("name").asText(), steps(flow.then(stream), branch)));
      if (branch.has("when")) {
        Expression when = find(branch.get("when"));
        split.branch((key, value) -> (Boolean) when.apply(new Scope(key, value)), arm);
      } else {
        split.defaultBranch(arm);
      }
    }
    return flow.then(null);
  }

  private static List<String> names(JsonNode oneOrMany) {
    if (!oneOrMany.isArray()) return List.of(oneOrMany.asText());
    List<String> names = new ArrayList<>();
    oneOrMany.forEach(name -> names.add(name.asText()));
    return names;
  }
}
