/** Splits `items` into consecutive arrays of at most `size` elements. */
export function splitIntoChunks<T>(items: readonly T[], size: number): T[][] {
  const chunkCount = Math.ceil(items.length / size);
  return Array.from({ length: chunkCount }, (_, i) => items.slice(i * size, (i + 1) * size));
}
