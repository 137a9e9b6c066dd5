import java.util.List;
import java.util.Set;
import java.util.stream.LongStream;
import java.util.zip.CRC32C;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkV2Provider;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.RowKind;

/** The connector "checksum", which hashes each result as nexmark_checksum.go does, and writes nothing. */
public final class ChecksumTable implements DynamicTableSinkFactory {
    static final long DELETED = 0;

    @Override
    public String factoryIdentifier() {
        return "checksum";
    }

    @Override
    public Set<ConfigOption<?>> requiredOptions() {
        return Set.of();
    }

    @Override
    public Set<ConfigOption<?>> optionalOptions() {
        return Set.of();
    }

    @Override
    public DynamicTableSink createDynamicTableSink(Context context) {
        return new Table((RowType) context.getPhysicalRowDataType().getLogicalType());
    }

    private static int keyColumns(RowType type) {
        return (int) type.getFieldNames().stream().filter(name -> name.startsWith("key_")).count();
    }

    private record Table(RowType type) implements DynamicTableSink {
        /** Spares a result that has a key the sending of old values. */
        @Override
        public ChangelogMode getChangelogMode(ChangelogMode requested) {
            ChangelogMode.Builder mode = ChangelogMode.newBuilder();
            for (RowKind kind : requested.getContainedKinds()) {
                if (kind != RowKind.UPDATE_BEFORE || keyColumns(type) == 0) {
                    mode.addContainedKind(kind);
                }
            }
            return mode.build();
        }

        @Override
        public SinkRuntimeProvider getSinkRuntimeProvider(DynamicTableSink.Context context) {
            RowType columns = type; // the sink is serialized, and this table cannot be
            Sink<RowData> sink = ignored -> new Writer(columns);
            return SinkV2Provider.of(sink);
        }

        @Override
        public DynamicTableSink copy() {
            return this;
        }

        @Override
        public String asSummaryString() {
            return "checksum";
        }
    }

    static final class Writer implements SinkWriter<RowData> {
        long records, sum;
        /** The hash of a key and then that of its row, for each update. */
        final LongStream.Builder updates = LongStream.builder();

        private final LogicalTypeRoot[] types;
        private final int keyColumns, weightColumn;
        private final CRC32C crc = new CRC32C();

        Writer(RowType type) {
            List<String> names = type.getFieldNames();
            types = type.getChildren().stream().map(column -> column.getTypeRoot()).toArray(LogicalTypeRoot[]::new);
            keyColumns = keyColumns(type);
            weightColumn = names.indexOf("weight");
            Run.current.writers.add(this);
        }

        @Override
        public void write(RowData row, SinkWriter.Context context) {
            boolean removed = row.getRowKind() == RowKind.DELETE || row.getRowKind() == RowKind.UPDATE_BEFORE;
            if (keyColumns > 0) {
                updates.add(hash(row, keyColumns));
                updates.add(removed ? DELETED : hash(row, types.length));
            } else if (weightColumn >= 0) {
                long weight = row.getLong(weightColumn);
                add(hash(row, weightColumn), weight);
                Run.current.counted.release(Math.toIntExact(weight));
            } else {
                add(hash(row, types.length), removed ? -1 : 1);
            }
        }

        private void add(long hash, long times) {
            records += times;
            sum += times * hash;
        }

        private long hash(RowData row, int columns) {
            long hash = 1;
            for (int i = 0; i < columns; i++) {
                hash = (hash ^ number(row, i)) * 0x9E3779B97F4A7C15L;
                hash ^= hash >>> 32;
            }
            return hash;
        }

        private long number(RowData row, int column) {
            return switch (types[column]) {
                case BIGINT -> row.getLong(column);
                case DOUBLE -> Double.doubleToRawLongBits(row.getDouble(column));
                case TIMESTAMP_WITHOUT_TIME_ZONE -> row.getTimestamp(column, 3).getMillisecond();
                case CHAR, VARCHAR -> {
                    crc.reset();
                    crc.update(row.getString(column).toBytes());
                    yield crc.getValue();
                }
                default -> throw new IllegalArgumentException("cannot hash a column of " + types[column]);
            };
        }

        @Override
        public void flush(boolean endOfInput) {}

        @Override
        public void close() {}
    }
}
