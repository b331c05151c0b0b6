import edu.cmu.meteor.scorer.MeteorConfiguration;
import edu.cmu.meteor.scorer.MeteorScorer;
import edu.cmu.meteor.scorer.MeteorStats;
import edu.cmu.meteor.util.Constants;
import edu.cmu.meteor.util.Normalizer;
import java.io.IOException;
import java.net.URL;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/**
 * Calls METEOR as `-l en -norm` does, with only the paraphrases that the texts can use.
 *
 * <pre>
 * expect  TEXT...               loads the paraphrases that occur in these texts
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
        int english = Constants.getLanguageID("english");
        Paraphrases usable = new Paraphrases();
        for (String text : texts) {
            usable.expect(Normalizer.normalizeLine(text, english, true).toLowerCase());
        }
        URL table = usable.narrow(paraphrases);

        MeteorConfiguration settings =
                new MeteorConfiguration() {
                    // The setter rebuilds a URL from its text, which loses one held in memory.
                    @Override
                    public URL getParaDirURL() {
                        return table;
                    }
                };
        settings.setLanguage("en");
        settings.setNormalization(Constants.NORMALIZE_KEEP_PUNCT);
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
