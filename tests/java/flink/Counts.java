package flink;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Map;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.kafka.common.serialization.Serde;
import peers.Json;

/** Counts without windows. */
public final class Counts {
  private static final Serde<Line> LINE = Json.serde(Line.class);

  public static final class Line {
    public String text;
  }

  public static final class Count extends MiniBatch.Partial {
    public long count;

    static Count of(String key, long time, long count) {
      Count made = new Count();
      made.key = key;
      made.time = time;
      made.count = count;
      return made;
    }
  }

  static void words(Topics topics) {
    DataStream<Line> lines =
        topics.read("lines", Line.class, record -> LINE.deserializer().deserialize(null, record.value()));
    write(topics, Keyed.shuffled(MiniBatch.of(lines, Count.class, Counts::countWords)));
  }

  /** Keys hardly repeat, so a mini-batch would only keep the collector busy. */
  static void visits(Topics topics) {
    DataStream<Count> visits =
        topics.read("visits", Count.class, record -> Count.of(Keyed.keyOf(record), record.timestamp(), 1));
    write(topics, Keyed.inPlace(visits));
  }

  static byte[] bytesOf(long count) {
    return ByteBuffer.allocate(Long.BYTES).putLong(count).array();
  }

  private static void countWords(Line line, long time, Map<Object, Count> batch) {
    for (String word : line.text.split(" ")) {
      Count partial = batch.get(word);
      if (partial == null) batch.put(word, partial = Count.of(word, time, 0));
      partial.count++;
    }
  }

  private static void write(Topics topics, KeyedStream<Count, String> partials) {
    topics.write(partials.map(new Total()), Keyed::keyBytes, total -> bytesOf(total.count));
  }

  private static final class Total extends RichMapFunction<Count, Count> {
    private transient ValueState<Long> total;

    @Override
    public void open(OpenContext context) {
      total = getRuntimeContext().getState(new ValueStateDescriptor<>("counts", Types.LONG));
    }

    @Override
    public Count map(Count partial) throws IOException {
      Long before = total.value();
      if (before != null) partial.count += before;
      total.update(partial.count);
      return partial;
    }
  }
}
