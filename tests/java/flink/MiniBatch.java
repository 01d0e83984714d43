package flink;

import com.fasterxml.jackson.annotation.JsonIgnore;
import java.io.Serializable;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/**
 * Merges records on the heap until the next checkpoint, as Flink SQL's local aggregation does, so that state and the
 * sink see each key once. The watermark waits with them.
 */
public final class MiniBatch<In, Out extends MiniBatch.Partial> extends AbstractStreamOperator<Out>
    implements OneInputStreamOperator<In, Out> {
  private static final int MAX_ENTRIES = 200_000;

  /** What some records add up to. */
  public static class Partial extends Keyed {
    @JsonIgnore public long time;
  }

  interface Merger<In, Out> extends Serializable {
    /** Adds the record to the entry that it belongs in, which it makes if need be. */
    void merge(In record, long time, Map<Object, Out> batch);
  }

  /** An entry's key, for a job with windows. */
  record Slice(String key, long start) {}

  private final Merger<In, Out> merger;
  private final Map<Object, Out> batch = new HashMap<>();
  private long latestTime = Long.MIN_VALUE + 1;
  private long heldWatermark = Long.MIN_VALUE;

  private MiniBatch(Merger<In, Out> merger) {
    this.merger = merger;
  }

  static <In, Out extends Partial> DataStream<Out> of(DataStream<In> records, Class<Out> type, Merger<In, Out> merger) {
    return records.transform("mini-batch", TypeInformation.of(type), new MiniBatch<>(merger));
  }

  @Override
  public void processElement(StreamRecord<In> record) {
    latestTime = Math.max(latestTime, record.getTimestamp());
    merger.merge(record.getValue(), record.getTimestamp(), batch);
    if (batch.size() >= MAX_ENTRIES) flush();
  }

  @Override
  public void processWatermark(Watermark watermark) {
    // The end of the input would close every window, where the other engines leave the last ones open.
    heldWatermark = Math.min(watermark.getTimestamp(), latestTime - 1);
  }

  @Override
  public void prepareSnapshotPreBarrier(long checkpoint) {
    flush();
  }

  @Override
  public void finish() {
    flush();
  }

  private void flush() {
    StreamRecord<Out> record = new StreamRecord<>(null);
    for (Out partial : batch.values()) output.collect(record.replace(partial, partial.time));
    batch.clear();
    output.emitWatermark(new Watermark(heldWatermark));
  }
}
