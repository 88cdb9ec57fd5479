// One mistake sets off a train of the parser's errors. This finds the mistake, and quotes none of the text.
import type { YamlFormat } from './formats.ts';
import type { Lines } from './lines.ts';
import type { ParserError } from './parse.ts';

export interface YamlProblem {
  line: number;
  message: string;
}

/** Typical damage from pasting out of a web page. The parser's own errors for these are misleading. */
const PASTE_ERRORS: readonly [RegExp, string][] = [
  [/^ *\t/, 'this line is indented with a tab; YAML takes only spaces'],
  [/^[^#"']*\u00a0/, 'this line has a no-break space; type an ordinary one'],
  [/^```/, "this line is Markdown's code fence; take it out"],
];

const MESSAGES: Partial<Record<ParserError['code'], string>> = {
  BAD_DQ_ESCAPE: 'a backslash in double quotes starts no known escape; use single quotes',
  BLOCK_AS_IMPLICIT_KEY:
    'Nested mappings cannot share a line; if the value has a colon and a space in it, put it in quotes',
};

const NO_KEY = 'expected "key: value" on this line, with a space after the colon';
const STARTS_ENTRY = /^ *(-|[^\s#"'][^#]*?:|"[^"]*":|'[^']*':)(\s|$)/;
const MISPLACED = /^(BAD_INDENT|BLOCK_AS_IMPLICIT_KEY|MULTILINE_IMPLICIT_KEY|UNEXPECTED_TOKEN|MISSING_CHAR)$/;

export function tooDeep({ limits }: YamlFormat): string {
  return `nested more than ${limits.depth} levels deep`;
}

export function explainErrors(
  errors: readonly ParserError[],
  lines: Lines,
  format: YamlFormat,
): YamlProblem | undefined {
  const fatal = errors.find(({ code }) => code === 'LIMIT' || code === 'RESOURCE_EXHAUSTION');
  if (fatal)
    return {
      line: lines.numberAt(fatal.start),
      message: fatal.code === 'LIMIT' ? fatal.message : tooDeep(format),
    };
  const [first] = errors.toSorted((a, b) => a.start - b.start);
  if (!first || format.rules === 'lenient') return undefined;
  const line = lines.numberAt(first.start);
  return (
    findPasteError(lines, line) ??
    findUnquotedCron(lines, line) ??
    findBadIndent(lines, first, errors) ?? { line, message: describeError(first) }
  );
}

/** Only near the error, since a script elsewhere in the file may well hold tabs. */
function findPasteError(lines: Lines, near: number): YamlProblem | undefined {
  // JSON may be indented with tabs.
  const known = /^\s*[{[]/.test(lines.textOf(1)) ? PASTE_ERRORS.slice(1) : PASTE_ERRORS;
  for (const line of [neighbourOf(lines, near, -1), near, neighbourOf(lines, near, 1)]) {
    const found = known.find(([pattern]) => pattern.test(lines.textOf(line)));
    if (found) return { line, message: found[1] };
  }
  return undefined;
}

/** The parser takes `*` for an alias, and `@` for a reserved character. */
function findUnquotedCron(lines: Lines, line: number): YamlProblem | undefined {
  if (!/\bcron: +[*@]/.test(lines.textOf(line))) return undefined;
  return { line, message: 'a cron line that starts with * or @ must be in quotes' };
}

function findBadIndent(
  lines: Lines,
  first: ParserError,
  errors: readonly ParserError[],
): YamlProblem | undefined {
  if (!MISPLACED.test(first.code) || /flow|quote/i.test(first.message)) return undefined;
  // An entry's error may be placed at the comments before it.
  const line = neighbourOf(lines, lines.numberAt(first.start) - 1, 1);
  const text = lines.textOf(line);
  // A line that is indented too far reads as more of the value above it, and the two together as one key.
  const joined = errors.find(
    ({ code, start }) => code === 'MULTILINE_IMPLICIT_KEY' && lines.numberAt(start) === line,
  );
  if (joined && !STARTS_ENTRY.test(text)) return { line, message: NO_KEY };
  const next = neighbourOf(lines, line, 1);
  if (joined && indentOf(lines.textOf(next)) > indentOf(text)) return badIndent(lines, next);
  const above = indentOf(lines.textOf(neighbourOf(lines, line, -1)));
  const isItem = /^ *-\s/.test(text);
  const isOutOfLine = indentOf(text) !== above || isItem;
  const isAtStart = joined || first.start <= lines.startOf(line) + indentOf(text);
  const isMisplaced = isOutOfLine && isAtStart && STARTS_ENTRY.test(text);
  return first.code === 'BAD_INDENT' || isMisplaced ? badIndent(lines, line) : undefined;
}

/** The parser stumbles where two lines disagree, and either of them may be the wrong one. */
function badIndent(lines: Lines, line: number): YamlProblem {
  const above = neighbourOf(lines, line, -1);
  const [here, there] = [line, above].map((each) => indentOf(lines.textOf(each)));
  return {
    line,
    message: `the indentation does not fit: this line is indented by ${here}, and line ${above} by ${there}; line up the keys or items that belong together`,
  };
}

function describeError({ code, message }: ParserError): string {
  if (code === 'TAG_RESOLVE_FAILED' && !message.startsWith('drover '))
    return 'a value that starts with ! must be in quotes';
  if (message.startsWith('Implicit map keys need')) return NO_KEY;
  return MESSAGES[code] ?? message.replace(/: .*/s, '');
}

/** The nearest line in that direction with more than a comment on it. */
function neighbourOf(lines: Lines, line: number, step: 1 | -1): number {
  let found = line + step;
  while (/^ *[#\r\n]/.test(lines.textOf(found))) found += step;
  return found;
}

function indentOf(text: string): number {
  return Math.max(text.search(/[^ ]/), 0);
}
