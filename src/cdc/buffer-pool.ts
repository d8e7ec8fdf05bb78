import { ChangeBuffer } from './change-buffer';
import { PagePool } from './page-pool';
import type { CapturedTable } from './table';

const MAX_INDEX_BYTES = 16 << 20;

/** Provides change buffers. A table gets its previous one, whose key index has the right size. */
export class BufferPool {
  readonly pages: PagePool;
  /** Least recently released first. */
  private readonly freeBuffers = new Map<CapturedTable, ChangeBuffer>();
  private indexBytes = 0;

  constructor(maxPageBytes: number) {
    this.pages = new PagePool(maxPageBytes);
  }

  acquire(table: CapturedTable): ChangeBuffer {
    return this.takeBuffer(table) ?? new ChangeBuffer(this.pages);
  }

  /** `buffer` must be empty. */
  release(table: CapturedTable, buffer: ChangeBuffer): void {
    if (buffer.indexBytes > MAX_INDEX_BYTES) return;
    this.takeBuffer(table);
    this.freeBuffers.set(table, buffer);
    this.indexBytes += buffer.indexBytes;
    for (const oldestTable of this.freeBuffers.keys()) {
      if (this.indexBytes <= MAX_INDEX_BYTES) break;
      this.takeBuffer(oldestTable);
    }
  }

  clear(): void {
    this.pages.clear();
    this.freeBuffers.clear();
    this.indexBytes = 0;
  }

  private takeBuffer(table: CapturedTable): ChangeBuffer | undefined {
    const buffer = this.freeBuffers.get(table);
    this.freeBuffers.delete(table);
    this.indexBytes -= buffer?.indexBytes ?? 0;
    return buffer;
  }
}
