package peers;

import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;

/** How a warm-up ends. */
public final class WarmUp {
  private static final long SPAN_MS = 200;
  private static final long QUIET_NANOS = 30_000_000; // Of CPU time in a span.
  private static final int MAX_SPANS = 50;

  /**
   * Waits for the JIT compiler, which has had to share the cores with the job and may be far behind. Then it collects
   * the warm-up's garbage, and prints WARMED_UP.
   */
  public static void finish() throws InterruptedException {
    OperatingSystemMXBean system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    for (int span = 0; span < MAX_SPANS; span++) {
      long before = system.getProcessCpuTime();
      Thread.sleep(SPAN_MS);
      if (system.getProcessCpuTime() - before <= QUIET_NANOS) break;
    }
    System.gc();
    System.out.println("WARMED_UP");
  }
}
