import type { Version } from '../version';
import type { InputRow } from './batch';
import { isJson, splitJsonContainer, getJsonValueText } from './json';
import type { Value } from './storage';

/** Receives a reader's parsed rows and rejected lines. */
export interface RowReceiver {
  add(row: InputRow): void;
  reject(reason: string, source: string): void;
}

/** Splits a byte stream into lines of text. */
export class LineSplitter {
  private pendingChunks: Buffer[] = [];
  private isFirstLine = true;
  private readonly delimiter: Buffer;

  constructor(
    delimiter: string,
    private readonly version: Version,
    private readonly onLine: (line: string) => void,
    private readonly receiver: RowReceiver,
  ) {
    this.delimiter = Buffer.from(delimiter);
  }

  write(chunk: Buffer): void {
    this.pendingChunks.push(chunk);
    if (!chunk.includes(this.delimiter[this.delimiter.length - 1])) return;
    const bytes = Buffer.concat(this.pendingChunks);
    let start = 0;
    for (
      let end;
      (end = bytes.indexOf(this.delimiter, start)) >= 0;
      start = end + this.delimiter.length
    ) {
      this.emit(bytes, start, end);
    }
    this.pendingChunks = [bytes.subarray(start)];
  }

  end(): void {
    const bytes = Buffer.concat(this.pendingChunks);
    this.emit(bytes, 0, bytes.length);
  }

  private emit(bytes: Buffer, start: number, end: number): void {
    let line = bytes.toString('utf8', start, end);
    if (line.includes('\ufffd') && !Buffer.from(line).equals(bytes.subarray(start, end))) {
      return this.receiver.reject('Unable to display, only support csv data in utf8 codec', line);
    }
    if (this.version.isAtLeast('2.1')) {
      if (this.isFirstLine && line[0] === '\ufeff') line = line.slice(1);
      if (line.endsWith('\r') && this.delimiter.toString() === '\n') line = line.slice(0, -1);
    }
    this.isFirstLine = false;
    if (line) this.onLine(line);
  }
}

/** A separator is either all hexadecimal (`\x01\x02`) or text with `\t`, `\n` and `\r`. */
export function parseSeparator(text: string): string {
  if (/^\\x/i.test(text)) return Buffer.from(text.replace(/\\x/gi, ''), 'hex').toString();
  return text.replaceAll('\\t', '\t').replaceAll('\\n', '\n').replaceAll('\\r', '\r');
}

export interface JsonDialect {
  version: Version;
  /** The key of each input. */
  keys: string[];
  stripOuterArray: boolean;
  numbersAsStrings: boolean;
}

/** Returns the keys that `jsonpaths` selects, or `undefined` if a path is nested. */
export function parseJsonPathKeys(jsonPaths: string): string[] | undefined {
  const paths: string[] = JSON.parse(jsonPaths);
  const keys = paths.map((path) => /^\$\.(?:"([^"[\]]+)"|([^.[\]"*]+))$/.exec(path));
  if (keys.includes(null)) return undefined;
  return keys.map((match) => (match?.[1] ?? match?.[2] ?? '').replaceAll('\\\\', '\\'));
}

/** Returns a function that reads one JSON document: an object, or an array of them. */
export function createJsonReader(
  dialect: JsonDialect,
  receiver: RowReceiver,
): (document: string) => void {
  const positions = new Map(dialect.keys.map((key, index) => [key, index]));
  const usesSimdjson = dialect.version.isAtLeast('2.0');
  const isLossy = !usesSimdjson && !dialect.numbersAsStrings;

  const readObject = (object: string) => {
    if (object[0] !== '{') return receiver.reject('Expect json object value', object);
    const row = new Array<Value | undefined>(dialect.keys.length).fill(undefined);
    const members = splitJsonContainer(object);
    let hasKnownKey = false;
    for (let index = 0; index < members.length; index += 2) {
      const position = positions.get(getJsonValueText(members[index]) as string);
      if (position === undefined || row[position] !== undefined) continue;
      hasKnownKey = true;
      const part = members[index + 1];
      row[position] =
        isLossy && /^-?\d/.test(part) ? roundTripThroughDouble(part) : getJsonValueText(part);
    }
    if (!hasKnownKey) {
      return receiver.reject(
        `There is no column matching jsonpaths in the json file, columns:[${dialect.keys.join(
          ', ',
        )}]`,
        object,
      );
    }
    if (/\\ud[89a-f]/i.test(object) && row.some((value) => value && /\p{Surrogate}/u.test(value))) {
      return receiver.reject('Parse json data failed. Problem while parsing a string', object);
    }
    // The old parser treats strings as NUL-terminated.
    receiver.add(usesSimdjson ? row : row.map((value) => value?.split('\0', 1)[0] ?? null));
  };

  return (text) => {
    const document = text.trim();
    if (!isJson(document)) return receiver.reject('Parse json data for JsonDoc failed', document);
    if (dialect.stripOuterArray !== (document[0] === '[')) {
      const reason = dialect.stripOuterArray
        ? 'JSON data is not an array-object, `strip_outer_array` must be FALSE'
        : 'JSON data is array-object, `strip_outer_array` must be TRUE';
      return receiver.reject(reason, document);
    }
    if (dialect.stripOuterArray) splitJsonContainer(document).forEach(readObject);
    else readObject(document);
  };
}

/** The old parser keeps 64-bit integers and prints any other number with six decimals. */
function roundTripThroughDouble(number: string): string {
  const isExact =
    /^-?\d+$/.test(number) && BigInt(number) >= -(2n ** 63n) && BigInt(number) < 2n ** 64n;
  return isExact ? number : Number(number).toFixed(6);
}
