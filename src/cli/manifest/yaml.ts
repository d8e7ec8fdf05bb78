import { Alias, Document, ErrorCode, isMap, isScalar, LineCounter, Node } from 'yaml';
import { parseAllDocuments, visit } from 'yaml';
import { MAX_TABLES } from '../../api/spec';
import { InputError } from '../input';

/** The library counts each YAML level twice: the map and its pair. */
const MAX_DEPTH = 200;
const TOO_DEEP = 'its values are nested too deeply';
/** Every table may share one anchor's settings. */
const MAX_ALIAS_USES = 5 * MAX_TABLES;

// The library's own messages quote the invalid text, which may be a password.
const NEEDS_QUOTES = 'a value that starts with a symbol, or contains ": ", needs quotes';
const DUPLICATE_KEY = 'a field is duplicated; objects are separated by a line of ---';
const SYNTAX_PROBLEMS: Partial<Record<ErrorCode, string>> = {
  BAD_DQ_ESCAPE: 'a backslash in double quotes starts an escape; use single quotes',
  BAD_INDENT: 'the indentation is uneven, or a bracket is not closed',
  MISSING_CHAR: 'a closing quote, a comma, or a colon and a space is missing',
  TAB_AS_INDENT: 'indent with spaces, not tabs',
};

/** Artifacts of text pasted from a web page or a Helm chart. */
const PASTE_PROBLEMS: [RegExp, string][] = [
  [/^\s*```/, 'remove the ``` lines around it'],
  [/[\u00a0\u3000]/, 'the line contains a non-breaking or wide space; use ASCII spaces'],
  [/\{\{/, 'the line contains a template; render it first'],
];

interface SyntaxProblem {
  offset?: number;
  cause: string;
}

/** Returns each document's nodes and its value, in which every scalar is a string or null. */
export function readYaml(
  file: string,
  text: string,
  lineCounter: LineCounter,
): { contents: unknown; value: unknown }[] {
  const createError = ({ offset, cause }: SyntaxProblem) => {
    const line = offset === undefined ? undefined : lineCounter.linePos(offset).line;
    const source = line === undefined ? '' : text.split('\n')[line - 1];
    const pasteHint = PASTE_PROBLEMS.find(([pattern]) => pattern.test(source))?.[1];
    return new InputError(file, [{ line, message: `not valid YAML: ${pasteHint ?? cause}` }]);
  };
  try {
    const documents = parseAllDocuments(text, {
      schema: 'failsafe',
      customTags: ['null'],
      merge: true,
      // The library's own check takes quadratic time.
      uniqueKeys: false,
      prettyErrors: false,
      logLevel: 'error',
      lineCounter,
    });
    return documents.map((document) => {
      const problem = findParserProblem(document) ?? checkNodes(document);
      if (problem) throw createError(problem);
      const value = document.toJS({ maxAliasCount: MAX_ALIAS_USES });
      return { contents: document.contents, value };
    });
  } catch (error) {
    if (error instanceof InputError) throw error;
    if (error instanceof RangeError) throw createError({ cause: TOO_DEEP });
    const hasTooManyAliases = error instanceof ReferenceError;
    throw createError({
      cause: hasTooManyAliases ? 'its aliases expand too many times' : '<< takes only maps',
    });
  }
}

function findParserProblem(document: Document): SyntaxProblem | undefined {
  // An unknown tag is only a warning, but it consumes an unquoted password that starts with `!`.
  const tagWarnings = document.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED');
  const [error] = [...document.errors, ...tagWarnings];
  if (!error) return undefined;
  const cause = SYNTAX_PROBLEMS[error.code] ?? `check the indentation; ${NEEDS_QUOTES}`;
  return { offset: error.pos[0], cause };
}

/** Resolves each alias, and returns the first problem that the library does not report. */
function checkNodes(document: Document): SyntaxProblem | undefined {
  const anchors = new Map<string | undefined, Exclude<Node, Alias>>();
  let problem: SyntaxProblem | undefined;
  const stopAtNode = ({ range }: Node, cause: string) => {
    problem = { offset: range?.[0], cause };
    return visit.BREAK;
  };
  visit(document, {
    Value: (_key, node, path) => {
      if (path.length > MAX_DEPTH) return stopAtNode(node, TOO_DEEP);
      anchors.set(node.anchor, node);
      const names = new Set<unknown>();
      for (const { key } of isMap(node) ? node.items : []) {
        if (!isScalar(key) || key.value === '<<') continue;
        if (names.has(key.value)) return stopAtNode(key, DUPLICATE_KEY);
        names.add(key.value);
      }
    },
    Alias: (_key, alias, path) => {
      const anchored = anchors.get(alias.source);
      if (anchored === undefined) return stopAtNode(alias, NEEDS_QUOTES);
      if (path.includes(anchored)) return stopAtNode(alias, 'an alias is inside its own anchor');
      // The library would search the whole document, for each alias.
      alias.resolve = () => anchored;
    },
  });
  return problem;
}
