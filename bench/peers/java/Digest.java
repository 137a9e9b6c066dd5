import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Map;
import java.util.zip.CRC32C;

/** Stands for a set of records, in any order. workload.go computes the same. */
final class Digest {
    public long records, sum;
    private final CRC32C crc = new CRC32C();

    static Digest ofCount(long records) {
        Digest d = new Digest();
        d.records = records;
        return d;
    }

    static Digest ofCounts(Map<String, Long> counts) {
        Digest d = new Digest();
        counts.forEach((key, n) -> d.add(key.getBytes(UTF_8), n.toString().getBytes(UTF_8)));
        return d;
    }

    void add(byte[] key, byte[] value) {
        records++;
        sum += (checksum(key) + 1) * (checksum(value) + 1);
    }

    private long checksum(byte[] bytes) {
        crc.reset();
        crc.update(bytes, 0, bytes.length);
        return crc.getValue();
    }
}
