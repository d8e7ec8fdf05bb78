import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.DebeziumEngine.RecordCommitter;
import io.debezium.engine.format.JsonByteArray;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.TreeSet;
import java.util.UUID;

/**
 * A minimal table mirror on Debezium's embedded engine: flat JSON lines, queued per table and
 * loaded at the worker's flush interval while the engine continues to read. Tables load
 * concurrently, and a table's loads commit in order. It does not merge rows by key or keep a
 * journal, so it does less work than the worker.
 */
public final class Mirror implements DebeziumEngine.ChangeConsumer<ChangeEvent<byte[], byte[]>> {
  private static final int FULL_BATCH_BYTES = 8 << 20;
  /** Bounds the queued and in-flight rows together. */
  private static final long MAX_BUFFERED_BYTES = Runtime.getRuntime().maxMemory() / 4;
  private static final int CHUNK_BYTES = 64 << 10;
  private static final long FLUSH_INTERVAL_MS = 1000;
  private static final int CONCURRENT_LOADS = Integer.getInteger("sink.concurrentLoads");

  /** Consecutive rows of one table. `firstRow` is the sequence number of the first. */
  private static final class Batch {
    final Table table;
    final long firstRow;
    final List<byte[]> rows = new ArrayList<>();
    long byteCount;

    Batch(Table table, long firstRow) {
      this.table = table;
      this.firstRow = firstRow;
    }
  }

  private static final class Table {
    final String name;
    /** At most two: one that commits, and the next, which uploads meanwhile. */
    int loadCount;
    boolean isUploading;
    long nextFlushTime;

    Table(String topic) {
      name = topic.substring(topic.lastIndexOf('.') + 1);
    }
  }

  private final Properties settings;
  private final Map<String, Table> tables = new HashMap<>();
  /** The batches that no load has taken yet, oldest first. */
  private final Map<Table, Batch> queuedBatches = new LinkedHashMap<>();
  /** The `firstRow` of each batch that is queued or in flight. */
  private final TreeSet<Long> uncommittedBatches = new TreeSet<>();
  private long bufferedBytes;
  private long rowCount;
  /** The event whose offset is committed once the first `checkpointRowCount` rows are loaded. */
  private ChangeEvent<byte[], byte[]> checkpointEvent;
  private long checkpointRowCount;
  private long nextCheckpointTime;
  private boolean hasStarted;
  /** The last row of a run is flushed immediately, as the worker does at the end of a backlog. */
  private final long expectedRowCount;

  private Mirror(Properties settings) {
    this.settings = settings;
    expectedRowCount = Long.parseLong(settings.getProperty("sink.rows", "-1"));
  }

  public static void main(String[] args) throws Exception {
    Properties settings = new Properties();
    try (InputStream in = Files.newInputStream(Path.of(args[0]))) {
      settings.load(in);
    }
    Mirror mirror = new Mirror(settings);
    DebeziumEngine<ChangeEvent<byte[], byte[]>> engine =
        DebeziumEngine.create(JsonByteArray.class)
            .using(settings)
            .using((success, message, error) -> { if (!success) exitWithError(error); })
            .notifying(mirror)
            .build();
    Runtime.getRuntime().addShutdownHook(new Thread(() -> {
      try {
        engine.close();
      } catch (IOException error) {
        exitWithError(error);
      }
    }));
    new Thread(engine).start();
    for (int i = 0; i < CONCURRENT_LOADS; i++) {
      new Thread(() -> {
        try {
          while (true) mirror.runLoad();
        } catch (Exception error) {
          exitWithError(error);
        }
      }).start();
    }
  }

  @Override
  public synchronized void handleBatch(
      List<ChangeEvent<byte[], byte[]>> events,
      RecordCommitter<ChangeEvent<byte[], byte[]>> committer)
      throws InterruptedException {
    if (!hasStarted && !events.isEmpty()) {
      hasStarted = true;
      nextCheckpointTime = System.currentTimeMillis() + FLUSH_INTERVAL_MS;
      System.err.println("first record");
    }
    for (ChangeEvent<byte[], byte[]> event : events) {
      String topic = event.destination();
      if (topic.startsWith("__debezium")) continue;
      while (bufferedBytes >= MAX_BUFFERED_BYTES) {
        notifyAll();
        wait();
      }
      Batch batch = queuedBatches.computeIfAbsent(tables.computeIfAbsent(topic, Table::new), table -> {
        uncommittedBatches.add(rowCount);
        return new Batch(table, rowCount);
      });
      batch.rows.add(event.value());
      batch.byteCount += event.value().length;
      bufferedBytes += event.value().length;
      rowCount++;
    }
    notifyAll();
    // An offset is committed only once all earlier rows are loaded.
    if (checkpointEvent != null && uncommittedBatches.lower(checkpointRowCount) == null) {
      committer.markProcessed(checkpointEvent);
      committer.markBatchFinished();
      checkpointEvent = null;
      System.err.println("offset committed");
    }
    long now = System.currentTimeMillis();
    if (checkpointEvent == null && !events.isEmpty() && now >= nextCheckpointTime) {
      checkpointEvent = events.get(events.size() - 1);
      checkpointRowCount = rowCount;
      nextCheckpointTime = now + FLUSH_INTERVAL_MS;
    }
  }

  /** Waits for the oldest batch that is due, and starts a load of its table. */
  private synchronized Batch takeFirstBatch() throws InterruptedException {
    while (true) {
      long now = System.currentTimeMillis();
      long waitMs = FLUSH_INTERVAL_MS;
      boolean mustFlush = rowCount == expectedRowCount || bufferedBytes >= MAX_BUFFERED_BYTES;
      for (Batch batch : queuedBatches.values()) {
        Table table = batch.table;
        if (table.isUploading) continue;
        boolean isDue = table.loadCount == 0 && (mustFlush || now >= table.nextFlushTime);
        if (isDue || batch.byteCount >= FULL_BATCH_BYTES) {
          table.loadCount++;
          table.isUploading = true;
          table.nextFlushTime = now + FLUSH_INTERVAL_MS;
          return queuedBatches.remove(table);
        }
        if (table.loadCount == 0) waitMs = Math.min(waitMs, table.nextFlushTime - now);
      }
      wait(waitMs);
    }
  }

  /** Waits for more rows of `table`. Returns null once its previous load has committed. */
  private synchronized Batch takeNextBatch(Table table) throws InterruptedException {
    while (table.loadCount > 1 && !queuedBatches.containsKey(table)) wait();
    if (table.loadCount > 1) return queuedBatches.remove(table);
    table.isUploading = false;
    notifyAll();
    return null;
  }

  private synchronized void finishLoad(Table table, List<Batch> batches) {
    for (Batch batch : batches) {
      uncommittedBatches.remove(batch.firstRow);
      bufferedBytes -= batch.byteCount;
    }
    table.loadCount--;
    notifyAll();
  }

  /** Sends one load directly to the backend, which avoids the frontend's redirect. */
  private void runLoad() throws IOException, InterruptedException {
    Batch batch = takeFirstBatch();
    Table table = batch.table;
    URL url = new URL(settings.getProperty("sink.url") + "/" + table.name + "/_stream_load");
    HttpURLConnection request = (HttpURLConnection) url.openConnection();
    request.setRequestMethod("PUT");
    request.setRequestProperty("Authorization", settings.getProperty("sink.authorization"));
    request.setRequestProperty("label", UUID.randomUUID().toString());
    request.setRequestProperty("format", "json");
    request.setRequestProperty("read_json_by_line", "true");
    request.setDoOutput(true);
    request.setChunkedStreamingMode(CHUNK_BYTES);
    List<Batch> batches = new ArrayList<>();
    // The body ends only after the table's previous load has committed, which preserves the order.
    try (OutputStream body = new BufferedOutputStream(request.getOutputStream(), CHUNK_BYTES)) {
      for (; batch != null; batch = takeNextBatch(table)) {
        batches.add(batch);
        for (byte[] row : batch.rows) {
          body.write(row);
          body.write('\n');
        }
      }
    }
    try (InputStream in = request.getInputStream()) {
      String reply = new String(in.readAllBytes(), StandardCharsets.UTF_8);
      if (!reply.contains("\"Success\"")) throw new IOException(reply);
    }
    finishLoad(table, batches);
  }

  private static void exitWithError(Throwable error) {
    if (error != null) error.printStackTrace();
    System.err.println("failed: " + error);
    Runtime.getRuntime().halt(1);
  }
}
