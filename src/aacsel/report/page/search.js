// The search of the Clips section: whole words, singular or plural, phrases and `or`.

// Scripts that are written without spaces are searched character by character.
const UNSPACED = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]`;
const wordPattern = (more) =>
  new RegExp(String.raw`${UNSPACED}|\p{N}[\p{N}${more}]*|(?:(?!${UNSPACED})[\p{L}\p{M}${more}])+`, "gu");
const TEXT_WORD = wordPattern("");
const QUERY_WORD = wordPattern("*");
const QUERY_TERM = /["“”„«»]([^"“”„«»]*)["“”„«»]?|['‘](.+?)['’](?!\S)|[^\s"“”„«»]+/g;

// Each ending of a singular, with that of its plural.
const PLURAL_ENDINGS = Object.entries({
  "": "s", s: "ses", x: "xes", z: "zes", ch: "ches", sh: "shes", o: "oes", y: "ies",
  lf: "lves", eaf: "eaves", oof: "ooves", ife: "ives", man: "men", child: "children",
  person: "people", goose: "geese", foot: "feet", tooth: "teeth", mouse: "mice",
});

const folded = (word) => word.normalize("NFKC").toLowerCase();

/** The word with its singular or plural. A form that is no word finds nothing, so does no harm. */
function wordForms(word) {
  const forms = new Set([word]);
  for (const [one, many] of PLURAL_ENDINGS) {
    for (const [from, to] of [[one, many], [many, one]]) {
      if (!word.endsWith(from)) continue;
      const stem = word.slice(0, word.length - from.length);
      // "as" is no plural of "a", nor "hiss" of "his".
      if ((stem + one).length > 2 && !(stem + many).endsWith("ss")) forms.add(stem + to);
    }
  }
  return forms;
}

/** Tests a word of a text against one of the query, in which * stands for any letters. */
function wordTest(asked) {
  if (asked.includes("*")) {
    const pattern = new RegExp(`^${asked.split(/\*+/).map(escaped).join(".*")}$`);
    return (word) => pattern.test(word);
  }
  const forms = wordForms(asked);
  return (word) => forms.has(word);
}

const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const wordsByText = new Map();

function wordsOf(text) {
  if (!wordsByText.has(text)) wordsByText.set(text, (text.match(TEXT_WORD) ?? []).map(folded));
  return wordsByText.get(text);
}

/** The places in `words` at which a phrase, a list of word tests, begins. */
function phraseStarts(phrase, words) {
  const starts = [];
  for (let start = 0; start + phrase.length <= words.length; start++) {
    if (phrase.every((test, offset) => test(words[start + offset]))) starts.push(start);
  }
  return starts;
}

/** A text matches if it holds every phrase of one alternative. `or` parts the alternatives. */
class Query {
  constructor(text) {
    this.isBlank = !text.trim();
    const terms = [...text.matchAll(QUERY_TERM)];
    const alternatives = [[]];
    for (const [term, ...quoted] of terms) {
      const operator = terms.length > 1 && term.toLowerCase();
      const words = (quoted[0] ?? quoted[1] ?? term).match(QUERY_WORD);
      if (operator === "or") alternatives.push([]);
      else if (words && operator !== "and") alternatives.at(-1).push(words.map(folded).map(wordTest));
    }
    this.alternatives = alternatives.filter((phrases) => phrases.length);
  }

  matches(text) {
    const holds = (phrase) => phraseStarts(phrase, wordsOf(text)).length;
    return this.alternatives.some((phrases) => phrases.every(holds));
  }

  /** The text as nodes. The words asked for are marked, and `phrases` get their `className`. */
  highlighted(text, phrases = []) {
    const words = [...text.matchAll(TEXT_WORD)];
    const spans = (phrase) => phraseStarts(phrase, wordsOf(text)).map((at) => [at, at + phrase.length - 1]);
    const asked = this.alternatives.flat().flatMap(spans);
    const found = phrases.flatMap(({ phrase, className }) => {
      const tests = wordsOf(phrase).map((own) => (word) => word === own);
      return tests.length ? spans(tests).map((span) => [...span, className]) : [];
    });
    const nodes = [];
    let end = 0;
    let open;
    for (const [place, word] of words.entries()) {
      const holds = ([first, last]) => first <= place && place <= last;
      const [gap, span] = [text.slice(end, word.index), found.find(holds)];
      const node = asked.some(holds) ? element("mark", "", word[0]) : word[0];
      if (span && span === open) nodes.at(-1).append(gap, node);
      else nodes.push(gap, span ? element("span", span[2], node) : node);
      [open, end] = [span, word.index + word[0].length];
    }
    return [...nodes, text.slice(end)];
  }
}
