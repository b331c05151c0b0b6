import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.URL;
import java.net.URLConnection;
import java.net.URLStreamHandler;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.zip.GZIPInputStream;
import java.util.zip.GZIPOutputStream;

/**
 * Narrows METEOR's table of five million paraphrases, whose loading is most of its running time.
 * An entry is three lines: a probability and two phrases. One with a phrase that no text holds can
 * never match, so dropping it changes no score.
 */
final class Paraphrases {
    /** The longest phrase in the table, whose checksum is fixed. */
    private static final int MAX_WORDS = 7;

    private static final int HASH_MASK = (1 << 25) - 1;
    private static final int BLOCK_BYTES = 1 << 20;

    /** Hashes spare making ten million strings. A collision only keeps a needless entry. */
    private final BitSet phrases = new BitSet(HASH_MASK + 1);

    /** Notes each phrase of a text that METEOR has normalised. */
    void expect(String text) {
        List<String> words = Arrays.asList(text.split("[ \t\n\r\f]+"));
        for (int start = 0; start < words.size(); start++) {
            for (int end = start + 1; end <= Math.min(words.size(), start + MAX_WORDS); end++) {
                String phrase = String.join(" ", words.subList(start, end));
                byte[] bytes = phrase.getBytes(StandardCharsets.UTF_8);
                phrases.set(hash(bytes, 0, bytes.length));
            }
        }
    }

    /** A table, in the same format and order, of the entries whose phrases are both expected. */
    URL narrow(Path table) throws IOException {
        ByteArrayOutputStream kept = new ByteArrayOutputStream();
        try (InputStream in = new GZIPInputStream(Files.newInputStream(table), BLOCK_BYTES);
                OutputStream out = new GZIPOutputStream(kept)) {
            byte[] block = new byte[BLOCK_BYTES];
            int held = 0;
            for (int read; (read = in.readNBytes(block, held, block.length - held)) > 0; ) {
                int used = copyEntries(block, held + read, out);
                held += read - used;
                System.arraycopy(block, used, block, 0, held);
            }
        }
        return inMemory(kept.toByteArray());
    }

    /** Returns where the block's last whole entry ends. */
    private int copyEntries(byte[] block, int length, OutputStream out) throws IOException {
        int start = 0;
        while (true) {
            int first = nextLine(block, start, length);
            int second = nextLine(block, first, length);
            int end = nextLine(block, second, length);
            if (end > length) {
                return start;
            }
            if (phrases.get(hash(block, first, second - 1))
                    && phrases.get(hash(block, second, end - 1))) {
                out.write(block, start, end - start);
            }
            start = end;
        }
    }

    /** Beyond `length` if the line is not whole. */
    private static int nextLine(byte[] block, int at, int length) {
        while (at < length && block[at] != '\n') {
            at++;
        }
        return at + 1;
    }

    private static int hash(byte[] bytes, int start, int end) {
        int hash = 0;
        for (int at = start; at < end; at++) {
            hash = 31 * hash + bytes[at];
        }
        return hash & HASH_MASK;
    }

    /** METEOR reads its table from a URL. This one leaves no file behind. */
    private static URL inMemory(byte[] content) throws IOException {
        URLStreamHandler handler =
                new URLStreamHandler() {
                    @Override
                    protected URLConnection openConnection(URL url) {
                        return new URLConnection(url) {
                            @Override
                            public void connect() {}

                            @Override
                            public InputStream getInputStream() {
                                return new ByteArrayInputStream(content);
                            }
                        };
                    }
                };
        return new URL("memory", "", -1, "paraphrases", handler);
    }
}
