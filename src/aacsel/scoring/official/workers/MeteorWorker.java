import edu.cmu.meteor.scorer.MeteorConfiguration;
import edu.cmu.meteor.scorer.MeteorScorer;
import edu.cmu.meteor.scorer.MeteorStats;
import edu.cmu.meteor.util.Constants;
import edu.cmu.meteor.util.Normalizer;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.StringTokenizer;

/**
 * Calls METEOR as `-l en -norm` does, with only the paraphrases that the texts can use.
 *
 * <pre>
 * expect  TEXT...               loads the paraphrases among these texts' words
 * score   CAPTION REFERENCE...  gives the columns that meteor.py names
 * </pre>
 */
public final class MeteorWorker {
    private final Path paraphrases;
    private MeteorScorer scorer;

    private MeteorWorker(Path paraphrases) {
        this.paraphrases = paraphrases;
    }

    public static void main(String[] arguments) throws IOException {
        MeteorWorker worker = new MeteorWorker(Path.of(arguments[0]));
        Lines.serve(
                1,
                (verb, fields) ->
                        verb.equals("expect") ? worker.expect(fields) : worker.score(fields));
    }

    private String expect(List<String> texts) throws IOException {
        MeteorConfiguration settings = new MeteorConfiguration();
        settings.setLanguage("en");
        settings.setNormalization(Constants.NORMALIZE_KEEP_PUNCT);

        Set<String> words = new HashSet<>();
        for (String text : texts) {
            String normal = Normalizer.normalizeLine(text, settings.getLangID(), true);
            for (Object word : Collections.list(new StringTokenizer(normal.toLowerCase()))) {
                words.add((String) word);
            }
        }
        settings.setParaFileURL(Paraphrases.among(words, paraphrases));
        scorer = new MeteorScorer(settings);
        return "";
    }

    private String score(List<String> texts) {
        MeteorStats clip =
                scorer.getMeteorStats(texts.get(0), new ArrayList<>(texts.subList(1, texts.size())));
        // What this clip adds to a corpus: METEOR counts no chunk for a perfect match.
        MeteorStats share = new MeteorStats();
        share.addStats(clip);
        return clip.testWeightedMatches
                + " " + clip.testWeightedLength
                + " " + clip.referenceWeightedMatches
                + " " + clip.referenceWeightedLength
                + " " + share.chunks
                + " " + (clip.testWordMatches + clip.referenceWordMatches) / 2;
    }
}
