import java.io.IOException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;

/** The processor time of this JVM, less that of its compilers: each job has new generated code, which no warm-up can reach. */
final class ProcessorTime {
    static final double TICK = 0.01;

    static double seconds() throws IOException {
        long ticks = ticks(Files.readString(Path.of("/proc/self/stat")));
        try (DirectoryStream<Path> threads = Files.newDirectoryStream(Path.of("/proc/self/task"))) {
            for (Path thread : threads) {
                ticks -= compilerTicks(thread);
            }
        }
        return ticks * TICK;
    }

    private static long compilerTicks(Path thread) {
        try {
            String stat = Files.readString(thread.resolve("stat"));
            return stat.contains(" CompilerThre") ? ticks(stat) : 0;
        } catch (IOException ended) { // which a compiler's thread never has
            return 0;
        }
    }

    /** Adds the user time and the system time, which follow the name in parentheses. */
    private static long ticks(String stat) {
        String[] fields = stat.substring(stat.lastIndexOf(')') + 2).split(" ");
        return Long.parseLong(fields[11]) + Long.parseLong(fields[12]);
    }
}
