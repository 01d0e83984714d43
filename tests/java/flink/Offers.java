package flink;

import com.fasterxml.jackson.annotation.JsonIgnore;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.runtime.state.VoidNamespace;
import org.apache.flink.runtime.state.VoidNamespaceSerializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.InternalTimer;
import org.apache.flink.streaming.api.operators.InternalTimerService;
import org.apache.flink.streaming.api.operators.Triggerable;
import org.apache.flink.streaming.api.operators.TwoInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.kafka.common.serialization.Serde;
import peers.Json;

/** Each bid with its auction, as that was at the bid's time. The state keeps only the fields that the join reads. */
public final class Offers {
  private static final Serde<Bid> BID = Json.serde(Bid.class);
  private static final Serde<Auction> AUCTION = Json.serde(Auction.class);
  private static final Serde<Offer> OFFER = Json.serde(Offer.class);

  public static final class Bid extends Keyed {
    @JsonIgnore public long time;
    public long bidder;
    public long price;
  }

  public static final class Auction extends Keyed {
    @JsonIgnore public long time;
    public String itemName;
    public long seller;
    public long category;
  }

  public static final class Offer extends Keyed {
    public long bidder;
    public long price;
    public String itemName;
    public long seller;
    public long category;
  }

  static void build(Topics topics) {
    DataStream<Bid> bids =
        topics.read("bids", Bid.class, record -> Keyed.read(BID, record), WatermarkStrategy.forMonotonousTimestamps());
    DataStream<Auction> auctions =
        topics.read(
            "auctions",
            Auction.class,
            record -> Keyed.read(AUCTION, record),
            WatermarkStrategy.forMonotonousTimestamps());
    topics.write(
        Keyed.inPlace(bids)
            .connect(Keyed.inPlace(auctions))
            .transform("temporal join", TypeInformation.of(Offer.class), new TemporalJoin()),
        Keyed::keyBytes,
        offer -> OFFER.serializer().serialize(null, offer));
  }

  /**
   * An operator, since a function sees only the lower of the two watermarks and would have to keep every bid in state.
   * Here a bid waits only while the auctions are behind it.
   */
  private static final class TemporalJoin extends AbstractStreamOperator<Offer>
      implements TwoInputStreamOperator<Bid, Auction, Offer>, Triggerable<String, VoidNamespace> {
    private static final long TIMER_STEP_MS = 100; // Bids share timers.

    private transient ListState<Auction> versions; // The oldest first.
    private transient ListState<Bid> waiting;
    private transient InternalTimerService<VoidNamespace> timers;
    private long auctionsWatermark = Long.MIN_VALUE;

    @Override
    public void open() throws Exception {
      super.open();
      versions = getRuntimeContext().getListState(new ListStateDescriptor<>("auctions", Auction.class));
      waiting = getRuntimeContext().getListState(new ListStateDescriptor<>("bids", Bid.class));
      timers = getInternalTimerService("timers", VoidNamespaceSerializer.INSTANCE, this);
    }

    @Override
    public void processElement1(StreamRecord<Bid> record) throws Exception {
      Bid bid = record.getValue();
      bid.time = record.getTimestamp();
      if (bid.time <= auctionsWatermark) {
        join(bid);
        return;
      }
      waiting.add(bid);
      timers.registerEventTimeTimer(VoidNamespace.INSTANCE, bid.time - bid.time % TIMER_STEP_MS + TIMER_STEP_MS);
    }

    @Override
    public void processElement2(StreamRecord<Auction> record) throws Exception {
      Auction auction = record.getValue();
      auction.time = record.getTimestamp();
      List<Auction> kept = new ArrayList<>(1);
      for (Auction version : versions.get()) {
        // No bid that waits, or is still to come, needs what came before this one.
        if (version.time + TIMER_STEP_MS <= timers.currentWatermark()) kept.clear();
        kept.add(version);
      }
      kept.add(auction);
      versions.update(kept);
    }

    @Override
    public void processWatermark2(Watermark watermark) throws Exception {
      auctionsWatermark = watermark.getTimestamp();
      super.processWatermark2(watermark);
    }

    @Override
    public void onEventTime(InternalTimer<String, VoidNamespace> timer) throws Exception {
      List<Bid> later = new ArrayList<>();
      for (Bid bid : waiting.get()) {
        if (bid.time <= auctionsWatermark) {
          join(bid);
        } else {
          later.add(bid);
        }
      }
      waiting.update(later);
    }

    @Override
    public void onProcessingTime(InternalTimer<String, VoidNamespace> timer) {
      // It sets no such timers.
    }

    private void join(Bid bid) throws Exception {
      Auction auction = null;
      for (Auction version : versions.get()) {
        if (version.time <= bid.time) auction = version;
      }
      if (auction == null) return;
      Offer offer = new Offer();
      offer.key = bid.key;
      offer.bidder = bid.bidder;
      offer.price = bid.price;
      offer.itemName = auction.itemName;
      offer.seller = auction.seller;
      offer.category = auction.category;
      output.collect(new StreamRecord<>(offer, bid.time));
    }
  }
}
