package flink;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/**
 * Nexmark's query 11: how many bids each person made in each session. Flink's session windows cannot retract a session
 * that has grown, and cost more than this function, which merges whole pieces of sessions.
 */
public final class Sessions {
  private static final long GAP_MS = 10_000;

  /** Its time is its end. With no bids, it is a tombstone. */
  public static final class Session extends MiniBatch.Partial {
    public long start;
    public long bids;

    static Session of(String bidder, long start, long end, long bids) {
      Session session = new Session();
      session.key = bidder;
      session.start = start;
      session.time = end;
      session.bids = bids;
      return session;
    }

    void add(long from, long to, long moreBids) {
      start = Math.min(start, from);
      time = Math.max(time, to);
      bids += moreBids;
    }

    boolean touches(long from, long to) {
      return from <= time + GAP_MS && to >= start - GAP_MS;
    }

    long closesAt() {
      return time + GAP_MS;
    }
  }

  static void build(Topics topics) {
    DataStream<Session> pieces = MiniBatch.of(TimedBid.read(topics), Session.class, Sessions::addToPiece);
    topics.write(
        Keyed.inPlace(pieces).process(new Merge()),
        session -> session.keyBytesWith(session.time, session.start),
        session -> session.bids == 0 ? null : Counts.bytesOf(session.bids));
  }

  private static void addToPiece(TimedBid bid, long time, Map<Object, Session> batch) {
    Session piece = batch.get(bid.key);
    if (piece != null && piece.touches(time, time)) {
      piece.add(time, time, 1);
      return;
    }
    if (piece != null) batch.put(piece, piece); // Set aside, under its identity.
    batch.put(bid.key, Session.of(bid.key, time, time, 1));
  }

  private static final class Merge extends KeyedProcessFunction<String, Session, Session> {
    private transient ListState<Session> open;

    @Override
    public void open(OpenContext context) {
      open = getRuntimeContext().getListState(new ListStateDescriptor<>("sessions", Session.class));
    }

    @Override
    public void processElement(Session piece, Context context, Collector<Session> out) throws Exception {
      if (piece.closesAt() <= context.timerService().currentWatermark()) return;
      List<Session> kept = new ArrayList<>(2);
      for (Session session : open.get()) {
        if (piece.touches(session.start, session.time)) {
          piece.add(session.start, session.time, session.bids);
          out.collect(Session.of(session.key, session.start, session.time, 0));
        } else {
          kept.add(session);
        }
      }
      kept.add(piece);
      open.update(kept);
      context.timerService().registerEventTimeTimer(piece.closesAt());
      out.collect(piece);
    }

    @Override
    public void onTimer(long time, OnTimerContext context, Collector<Session> out) throws Exception {
      List<Session> kept = new ArrayList<>(1);
      for (Session session : open.get()) {
        if (session.closesAt() > time) kept.add(session);
      }
      open.update(kept);
    }
  }
}
