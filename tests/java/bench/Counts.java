package bench;

import java.util.Arrays;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import peers.Json;

/** Counts without windows. */
final class Counts {
  public static final class Line {
    public String text;
  }

  static void words(StreamsBuilder builder, String inputPrefix, String outputTopic) {
    byte[] nothing = new byte[0]; // So that a word crosses the repartition topic once, as the key.
    builder
        .stream(inputPrefix + "lines", Consumed.with(Serdes.ByteArray(), Json.serde(Line.class)))
        .flatMapValues(line -> Arrays.asList(line.text.split(" ")))
        .selectKey((id, word) -> word)
        .mapValues(word -> nothing)
        .groupByKey(Grouped.with(Serdes.String(), Serdes.ByteArray()))
        .count(Materialized.as("counts"))
        .toStream()
        .to(outputTopic, Produced.with(Serdes.String(), Serdes.Long()));
  }

  static void visits(StreamsBuilder builder, String inputPrefix, String outputTopic) {
    builder
        .stream(inputPrefix + "visits", Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
        .groupByKey()
        .count(Materialized.as("counts"))
        .toStream()
        .to(outputTopic, Produced.with(Serdes.ByteArray(), Serdes.Long()));
  }
}
