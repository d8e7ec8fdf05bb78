import type { BufferingSink } from '../../../cdc/bounded-read';
import { JsonWriter } from '../../../cdc/json-writer';
import { InvalidRowError, Row, RowEncoder } from '../../../cdc/row-encoder';
import type { RowKey } from '../../../cdc/source';
import { replacementCounting } from '../../../cdc/values';
import type { RawRow } from '../../../doris/sql-connection';
import { recordBytesRead } from '../../host/memory';
import type { MismatchCandidate } from './recheck';
import type { RowLayout } from './row-layout';

/** The target size of one read, in bytes of encoded rows. */
export const READ_BYTES = 8 << 20;

/** Source rows, encoded as the job would load them. */
export class SourceRows implements BufferingSink {
  /** The identities of the rows that Doris cannot store, except those whose key is invalid. */
  readonly invalidRowKeys = new Set<string>();
  readonly invalidRows: InvalidRowError[] = [];
  rowCount = 0;
  /** The offset of each row in `out`. The first `matchedCount` rows have been matched. */
  private readonly starts: number[] = [];
  private matchedCount = 0;
  private greatestStart = -1;
  private index: Map<string, number> | undefined;

  constructor(private readonly layout: RowLayout, readonly out = new JsonWriter()) {
    out.length = 0;
  }

  upsert(encoder: RowEncoder, row: Row): void {
    const { out, layout } = this;
    const start = out.length;
    let keyEnd = start;
    this.rowCount++;
    replacementCounting.isEnabled = false;
    try {
      encoder.writeKey(out, row);
      keyEnd = out.length;
      encoder.finishUpsert(out, row);
    } catch (error) {
      if (!(error instanceof InvalidRowError)) throw error;
      this.invalidRows.push(error);
      if (keyEnd > start)
        this.invalidRowKeys.add(layout.formatIdentity(layout.readLineKey(out.bytes, start)));
      out.length = start;
      return;
    } finally {
      replacementCounting.isEnabled = true;
    }
    this.starts.push(start);
    if (this.greatestStart < 0 || layout.isLineAfter(out.bytes, start, this.greatestStart)) {
      this.greatestStart = start;
    }
    recordBytesRead(out.length - start);
  }

  /** The greatest key in Doris's sort order; approximate if keys contain escapes. */
  get greatestKey(): RowKey | undefined {
    const { layout, out, greatestStart } = this;
    return greatestStart < 0 ? undefined : layout.readLineKey(out.bytes, greatestStart);
  }

  /** The offsets of the unmatched rows, by identity. Use it only after all rows have been read. */
  get lineOffsets(): Map<string, number> {
    if (this.index) return this.index;
    const { layout, out, starts } = this;
    const index = (this.index = new Map<string, number>());
    for (let i = this.matchedCount; i < starts.length; i++) {
      index.set(layout.formatIdentity(layout.readLineKey(out.bytes, starts[i])), starts[i]);
    }
    return index;
  }

  /** Returns the rows that no Doris row has matched. */
  listCandidates(): MismatchCandidate[] {
    return Array.from(this.lineOffsets.keys(), (identity) => ({ identity }));
  }

  /**
   * Removes the source row that equals `row`. Returns `row`'s identity if no source row has its
   * key.
   */
  removeMatch(row: RawRow): string | undefined {
    const { layout, out, starts, matchedCount } = this;
    // Fast path: while both sides return equal rows in the same order, no key is decoded.
    const isInOrder = !this.index && matchedCount < starts.length;
    if (
      isInOrder &&
      layout.findDifferentColumn(out.bytes, starts[matchedCount], row) === undefined
    ) {
      this.matchedCount++;
      return undefined;
    }
    const identity = layout.formatIdentity(layout.readRowKey(row));
    const lineOffset = this.lineOffsets.get(identity);
    if (lineOffset === undefined) return identity;
    if (layout.findDifferentColumn(out.bytes, lineOffset, row) === undefined)
      this.lineOffsets.delete(identity);
    return undefined;
  }

  getByteCount(): number {
    return this.out.length;
  }

  checkBackPressure(): undefined {
    return undefined;
  }

  /** Returns the row count of the next read. It grows from `previousCount` up to `READ_BYTES`. */
  getNextRowCount(previousCount: number, maxCount: number): number {
    const fittingCount = Math.ceil((READ_BYTES * (this.rowCount + 1)) / (this.out.length + 1));
    return Math.min(previousCount * 8, fittingCount, maxCount);
  }
}
