import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.util.concurrent.TimeUnit;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.FileSourceSplit;
import org.apache.flink.connector.file.src.reader.BulkFormat;
import org.apache.flink.connector.file.src.util.CheckpointedPosition;
import org.apache.flink.connector.file.src.util.MutableRecordAndPosition;
import org.apache.flink.connector.file.src.util.RecordAndPosition;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.table.types.logical.RowType;

/**
 * Reads the files that flink.go writes. A source that lingers ends only when all its rows have been counted,
 * since Flink drops a window of processing time that is open at the end of its input.
 */
record EventFormat(String path, RowType type, boolean linger) implements BulkFormat<RowData, FileSourceSplit> {
    /** A warm-up reads one part in so many. */
    private static final int WARM_UP_PARTS = 5;

    @Override
    public Reader<RowData> createReader(Configuration settings, FileSourceSplit split) throws IOException {
        return new Blocks(this, 0);
    }

    @Override
    public Reader<RowData> restoreReader(Configuration settings, FileSourceSplit split) throws IOException {
        CheckpointedPosition position = split.getReaderPosition().orElseThrow();
        return new Blocks(this, position.getOffset());
    }

    @Override
    public boolean isSplittable() {
        return false;
    }

    @Override
    public TypeInformation<RowData> getProducedType() {
        return InternalTypeInfo.of(type);
    }

    static final class Blocks implements Reader<RowData> {
        private final RandomAccessFile file;
        private final LogicalTypeRoot[] types;
        private final boolean linger;
        private long blockEnd;
        private int rowsRead;

        /** Begins at a row's offset, which may be inside a block. */
        Blocks(EventFormat format, long offset) throws IOException {
            file = new RandomAccessFile(format.path, "r");
            types = format.type.getChildren().stream().map(column -> column.getTypeRoot()).toArray(LogicalTypeRoot[]::new);
            linger = format.linger;
            while (blockEnd < offset) {
                file.seek(blockEnd);
                readHeader();
            }
            file.seek(offset);
        }

        private void readHeader() throws IOException {
            ByteBuffer header = read(2 * Integer.BYTES);
            blockEnd = file.getFilePointer() + header.getInt();
            rowsRead += header.getInt();
        }

        private ByteBuffer read(long length) throws IOException {
            byte[] bytes = new byte[(int) length];
            file.readFully(bytes);
            return ByteBuffer.wrap(bytes);
        }

        RecordIterator<RowData> next() throws IOException {
            if (file.getFilePointer() == file.length()) {
                return null;
            }
            if (file.getFilePointer() == blockEnd) {
                readHeader();
            }
            long offset = file.getFilePointer();
            return new Rows(read(blockEnd - offset), offset, types);
        }

        @Override
        public RecordIterator<RowData> readBatch() throws IOException {
            Run run = Run.current;
            try {
                run.started.await();
                boolean enough = run.warmUp && file.getFilePointer() > file.length() / WARM_UP_PARTS;
                RecordIterator<RowData> rows = enough ? null : next();
                if (rows == null && linger && !run.counted.tryAcquire(rowsRead, 1, TimeUnit.MINUTES)) {
                    throw new IOException("the last window did not close");
                }
                return rows;
            } catch (InterruptedException e) {
                throw new IOException(e);
            }
        }

        @Override
        public void close() throws IOException {
            file.close();
        }
    }

    /** The rows of one block. Their strings point into it. */
    private static final class Rows implements RecordIterator<RowData> {
        private final ByteBuffer block;
        private final long offset;
        private final LogicalTypeRoot[] types;
        private final MutableRecordAndPosition<RowData> result = new MutableRecordAndPosition<>();

        Rows(ByteBuffer block, long offset, LogicalTypeRoot[] types) {
            this.block = block;
            this.offset = offset;
            this.types = types;
        }

        @Override
        public RecordAndPosition<RowData> next() {
            if (!block.hasRemaining()) {
                return null;
            }
            GenericRowData row = new GenericRowData(types.length);
            for (int i = 0; i < types.length; i++) {
                row.setField(i, field(types[i]));
            }
            result.set(row, offset + block.position(), 0);
            return result;
        }

        private Object field(LogicalTypeRoot type) {
            if (type == LogicalTypeRoot.BIGINT) {
                return block.getLong();
            }
            if (type == LogicalTypeRoot.TIMESTAMP_WITHOUT_TIME_ZONE) {
                return TimestampData.fromEpochMillis(block.getLong());
            }
            int length = block.getShort();
            int start = block.position();
            block.position(start + length);
            return StringData.fromBytes(block.array(), start, length);
        }

        @Override
        public void releaseBatch() {}
    }
}
