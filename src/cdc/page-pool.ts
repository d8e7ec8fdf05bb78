import { JsonWriter } from './json-writer';

/** Retains the pages of loaded batches for later ones, since large garbage is collected late. */
export class PagePool {
  /** By size class: each page of class `n` has a capacity of at least `2 ** n` bytes. */
  private freePages: JsonWriter[][] = [];
  private freeBytes = 0;

  constructor(private readonly maxFreeBytes: number) {}

  acquire(minCapacity: number): JsonWriter {
    const sizeClass = Math.ceil(Math.log2(minCapacity));
    const page = this.takePage(sizeClass) ?? this.takePage(sizeClass + 1);
    if (page) return page;
    // The pool has only pages of sizes that the job no longer needs.
    if (this.freeBytes > this.maxFreeBytes / 2) this.clear();
    return new JsonWriter(2 ** sizeClass);
  }

  release(pages: JsonWriter[]): void {
    for (const page of pages) {
      const capacity = page.bytes.length;
      if (this.freeBytes + capacity > this.maxFreeBytes) continue;
      page.length = 0;
      this.freeBytes += capacity;
      (this.freePages[Math.floor(Math.log2(capacity))] ??= []).push(page);
    }
  }

  clear(): void {
    this.freePages = [];
    this.freeBytes = 0;
  }

  private takePage(sizeClass: number): JsonWriter | undefined {
    const page = this.freePages[sizeClass]?.pop();
    this.freeBytes -= page?.bytes.length ?? 0;
    return page;
  }
}
