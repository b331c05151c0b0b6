import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;

/** The workers' side of jvm.py: one line of tab-separated fields in, one line out, in order. */
final class Lines {
    interface Handler {
        String answer(String verb, List<String> fields) throws Exception;
    }

    /** Marks an answer, since the JVM prints its own warnings on standard output too. */
    private static final String ANSWER = "=\t";

    static void serve(int threads, Handler handler) throws IOException {
        PrintStream out = new PrintStream(new FileOutputStream(FileDescriptor.out), false, "UTF-8");
        System.setOut(System.err);
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        BlockingQueue<Future<String>> answers = new LinkedBlockingQueue<>();
        new Thread(() -> write(answers, out)).start();

        BufferedReader in =
                new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null; ) {
            List<String> parts = Arrays.asList(line.split("\t", -1));
            answers.add(
                    pool.submit(() -> handler.answer(parts.get(0), parts.subList(1, parts.size()))));
        }
        // Input ends only when Python is done or dead, so nobody waits for the work in hand.
        Runtime.getRuntime().halt(0);
    }

    private static void write(BlockingQueue<Future<String>> answers, PrintStream out) {
        try {
            while (true) {
                out.print(ANSWER + answers.take().get() + "\n");
                out.flush();
            }
        } catch (Exception error) {
            Throwable cause = error;
            while (cause.getCause() != null) {
                cause = cause.getCause();
            }
            System.err.println(cause);
            Runtime.getRuntime().halt(1);
        }
    }
}
