import java.io.IOException;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.BulkFormat;
import org.apache.flink.connector.file.src.util.RecordAndPosition;
import org.apache.flink.core.fs.Path;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.connector.source.LookupTableSource;
import org.apache.flink.table.connector.source.ScanTableSource;
import org.apache.flink.table.connector.source.SourceProvider;
import org.apache.flink.table.connector.source.lookup.LookupFunctionProvider;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.LookupFunction;
import org.apache.flink.table.types.logical.RowType;

/** The connector "events", which scans a file of EventFormat or looks its rows up by their first column. */
public final class EventTables implements DynamicTableSourceFactory {
    @Override
    public String factoryIdentifier() {
        return "events";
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
    public DynamicTableSource createDynamicTableSource(Context context) {
        Map<String, String> options = context.getCatalogTable().getOptions();
        RowType type = (RowType) context.getPhysicalRowDataType().getLogicalType();
        return new Table(new EventFormat(options.get("path"), type, options.containsKey("linger")));
    }

    private record Table(EventFormat format) implements ScanTableSource, LookupTableSource {
        @Override
        public ChangelogMode getChangelogMode() {
            return ChangelogMode.insertOnly();
        }

        @Override
        public ScanRuntimeProvider getScanRuntimeProvider(ScanContext context) {
            return SourceProvider.of(FileSource.forBulkFileFormat(format, new Path(format.path())).build());
        }

        @Override
        public LookupRuntimeProvider getLookupRuntimeProvider(LookupContext context) {
            return LookupFunctionProvider.of(new InMemory(format));
        }

        @Override
        public DynamicTableSource copy() {
            return this;
        }

        @Override
        public String asSummaryString() {
            return format.path();
        }
    }

    public static final class InMemory extends LookupFunction {
        private final EventFormat format;
        private final HashMap<Long, List<RowData>> rows = new HashMap<>();

        InMemory(EventFormat format) {
            this.format = format;
        }

        @Override
        public void open(FunctionContext context) throws IOException {
            try (EventFormat.Blocks blocks = new EventFormat.Blocks(format, 0)) {
                for (BulkFormat.RecordIterator<RowData> block; (block = blocks.next()) != null; ) {
                    for (RecordAndPosition<RowData> row; (row = block.next()) != null; ) {
                        rows.put(row.getRecord().getLong(0), List.of(row.getRecord()));
                    }
                }
            }
        }

        @Override
        public Collection<RowData> lookup(RowData key) {
            return rows.getOrDefault(key.getLong(0), List.of());
        }
    }
}
