import { JsonWriter } from './json-writer';
import type { PagePool } from './page-pool';
import { parseKey } from './row-key';
import type { RowKey } from './source';

export const enum LineState {
  Live,
  /** The line contains only a key. Its row must still be read from the source. */
  Reread,
  Superseded,
}

/** Field offsets of one line's entry in `lines`. */
const enum LineField {
  Page,
  Start,
  KeyEnd,
  Hash,
  State,
  Size,
}

const INITIAL_CAPACITY = 16;

/** A page is about an eighth of its buffer, within these limits, so that little of it is unused. */
const MIN_PAGE_BYTES = 2 << 10;
const MAX_PAGE_BYTES = 128 << 10;
/** A converter reserves up to this multiple of a value's size before it writes the value. */
const RESERVE_FACTOR = 2;
const NO_PAGE = new JsonWriter(0);

/** Whole lines of a load. */
export interface LoadChunk {
  bytes: Buffer;
  rowCount: number;
}

/**
 * One table's JSON lines. A line supersedes the previous line with the same key. The lines are in
 * pages, so that memory moves between tables and a growing buffer is never copied.
 */
export class ChangeBuffer {
  /** Maintained by `ChangeSet`. They include superseded lines, and `rowCount` also error rows. */
  rowCount = 0;
  byteCount = 0;
  private pages: JsonWriter[] = [];
  private page = NO_PAGE;
  private maxLineBytes = 0;
  private lines = new Int32Array(INITIAL_CAPACITY * LineField.Size);
  /** Open-addressing hash table: the end index in `lines` of each key's last line, or 0 if free. */
  private slots = new Int32Array(INITIAL_CAPACITY * 2);
  private usedLength = 0;

  constructor(private readonly pagePool: PagePool) {}

  get indexBytes(): number {
    return this.lines.byteLength + this.slots.byteLength;
  }

  /** Returns the writer for the next line. */
  beginLine(): JsonWriter {
    const { page } = this;
    const reservedBytes = this.maxLineBytes * RESERVE_FACTOR + 64;
    return page.length + reservedBytes <= page.bytes.length ? page : this.addPage(reservedBytes);
  }

  /** Registers the last line in the writer of `beginLine`. */
  addLine(start: number, keyEnd: number, state: LineState, supersedes = true): void {
    if (this.usedLength === this.lines.length) this.grow();
    const { lines, slots, usedLength: line } = this;
    const { bytes, length } = this.page;
    if (length - start > this.maxLineBytes) this.maxLineBytes = length - start;
    let hash = 0;
    for (let i = start; i < keyEnd; i++) hash = Math.imul(hash ^ bytes[i], 0x01000193);
    hash ^= hash >>> 15;
    lines[line + LineField.Page] = this.pages.length - 1;
    lines[line + LineField.Start] = start;
    lines[line + LineField.KeyEnd] = keyEnd;
    lines[line + LineField.Hash] = hash;
    lines[line + LineField.State] = state;
    this.usedLength = line + LineField.Size;
    if (!supersedes) return;

    const mask = slots.length - 1;
    let slot = hash & mask;
    for (; slots[slot] !== 0; slot = (slot + 1) & mask) {
      const previousLine = slots[slot] - LineField.Size;
      if (
        lines[previousLine + LineField.Hash] === hash &&
        this.hasKey(previousLine, start, keyEnd)
      ) {
        lines[previousLine + LineField.State] = LineState.Superseded;
        break;
      }
    }
    slots[slot] = this.usedLength;
  }

  /** Returns the keys of the live lines. */
  getKeys(): RowKey[] {
    const { lines } = this;
    const keys = [];
    for (let line = 0; line < this.usedLength; line += LineField.Size) {
      if (lines[line + LineField.State] !== LineState.Live) continue;
      keys.push(this.parseLineKey(line));
    }
    return keys;
  }

  /** Removes and returns the keys of `Reread` lines, and of live lines if `includeLive` is set. */
  takeKeys(includeLive: boolean): RowKey[] {
    const { lines } = this;
    const keys = [];
    for (let line = 0; line < this.usedLength; line += LineField.Size) {
      const state = lines[line + LineField.State];
      if (state === LineState.Reread || (includeLive && state === LineState.Live)) {
        keys.push(this.parseLineKey(line));
        lines[line + LineField.State] = LineState.Superseded;
      }
    }
    return keys;
  }

  /** Moves the live lines of each page together, and returns them. Call `reset` next. */
  compact(): LoadChunk[] {
    const { lines, usedLength } = this;
    let line = 0;
    return this.pages.flatMap((page, pageIndex) => {
      const { bytes } = page;
      const isInPage = () => line < usedLength && lines[line + LineField.Page] === pageIndex;
      let length = 0;
      let rowCount = 0;
      while (isInPage()) {
        const start = lines[line + LineField.Start];
        for (
          ;
          isInPage() && lines[line + LineField.State] === LineState.Live;
          line += LineField.Size
        )
          rowCount++;
        const hasDeadLine = isInPage();
        const end = hasDeadLine ? lines[line + LineField.Start] : page.length;
        if (start !== length && end > start) bytes.copyWithin(length, start, end);
        length += end - start;
        if (hasDeadLine) line += LineField.Size;
      }
      return rowCount > 0 ? { bytes: bytes.subarray(0, length), rowCount } : [];
    });
  }

  /** Empties the buffer. The caller releases the returned pages once their chunks are loaded. */
  reset(): JsonWriter[] {
    const { pages } = this;
    this.pages = [];
    this.page = NO_PAGE;
    this.usedLength = this.rowCount = this.byteCount = 0;
    // One huge row must not enlarge the table's pages for ever.
    this.maxLineBytes >>= 1;
    this.slots.fill(0);
    return pages;
  }

  private addPage(reservedBytes: number): JsonWriter {
    const usualBytes = Math.min(Math.max(this.byteCount / 8, MIN_PAGE_BYTES), MAX_PAGE_BYTES);
    this.page = this.pagePool.acquire(Math.max(usualBytes, reservedBytes * 2));
    this.pages.push(this.page);
    return this.page;
  }

  private parseLineKey(line: number): RowKey {
    const { lines } = this;
    const { bytes } = this.pages[lines[line + LineField.Page]];
    return parseKey(bytes, lines[line + LineField.Start], lines[line + LineField.KeyEnd]);
  }

  private hasKey(line: number, start: number, keyEnd: number): boolean {
    const { bytes } = this.page;
    const otherBytes = this.pages[this.lines[line + LineField.Page]].bytes;
    const otherStart = this.lines[line + LineField.Start];
    if (this.lines[line + LineField.KeyEnd] - otherStart !== keyEnd - start) return false;
    for (let i = keyEnd - start - 1; i >= 0; i--) {
      if (bytes[start + i] !== otherBytes[otherStart + i]) return false;
    }
    return true;
  }

  private grow(): void {
    const lines = new Int32Array(this.lines.length * 2);
    lines.set(this.lines);
    const slots = new Int32Array(this.slots.length * 2);
    const mask = slots.length - 1;
    for (const entry of this.slots) {
      if (entry === 0) continue;
      let slot = lines[entry - LineField.Size + LineField.Hash] & mask;
      while (slots[slot] !== 0) slot = (slot + 1) & mask;
      slots[slot] = entry;
    }
    this.lines = lines;
    this.slots = slots;
  }
}
