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
import java.util.BitSet;
import java.util.Set;
import java.util.zip.GZIPInputStream;
import java.util.zip.GZIPOutputStream;

/**
 * Narrows METEOR's table of five million paraphrases, whose loading is most of its running time.
 * An entry is three lines: a probability and two phrases. One with a word that no text holds can
 * never match, so dropping it changes no score.
 */
final class Paraphrases {
    private static final int HASH_MASK = (1 << 22) - 1;
    private static final int BLOCK_BYTES = 1 << 20;

    /** A table, in the same format and order, with every entry made only of `words`. */
    static URL among(Set<String> words, Path table) throws IOException {
        // Hashes spare making 30 million strings. A collision only keeps a needless entry.
        BitSet known = new BitSet(HASH_MASK + 1);
        for (String word : words) {
            int hash = 0;
            for (byte unit : word.getBytes(StandardCharsets.UTF_8)) {
                hash = 31 * hash + unit;
            }
            known.set(hash & HASH_MASK);
        }

        ByteArrayOutputStream kept = new ByteArrayOutputStream();
        try (InputStream in = new GZIPInputStream(Files.newInputStream(table), BLOCK_BYTES);
                OutputStream out = new GZIPOutputStream(kept)) {
            byte[] block = new byte[BLOCK_BYTES];
            int held = 0;
            for (int read; (read = in.readNBytes(block, held, block.length - held)) > 0; ) {
                int used = copyEntries(block, held + read, known, out);
                held += read - used;
                System.arraycopy(block, used, block, 0, held);
            }
        }
        return inMemory(kept.toByteArray());
    }

    /** Returns where the block's last whole entry ends. */
    private static int copyEntries(byte[] block, int length, BitSet known, OutputStream out)
            throws IOException {
        int start = 0;
        int line = 0;
        int hash = 0;
        boolean usable = true;
        for (int at = 0; at < length; at++) {
            byte unit = block[at];
            if (usable && line > 0) {
                if (unit == ' ' || unit == '\n') {
                    usable = hash == 0 || known.get(hash & HASH_MASK);
                    hash = 0;
                } else {
                    hash = 31 * hash + unit;
                }
            }
            if (unit == '\n' && ++line == 3) {
                if (usable) {
                    out.write(block, start, at + 1 - start);
                }
                start = at + 1;
                line = 0;
                usable = true;
            }
        }
        return start;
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
