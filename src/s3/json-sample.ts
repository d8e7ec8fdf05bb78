import { BOM } from './csv-sample';

export interface JsonDialect {
  /** Undefined if a file is one document. */
  lineDelimiter: string | undefined;
  /** The key path from the root of a document to its rows. */
  rootKeys: string[];
}

/** The result of parsing a prefix of a JSON file. */
export interface JsonSample {
  /** The distinct key lists of the rows, in file order. Keys keep their escapes. */
  keyLists: string[][];
  /** Whether the text contains only white space and empty arrays. */
  isEmpty: boolean;
  rowCount: number;
  hasInvalidDocument: boolean;
  /** A document is followed by another, which Doris would ignore. */
  hasConcatenatedDocuments: boolean;
}

/** Returns undefined if `text` is a prefix that ends before the end of the first row. */
export function parseJsonSample(
  text: string,
  isComplete: boolean,
  { lineDelimiter, rootKeys }: JsonDialect,
): JsonSample | undefined {
  const body = text.slice(text.startsWith(BOM) ? 1 : 0);
  const documents = lineDelimiter === undefined ? [body] : body.split(lineDelimiter);
  const scans = documents.map((document) => scanDocument(document, rootKeys));
  const rows = scans.flatMap((scan) => scan.rows);
  if (rows.length === 0 && !isComplete) return undefined;
  const completeDocuments = isComplete ? documents : documents.slice(0, -1);
  return {
    keyLists: [...new Map(rows.map((keys) => [keys.join('"'), keys])).values()],
    isEmpty: documents.every((document) => /^\s*(\[\s*\]\s*)?$/.test(document)),
    rowCount: rows.length,
    hasInvalidDocument: completeDocuments.some((document) => !isValidOrBlank(document)),
    hasConcatenatedDocuments: scans.some((scan) => scan.documentCount > 1),
  };
}

/** Unescapes `rawKey`, the text between a key's quotes. */
export function decodeJsonKey(rawKey: string): string {
  return isValidOrBlank(`"${rawKey}"`) ? JSON.parse(`"${rawKey}"`) : rawKey;
}

function isValidOrBlank(document: string): boolean {
  try {
    JSON.parse(document);
    return true;
  } catch {
    return document.trim() === '';
  }
}

/** A string, with the colon that makes it a key, or a bracket. */
const TOKEN_PATTERN = /"([^"\\]*(?:\\[^][^"\\]*)*)(?:"(\s*:)?|\\?$)|[{}[\]]/g;

/** Unlike `JSON.parse`, this reads a truncated document, and keeps the order and escapes of keys. */
function scanDocument(document: string, rootKeys: string[]) {
  const rows: string[][] = [];
  /** The keys read so far of each unclosed object. */
  const openObjects: string[][] = [];
  let [depth, documentCount] = [0, 0];
  for (const [token, key, colon] of document.matchAll(TOKEN_PATTERN)) {
    if (colon) openObjects.at(-1)?.push(key);
    if (token === '{' || token === '[') documentCount += depth++ === 0 ? 1 : 0;
    if (token === '}' || token === ']') depth--;
    if (token === '{') openObjects.push([]);
    if (token === '}') {
      const keys = openObjects.pop() ?? [];
      const isRow =
        openObjects.length === rootKeys.length &&
        openObjects.every((parent, index) => parent.at(-1) === rootKeys[index]);
      if (isRow) rows.push(keys);
    }
  }
  return { rows, documentCount };
}
